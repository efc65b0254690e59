"""Decides which calls of a module are recorded."""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import multiprocessing.queues
import queue
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Callable

import torch
from torch import nn
from torch._functorch import eager_transforms, utils, vmap
from torch.autograd import forward_ad
from torch.autograd.graph import saved_tensors_hooks
from torch.utils._device import DeviceContext
from torch.utils._python_dispatch import TorchDispatchMode

from .._core.patches import patch
from .._core.patching import around, replace
from .._core.shared import once
from .._xla_fixes.native import library
from . import computations, history, placeholders, recorder
from .history import Record
from .pieces import is_result
from .stand_ins import MISUSE
from .survey import Survey

if TYPE_CHECKING:
    from .._backends.xla import TorchXla

_MOST_IDLE_CALLS = 4
_UNFORESEEN = (
    "The model passed a tensor to compiled code or to another thread, which replay cannot follow. "
    "Set TPUPORT_REPLAY=0."
)
#: After each of these, torch takes tensors without asking a mode, or calls mean something else.
_ENTRIES = (
    (utils, "unwrap_dead_wrappers"),  # as an autograd.Function begins
    (saved_tensors_hooks, "__enter__"),
    (TorchDispatchMode, "__enter__"),
    (DeviceContext, "__enter__"),
    (DeviceContext, "__exit__"),
    (type(torch.autograd.Variable), "__call__"),
    (torch._C.ScriptFunction, "__call__"),
    (torch._C.ScriptMethod, "__call__"),
    (forward_ad, "enter_dual_level"),
    (vmap, "_vmap_increment_nesting"),
    *((eager_transforms, f"_{name}_increment_nesting") for name in ("grad", "jvp", "func")),
    # A tensor may go to another thread.
    (threading.Thread, "start"),
    (queue.Queue, "put"),
    (multiprocessing.queues.Queue, "put"),
    (ThreadPoolExecutor, "submit"),
)
#: These take tensors without asking a mode, and are done with them when they return.
_UNASKED = (
    *((torch.Tensor, name) for name in ("__new__", "_make_subclass", "as_subclass", "set_")),
    (torch.utils, "swap_tensors"),
)


def may_replay(calls: int) -> bool:
    """A module that makes this many calls. Without gradients, it has been replayed once already."""
    fewest = recorder.FEWEST_CALLS * (2 if torch.is_grad_enabled() else 1)
    return calls >= fewest and computations.is_allowed()


class _Thread(threading.local):
    recorder: recorder.Recorder | None = None
    survey: Survey | None = None
    is_in_small_model = False


class Models:
    def __init__(self, backend: TorchXla) -> None:
        self.counts = recorder.Counts()
        self._backend = backend
        self._thread = _Thread()
        self._builds: dict[int, str] = {}  # by the module's id
        self._recorder: recorder.Recorder | None = None

    def call(
        self, original: Callable[..., Any], module: nn.Module, /, *args: Any, **kwargs: Any
    ) -> Any:
        if torch.compiler.is_compiling() or self._thread.is_in_small_model:
            return original(module, *args, **kwargs)
        if self._thread.survey is not None:
            return self._count(self._thread.survey, original, module, args, kwargs)
        if self._thread.recorder is None and (name := self._name_of(module)) is not None:
            record = history.current.modules.get(name)
            if record is not None and not may_replay(record.calls):
                return self._call_small(original, module, args, kwargs)
            if self._may_begin():
                if record is not None:
                    return self._replay(record, original, module, args, kwargs)
                if sys.getprofile() is None:
                    return self._call_first(original, module, args, kwargs)
        return original(module, *args, **kwargs)

    def flush_before(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling() and self._thread.recorder is not None:
            self._flush()
        return original(*args, **kwargs)

    def call_flushed(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """What happens inside is no obstacle, since it always comes after a flush."""
        if torch.compiler.is_compiling():
            return original(*args, **kwargs)
        with self._unsurveyed():
            return self.flush_before(original, *args, **kwargs)

    def _flush(self) -> None:
        if self._thread.recorder is not None:
            with self._unsurveyed():
                self._thread.recorder.flush()

    def _unsurveyed(self) -> contextlib.AbstractContextManager[None]:
        survey = self._thread.survey
        return contextlib.nullcontext() if survey is None else survey.paused()

    def _name_of(self, module: nn.Module) -> str | None:
        """The same for a copy, and in a resumed run. None unless it has weights on the device."""
        build = self._builds.get(id(module))
        if build is None:
            if not self._backend.owns(next(module.parameters(), None)):
                return None
            layers = [(name, type(layer).__qualname__) for name, layer in module.named_modules()]
            build = self._builds[id(module)] = hashlib.sha256(repr(layers).encode()).hexdigest()[
                :16
            ]
            weakref.finalize(module, self._builds.pop, id(module)).atexit = False
        mode = build if module.training else f"{build} eval"
        return mode if torch.is_grad_enabled() else f"{mode} no_grad"

    def _may_begin(self) -> bool:
        is_free = recorder.is_plain_context() and self._backend.is_on_main_path()
        return is_free and computations.is_allowed()

    def _call_small(self, original: Any, module: nn.Module, args: Any, kwargs: Any) -> Any:
        """Its layers are smaller still, so nothing need be looked up for them."""
        self._thread.is_in_small_model = True
        try:
            return original(module, *args, **kwargs)
        finally:
            self._thread.is_in_small_model = False

    def _call_first(self, original: Any, module: nn.Module, args: Any, kwargs: Any) -> Any:
        """The first step of training has a graph of its own anyway, and is traced. In inference
        that would cost a compile."""
        surveyed = functools.partial(self._survey, original)
        if torch.is_grad_enabled():
            return surveyed(module, *args, **kwargs)
        return self._replay(Record(), surveyed, module, args, kwargs)

    def _survey(self, original: Any, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        survey = self._thread.survey = Survey(self._flush)
        try:
            with survey.watching():
                return self._count(survey, original, module, args, kwargs)
        finally:
            self._thread.survey = None

    def _count(self, survey: Survey, original: Any, module: nn.Module, args: Any, kw: Any) -> Any:
        """Of each layer too: they may be replayed where their model cannot."""
        name, calls, obstacles = self._name_of(module), survey.calls, len(survey.obstacles)
        result = original(module, *args, **kw)
        if name is not None:
            record = history.current.modules.setdefault(name, Record())
            record.calls = max(record.calls, survey.calls - calls)
            record.obstacle = record.obstacle or next(iter(survey.obstacles[obstacles:]), None)
        return result

    def _replay(self, record: Record, original: Any, module: nn.Module, args: Any, kw: Any) -> Any:
        counts = self.counts
        replayed, total = counts.replayed, counts.total
        obstacle = record.obstacle
        if history.current.has_second_derivatives and torch.is_grad_enabled():
            obstacle = "the script takes second derivatives"
        if obstacle is not None:
            result = original(module, *args, **kw)
            counts.traced[obstacle] += max(0, record.calls - (counts.total - total))
            return result
        if self._recorder is None or self._recorder.history is not history.current:
            self._recorder = recorder.Recorder(counts)
        active = self._thread.recorder = self._recorder
        collects = gc.isenabled()
        gc.disable()  # A flush collects, so that chance does not decide which tensors are held.
        try:
            with active:
                return original(module, *args, **kw)
        except RuntimeError as error:
            if MISUSE not in str(error):
                raise
            raise RuntimeError(_UNFORESEEN) from error
        finally:
            self._thread.recorder = None
            try:
                active.flush()
            finally:
                if collects:
                    gc.enable()
            is_idle = record.idle_calls is not None and counts.replayed == replayed
            record.idle_calls = (record.idle_calls or 0) + 1 if is_idle else None
            if record.idle_calls == _MOST_IDLE_CALLS:  # Recording only adds work.
                record.obstacle = active.last_cause


_installed: list[Models] = []


def installed() -> Models | None:
    return _installed[-1] if _installed else None


@patch("torch.replayed_models")
def install(backend: TorchXla) -> None:
    computations.prepare()
    once("quick detach", library().detach_gradients_quickly)
    _installed.append(models := Models(backend))
    around(nn.Module, "_call_impl")(models.call)
    for owner, name in _ENTRIES:
        around(owner, name)(models.flush_before)
    for name in ("barrier", "run_checks", "read", "is_pending", "fence", "seed", "rng_state"):
        around(backend, name)(models.call_flushed)
    for owner, name in _UNASKED:
        around(owner, name)(models.call_flushed)
    replace(torch.Tensor, "_make_subclass", staticmethod(torch.Tensor._make_subclass))

    @around(backend, "read")
    def patched_read(original: Callable[..., Any], *args: Any) -> Any:
        placeholders.require_values()
        return original(*args)

    @around(torch.Tensor, "register_hook")
    def patched_register_hook(original: Callable[..., Any], x: torch.Tensor, hook: Any) -> Any:
        """A backward pass that enters a piece comes by all of its results, used or not."""
        is_torchs = getattr(hook, "__module__", None) == torch.autograd.graph.__name__
        if torch.compiler.is_compiling() or is_torchs or not (x.is_xla and is_result(x)):
            return original(x, hook)
        return original(x, lambda grad: None if grad is None else hook(grad))

    @around(torch.autograd, "_engine_run_backward")
    def patched_engine_run_backward(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A second derivative traces the model again, so replaying it would only add work."""
        if kwargs.get("create_graph") or any(args[3:4]):
            history.current.has_second_derivatives = True
        # To hand a replayed pass to autograd's own thread would add a tenth to the step.
        with torch.autograd.set_multithreading_enabled(False):
            return original(*args, **kwargs)
