"""The torch_xla back end. Only the modules named `_xla*` call that package."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Callable

from . import _slice, _xla_mesh
from ._backend import Backend, Memory
from ._ranks import ranks
from ._selection import DeviceError, cache_folder

if TYPE_CHECKING:
    import torch

_PACKAGE = "torch_xla"


def hide() -> None:
    """Make the package look absent: Hugging Face, Lightning and GradScaler act on its presence."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(_PACKAGE, None)


def start(on_tpu: bool) -> Backend:
    """Import the package and mend its faults. The chip is not claimed yet."""
    if on_tpu:
        os.environ["PJRT_DEVICE"] = "TPU"
    if os.environ.get("PJRT_DEVICE") == "TPU":
        os.environ.setdefault("XLA_PERSISTENT_CACHE_PATH", cache_folder("xla"))
    drives_many = _slice.drives_many(on_tpu=os.environ.get("PJRT_DEVICE") == "TPU")
    if drives_many:
        ranks().take_over()
    if sys.modules.get(_PACKAGE) is None:
        sys.modules.pop(_PACKAGE, None)
    try:
        package = importlib.import_module(_PACKAGE)
    except ImportError as error:
        raise DeviceError(
            f"XLA was selected, but {_PACKAGE} cannot be imported ({error}). Install the release "
            f"that matches torch (pip install '{_PACKAGE}[tpu]'), or set TPUPORT_DEVICE=cpu."
        ) from error
    from . import _mends

    _restore_replaced()
    backend = _TorchXla(package)
    _mends.install(backend)
    if drives_many:
        from . import _sharding

        _sharding.install(backend, _xla_mesh.start(package))
    return backend


def _restore_replaced() -> None:
    """The package swaps in a GRU that rejects host tensors and packed sequences, and a
    clip_grad_norm_ that rejects foreach=True."""
    import torch

    vars(torch.nn)["GRU"] = torch.nn.modules.rnn.GRU
    vars(torch.nn.utils)["clip_grad_norm_"] = torch.nn.utils.clip_grad.clip_grad_norm_


class _TorchXla:
    device_type = "xla"
    is_lazy = True

    def __init__(self, package: Any) -> None:
        self.held = 0
        self.barriers = 0
        self.after_barrier: list[Callable[[], None]] = []
        self._package = package
        self._native = package._XLAC
        self._torch = importlib.import_module("torch")
        self._owner: int | None = None  # the process that claimed the chip

    def claim(self) -> None:
        if self._owner is None and not self._is_helper_process():
            self._package.device()
            self._owner = os.getpid()
            self.seed(self._torch.initial_seed())

    def owns(self, value: object) -> bool:
        return isinstance(value, self._torch.Tensor) and bool(value.is_xla)

    def barrier(self, wait: bool = False) -> None:
        if self.held or self._torch._C._current_graph_task_id() != -1 or not self._is_running():
            return
        self._package.sync()
        self.barriers += 1
        if wait:
            self._native._xla_wait_device_ops([])
        for callback in self.after_barrier:
            callback()

    def is_pending(self, tensor: torch.Tensor) -> bool:
        return bool(self._native._check_tensor_need_materialization([tensor])[0])

    def fetch(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return list(self._native._xla_get_cpu_tensors(list(tensors)))

    def fence(self, tensors: Sequence[torch.Tensor]) -> None:
        if tensors:
            self._native._xla_optimization_barrier_(list(tensors))

    def seed(self, seed: int) -> None:
        if self._is_running():  # otherwise `claim` takes the seed from torch
            self._native._xla_set_rng_seed((seed + (max(seed, 0) >> 64)) % 2**64, "")

    def rng_state(self) -> int:
        self.claim()
        return int(self._native._xla_get_rng_seed(""))

    def name(self) -> str:
        self.claim()
        runtime = self._package.runtime
        if runtime.device_type() == "CPU":
            return "XLA:CPU"
        # Under SPMD, asking the one virtual device for its kind or its memory raises.
        return "TPU" if runtime.is_spmd() else str(self._package.core.xla_model.xla_device_kind())

    def memory(self) -> Memory | None:
        self.claim()
        if self._package.runtime.device_type() != "TPU" or self._package.runtime.is_spmd():
            return None
        info = self._package.core.xla_model.get_memory_info(self._package.device())
        return Memory(info["bytes_used"], info["peak_bytes_used"], info["bytes_limit"])

    def _is_running(self) -> bool:
        """False before the chip is in use, and in a forked child, where the runtime is dead."""
        if self._owner is None and self._native._xla_runtime_is_initialized():
            self.claim()
        return self._owner == os.getpid()

    def _is_helper_process(self) -> bool:
        """A loader's worker, or a spawned child that is still importing the main module."""
        import multiprocessing

        importing = getattr(multiprocessing.current_process(), "_inheriting", False)
        return importing or self._torch.utils.data.get_worker_info() is not None
