"""Records the precision that the script asks for, or sets the one that runs are compared in."""

from __future__ import annotations

import inspect
import sys
from typing import Any

import torch

from . import imports, skipped_autocast
from .activity import Activity, Listener
from .patching import Function, around
from .tensors import dtype_name
from .trace import Trace

_AUTOCAST_SIGNATURE = inspect.signature(torch.autocast.__init__)


def _wrap_autocast(trace: Trace, *, allowed: bool) -> None:
    @around(torch.autocast, "__init__")
    def make(original: Function, *args: Any, **kwargs: Any) -> None:
        if torch.compiler.is_compiling():
            original(*args, **kwargs)
            return
        bound = _AUTOCAST_SIGNATURE.bind(*args, **kwargs)
        asked = bound.arguments.get("enabled", True)
        bound.arguments["enabled"] = asked and allowed
        original(*bound.args, **bound.kwargs)
        context = args[0]
        if asked and context.fast_dtype != torch.float32:
            context.tpuport_request = {"at": trace.here(), "name": dtype_name(context.fast_dtype)}

    recorded: set[int] = set()

    @around(torch.autocast, "__enter__")
    def enter(original: Function, context: Any) -> Any:
        if not torch.compiler.is_compiling():
            request = getattr(context, "tpuport_request", None)
            if request is not None and request["at"] not in recorded:
                recorded.add(request["at"])
                trace.emit("autocast", device=context.device, **request)
        return original(context)


class _Settings(Listener):
    """Looks once, when the script's settings have their final values."""

    def __init__(self, trace: Trace) -> None:
        self._trace: Trace | None = trace

    def before_forward(self, model: torch.nn.Module, inputs: object) -> None:
        trace, self._trace = self._trace, None
        if trace is None:
            return
        if (xla := sys.modules.get("_XLAC")) is not None:
            trace.emit("products", name=xla._xla_get_mat_mul_precision())
        for request in skipped_autocast.find(list(sys.modules.values())):
            at = trace.stack(((request.path, request.line),))
            trace.emit("autocast_skipped", at=at, text=request.condition, certain=request.certain)


def record_requests(trace: Trace, activity: Activity) -> None:
    _wrap_autocast(trace, allowed=True)
    activity.listeners.append(_Settings(trace))


def fix_for_comparison(trace: Trace, *, autocast: bool) -> None:
    """Full-precision products on a TPU, and autocast only if asked for."""
    _wrap_autocast(trace, allowed=autocast)
    # The CPU is the judge, so it takes its plainest kernels. oneDNN gives some convolutions a wrong
    # gradient (one input channel and a kernel 16 wide, in torch 2.9), and NNPACK's round coarsely.
    for switch in ("_set_mkldnn_enabled", "_set_nnpack_enabled"):
        if hasattr(torch._C, switch):
            getattr(torch._C, switch)(False)

    def use_full_precision(torch_xla: Any) -> None:
        set_precision = torch_xla._XLAC._xla_set_mat_mul_precision
        set_precision("highest")
        torch_xla._XLAC._xla_set_mat_mul_precision = lambda _: set_precision("highest")

    imports.when_imported("torch_xla", use_full_precision)
