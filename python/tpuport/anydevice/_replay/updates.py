"""An optimizer's update of all its weights as one operation.

In every step, torch's own function updates one symbolic weight. That gives the formula and this
step's numbers, so rates, schedules and options stay live. Only the arithmetic is replaced: the
state, hooks and closures are torch's. Whatever is unusual is traced.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from .._core.patches import patch
from .._core.patching import around
from .._xla_fixes.computations import builder
from .._xla_fixes.native import library
from . import computations
from .computations import UnsupportedError
from .formula import Formula, Symbol, Term

#: Those of torch.optim that treat each element alike. AdamW uses Adam's function.
_OPTIMIZERS = ("adadelta", "adagrad", "adam", "adamax", "nadam", "radam", "rmsprop", "sgd")
_FEWEST_WEIGHTS = 2  # One is traced sooner than its numbers are sent.


@patch("torch.replayed_updates")
def install() -> None:
    computations.prepare()
    for name in _OPTIMIZERS:
        module = importlib.import_module(f"torch.optim.{name}")
        step = functools.partial(_step, getattr(module, f"_single_tensor_{name}"))
        for form in ("single", "multi"):  # `foreach=True` chooses the second.
            around(module, f"_{form}_tensor_{name}")(step)


def _step(
    one_by_one: Callable[..., None], original: Callable[..., None], /, *args: Any, **kwargs: Any
) -> None:
    if original is not one_by_one and kwargs.get("nesterov"):  # Only this one writes to gradients.
        return original(*args, **kwargs)
    try:
        update = _Update(one_by_one, args, kwargs)
    except (UnsupportedError, TypeError):  # Python's own, for an operator that a symbol lacks
        pass
    else:
        return update.apply()
    return original(*args, **kwargs)


class _Update:
    """Making one changes nothing. A column is an argument with a tensor for each weight."""

    def __init__(
        self, function: Callable[..., None], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        weights = args[0]
        if (
            len(weights) < _FEWEST_WEIGHTS
            or kwargs.get("capturable")
            or not computations.can_take(weights)
        ):
            raise UnsupportedError
        self._count, self._shapes = len(weights), computations.shapes_of(weights)
        self._formula = Formula()
        self._columns: list[list[Tensor]] = []
        self._counters: list[tuple[list[Tensor], Tensor]] = []
        function(*map(self._for_one, args), **{k: self._for_one(v) for k, v in kwargs.items()})

        self._writes = self._formula.writes()
        places = [place for place, _ in self._writes]
        self._written = [x for place in places for x in self._columns[place]]
        read = [x for i, column in enumerate(self._columns) if i not in places for x in column]
        counters = [x for column, _ in self._counters for x in column]
        if computations.shares_memory(self._written + counters, read):
            raise UnsupportedError

    def apply(self) -> None:
        numbers = torch.tensor(self._formula.numbers, dtype=torch.float32, device="cpu")
        tensors = [x for column in self._columns for x in column]
        facts = tuple(self._formula.terms), self._writes, self._count
        computations.run(_update, [numbers.to(tensors[0].device), *tensors], self._written, *facts)
        for column, value in self._counters:
            library().set_counts(column, value.item())

    def _for_one(self, argument: Any) -> Any:
        if isinstance(argument, Tensor):  # such as a rate on the device
            raise UnsupportedError
        return [self._stand_in(argument)] if isinstance(argument, list) and argument else argument

    def _stand_in(self, column: list[Any]) -> Symbol | Tensor:
        if computations.shapes_of(column) == self._shapes:
            self._columns.append(column)
            return self._formula.tensor()
        if not library().are_one_count(column):  # A weight may have had no gradient in some step.
            raise UnsupportedError
        self._counters.append((column, value := column[0].clone()))
        return value


def _update(
    operands: Sequence[Any], terms: Sequence[Term], writes: Sequence[tuple[int, int]], weights: int
) -> list[Any]:
    """Takes the numbers and then column after column, and returns the written columns."""
    vector, *tensors = operands
    numbers = [vector.slice_in_dim(i, i + 1, 0).reshape(()) for i in range(vector.shape().sizes[0])]
    rows = [_evaluate(terms, numbers, tensors[i::weights]) for i in range(weights)]
    return [row[term] for _, term in writes for row in rows]


def _evaluate(terms: Sequence[Term], numbers: Sequence[Any], tensors: Sequence[Any]) -> list[Any]:
    make, given = builder().mkop, {"number": numbers, "tensor": tensors}
    values: list[Any] = []
    for operation, places in terms:
        if operation in given:
            values.append(given[operation][places[0]])
        else:
            values.append(make(operation, [values[i].op for i in places]))
    return values
