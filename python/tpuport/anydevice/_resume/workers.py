"""A loader's workers: they outlast a SIGTERM, keep their generators, and can skip batches."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import pickle
import signal
import threading
import weakref
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing import resource_tracker
from typing import Any, Callable

from .._core.messages import warn
from .._core.optional import HAS_TORCH, data, torch
from .._core.patches import patch
from .._core.patching import around, replace
from .._core.shared import once
from . import data_state
from .generators import Generators, generators_kept, passes_begun

if HAS_TORCH:
    from torch.utils.data._utils import worker

    _worker_loop = worker._worker_loop

_KEPT_PASSES = 2
_KEPT_BATCHES = 32  # of each worker, which must be more than it loads ahead


class _Loaders:
    """Those with persistent workers. Each has a name that is the same in the next run."""

    def __init__(self) -> None:
        self.names: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self.places: list[Callable[[], object]] = [str]  # the last says where the script is
        self.made: Counter[str] = Counter()
        self.last_pass: dict[str, int] = {}  # that this process has begun
        self.starts: dict[str, dict[str, Any]] = {}  # the workers' states as their passes began
        self.idle: dict[str, Any] = {}  # of the checkpoint: the next pass, and the states for it

    def name(self, loader: data.DataLoader[Any]) -> str:
        if loader not in self.names:
            self.names[loader] = name_for(describe(loader))
        return self.names[loader]


_loaders = once("persistent loaders", _Loaders)


def describe(loader: data.DataLoader[Any]) -> str:
    dataset = loader.dataset
    is_sized = hasattr(dataset, "__len__") and not isinstance(dataset, data.IterableDataset)
    size = f"{len(dataset)} items of " if is_sized else ""
    return f"the loader of {size}{type(dataset).__name__} in batches of {loader.batch_size}"


def name_for(description: str) -> str:
    """For a source of data that is being made."""
    kind = f"{description}, made at {_loaders.places[-1]()}"
    _loaders.made[kind] += 1
    return f"{kind}, number {_loaders.made[kind]}"


def name_loaders_by(place: Callable[[], object]) -> None:
    """A loader that is made anew in each epoch must not be taken for the one before."""
    _loaders.places[0] = place


@contextlib.contextmanager
def loaders_named_by(place: Callable[[], object]) -> Iterator[None]:
    _loaders.places.append(place)
    try:
        yield
    finally:
        _loaders.places.pop()


@patch("torch.loader_workers")
def install() -> None:
    replace(worker, "_worker_loop", _run_worker)

    @around(data.DataLoader, "__init__")
    def make(original: Any, loader: data.DataLoader[Any], *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        if loader.persistent_workers:
            _loaders.name(loader)

    @around(data.dataloader._MultiProcessingDataLoaderIter, "__init__")
    def start(original: Any, batches: Any, loader: Any) -> None:
        batches._has_our_workers = worker._worker_loop is _run_worker
        if not hasattr(signal, "sigtimedwait"):
            original(batches, loader)
            return
        if (loader.multiprocessing_context or multiprocessing).get_start_method() != "fork":
            resource_tracker.ensure_running()  # which unblocks SIGTERM as it starts
        # A signal to the whole group would end the workers, and with them the step.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _held_back())
        try:
            original(batches, loader)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        for process in batches._workers:
            ending = weakref.WeakMethod(process._popen._send_signal)
            process._popen.terminate = functools.partial(_end, ending)


def _held_back() -> set[int]:
    return {signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2}


def _end(send: Any) -> None:
    """A SIGTERM from the parent could also be one that the script sends to its whole group."""
    send()(signal.SIGUSR2)


def begin_pass(original: Callable[[Any], Any], loader: data.DataLoader[Any]) -> Any:
    """iter(loader), with its persistent workers as the interrupted run had them for this pass."""
    name, begun = _loaders.name(loader), passes_begun.get()
    number = begun.get(name, begun.get(describe(loader), 0))
    if number and name not in begun:
        warn(
            f"the checkpoint is too old to hold the generators of the workers of {describe(loader)}"
        )
    starts = _loaders.starts.setdefault(name, {})
    if number == 0:
        loader._iterator = None
    else:
        if loader._iterator is None:
            _start_idle(loader)
        idle_at, idle = _loaders.idle.pop(name, (None, None))
        has_caught_up = _loaders.last_pass.get(name) == number - 1
        wanted = starts.get(str(number), idle if idle_at == number and not has_caught_up else None)
        if idle_at is not None and idle_at > number:
            _loaders.idle[name] = idle_at, idle
        starts[str(number)] = _exchange(loader._iterator, wanted)
        for old in sorted(starts, key=int)[:-_KEPT_PASSES]:
            del starts[old]
    _loaders.last_pass[name] = number
    passes_begun.set({**begun, name: number + 1})
    return original(loader)


def state() -> dict[str, Any]:
    begun, idle = passes_begun.get(), dict(_loaders.idle)
    alive = dict(_loaders.names)
    for loader, name in alive.items():
        is_current = _loaders.last_pass.get(name) == begun.get(name, 0) - 1
        if is_current and loader._iterator is not None and not loader._iterator._shutdown:
            idle[name] = begun[name], _exchange(loader._iterator, None)
    for name in _loaders.last_pass.keys() - alive.values():
        _loaders.starts.pop(name, None)
    return {"starts": {name: dict(one) for name, one in _loaders.starts.items()}, "idle": idle}


def expect(saved: dict[str, Any]) -> None:
    _loaders.starts, _loaders.idle = dict(saved["starts"]), dict(saved["idle"])
    _loaders.last_pass.clear()


def _start_idle(loader: Any) -> None:
    """The interrupted run had started them, so nothing may be drawn or loaded for that."""
    own = {name: vars(loader)[name] for name in ("batch_sampler", "sampler", "generator")}
    batches: Any = None if own["batch_sampler"] is None else []
    vars(loader).update(batch_sampler=batches, sampler=[], generator=None)
    try:
        with generators_kept():
            loader._iterator = loader._get_iterator()
    finally:
        vars(loader).update(own)
    loader._iterator._index_sampler = loader._index_sampler


@dataclass
class _Exchange:
    """Asks a worker for its state, once it has done what it was asked before."""

    answers: Any
    wanted: bytes  # the state that it is to take, None, or the range of batches that it is asked of


@dataclass
class _Skip:
    """Tells a worker to load no batch before this one, and which generators the next ones get."""

    until: int
    generators: bytes


def can_skip(batches: Any) -> bool:
    is_ours = getattr(batches, "_has_our_workers", False)
    return is_ours and not batches._shutdown and getattr(batches, "_in_order", True)


def generators_before(batches: Any, numbers: range) -> dict[str, Any]:
    """Those of the worker that loaded each of these batches, as it began to."""
    if not all(process.is_alive() for process in batches._workers):
        return {}
    answers = _exchange(batches, [numbers] * len(batches._workers))
    return {number: states for answer in answers for number, states in answer.items()}


def skip_until(batches: Any, number: int, generators: dict[str, Any]) -> None:
    for tasks in batches._index_queues:
        tasks.put(_Skip(number, pickle.dumps(generators)))


def _exchange(batches: Any, wanted: list[Any] | None) -> list[Any]:
    pipes = [multiprocessing.Pipe(duplex=False) for _ in batches._workers]
    if wanted is None or len(wanted) != len(pipes):
        wanted = [None] * len(pipes)
    for tasks, (_, end), one in zip(batches._index_queues, pipes, wanted):
        tasks.put(_Exchange(end, pickle.dumps(one)))
    states = []
    for process, (answers, end) in zip(batches._workers, pipes):
        with answers, end:
            while not answers.poll(0.2):
                if not process.is_alive():
                    raise RuntimeError(f"DataLoader worker (pid {process.pid}) exited unexpectedly")
            states.append(pickle.loads(answers.recv_bytes()))
    return states


class _Tasks:
    """A worker's queue, which answers exchanges and skipped batches by itself."""

    def __init__(self, queue: Any, results: Any, roots: tuple[object, ...]) -> None:
        self._queue = queue
        self._results = results
        self._roots = roots
        self._skip: _Skip | None = None
        self._before: deque[tuple[int, Generators]] = deque(maxlen=_KEPT_BATCHES)

    def get(self, *args: Any, **kwargs: Any) -> Any:
        while True:
            task = self._queue.get(*args, **kwargs)
            if hasattr(task, "answers"):
                with task.answers:
                    task.answers.send_bytes(pickle.dumps(self._answer(pickle.loads(task.wanted))))
            elif hasattr(task, "until"):
                self._skip = task
            elif type(task) is not tuple or self._begin(task[0]):
                return task

    def _begin(self, number: int) -> bool:
        """Whether the batch is to be loaded."""
        if self._skip is not None:
            if number < self._skip.until:
                self._results.put((number, None))
                return False
            Generators.decode(pickle.loads(self._skip.generators)[str(number)]).install()
            self._skip = None
        self._before.append((number, Generators.of_host()))
        return True

    def _answer(self, wanted: Any) -> Any:
        if isinstance(wanted, range):
            return {str(number): _encoded(one) for number, one in self._before if number in wanted}
        info = torch.utils.data.get_worker_info()
        assert info is not None
        if wanted is not None:
            Generators.decode(wanted["generators"]).install()
            data_state.put(wanted["data"], self._roots)
            vars(info)["seed"] = wanted["seed"]
        generators = _encoded(Generators.of_host())
        return {"generators": generators, "data": data_state.get(self._roots), "seed": info.seed}


def _encoded(generators: Generators) -> dict[str, Any]:
    return {**generators.encode(), "loaders": {}}


def _run_worker(kind: Any, dataset: Any, tasks: Any, *args: Any, **kwargs: Any) -> None:
    if hasattr(signal, "sigtimedwait"):
        signal.pthread_sigmask(signal.SIG_BLOCK, _held_back())
        threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    results, collate = args[0], args[3]
    _worker_loop(kind, dataset, _Tasks(tasks, results, (dataset, collate)), *args, **kwargs)


def _end_with_parent(parent: int) -> None:
    """Under a fork server, the process that started this one is not the script."""
    script: Any = multiprocessing.parent_process()
    while os.getppid() == parent and script.is_alive():
        received = signal.sigtimedwait({signal.SIGUSR2}, 0.2)
        if received is not None and received.si_pid == script.pid:
            break
    os._exit(0)
