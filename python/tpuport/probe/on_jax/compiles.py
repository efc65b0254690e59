"""Records each execution and, for one that compiles, what changed since that function last did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax._src import core, pjit

from ..patching import Function, around
from ..trace import Trace
from . import jaxprs
from .activity import Activity, Call, Listener
from .signatures import Change, Signature

# It is reported for a hit in the persistent cache too, so a warm cache hides nothing.
_COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"


class _Compiles(Listener):
    def __init__(self, trace: Trace, activity: Activity) -> None:
        self._trace = trace
        self._activity = activity
        # The names compiled since the last call began or ended, and those compiled ahead of time.
        self._compiled: set[str] = set()
        self._ahead: set[str] = set()
        self._has_used_half = False
        # The function, the options of its `jit` and the arguments, of the call under way.
        self._request: tuple[Any, ...] | None = None
        self._signatures: dict[tuple[str, object], Signature] = {}
        jax.monitoring.register_event_duration_secs_listener(self._hear)
        around(pjit, "_infer_params")(self._note_request)

    def _hear(self, event: str, *_: Any, **details: Any) -> None:
        if event == _COMPILE_EVENT and self._activity.is_watching:
            self._compiled.add(details.get("fun_name", ""))

    def _note_request(self, original: Function, *request: Any) -> Any:
        traced = original(*request)
        if core.trace_state_clean() and self._activity.is_watching:
            self._request = request
        return traced

    def before(self, call: Call) -> None:
        self._ahead |= self._compiled
        self._compiled.clear()

    def after(self, call: Call, results: Sequence[Any]) -> None:
        request, self._request = self._request, None
        compiled = bool(self._compiled) or f"jit({call.name})" in self._ahead
        self._compiled.clear()
        self._ahead.discard(f"jit({call.name})")
        if call.role != "none":
            self._trace.emit("barrier", at=call.at)
        if call.jaxpr is None:
            return
        if compiled:
            self._explain(call, request)
        self._trace.emit("execution", at=call.at, name="call", compiled=compiled)

    def _explain(self, call: Call, request: tuple[Any, ...] | None) -> None:
        is_operation = jaxprs.is_part_of_jax(call.jaxpr)
        change = Change()
        if request is not None:
            key = call.name, call.at if is_operation else call.jaxpr.jaxpr.debug_info.func_src_info
            signature = Signature.of(*request)
            change = signature.change_from(self._signatures.get(key, signature))
            self._signatures[key] = signature
        self._trace.emit(
            "compile",
            at=call.at,
            name=call.name,
            id=int(not is_operation),
            cause=change.cause,
            text=change.text,
        )
        if call.role != "none" and not self._has_used_half:
            half = jaxprs.half_type(call.jaxpr)
            self._has_used_half = half is not None
            if half is not None:
                self._trace.emit("half_precision", at=call.at, name=half)


def install(trace: Trace, activity: Activity) -> None:
    activity.listeners.append(_Compiles(trace, activity))
