"""Runs a compiled function one operation at a time, to show where two runs part."""

from __future__ import annotations

from typing import Any

import jax
import numpy
from jax.extend.core import Literal

from .. import sources
from ..sums import signed_sums
from ..trace import Trace
from . import jaxprs
from .host import to_host

_MOST_OPERATIONS = 5000
# These only call another function, whose own operations tell more.
_CALLS = {
    "jit": "jaxpr",
    "pjit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
}

# A value, and the number of the operation that made it.
Made = tuple[Any, int | None]


class Operations:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._count = 0

    def run(self, closed: Any, arguments: list[Made]) -> list[Made]:
        jaxpr = closed.jaxpr
        known: dict[Any, Made] = {
            v: (x, None) for v, x in zip(jaxpr.constvars, closed.consts, strict=True)
        }
        known.update(zip(jaxpr.invars, arguments, strict=True))

        def read(variable: Any) -> Made:
            return (variable.val, None) if isinstance(variable, Literal) else known[variable]

        for equation in jaxpr.eqns:
            given = [read(variable) for variable in equation.invars]
            frames = _frames_of(equation)
            inner = equation.params.get(_CALLS.get(equation.primitive.name))
            # JAX traces its own functions once, so their operations have the first caller's lines.
            if inner is not None and not jaxprs.is_part_of_jax(inner):
                results = self.run(inner, given)
            else:
                alone = jaxpr.replace(
                    constvars=[],
                    invars=list(dict.fromkeys(_variables(equation))),
                    eqns=[equation],
                    outvars=equation.outvars,
                )
                values = jax.core.eval_jaxpr(alone, [], *(known[v][0] for v in alone.invars))
                number = self._record(equation, frames, given, values)
                results = [(value, number) for value in values]
            known.update(zip(equation.outvars, results, strict=True))
        return [read(variable) for variable in jaxpr.outvars]

    def _record(
        self, equation: Any, frames: tuple[Any, ...], given: list[Made], values: list[Any]
    ) -> int | None:
        host = to_host(values[0]) if values and hasattr(values[0], "dtype") else None
        if host is None or self._count >= _MOST_OPERATIONS:
            return None
        users = tuple(frame for frame in frames if sources.is_users(frame[0]))
        inside = frames[: frames.index(users[0])] if users else ()
        flat = (numpy.abs(host) if host.dtype.kind == "c" else host).reshape(-1)
        self._trace.emit(
            "call",
            at=self._trace.stack(users),
            name=equation.params.get("name") or equation.primitive.name,
            library=sources.library_line(inside),
            layer="",
            made_at=0,
            order=1,
            inputs=[number for _, number in given if number is not None],
            value={"shape": list(host.shape), "sums": signed_sums(flat)},
            gradient=None,
        )
        self._count += 1
        return self._count - 1


def _variables(equation: Any) -> list[Any]:
    return [variable for variable in equation.invars if not isinstance(variable, Literal)]


def _frames_of(equation: Any) -> tuple[Any, ...]:
    """Innermost first."""
    traceback = equation.source_info.traceback
    return tuple((f.file_name, f.line_num) for f in traceback.frames) if traceback else ()
