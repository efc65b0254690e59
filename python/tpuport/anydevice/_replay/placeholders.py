"""Tracing on tensors that have no values, to learn what some work does or to build it once."""

from __future__ import annotations

import functools
import gc
import threading
from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from .._xla_fixes.checks import Check
from .._xla_fixes.computations import builder
from .._xla_fixes.copies import set_strides
from .._xla_fixes.native import library
from . import seeds
from .computations import UnsupportedError, native, xla_backend


class Kind:
    """All that an operation's result depends on in a tensor, but for its values. One object stands
    for each kind, which makes comparing them quick."""

    __slots__ = ("dtype", "requires_grad", "shape", "strides")

    def __init__(self, shape: torch.Size, dtype: Any, requires_grad: bool, strides: Any) -> None:
        self.shape, self.dtype, self.requires_grad = shape, dtype, requires_grad
        self.strides = strides


kind_with = functools.cache(Kind)


def kind_of(x: Tensor) -> Kind:
    return kind_with(x.shape, x.dtype, x.requires_grad, library().strides_of(x))


def is_as_labelled(x: Tensor) -> bool:
    """Whether XLA holds just what torch says."""
    is_plain = torch._is_functional_tensor(x) and not x.is_conj() and not x.is_neg()
    return is_plain and _has_its_type(x)


def _has_its_type(x: Tensor) -> bool:
    """Some of torch_xla's results have another type for XLA than for torch."""
    return bool(native()._get_xla_tensor_shape_type(x) == _xla_type(x.dtype))


@functools.cache
def _xla_type(dtype: torch.dtype) -> str | None:
    return builder()._PT_XLA_TYPE_MAP.get(dtype)


def placeholder(kind: Kind) -> Tensor:
    return builder().create_placeholder_tensor(kind.shape, kind.dtype)


def variable(source: Tensor, kind: Kind, is_leaf: bool) -> Tensor:
    """What may be written and differentiated, while `source` goes on naming the input."""
    with torch.enable_grad():
        leaf = source.clone().requires_grad_(kind.requires_grad)
        result = leaf if is_leaf else leaf.clone()
    return set_strides(result, kind.strides)


class _Use(threading.local):
    depth = 0


_use = _Use()


def are_in_use() -> bool:
    return _use.depth > 0


def require_values() -> None:
    """For code that reads a tensor, or keeps it."""
    if _use.depth:
        raise UnsupportedError("it needs a tensor's values")


def run_on_placeholders(work: Callable[[list[Check]], None]) -> None:
    """`work` gets the checks that it asks for. A barrier could not run the tensors that it makes,
    so it must keep none. The generators stay as they were. Any failure is an UnsupportedError."""
    on_host, collects = torch.get_rng_state(), gc.isenabled()
    may_execute = native()._get_allow_execution()
    native()._set_allow_execution(False)
    gc.disable()  # which keeps all that is made here in the youngest generation
    _use.depth += 1
    cause = None
    try:
        with seeds.kept(), xla_backend().checks.collected() as checks:
            work(checks)
    except Exception as error:  # If it is the script's, the real work raises it again.
        cause = str(error)
    finally:
        checks.clear()
        _use.depth -= 1
        native()._set_allow_execution(may_execute)
        torch.clear_autocast_cache()
        gc.collect(0)
        if collects:
            gc.enable()
    if not torch.equal(on_host, torch.get_rng_state()):
        torch.set_rng_state(on_host)
        cause = "it draws random numbers on the host"
    if cause is not None:
        raise UnsupportedError(cause)


class Program:
    """A function of tensors, traced once, that joins a graph as one operation."""

    def __init__(
        self, name: str, function: Callable[..., list[Tensor]], kinds: Sequence[Kind], draws: bool
    ) -> None:
        """The function gets a placeholder of each kind. It must not write to them."""
        self._name = f"anydevice::{name}".encode()
        self._order: list[int] = []  # of the operands, among the inputs, the seed and the constants
        self._constants: list[Tensor] = []  # Numbers in the traced code have become operands.
        run_on_placeholders(lambda _: self._build(function, kinds, draws))
        self._is_seeded = len(kinds) in self._order
        self.used = [i for i in self._order if i < len(kinds)]

    def _build(self, function: Any, kinds: Sequence[Kind], draws: bool) -> None:
        sources = list(map(placeholder, kinds))
        seed = [seeds.restart()] if draws else []
        first = seeds.current()
        results = function(*sources)
        self.draws = seeds.draws_since(first)
        if not results:
            return
        context = native().lowering.LoweringContext("replay")
        context.build(results)
        self._computation = native()._xla_op_computation_from_module_proto("replay", context.hlo())
        inputs = {context.tensor_parameter_id(x): i for i, x in enumerate(sources + seed)}
        for number, x in sorted(context.device_parameter_id_tensor_mapping().items()):
            self._order.append(inputs.get(number, len(kinds) + 1 + len(self._constants)))
            self._constants += [] if number in inputs else [x]
        if not self._order or not all(map(_has_its_type, results)):
            raise UnsupportedError("XLA has no such computation")

    def __call__(self, inputs: Sequence[Any], seed: int, hidden: int = 0) -> list[Any]:
        """An input that is not `used` may be anything. The last `hidden` results are not tensors,
        and can only be the inputs of a program."""
        if not self._order:
            return []
        given = [*inputs, seeds.on_device(seed) if self._is_seeded else None, *self._constants]
        operands = [given[i] for i in self._order]
        results: list[Any] = library().compute(self._name, self._computation, operands, [], hidden)
        return results
