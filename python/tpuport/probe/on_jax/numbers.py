"""Records every step's loss, and the norms of its weights, gradients and batch.

The loss is what `jax.grad` differentiates, whether or not the step returns it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy

from ..patching import Function
from ..trace import Trace, number
from . import jaxprs
from .activity import Activity, Call, Listener
from .host import is_key, to_host

_MOST_INPUTS = 16


def _norm(tree: Any) -> Any:
    leaves = filter(jaxprs.is_floating, jax.tree.leaves(tree))
    return jnp.sqrt(sum(jnp.sum(jnp.abs(leaf).astype(jnp.float32) ** 2) for leaf in leaves))


def _jittered(leaf: Any, jitter: float) -> Any:
    if not jaxprs.is_floating(leaf):
        return leaf
    noise = jnp.sin(12.9898 * jnp.arange(leaf.size, dtype=jnp.float32)).reshape(leaf.shape)
    return (leaf * (1 + jitter * float(jnp.finfo("float32").eps) * noise)).astype(leaf.dtype)


def batch_of(call: Call) -> list[Any]:
    """State comes out as it went in; the other arrays are data."""
    results = () if call.jaxpr is None else call.jaxpr.out_avals
    state = {(aval.shape, aval.dtype) for aval in results if hasattr(aval, "dtype")}
    arrays = [leaf for leaf in call.arguments if getattr(leaf, "ndim", 0) and not is_key(leaf)]
    return [leaf for leaf in arrays if (leaf.shape, leaf.dtype) not in state][-_MOST_INPUTS:]


class Numbers(Listener):
    def __init__(self, trace: Trace, activity: Activity, jitter: float) -> None:
        self._trace = trace
        self._activity = activity
        self._jitter = jitter
        self._sites = itertools.count()
        # Of the call under way: for each gradient its site, its loss, and two norms.
        self._reports: list[tuple[float, ...]] = []
        self.loss: float | None = None

    def differentiate(self, gradient: Function, *args: Any, **kwargs: Any) -> Any:
        argnums = vars(gradient)["argnums"]
        positions = [argnums] if isinstance(argnums, int) else list(argnums)
        given = list(args)
        weights = [given[position] for position in positions]
        for position in positions if self._jitter else ():
            shake = functools.partial(_jittered, jitter=self._jitter)
            given[position] = jax.tree.map(shake, given[position])
        value, gradients = gradient(*given, **kwargs)
        loss = value[0] if vars(gradient)["has_aux"] else value
        # Under `vmap`, these are the gradients of single samples, or no loss's at all.
        if type(loss).__name__ != "BatchTracer":
            report = functools.partial(self._report, next(self._sites))
            jax.debug.callback(report, jnp.real(loss), _norm(weights), _norm(gradients))
        return value, gradients

    def _report(self, site: int, *numbers: Any) -> None:
        self._reports.append((site, *(float(numpy.asarray(value)) for value in numbers)))

    def before(self, call: Call) -> None:
        for leaf in batch_of(call) if call.role == "step" else ():
            norm = float(numpy.linalg.norm(to_host(leaf).astype(numpy.complex128)))
            self._trace.emit("norm", name="input", id=self._activity.steps, value=number(norm))

    def after(self, call: Call, results: Sequence[Any]) -> None:
        self.loss = None
        if call.role == "step":
            jax.block_until_ready(results)
            jax.effects_barrier()
            self._record_loss()

    def _record_loss(self) -> None:
        """Of the step's first gradient; the mean, if a loop or several devices repeat that."""
        reports, self._reports = self._reports, []
        if not reports:
            return
        site = min(report[0] for report in reports)
        first = [report[1:] for report in reports if report[0] == site]
        step = self._activity.steps
        self.loss = sum(report[0] for report in first) / len(first)
        self._trace.emit("loss", id=step, value=number(self.loss))
        for name, norm in zip(("weights", "gradients"), first[0][1:], strict=True):
            self._trace.emit("norm", name=name, id=step, value=number(norm))


def install(trace: Trace, activity: Activity, jitter: float) -> Numbers:
    jax.config.update("jax_default_matmul_precision", "highest")
    activity.listeners.append(numbers := Numbers(trace, activity, jitter))
    return numbers
