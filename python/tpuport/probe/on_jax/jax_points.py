"""Where a JAX script meets the reference: at each call of one of its compiled functions."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy

from ..lockstep.points import Points, Quantity, Value
from ..plan import Plan
from ..trace import Trace
from . import jaxprs
from .activity import Activity, Call, Listener
from .equations import Operations
from .host import is_key, to_host
from .numbers import Numbers, batch_of

# A v5e's `log` errs by up to 4,030 units of the last place, in a small part of a step's arithmetic.
_ERROR_OF_A_TPU = 256


def _values(quantity: Quantity, labelled: Iterable[tuple[str, Any]]) -> Iterator[Value]:
    repeats: Counter[str] = Counter()
    for label, leaf in labelled:
        repeats[label] += 1
        host = to_host(leaf) if hasattr(leaf, "dtype") else None
        if host is not None and (host.dtype.kind != "V" or jaxprs.is_floating(leaf)):
            is_short = jaxprs.is_floating(leaf) and host.itemsize < 4
            array = host.astype(numpy.float32) if is_short else host
            yield Value(_key(label, repeats[label]), f"`{label}`", quantity, array, host.dtype.name)


def _key(label: str, count: int) -> str:
    return f"{label} {count}"


def _name_of(call: Call) -> str:
    return "backward" if call.role == "step" else f"call {call.name}"


def _in_place_of(leaf: Any, array: Any) -> Any:
    host = numpy.array(array, leaf.dtype)
    is_placed = isinstance(leaf, jax.Array) and leaf.committed
    return jax.device_put(host, leaf.sharding if is_placed else None)


class _JaxPoints(Listener):
    def __init__(self, plan: Plan, points: Points, trace: Trace, numbers: Numbers) -> None:
        self._points = points
        self._trace = trace
        self._numbers = numbers
        self._calls_until = plan.calls_until
        self._jitter = plan.jitter * (_ERROR_OF_A_TPU if plan.like_tpu else 1)
        self._noise = numpy.random.RandomState(plan.jitter_seed)
        self._inputs: list[Value] = []
        self._half_types: set[str | None] = {None}
        self._searched: set[int] = set()

    def before(self, call: Call) -> None:
        if call.role == "none":
            return
        batch = {id(leaf) for leaf in batch_of(call)}
        given = zip(call.labels, call.arguments, strict=False)
        self._inputs = list(_values("input", (pair for pair in given if id(pair[1]) in batch)))
        for value in self._inputs:
            value.label = f"`{call.name}`"
        if call.jaxpr is not None and self._points.address_of(_name_of(call)) == self._calls_until:
            with contextlib.suppress(Exception):  # Not every operation runs by itself.
                Operations(self._trace).run(call.jaxpr, [(leaf, None) for leaf in call.arguments])
            self._trace.emit("end")
        if self._jitter:
            call.arguments[:] = map(self._disturbed, call.arguments)

    def _disturbed(self, leaf: Any) -> Any:
        """A rounded result is the exact one for slightly other arguments."""
        if not jaxprs.is_floating(leaf) or not isinstance(leaf, (jax.Array, numpy.ndarray)):
            return leaf
        host = to_host(leaf)
        size = jax.numpy.finfo(host.dtype).eps * (self._jitter if host.itemsize > 2 else 0.5)
        noise = self._noise.standard_normal(host.shape) * (host != host.round())
        return _in_place_of(leaf, host * (1 + float(size) * noise))

    def after(self, call: Call, results: list[Any]) -> None:
        if call.role == "none":
            return
        self._note_precision(call)
        paths = () if call.jaxpr is None else call.jaxpr.jaxpr.debug_info.result_paths or ()
        paths = paths if len(paths) == len(results) else [""] * len(results)
        labels = [f"{call.name}(...){path.removeprefix('result')}" for path in paths]
        values = [*self._inputs, *_values("output", zip(labels, results, strict=True))]
        if self._numbers.loss is not None:
            loss = numpy.array(self._numbers.loss)
            values.append(Value("loss", "the loss", "loss", loss, "float32"))
        arrays = self._points.meet(_name_of(call), values)
        repeats: Counter[str] = Counter()
        for position, (label, leaf) in enumerate(zip(labels, results, strict=True)):
            repeats[label] += 1
            if (key := _key(label, repeats[label])) in arrays and not is_key(leaf):
                results[position] = _in_place_of(leaf, arrays[key])
        if call.role == "step":
            self._points.end_interval()

    def _note_precision(self, call: Call) -> None:
        if call.jaxpr is not None and id(call.jaxpr) not in self._searched:
            self._searched.add(id(call.jaxpr))
            if (half := jaxprs.half_type(call.jaxpr)) not in self._half_types:
                self._half_types.add(half)
                self._trace.emit("half_precision", at=call.at, name=half)


def install(plan: Plan, points: Points, trace: Trace, activity: Activity, numbers: Numbers) -> None:
    activity.listeners.append(_JaxPoints(plan, points, trace, numbers))
