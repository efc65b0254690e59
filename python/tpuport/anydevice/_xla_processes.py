"""torch_xla with a process for each chip: its start, and its process group with the gaps filled."""

from __future__ import annotations

import importlib
import os
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves, tree_map

from ._patching import around
from ._steps import end_step
from ._team import team
from ._xla import CACHE_VARIABLE

BACKEND = "xla"


def leave_spmd() -> None:
    """For the processes that this one starts."""
    os.environ.pop("XLA_USE_SPMD", None)


def join() -> None:
    """Take this process's chip. Under torchrun, torch_xla.launch calls its function in place."""
    package = importlib.import_module("torch_xla")
    pjrt = importlib.import_module("torch_xla._internal.pjrt")
    team()  # keeps torchrun's numbering
    if cache := os.environ.get(CACHE_VARIABLE):  # One could read what another has half written.
        os.environ[CACHE_VARIABLE] = os.path.join(cache, f"rank{os.environ['RANK']}")
    package.launch(pjrt.initialize_multiprocess, (int(os.environ["LOCAL_WORLD_SIZE"]),))
    # A collective orders its members as the chips are wired, not as the processes were started.
    if package.runtime.device_type() == "TPU":
        os.environ["RANK"] = str(package.runtime.global_ordinal())
    group = importlib.import_module("torch_xla.distributed.xla_backend").ProcessGroupXla
    around(group, "allreduce")(_with_average)
    around(group, "barrier")(_waiting)
    for name in ("allreduce", "allgather", "broadcast"):
        around(group, name)(_with_host_tensors)


def _with_average(original: Callable[..., Any], group: Any, tensors: Any, options: Any) -> Any:
    if options.reduceOp != dist.ReduceOp.AVG:
        return original(group, tensors, options)
    work = original(group, tensors, dist.AllreduceOptions())
    with torch.no_grad():
        for tensor in tensors:
            tensor.div_(group.size())
    return work


def _waiting(original: Callable[..., Any], group: Any, *args: Any, **kwargs: Any) -> Any:
    """torch_xla's barrier waits for nobody."""
    end_step()
    if group.size() == team().place.size:
        team().gather(0)
    return original(group, *args, **kwargs)


def _with_host_tensors(original: Callable[..., Any], group: Any, *args: Any, **kwargs: Any) -> Any:
    """Such as those in which all_gather_object sends its pickles."""
    on_host = [x for x in tree_leaves(args) if isinstance(x, torch.Tensor) and x.is_cpu]
    moved = {id(tensor): tensor.to(BACKEND) for tensor in on_host}
    work = original(group, *tree_map(lambda x: moved.get(id(x), x), args), **kwargs)
    if on_host:
        end_step()
    for tensor in on_host:
        tensor.copy_(moved[id(tensor)])
    return work
