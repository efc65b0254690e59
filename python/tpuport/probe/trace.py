"""The trace: events, and the user's call stacks that they refer to by number."""

from __future__ import annotations

import itertools
import json
import math
import os
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType

from . import sources

Stack = tuple[tuple[str, int], ...]


def user_frames() -> Iterator[FrameType]:
    """The running frames of the user's own code, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if sources.is_users(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def library_line() -> str:
    """The line of a library that the user's innermost frame has led to, or "" if there is none."""
    frames = itertools.takewhile(
        lambda found: not sources.is_users(found[0].f_code.co_filename),
        traceback.walk_stack(sys._getframe(1)),
    )
    return sources.library_line((frame.f_code.co_filename, line) for frame, line in frames)


def number(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return value if math.isfinite(value) else None


class Trace:
    """Each event is one unbuffered write, so the process may be killed at any moment."""

    def __init__(self, path: str) -> None:
        self.stem = path.removesuffix(".jsonl")
        self._open(path)
        self._started = time.monotonic()
        self._stacks: dict[Stack, int] = {(): 0}
        self._lock = threading.RLock()
        self._emitted: set[tuple[object, ...]] = set()

    def _open(self, path: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._process = os.getpid()

    def copy_for_ranks(self, size: int) -> None:
        """What came before they were started belongs to each."""
        for rank in range(1, size):
            shutil.copyfile(f"{self.stem}.jsonl", f"{self.stem}.rank{rank}.jsonl")

    def go_on_as(self, rank: int) -> None:
        self._open(f"{self.stem}.rank{rank}.jsonl")
        self.emit("rank", id=rank)

    def is_own(self) -> bool:
        """False in a loader's forked worker."""
        return os.getpid() == self._process

    def emit(self, event: str, **fields: object) -> None:
        if self.is_own():
            self.emit_from_any_process(event, **fields)

    def emit_once(self, event: str, **fields: object) -> None:
        if (key := (event, *fields.items())) not in self._emitted:
            self._emitted.add(key)
            self.emit(event, **fields)

    def emit_from_any_process(self, event: str, **fields: object) -> None:
        line = json.dumps({"event": event, "time": time.monotonic() - self._started, **fields})
        os.write(self._file, line.encode() + b"\n")

    def here(self) -> int:
        """The number of the user's current stack."""
        return self.stack_of(user_frames())

    def stack_of(self, frames: Iterable[FrameType]) -> int:
        return self.stack(tuple((frame.f_code.co_filename, frame.f_lineno) for frame in frames))

    def stack(self, stack: Stack) -> int:
        """Numbers stacks in order of first sight; 0 is the empty one."""
        if stack not in self._stacks and self.is_own():
            with self._lock:
                identity = self._stacks.setdefault(stack, len(self._stacks))
                frames = [sources.describe(path, line or 0) for path, line in stack]
                self.emit("stack", id=identity, frames=frames)
        return self._stacks.get(stack, 0)
