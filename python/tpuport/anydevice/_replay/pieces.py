"""Consecutive calls as one operation, and their backward pass as another."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge, saved_tensors_hooks

from .._xla_fixes.checks import Check, Judge
from .._xla_fixes.copies import set_strides, strides_of
from .._xla_fixes.native import library
from . import placeholders, seeds
from .calls import Call, Values, Views
from .computations import UnsupportedError, native, xla_backend
from .effects import settings_kept
from .placeholders import Kind, Program, kind_of

_FREED = (
    "Trying to backward through the graph a second time (or directly access saved tensors after "
    "they have already been freed). Specify retain_graph=True in the first call."
)
_MODIFIED = (
    "one of the variables needed for gradient computation has been modified by an inplace "
    "operation: a tensor of shape {}"
)


class Input(NamedTuple):
    slot: int
    kind: Kind
    is_leaf: bool
    is_written: bool


class _Saved:
    """What autograd has saved. It is gone when no result has a gradient through it."""

    def __init__(self, value: Tensor, number: int) -> None:
        self.value, self.number = value, number


class _Save(NamedTuple):
    reference: weakref.ref[_Saved]
    storage: int | None  # None for a number on the host
    is_input: bool


class _Backward(NamedTuple):
    program: Program
    reached: list[int]  # the places among the linked inputs of those that get a gradient
    unpacked: frozenset[int]  # the numbers of the saved tensors that it takes


class Piece:
    """It keeps its inputs for the backward pass, and after them what autograd would save."""

    def __init__(
        self, calls: dict[int, Call], views: Views, inputs: list[Input], outputs: list[int]
    ) -> None:
        self._calls, self._views = calls, views
        self.inputs, self.outputs = inputs, outputs
        self._slots = [one.slot for one in inputs]
        self._draws = any(call.effect.draws for call in calls.values())
        self._kinds = [one.kind for one in inputs]  # of the kept tensors
        self._judges: list[tuple[int, Judge]] = []  # with the number of the call that asks
        self._kept_as: dict[int, int] = {}  # by the order in which autograd saves
        self._saved_inputs: dict[int, bool] = {}  # whether it is saved itself, or only a view
        self._saved_outputs: list[int] = []
        self._shared: list[int] = []  # the kept tensors that the script can write to
        #: For each output, a bit for each input to which it passes a gradient.
        self.reach: list[int] = []
        self._program = Program("forward", self._forward, list(self._kinds), self._draws)
        self.linked = [i for i in range(len(inputs)) if any(bits >> i & 1 for bits in self.reach)]
        self._differentiable = [j for j, bits in enumerate(self.reach) if bits]
        self._backwards: dict[Any, _Backward | None] = {}
        whole = tuple(range(len(self._differentiable)))
        if whole and self._backward_for(whole, False) is None:
            raise UnsupportedError("its backward pass needs the host")

    def run(self, values: Values, places: dict[int, str]) -> None:
        inputs = [values[slot] for slot in self._slots]
        seed = seeds.current() if self._draws else 0
        results = self._program(inputs, seed, self._activations)
        for j, strides in self._strides:
            set_strides(results[j], strides)
        if self._program.draws:
            seeds.skip(self._program.draws)
        count, end = len(self.outputs), len(self.outputs) + len(self._judges)
        checks = zip(results[count:end], self._judges)
        xla_backend().checks.waiting += [Check(x, judge, places[i]) for x, (i, judge) in checks]
        if self.linked:
            with torch.enable_grad():
                state = self._keep(inputs, results, seed)
                differentiable = [results[j] for j in self._differentiable]
                _Link.apply(state, differentiable, *[inputs[i] for i in self.linked])
        values.update(zip(self.outputs, results))

    def _keep(self, inputs: list[Tensor], results: list[Tensor], seed: int) -> _State:
        """Only weights are kept as they are. The script may later write to another input, also
        with this piece's results, whose graph would then hold itself."""
        first = [
            x if type(x) is nn.Parameter and not one.is_written else x.clone()
            for x, one in zip(inputs, self.inputs)
        ]
        kept = first + results[len(self.outputs) + len(self._judges) :]
        detached = library().detached
        for i, is_whole in self._saved_inputs.items():  # A view outlasts an assignment to `data`.
            kept[i] = inputs[i] if is_whole and first[i] is inputs[i] else detached(inputs[i])
        kept += [detached(results[j]) for j in self._saved_outputs]
        return _State(self, first, kept, {i: kept[i]._version for i in self._shared}, seed)

    def _trace(self, inputs: Sequence[Tensor]) -> tuple[list[Tensor], list[tuple[int, Check]]]:
        values, checks = dict(zip(self._slots, inputs)), []
        with settings_kept():
            for number, call in self._calls.items():
                self._views.derive(call.operands, values)
                checks += [(number, check) for check in call.run(values)]
                kinds = [kind_of(values[slot]) for slot in call.made]
                if kinds != call.effect.new and placeholders.are_in_use():
                    raise UnsupportedError("an operation gives another result than it did alone")
        return [values[slot] for slot in self.outputs], checks

    def _variables(self, sources: Sequence[Tensor]) -> list[Tensor]:
        return [placeholders.variable(x, y.kind, y.is_leaf) for x, y in zip(sources, self.inputs)]

    def _forward(self, *sources: Tensor) -> list[Tensor]:
        inputs = self._variables(sources)
        edges = {get_gradient_edge(x).node: i for i, x in enumerate(inputs) if x.requires_grad}
        storages = {
            torch._C._storage_address(x): i
            for i, x in enumerate(inputs)
            if not self.inputs[i].is_written
        }
        identities = set(map(id, inputs))  # The graph holds `save`, which must not hold the graph.
        saves: list[_Save] = []

        def save(x: Tensor) -> _Saved:
            saved = _Saved(x.detach().clone(), len(saves))
            storage = torch._C._storage_address(x) if x.is_xla else None
            saves.append(_Save(weakref.ref(saved), storage, id(x) in identities))
            return saved

        with saved_tensors_hooks(save, lambda saved: saved.value):
            outputs, checks = self._trace(inputs)
        self.reach = _reach(outputs, edges)
        self._gradient_kinds = [
            _without_gradient(y) for y, bits in zip(outputs, self.reach) if bits
        ]
        self._judges = [(number, check.judge) for number, check in checks]
        self._strides = [(j, one) for j, one in enumerate(map(strides_of, outputs)) if one]
        activations = self._choose_kept(saves, storages, outputs)
        self._activations = len(activations)
        return [*outputs, *(check.values for _, check in checks), *activations]

    def _choose_kept(
        self, saves: list[_Save], storages: dict[int, int], outputs: list[Tensor]
    ) -> list[Tensor]:
        """What shares memory with an input or an output goes on doing so. Gives the rest."""
        results = {(torch._C._storage_address(y), _identity(y)): j for j, y in enumerate(outputs)}
        activations: dict[Any, tuple[Tensor, list[int]]] = {}
        of_outputs: dict[int, list[int]] = {}
        for reference, storage, is_input in saves:
            if (saved := reference()) is None or storage is None:
                continue
            if (i := storages.get(storage)) is not None:
                self._kept_as[saved.number] = i
                self._saved_inputs[i] = self._saved_inputs.get(i, False) or is_input
            elif (j := results.get((storage, _identity(saved.value)))) is not None:
                of_outputs.setdefault(j, []).append(saved.number)
            else:
                _, numbers = activations.setdefault(_identity(saved.value), (saved.value, []))
                numbers.append(saved.number)
        for x, numbers in [
            *activations.values(),
            *((outputs[j], n) for j, n in of_outputs.items()),
        ]:
            self._kept_as.update(dict.fromkeys(numbers, len(self._kinds)))
            self._kinds.append(_without_gradient(x))
        self._saved_outputs = list(of_outputs)
        count = len(self._kinds)
        self._shared = [*self._saved_inputs, *range(count - len(of_outputs), count)]
        return [x for x, _ in activations.values()]

    def _capture_backward(self, given: Sequence[int]) -> _Backward:
        """The forward pass is traced again for its graph, with what it saves replaced."""
        count, order = len(self.inputs), itertools.count()
        reached: list[int] = []
        unpacked: set[int] = set()

        def unpack(saved: _Saved) -> Tensor:
            unpacked.add(saved.number)
            return saved.value

        def backward(*sources: Tensor) -> list[Tensor]:
            def save(x: Tensor) -> _Saved:
                i = self._kept_as.get(number := next(order), 0)
                return _Saved(sources[i] if i >= count else x.detach().clone(), number)

            inputs = self._variables(sources)
            edges = [get_gradient_edge(inputs[i]) for i in self.linked]
            with saved_tensors_hooks(save, unpack):
                outputs, _ = self._trace(inputs)
            roots = [outputs[self._differentiable[j]] for j in given]
            grads = _gradients(roots, sources[len(self._kinds) :], edges, is_twice=False)
            reached.extend(i for i, grad in enumerate(grads) if grad is not None)
            return [grads[i] for i in reached]

        kinds = [self._gradient_kinds[j] for j in given]
        program = Program("backward", backward, [*self._kinds, *kinds], self._draws)
        return _Backward(program, reached, frozenset(unpacked))

    def backward(self, state: _State, grads: Sequence[Any]) -> list[Tensor | None]:
        given = tuple([j for j, grad in enumerate(grads) if grad is not None])
        grads = [grads[j] for j in given]
        results: list[Tensor | None] = [None] * len(self.linked)
        if not given:
            return results
        backward = None
        is_plain = all(type(x) is Tensor and placeholders.is_as_labelled(x) for x in grads)
        if is_plain and not torch.is_grad_enabled():
            autocast = torch.is_autocast_enabled("xla") and torch.get_autocast_dtype("xla")
            backward = self._backward_for(given, autocast)
        unpacked = frozenset() if backward is None else backward.unpacked
        if backward is None:
            state.require(unpacked, self._saved_inputs)
            results = self._trace_backward(state, given, grads)
        else:
            state.require(unpacked, backward.program.used)
            for i, grad in zip(backward.reached, backward.program(state.kept + grads, state.seed)):
                results[i] = grad
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            state.free(None if len(given) == len(self._differentiable) else unpacked, self._kept_as)
        return results

    def _backward_for(self, given: Sequence[int], autocast: Any) -> _Backward | None:
        key = given, autocast, native()._xla_get_mat_mul_precision()
        if key not in self._backwards:
            self._backwards[key] = None
            with contextlib.suppress(UnsupportedError), settings_kept():
                torch.set_autocast_enabled("xla", bool(autocast))
                self._backwards[key] = self._capture_backward(given)
        return self._backwards[key]

    def _trace_backward(self, state: _State, given: Sequence[int], grads: Any) -> list[Any]:
        """For the first second derivative, after which no model is replayed."""
        is_twice = torch.is_grad_enabled()
        draws = seeds.repeated(state.seed) if self._draws else contextlib.nullcontext()
        with torch.enable_grad(), draws:
            # Copies, so that a gradient does not also go from one input to another that it is from.
            inputs = [x.clone() for x in state.first]
            edges = [get_gradient_edge(inputs[i]) for i in self.linked]
            outputs, _ = self._trace(inputs)
        return _gradients([outputs[self._differentiable[j]] for j in given], grads, edges, is_twice)


class _State:
    """What one run of a piece leaves for its backward passes."""

    def __init__(
        self,
        piece: Piece,
        first: list[Tensor],
        kept: list[Any],
        versions: dict[int, int],
        seed: int,
    ) -> None:
        """`first` has the inputs as they were."""
        self.piece, self.first, self.kept, self.seed = piece, first, kept, seed
        self._versions = versions
        self._freed: frozenset[int] = frozenset()

    def require(self, unpacked: frozenset[int], used: Iterable[int]) -> None:
        if not self.kept or not self._freed.isdisjoint(unpacked):
            raise RuntimeError(_FREED)
        for i in self._versions.keys() & used:
            if self.kept[i]._version != self._versions[i]:
                raise RuntimeError(_MODIFIED.format(list(self.kept[i].shape)))

    def free(self, unpacked: frozenset[int] | None, saved: dict[int, int]) -> None:
        """None is all. A branch that the pass did not reach may have a backward pass of its own."""
        if unpacked is None:
            self.kept, self.first = [], []
            return
        self._freed |= unpacked
        needed = {i for number, i in saved.items() if number not in self._freed}
        for i in set(range(len(self.first), len(self.kept))) - needed:
            self.kept[i] = None


class _Link(torch.autograd.Function):
    """Makes the results that a piece has computed depend on its inputs."""

    @staticmethod
    def forward(ctx: Any, state: _State, results: list[Tensor], *_inputs: Tensor) -> Any:
        ctx.set_materialize_grads(False)
        ctx.state = state
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, None, *ctx.state.piece.backward(ctx.state, grads)


def is_result(x: Tensor) -> bool:
    """Of a piece, or a view of one."""
    return isinstance((x if x._base is None else x._base).grad_fn, _Link._backward_cls)


def _identity(x: Tensor) -> tuple[str, Kind]:
    """Equal for tensors that hold the result of one operation."""
    return native()._unique_id_for_ir_and_data(x), _without_gradient(x)


def _without_gradient(x: Tensor) -> Kind:
    return placeholders.kind_with(x.shape, x.dtype, False, None)


def _gradients(roots: Any, given: Any, edges: Any, is_twice: bool) -> list[Any]:
    """On this thread, and unseen by what watches the script's own backward passes."""
    with torch.autograd.set_multithreading_enabled(False):
        run = torch.autograd.Variable._execution_engine.run_backward
        return list(run(tuple(roots), tuple(given), is_twice, is_twice, tuple(edges), True, False))


def _reach(outputs: Sequence[Tensor], inputs: dict[Any, int]) -> list[int]:
    bits: dict[Any, int] = {None: 0, **{node: 1 << i for node, i in inputs.items()}}
    waiting = [x.grad_fn for x in outputs]
    while waiting:
        node = waiting.pop()
        if node in bits:
            continue
        below = [other for other, _ in node.next_functions]
        if unknown := [other for other in below if other not in bits]:
            waiting += [node, *unknown]
            continue
        bits[node] = 0
        for other in below:
            bits[node] |= bits[other]
    return [bits[x.grad_fn] for x in outputs]
