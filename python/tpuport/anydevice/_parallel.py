"""DataParallel and DistributedDataParallel: torch's own with CUDA, else fit for one device.

Under SPMD all chips together are one device.
"""

from __future__ import annotations

import abc
import contextlib
import copy
import copyreg
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from ._devices import device, on_device
from ._ranks import ranks
from ._replicas import average_after_backward, copy_from_first
from ._runtime import means_cuda, on_xla
from ._slice import is_launched


class _OneDevice(nn.Module):
    """What is left of either wrapper: `.module`, the key prefix, and inputs that get moved."""

    module: nn.Module

    def _wrap(self, module: nn.Module, moves_inputs: bool) -> None:
        nn.Module.__init__(self)
        self.module = module
        self.moves_inputs = moves_inputs
        self.device_ids: Any = []

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.moves_inputs:
            inputs, kwargs = on_device((inputs, kwargs))
        return self.module(*inputs, **kwargs)

    def train(self, mode: bool = True) -> Any:
        return nn.Module.train(self, mode)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        twin: nn.Module = object.__new__(type(self))
        memo[id(self)] = twin
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Saved as torch's DataParallel without devices, which loads and runs anywhere."""
        return vars(copyreg)["_reconstructor"], (nn.DataParallel, object, None), vars(self)


class _DataParallel(_OneDevice, nn.DataParallel):
    def __init__(self, module: nn.Module, *_: Any, **__: Any) -> None:
        self._wrap(module.to(device()), moves_inputs=True)


class _Distributed(_OneDevice, nn.parallel.DistributedDataParallel):
    def __init__(self, module: nn.Module, device_ids: Any = None, *_: Any, **__: Any) -> None:
        self._wrap(module, moves_inputs=bool(device_ids))
        self.require_backward_grad_sync = True
        if is_launched():
            copy_from_first(module)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if is_launched() and self.require_backward_grad_sync and torch.is_grad_enabled():
            average_after_backward(self.module)
        return super().forward(*inputs, **kwargs)

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters()).device

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def join(self, *_: Any, **__: Any) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def register_comm_hook(self, *_: Any, **__: Any) -> None:
        """The compiler schedules what is communicated."""

    def _set_static_graph(self) -> None:
        """There is no reducer to tell."""


class _Host(abc.ABCMeta):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, nn.parallel.DistributedDataParallel)


class _HostDistributed(nn.parallel.DistributedDataParallel, metaclass=_Host):
    def __init__(
        self,
        module: nn.Module,
        device_ids: Any = None,
        output_device: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if all(parameter.device.type == "cpu" for parameter in module.parameters()):
            device_ids = output_device = None
        super().__init__(module, device_ids, output_device, *args, **kwargs)

    def _passing_sync_batchnorm_handle(self, module: nn.Module) -> None:
        """torch rejects SyncBatchNorm on a CPU here; one process runs it as plain BatchNorm."""


def __getattr__(name: str) -> Any:
    if name == "DataParallel":
        return _DataParallel if on_xla() else nn.DataParallel
    if name != "DistributedDataParallel":
        raise AttributeError(name)
    if on_xla() or ranks().played > 1:
        return _Distributed
    return nn.parallel.DistributedDataParallel if means_cuda() else _HostDistributed
