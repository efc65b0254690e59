"""Strikes `tpuport run` with each kind of fault at each stage, in the rig of tests/cloud_rig.

After each fault: no machine started the job twice and no two existed at once, no checkpoint that
had been copied is lost, `status` shows every TPU that is left, and `down` removes it. The rig
itself checks that every Compute Engine create carried a deadline. A sleeping laptop and a closed
terminal must cost nothing: the job finishes, and once it has started, its TPU goes by itself.
"""

from __future__ import annotations

import argparse
import itertools
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from cloud_rig import ApiError, open_rig  # noqa: E402
from cloud_rig.jobs import MODEL, Counter  # noqa: E402
from cloud_rig.rig import wait_until  # noqa: E402

FAULTS = ("ctrl-c", "kill", "drop", "api-error", "sleep", "hang-up")
SIGNALS = {
    "ctrl-c": signal.SIGINT,
    "kill": signal.SIGKILL,
    "sleep": signal.SIGSTOP,
    "hang-up": signal.SIGHUP,
}


LATE_STAGES = ("save", "fetch", "delete")
#: The last is Compute Engine without a bucket, where a laptop may not sleep.
ROUTES = ("compute", "tpu-vm", "no-bucket")


def _on_vm(pattern: str) -> Callable[[Any], object]:
    return lambda rig: rig.vms and rig.vms[-1].files(pattern)


#: Each is looked at in every API request and piece of SSH traffic, before that goes on.
STAGES: dict[str, Callable[[Any], object]] = {
    "create": lambda rig: rig.machines.all,
    "upload": _on_vm("files"),
    "start": _on_vm("state.json"),
    "train": lambda rig: rig.copied_checkpoints(),
    "replace": lambda rig: len(rig.vms) == 2,
    "save": lambda rig: "files/model.bin" in rig.storage.files(),
    "fetch": lambda rig: (
        any(request.path.startswith("/download") for request in rig.google.requests)
        or any(path.stat().st_size > 1000 for path in rig.state.glob("runs/*/output/.partial"))
    ),
    "delete": lambda rig: any(request.method == "DELETE" for request in rig.google.requests),
}


class Trial:
    def __init__(self, rig: Any, route: str, stage: str, fault: str) -> None:
        self.rig, self.stage, self.fault = rig, stage, fault
        self.counter = Counter(rig)
        self.struck = threading.Event()
        self.copied: list[str] = []
        self._lock = threading.Lock()
        self._owes_error = False
        rig.watch = self._watch
        rig.google.before.append(self._on_request)
        rig.google.after.append(self._on_request)
        self.counter.allow(3 if stage in LATE_STAGES else 1)
        line = ("--route", route, *self.counter.unchecked)
        self.run = rig.start("run", *(self.counter.direct if route == "no-bucket" else line))

    def _watch(self) -> bool:
        """Strikes when the stage has come, and gives whether it did so now."""
        if self.stage == "fetch" and _on_vm("files/model.bin")(self.rig):
            time.sleep(0.05)  # Else the whole file may pass before the laptop has written any.
        with self._lock:
            try:
                if self.struck.is_set() or not STAGES[self.stage](self.rig):
                    return False
            except FileNotFoundError:
                return False
            self.copied = self.rig.copied_checkpoints()
            if self.fault in SIGNALS:
                self.run.popen.send_signal(SIGNALS[self.fault])
            if self.fault in ("drop", "api-error", "sleep"):
                # Over SSH, the API is only asked once the machine has stopped answering.
                self._owes_error = self.fault == "api-error"
                for vm in self.rig.machines.vms():
                    vm.refusals = 2 if self._owes_error else 0
                    vm.cut_connections()
            self.struck.set()
            return True

    def _on_request(self, request: object) -> None:
        if self._watch() and self.fault == "drop":
            raise ConnectionAbortedError
        if self._owes_error:
            self._owes_error = False
            raise ApiError(400, "An error that tpuport has never heard of.")

    def play(self) -> str:
        rig, run = self.rig, self.run
        if self.stage == "replace":
            run.until(rig.copied_checkpoints)
            rig.preempt()
        run.until(self.struck.is_set)
        if self.fault != "ctrl-c":
            self.counter.allow(3)
        if self.fault == "sleep":
            self._sleep()
        code = run.wait().popen.returncode
        assert code >= 0 or self.fault == "kill", run.text
        left = len(rig.machines.all)
        if self.fault in ("sleep", "hang-up"):
            assert code == 0, run.text
            wait_until(lambda: not rig.machines.all)
            if "is running" in run.stdout:
                rig("run", "--attach")
        elif self.fault == "kill" and self.stage in ("upload", "start", "replace"):
            # The harder case: taking the run up must not start its job again.
            self._check_status()
            code = rig("run", "--attach").popen.returncode
        elif left or code not in (0, 3):
            self._check_status()
            rig("down", "--all")
        self._check_end(finished=code == 0)
        return f"exit {run.popen.returncode}, {left} left"

    def _sleep(self) -> None:
        """Until the TPU has gone, if it has a job. One that has none waits for the laptop."""
        if self.rig.vms[-1].files("state.json"):
            wait_until(lambda: not self.rig.machines.all)
        self.run.popen.send_signal(signal.SIGCONT)

    def _check_status(self) -> None:
        try:
            status = self.rig.json("status")
        except AssertionError:
            if self.stage != "save":
                raise
            # A TPU that has saved deletes itself, which may cut the connection of `status`.
            wait_until(lambda: not self.rig.machines.all)
            status = self.rig.json("status")
        shown = [machine["name"] for machine in status["strays"]]
        shown += [m["name"] for run in status["runs"] for m in run["machines"] if not m["deleted"]]
        assert {name for _, _, name in self.rig.machines.all} <= set(shown), status

    def _check_end(self, *, finished: bool) -> None:
        rig, starts = self.rig, self.counter.starts()
        assert not rig.machines.all, "a TPU is left"
        assert rig.machines.most_at_once == 1, "two TPUs at once"
        assert len({home for home, _ in starts}) == len(starts), f"started twice: {starts}"
        assert [step for _, step in starts] == [0, 1][: len(starts)], f"work was redone: {starts}"
        if self.copied:
            kept = max(path.name for path in (rig.results() / "checkpoints").iterdir())
            assert kept >= max(self.copied), "a checkpoint is lost"
        if finished or self.stage in LATE_STAGES:
            assert (rig.results() / "files/model.bin").read_bytes() == MODEL


def try_case(binary: Path, case: tuple[str, str, str]) -> bool:
    trial = None
    with tempfile.TemporaryDirectory() as folder:
        try:
            with open_rig(binary, Path(folder)) as rig:
                trial = Trial(rig, *case)
                outcome = "ok: " + trial.play()
        except (AssertionError, OSError) as error:
            outcome = f"FAILED: {error!r}\n{trial.run.text if trial else ''}"
    print("{:8} {:8} {:10}".format(*case), outcome, flush=True)
    return outcome.startswith("ok")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/tpuport")
    parser.add_argument("--routes", nargs="+", default=ROUTES, choices=ROUTES)
    parser.add_argument("--stages", nargs="+", default=list(STAGES), choices=list(STAGES))
    parser.add_argument("--faults", nargs="+", default=FAULTS, choices=FAULTS)
    parser.add_argument("--jobs", type=int, default=4)
    options = parser.parse_args()

    cases = [
        (route, stage, fault)
        for route, stage, fault in itertools.product(options.routes, options.stages, options.faults)
        if route != "no-bucket" or (stage != "save" and fault != "sleep")
    ]
    with ProcessPoolExecutor(options.jobs) as pool:
        results = list(pool.map(try_case, itertools.repeat(options.binary.resolve()), cases))
    print(f"{sum(results)} of {len(results)} held")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
