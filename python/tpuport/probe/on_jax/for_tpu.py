"""Lowers each compiled function for a TPU, which needs none, and records its products."""

from __future__ import annotations

import functools
import os
import traceback
import weakref
from typing import Any
from unittest import mock

import jax
from jax._src.interpreters import mlir

from .. import sources
from ..patching import Function, around
from ..trace import Trace, user_frames
from . import jaxprs, rounding
from .activity import Activity, Call, Listener

# Under XLA's names, as they stand in torch_xla's graphs.
_OPERATIONS = {"dot_general": "dot", "conv_general_dilated": "convolution", "fft": "fft"}
_WIDE_TYPES = {"int64": "s64", "uint64": "u64", "float64": "f64", "complex128": "c128"}


def _stand_in_client(_context: Any, optional: bool = False) -> Any:
    return None if optional else mock.Mock(platform="tpu")


def _failed_equations(error: Exception) -> list[Any]:
    """Those that were being lowered, outermost first."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return [
        frame.f_locals["eqn"]
        for frame in frames
        if frame.f_code.co_name == "jaxpr_subcomp" and "eqn" in frame.f_locals
    ]


class _ForTpu(Listener):
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._seen: weakref.WeakSet[Any] = weakref.WeakSet()
        self._is_on_tpu = os.environ.get("PJRT_DEVICE") == "TPU"
        self._names_host = False
        for name in ("devices", "local_devices"):
            around(jax, name)(self._note_host)

    def _note_host(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        self._names_host |= "cpu" in (*args, *kwargs.values())
        return original(*args, **kwargs)

    def _is_on_host(self, call: Call) -> bool:
        """Here the host and the device are one, so only the script's own words tell them apart."""
        if call.role == "step":
            return False
        default = jax.config.jax_default_device
        is_placed = any(isinstance(x, jax.Array) and x.committed for x in call.arguments)
        return default == "cpu" or (self._names_host and (default is not None or is_placed))

    def before(self, call: Call) -> None:
        if call.jaxpr is None or call.jaxpr in self._seen or self._is_on_host(call):
            return
        self._seen.add(call.jaxpr)
        for equation in jaxprs.equations(call.jaxpr.jaxpr):
            if equation.primitive.name in _OPERATIONS:
                self._record(equation, call)
        if not self._is_on_tpu:
            self._lower(call)

    def _record(self, equation: Any, call: Call) -> None:
        at = self._stack_of([equation], call)
        if (precision := rounding.precision_of(equation)) is not None:
            self._trace.emit_once("products", at=at, name=precision)
        for variable in equation.invars:
            if wide := _WIDE_TYPES.get(variable.aval.dtype.name):
                name = _OPERATIONS[equation.primitive.name]
                self._trace.emit_once("wide_operation", at=at, name=name, text=wide)

    def _lower(self, call: Call) -> None:
        # As arguments, the arrays that it closes over are not copied into the module.
        function = jax.jit(functools.partial(jax.core.eval_jaxpr, call.jaxpr.jaxpr))
        try:
            # A callback asks for the TPU's client, and would hide all that follows it.
            with mock.patch.object(mlir.ModuleContext, "get_backend", _stand_in_client):
                traced = function.trace(call.jaxpr.consts, *call.arguments)
                traced.lower(lowering_platforms=("tpu",))
        except Exception as error:
            equations = _failed_equations(error)
            self._trace.emit_once(
                "unlowered",
                at=self._stack_of(equations, call),
                name=equations[-1].primitive.name if equations else call.name,
                text=str(error).partition("\n")[0],
                certain=bool(equations) and isinstance(error, NotImplementedError),
            )

    def _stack_of(self, equations: list[Any], call: Call) -> int:
        """Where the user's code made the innermost of them, and then where it made the call."""
        for equation in reversed(equations):
            made = equation.source_info.traceback
            for frame in made.frames if made else ():
                if sources.is_users(frame.file_name):
                    callers = ((f.f_code.co_filename, f.f_lineno) for f in user_frames())
                    lines = dict.fromkeys([(frame.file_name, frame.line_num), *callers])
                    return self._trace.stack(tuple(lines))
        return call.at


def install(trace: Trace, activity: Activity) -> None:
    activity.listeners.append(_ForTpu(trace))
