"""torch.distributed on XLA, or on a machine without a GPU."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ._messages import say
from ._ranks import ranks
from ._runtime import means_cuda, on_xla
from ._selection import DeviceError
from ._shared import once
from ._slice import is_launched
from ._team import team
from ._xla_mesh import mesh

_BACKEND = "solo"
_PARAMETERS = ("init_method", "timeout", "world_size", "rank", "store", "group_name", "pg_options")


def init_process_group(backend: Any = None, *args: Any, **kwargs: Any) -> None:
    """torch.distributed.init_process_group(...)."""
    played = ranks().played
    if not on_xla() and played == 1 and (means_cuda() or "nccl" not in str(backend).lower()):
        dist.init_process_group(backend, *args, **kwargs)
        return
    options = {**dict(zip(_PARAMETERS, args)), **kwargs}
    size = options.get("world_size", -1)
    size = size if size > 0 else int(os.environ.get("WORLD_SIZE") or 1)
    if is_launched():
        _join_launched(size)
    elif size == played:
        once("solo backend", _register)
        dist.init_process_group(_BACKEND, store=dist.HashStore(), rank=0, world_size=size)
    elif on_xla():
        raise DeviceError(
            f"One process drives the chips here, but the world size is {size}. Start the script "
            "with python or through `tpuport run`, and let it count its devices."
        )
    else:
        options.pop("device_id", None)
        options.pop("pg_options", None)
        dist.init_process_group("gloo", **options)


def _join_launched(size: int) -> None:
    chips = team().place.size
    if size != chips:
        raise DeviceError(
            f"The script asks for a world size of {size}, but there are {chips} chips, each with "
            "a process. Let it count its devices, or read WORLD_SIZE."
        )
    store = dist.PrefixStore("group", team().store())
    dist.init_process_group("xla", store=store, rank=int(os.environ["RANK"]), world_size=size)


def _register() -> None:
    devices = ["cpu", "xla", *(["tpu"] if hasattr(torch, "tpu") else [])]
    dist.Backend.register_backend(
        _BACKEND, lambda _, rank, size, *__: _SoloGroup(rank, size), devices=devices
    )
    # It rejects any device but a GPU before it notices that there is nobody to synchronise with.
    type.__setattr__(torch.nn.SyncBatchNorm, "forward", torch.nn.BatchNorm1d.forward)
    if mesh() is None and ranks().played == 1:  # many chips say what their batch is
        say(
            "running as one process, so the global batch is this process's batch. To match a run "
            "on N GPUs, multiply the per-process batch size or the accumulation steps by N."
        )


def _done(result: Any) -> Any:
    future: torch.futures.Future[Any] = torch.futures.Future()
    future.set_result(result)
    return torch._C._distributed_c10d._create_work_from_future(future)


def _copied(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> Any:
    with torch.no_grad():
        for output, source in zip(outputs, inputs):
            output.copy_(source.reshape(output.shape))
    return _done(list(outputs))


def _reduced(tensors: Sequence[Tensor], options: Any, members: int) -> Any:
    operation = dist.ReduceOp.SUM if options is None else options.reduceOp
    with torch.no_grad():
        for tensor in tensors if members > 1 else ():
            if operation == dist.ReduceOp.SUM and tensor.dtype != torch.bool:
                tensor.mul_(members)
            elif operation == dist.ReduceOp.PRODUCT:
                tensor.pow_(members)
    return _done(list(tensors))


class _SoloGroup(dist.ProcessGroup):
    """Its members, usually one, all hold what this process holds. Nothing leaves the device."""

    def getBackendName(self) -> str:  # noqa: N802
        return _BACKEND

    def broadcast(self, tensors: Any, *_: Any, **__: Any) -> Any:
        return _done(tensors)

    def allreduce(self, tensors: Any, opts: Any = None) -> Any:
        return _reduced(tensors, opts, self.size())

    def allgather(self, outputs: Any, inputs: Any, *_: Any, **__: Any) -> Any:
        return _copied(outputs[0], inputs * self.size())

    def _allgather_base(self, output: Any, source: Any, *_: Any, **__: Any) -> Any:
        return _copied([output], [source.expand(self.size(), *source.shape)])

    def scatter(self, outputs: Any, inputs: Any, *_: Any, **__: Any) -> Any:
        return _copied(outputs, inputs[0])

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        _copied(outputs, inputs[0])
        return self.allreduce(outputs, opts)

    def _reduce_scatter_base(self, output: Any, source: Any, opts: Any = None) -> Any:
        return self.reduce_scatter([output], [source.reshape(self.size(), -1)], opts)

    def alltoall(self, outputs: Any, inputs: Any, *_: Any, **__: Any) -> Any:
        return _copied(outputs, inputs[:1] * self.size())

    def alltoall_base(self, output: Any, source: Any, *_: Any, **__: Any) -> Any:
        return self._allgather_base(output, source.reshape(self.size(), -1)[0])

    def barrier(self, *_: Any, **__: Any) -> Any:
        return _done([])

    allreduce_coalesced = reduce = allreduce
    gather = allgather
