"""When to save, and what a checkpoint holds: the end of each finished stage, and the one under way.

A stage is an outermost training loop; most scripts have one. Its status is "under way", "finished",
or "exhausted" for a range that ran out.
"""

from __future__ import annotations

import math
import sys
import time
from typing import Any

from . import _checkpoint_settings as settings
from ._backend import without_barriers
from ._checkpoint_file import CheckpointError
from ._checkpoint_folder import Folder
from ._later import flush
from ._messages import say, warn
from ._optional import HAS_TORCH, torch
from ._preemption import Notice
from ._ranks import ranks
from ._runtime import backend, is_left_to_jax
from ._team import team

_MOST_STAGES = 8
_ENDING = 2


def _count_processes() -> int:
    if HAS_TORCH and torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_world_size()
    return sys.modules["jax"].process_count() if is_left_to_jax() and "jax" in sys.modules else 1


class Stages:
    def __init__(self, folder: Folder, start: dict[str, Any]) -> None:
        self.notice = Notice()
        self.interval = math.inf  # seconds
        self._folder = folder
        self._start = start
        self._finished: list[Any] = []
        self._entered = 0
        self._saved: list[Any] = []  # the checkpoint's stages, until each is reached
        self._due = math.inf

    def begin(self) -> bool:
        """Whether the stage that now begins can be saved."""
        if not self._entered:
            self._claim()
        unfinished = self._entered - len(self._finished)
        self._entered += 1
        if unfinished == 1 and len(self._finished) < _MOST_STAGES:
            warn("no more checkpoints are written: an earlier training loop was left unfinished")
        elif unfinished == 0 and len(self._finished) == _MOST_STAGES:
            warn(
                f"no more checkpoints are written: over {_MOST_STAGES} training loops follow one "
                "another. Make the loop that repeats them resumable"
            )
        return unfinished == 0 and len(self._finished) < _MOST_STAGES

    def take_saved(self) -> Any:
        """What the checkpoint holds of the stage that has begun, or None."""
        return self._saved.pop(0) if self._saved else None

    def has_later_saved(self) -> bool:
        return bool(self._saved)

    def start_clock(self) -> None:
        """Training goes on from here. Until now, SIGTERM had nothing to wait for."""
        self._due = time.monotonic() + self.interval
        self.notice.listen()

    def is_due(self) -> bool:
        """The same answer in each process of the run, so that their parts are of one step."""
        is_time = time.monotonic() >= self._due and not self._folder.is_writing()
        try:
            urge = max(team().gather(_ENDING if self.notice.given else int(is_time)))
        except ConnectionError:
            urge = _ENDING  # it has saved this step and gone, or the run is lost anyway
        self.notice.given |= urge == _ENDING
        return urge > 0

    def save(self, stage: Any) -> None:
        is_last = self.notice.given
        self._folder.add({"start": self._start, "stages": [*self._finished, stage]})
        if is_last:
            with without_barriers(backend()):
                flush()
            written = self._folder.wait()
            say(f"SIGTERM: saved {written}" if written else "SIGTERM: nothing could be saved")
            self.notice.pass_on()
        self.start_clock()

    def finish(self, stage: Any, is_new: bool) -> None:
        if is_new:
            self.save(stage)
            self._folder.wait()
        self._finished.append(stage)
        self.notice.stop_listening()
        if self.notice.given:
            self.notice.pass_on()

    def skip(self, stage: Any) -> None:
        self.finish(stage, is_new=False)
        if not self._saved:
            say("this training has finished, so it is not repeated")

    def _claim(self) -> None:
        covered = 1 if is_left_to_jax() else max(ranks().played, team().place.size)
        if _count_processes() > covered:
            raise CheckpointError(
                "checkpoints cover one process here, and this run has several. Start one, or "
                f"leave out {settings.FOLDER_VARIABLE} and {settings.FOLDER_FLAG}."
            )
        try:
            self.interval = settings.seconds_between_saves()
        except ValueError as error:
            raise CheckpointError(str(error)) from None
        newest = self._folder.claim()
        if newest is not None:
            number, document = newest
            self._saved, self._start = document["stages"], document["start"]
            say(f"resuming from {self._folder.first_file(number)}")
