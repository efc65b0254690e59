"""Positions in data. An iterator cannot be saved, so it is led to the same place again."""

from __future__ import annotations

import contextlib
import itertools
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._core.optional import data, torch
from .._core.patches import patch
from .._core.patching import around
from . import data_state, skipping, workers
from .checkpoint_file import CheckpointError, memory_of
from .contents import is_names, order_of
from .exactness import check_order, refuse_other_data
from .generators import Generators, generators_kept

LOADER_PARTS = ("generator", "sampler", "batch_sampler", "dataset", "collate_fn")

_MOST_SHUFFLES = 64  # whose generators are remembered, beside those of the first draw
_MOST_LEAVES = 8  # of an item, in its fingerprint
_IN_ORDER: tuple[type, ...] = (type(iter(range(0))), type(iter([])), type(iter(())))

_drawing: list[Position] = []  # those that are inside a draw, outermost first


def is_drawing() -> bool:
    """Whether the script's code runs on behalf of a loop's data."""
    return bool(_drawing)


class Position:
    """An iterator that counts its items, and notes the generators wherever it may have shuffled."""

    def __init__(self, source: Iterable[Any], lazily: bool = False) -> None:
        self.source = source
        self.count = 0
        self._iterator: Iterator[Any] | None = None
        self._shuffles: dict[int, Generators] = {}  # by the count before the draw; -1 is iter()
        self._passes: dict[str, int] = {}  # for each loader, the count when it last began
        # Before the last two draws, since a loader may make each item one draw ahead.
        self._last: deque[tuple[int, Generators]] = deque(maxlen=2)
        self._was_random = False
        self._has_failed = False  # A draw that raised has used indices, and was not counted.
        self._leaves: list[tuple[Any, int]] | None = []
        self._own_generator: torch.Tensor | None = None
        self._data_state: dict[str, Any] = {}  # of a loader, as this pass began
        self._stand_ins: dict[str, Any] | None = None  # while it replays: a batch of each loader
        if not lazily:
            self._open()

    def __iter__(self) -> Position:
        return self

    def __next__(self) -> Any:
        iterator = self._open() if self._iterator is None else self._iterator
        if isinstance(iterator, _IN_ORDER):
            item = next(iterator)
        else:
            before = Generators.now()
            item = self._draw(iterator)
            is_random = not before.same_as(Generators.now())
            # What draws at every item augments it. That matters only for the item at hand.
            if (is_random and not self._was_random) or self.count in self._passes.values():
                self._note_shuffle(before)
            self._last.append((self.count, before))
            self._was_random = is_random
        self.count += 1
        self._leaves = _first_leaves(item)
        return item

    def __len__(self) -> int:
        return len(self._iterator)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True

    def release(self) -> None:
        """Lets go of the data, and so of a loader's workers."""
        self.source, self._iterator, self._leaves = (), None, None

    @property
    def can_restart(self) -> bool:
        return not isinstance(self.source, Iterator)

    @property
    def numbers(self) -> range | None:
        """The range that it goes through, also behind a progress bar."""
        numbers = getattr(self.source, "iterable", self.source)
        return numbers if isinstance(numbers, range) else None

    def state(self) -> dict[str, Any]:
        shuffles = {**self._shuffles, **dict(self._last)}
        return {
            "count": self.count,
            "start": None if self.numbers is None else self.numbers.start,
            "shuffles": [[count, states.encode()] for count, states in shuffles.items()],
            "passes": dict(self._passes),
            "own_generator": self._own_generator,
            "data": self._data_state,
            "skipping": None if self._has_failed else skipping.worker_generators(self._iterator),
            "fingerprint": self._fingerprint(),
            "order": order_of(names) if (names := self._names()) else None,
        }

    def replay(self, state: dict[str, Any], name: str, is_checked: bool = True) -> Any:
        """Go to the position that `state` describes, and give the last item before it."""
        shuffles = {count: Generators.decode(states) for count, states in state["shuffles"]}
        self._passes, self._stand_ins = dict(state["passes"]), {}
        with generators_kept():
            if self.can_restart or self._iterator is None:
                self._start_as(state, shuffles.get(-1))
            moves = self.count != state["count"]
            item = self._advance(state["count"], shuffles, state.get("skipping"), name)
        self._shuffles, self._stand_ins = shuffles, None
        self._last.clear()
        if moves:
            self._leaves = _first_leaves(item)
        if is_checked and state.get("order") and (names := self._names()):
            check_order(state["order"], names, name)
        if is_checked and state["fingerprint"] not in (None, self._fingerprint()):
            refuse_other_data(
                f"{name} does not give the item that it gave before the interruption",
                "Use the earlier data, and give a seed to whatever orders or augments it",
            )
        return item

    def replay_aside(self, state: dict[str, Any], name: str, is_checked: bool) -> None:
        """The loader's counters and generators are restored already, and must stay so."""
        restored = data_state.get(self._loader_parts())
        self.replay(state, name, is_checked)
        data_state.put(restored, self._loader_parts())

    def _names(self) -> Any:
        """The texts or paths that it goes through, also behind a progress bar; else None."""
        items = getattr(self.source, "iterable", self.source)
        return items if is_names(items) or isinstance(items, (set, frozenset)) else None

    def _loader_parts(self) -> list[object]:
        loader = getattr(self.source, "base_dataloader", self.source)
        if not isinstance(loader, data.DataLoader):
            return [getattr(self.source, "generator", None)]
        return _parts_of(loader)

    def begin_pass(self, loader: str) -> dict[str, Any] | None:
        """Notes that a loader starts. If a replay needs none of that pass, gives the stand-ins."""
        if self._stand_ins is None:
            self._passes[loader] = self.count
        # itertools.cycle keeps the first pass.
        return self._stand_ins if 0 < self.count < self._passes.get(loader, 0) else None

    def _open(self) -> Iterator[Any]:
        own = getattr(self.source, "generator", None)
        self._own_generator = own.get_state() if isinstance(own, torch.Generator) else None
        if self.can_restart and not isinstance(self.source, (range, list, tuple)):
            self._data_state = data_state.get(self._loader_parts())
            self._shuffles = {-1: Generators.now()}
        self.count, self._iterator = 0, iter(self.source)
        return self._iterator

    def _start_as(self, state: dict[str, Any], generators: Generators | None) -> None:
        numbers, source = self.numbers, self.source
        if numbers is not None and state["start"] is not None:
            # The script's own resume may have moved the start.
            numbers = range(state["start"], numbers.stop, numbers.step)
            if isinstance(source, range):
                self.source = numbers
            else:
                vars(source)["iterable"] = numbers
        if state["own_generator"] is not None:
            vars(source)["generator"].set_state(state["own_generator"])
        data_state.put(state.get("data", {}), self._loader_parts())
        if generators is not None:
            generators.install()
        self._open()

    def _advance(
        self, count: int, shuffles: dict[int, Generators], of_workers: Any, name: str
    ) -> Any:
        """Every item is loaded if `of_workers` is None."""

        def draw() -> Any:
            assert self._iterator is not None
            if self.count in shuffles:
                shuffles[self.count].install()
            item = self._draw(self._iterator)
            self.count += 1
            return item

        item = None
        with contextlib.suppress(StopIteration):
            if self.count < count:
                item = draw()  # which starts a loader behind a progress bar, and its sampler
            if of_workers is not None and count - 1 in shuffles:
                skipping.skip(self._iterator, count - self.count, of_workers, draw)
            while self.count < count:
                item = draw()
        if self.count != count:
            raise CheckpointError(
                f"the checkpoint was made at item {count} of {name}, which this run does not reach."
                " Use the earlier data and settings, or choose another checkpoint folder."
            )
        return item

    def _draw(self, iterator: Iterator[Any]) -> Any:
        _drawing.append(self)
        try:
            return next(iterator)
        except BaseException as error:
            self._has_failed |= not isinstance(error, StopIteration)
            raise
        finally:
            _drawing.pop()

    def _note_shuffle(self, before: Generators) -> None:
        self._shuffles[self.count] = before
        later = [count for count in self._shuffles if count > 0]
        for count in later[:-_MOST_SHUFFLES]:
            del self._shuffles[count]

    def _fingerprint(self) -> int | None:
        """Of the last item; None if the script has changed it, or if it is let go."""
        if self._leaves is None:
            return None
        checksum = 0
        for leaf, version in self._leaves:
            if isinstance(leaf, torch.Tensor):
                if leaf._version != version:
                    return None
                dense = leaf.contiguous()
                checksum = zlib.crc32(memory_of(dense), checksum)
            else:
                array = leaf.numpy() if hasattr(leaf, "numpy") else leaf
                content = repr(leaf).encode() if isinstance(leaf, int) else array.tobytes()
                checksum = zlib.crc32(content, checksum)
        return checksum


def _first_leaves(item: Any) -> list[tuple[Any, int]]:
    """Integers, arrays of numbers, and host tensors with how often each was written to."""
    leaves: list[tuple[Any, int]] = []
    pending = [item]
    for value in itertools.islice(pending, 2 * _MOST_LEAVES):
        if isinstance(value, (list, tuple, Mapping)):
            parts = value.values() if isinstance(value, Mapping) else value
            pending.extend(itertools.islice(parts, _MOST_LEAVES))
        elif isinstance(value, torch.Tensor):
            if value.is_cpu and value.layout == torch.strided and not value.is_inference():
                leaves.append((value, value._version))
        elif type(value) is int or _holds_numbers(value):
            leaves.append((value, 0))
    return leaves


def _holds_numbers(value: Any) -> bool:
    """Whether it is such an array of NumPy's or TensorFlow's."""
    if type(value).__name__ == "EagerTensor":
        return bool(value.dtype.is_numeric)
    return type(value).__name__ == "ndarray" and value.dtype != object


@patch("torch.loader_positions")
def watch_loaders() -> None:
    """A loader may start deep inside a generator of the script's, where no edit reaches."""

    @around(data.DataLoader, "__iter__")
    def begin(original: Any, loader: data.DataLoader[Any]) -> Any:
        name = workers.describe(loader)
        answers = [position.begin_pass(name) for position in _drawing]
        stand_ins = next((answer for answer in answers if answer is not None), None)
        if stand_ins is not None and _keeps_nothing_between_passes(loader):
            if name not in stand_ins:
                stand_ins[name] = next(original(loader))
            return itertools.repeat(stand_ins[name], len(loader))
        if loader.persistent_workers:
            return workers.begin_pass(original, loader)
        return original(loader)


def _parts_of(loader: data.DataLoader[Any]) -> list[object]:
    return [getattr(loader, name, None) for name in LOADER_PARTS]


def _keeps_nothing_between_passes(loader: data.DataLoader[Any]) -> bool:
    samplers = (loader.sampler, loader.batch_sampler)
    return (
        not isinstance(loader.dataset, data.IterableDataset)
        and not loader.persistent_workers
        and not data_state.has_generator(_parts_of(loader))
        and all(part is None or type(part).__module__.startswith("torch.") for part in samplers)
    )
