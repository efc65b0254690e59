"""Turns a run of recorded calls into real tensors, with as few operations as keep its meaning."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import torch

from . import computations
from .calls import Call, Run, Values, Views
from .computations import UnsupportedError
from .effects import settings_kept
from .pieces import Input, Piece
from .placeholders import Kind
from .stand_ins import make_real


class Given(NamedTuple):
    """A tensor that the calls did not make."""

    slot: int
    is_leaf: bool
    #: Whether it matters that a backward pass comes by without a gradient for it. That would call
    #: its hooks, or free the graph behind it.
    is_watched: bool


def trace(
    calls: Iterable[tuple[int, Call]], values: Values, places: dict[int, str], held: Values
) -> None:
    """As if nothing had been recorded."""
    checks = computations.xla_backend().checks
    with settings_kept():
        for number, call in calls:
            asked = call.run(values)
            checks.waiting += [check._replace(place=places[number]) for check in asked]
            values.update({s: make_real(held[s], values[s]) for s in call.made if s in held})


def _alias(x: torch.Tensor) -> torch.Tensor:
    """A view is new anyway."""
    return x if x._is_view() else x.detach()


class _Step(NamedTuple):
    numbers: range  # of its calls
    inputs: list[int]
    ready: list[int]  # the visible slots that are final after it


class Plan:
    """A visible tensor is one that the script still holds. It may later ask for that tensor's
    gradient, so all that uses the tensor belongs to a later piece than what makes it."""

    def __init__(
        self,
        calls: Sequence[Call],
        kinds: Sequence[Kind],
        given: Sequence[Given],
        visible: Sequence[int],
        traced: Collection[int],
    ) -> None:
        """The `traced` calls have numbers that change from one run to the next."""
        self._kinds, self._given = kinds, {one.slot: one for one in given}
        owners = Views(calls)
        written = {owners.owner(call.operands[i]) for call in calls for i in call.effect.writes}
        for call in (calls[number] for number in traced):
            is_view = call.effect.viewed is not None
            if call.effect.writes or (is_view and owners.owner(call.first) in written):
                raise UnsupportedError("a write depends on a number that changes")
        self._views = Views([call for number, call in enumerate(calls) if number not in traced])
        self._overwritten = [slot for slot in self._given if slot in written]
        self._bumped = {
            owners.owner(call.operands[i])
            for call in calls
            for i, is_told in call.effect.writes.items()
            if is_told
        }
        self._steps = self._divide(calls, visible, traced)
        self._pieces = self._capture(calls, traced)
        self._require_same_reach(calls, visible)

    def run(self, calls: Run, held: Values) -> None:
        """`held` has the stand-ins for the visible tensors."""
        values, places = calls.values, calls.places
        targets = [values[slot] for slot in self._overwritten]
        if targets and computations.shares_memory(targets, self._only_read(values)):
            return trace(enumerate(calls), values, places, held)
        for step, piece in zip(self._steps, self._pieces):
            if piece is not None:
                piece.run(values, places)
            elif step.numbers:
                call = calls[step.numbers[0]]
                near = self._derived(call.operands, values)
                trace([(step.numbers[0], call)], near, places, {})
                values.update({slot: near[slot] for slot in call.made})
            if step is self._steps[-1] and targets:
                self._write_back(targets, values)
            if step.ready:
                near = self._derived(step.ready, values)
                for slot in step.ready:
                    # One without a gradient is ready only at the end, when pieces have taken it.
                    real = near[slot] if self._kinds[slot].requires_grad else _alias(near[slot])
                    values[slot] = make_real(held[slot], real)
        return None

    def _only_read(self, values: Values) -> list[torch.Tensor]:
        return [values[slot] for slot in self._given.keys() - set(self._overwritten)]

    def _derived(self, slots: Sequence[int], values: Values) -> Values:
        """In a copy, since a later piece may write to what a view on the way is of."""
        if all(slot in values for slot in slots):
            return values
        near = dict(values)
        with settings_kept():
            self._views.derive(slots, near)
        return near

    def _write_back(self, targets: list[torch.Tensor], values: Values) -> None:
        computations.write(targets, [values[slot] for slot in self._overwritten])
        values.update(zip(self._overwritten, targets))
        torch.autograd.graph.increment_version([values[s] for s in self._bumped & {*self._given}])

    def _divide(
        self, calls: Sequence[Call], visible: Sequence[int], traced: Collection[int]
    ) -> list[_Step]:
        owner = self._views.owner
        made, written, used = {}, {}, {}
        for number, call in enumerate(calls):
            made.update(dict.fromkeys(call.made, number))
            written.update({owner(call.operands[i]): number for i in call.effect.writes})
            used.update(dict.fromkeys(map(owner, call.operands), number))
        ready: dict[int, list[int]] = {end: [] for n in traced for end in (n, n + 1) if end}
        last = []
        for slot in visible:
            final = max(made[slot], written.get(owner(slot), 0))
            if self._kinds[slot].requires_grad and used.get(owner(slot), 0) > final:
                ready.setdefault(final + 1, []).append(slot)
            else:
                last.append(slot)
        ready.setdefault(len(calls), [])
        held: set[int] = set()
        steps, start = [], 0
        for end in sorted(ready):
            inside = {slot for call in calls[start:end] for slot in call.made}
            operands = (s for call in calls[start:end] for s in call.operands if s not in inside)
            steps.append(_Step(range(start, end), self._views.sources(operands, held), ready[end]))
            held.update(ready[end])
            start = end
        return [*steps, _Step(range(0), self._views.sources(last, held), last)]

    def _capture(self, calls: Sequence[Call], traced: Collection[int]) -> list[Piece | None]:
        """From the last step to the first, since a piece returns only what is needed after it."""
        pieces: list[Piece | None] = []
        needed = set(self._overwritten)
        for step in reversed(self._steps):
            needed.update(self._views.sources(step.ready, set()))
            own = {number: calls[number] for number in step.numbers}
            is_traced = not own or step.numbers[0] in traced
            pieces.append(None if is_traced else self._piece_of(own, step.inputs, needed))
            needed.update(step.inputs)
        return pieces[::-1]

    def _piece_of(self, calls: dict[int, Call], slots: list[int], needed: set[int]) -> Piece:
        owner = self._views.owner
        written = {owner(c.operands[i]) for c in calls.values() for i in c.effect.writes}
        made = {slot for call in calls.values() for slot in call.made if owner(slot) == slot}
        inputs = [
            Input(
                slot,
                self._kinds[slot],
                slot in self._given and self._given[slot].is_leaf,
                slot in written,
            )
            for slot in slots
        ]
        return Piece(calls, self._views, inputs, sorted((made | written) & needed))

    def _require_same_reach(self, calls: Sequence[Call], visible: Sequence[int]) -> None:
        """A backward pass that enters a piece goes on to all of its inputs. That must bring it to
        nothing watched that it would not have come to by the single calls."""
        truly = {slot: 1 << slot for slot, one in self._given.items() if one.is_watched}
        entered = dict(truly)

        def union(reach: dict[int, int], slots: Iterable[int]) -> int:
            parts = (self._views.owner(slot) for slot in slots if self._kinds[slot].requires_grad)
            return functools.reduce(operator.or_, (reach.get(slot, 0) for slot in parts), 0)

        for step, piece in zip(self._steps, self._pieces):
            if piece is not None:
                slots = [one.slot for one in piece.inputs]
                whole = union(entered, (slots[i] for i in piece.linked))
                own = [
                    union(truly, (slot for i, slot in enumerate(slots) if bits >> i & 1))
                    for bits in piece.reach
                ]
                truly.update(zip(piece.outputs, own))
                entered.update(dict.fromkeys(piece.outputs, whole))
            elif step.numbers:
                call = calls[step.numbers[0]]
                for reach in (truly, entered):
                    bits = union(reach, call.operands) | 1 << call.first
                    reach.update(dict.fromkeys(call.made, bits))
        if any(union(truly, [slot]) != union(entered, [slot]) for slot in visible):
            raise UnsupportedError("its results have separate graphs behind them")
