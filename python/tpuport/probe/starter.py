"""Imports the framework once, and forks for each run; importing is most of a short run.

src/verify/starter.cpp talks to it through files in each run's folder. `plan.json` starts the run
and `stop` ends it. `output` has what it prints, and `status`, once it is over, its exit code or
minus the signal that ended it.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from . import preload
from .plan import Plan

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 1


@dataclass
class _Run:
    folder: Path
    process: int
    stopped_at: float | None = None

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process, number)

    def is_over(self) -> bool:
        ended, status = os.waitpid(self.process, os.WNOHANG)
        if ended:
            self._signal(signal.SIGKILL)  # its loaders' workers
            draft = self.folder / "status.part"
            draft.write_text(str(os.waitstatus_to_exitcode(status)))
            draft.replace(self.folder / "status")
        elif self.stopped_at is None and (self.folder / "stop").exists():
            self.stopped_at = time.monotonic()
            self._signal(signal.SIGTERM)
        elif self.stopped_at is not None and time.monotonic() - self.stopped_at > _GRACE_SECONDS:
            self._signal(signal.SIGKILL)
        return bool(ended)


def _become_run(plan: Plan) -> None:
    os.setpgid(0, 0)
    with Path(plan.folder, "output").open("wb") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    os.environ.update(plan.environment)
    preload.reread_environment()


def fork_for_each_plan(scratch: Path) -> Plan:
    """Returns only in the forks, each with its plan. The process itself runs until it is killed."""
    seen: set[Path] = set()
    runs: list[_Run] = []
    while True:
        for path in sorted(set(scratch.glob("run*/plan.json")) - seen):
            plan = Plan.read(path)
            if not seen:
                preload.prepare(plan, scratch)
            seen.add(path)
            process = os.fork()
            if process == 0:
                _become_run(plan)
                return plan
            runs.append(_Run(path.parent, process))
        runs = [run for run in runs if not run.is_over()]
        time.sleep(_POLL_SECONDS)
