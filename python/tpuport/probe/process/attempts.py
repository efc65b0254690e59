"""Runs the script several times over, in one view of the files, and interrupts it.

Each attempt is a fork of this process, and leaves attemptN.jsonl, its trace, and attemptN.log, what
it printed.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import signal
from collections.abc import Callable

from .. import compiler, seeds
from ..outputs import Outputs
from ..plan import Attempt, Plan
from ..trace import Trace
from . import passes, script
from .ranks import current as ranks

Watch = Callable[[Trace, Callable[..., None]], Callable[[], str]]


def _watcher(plan: Plan) -> Watch:
    watch: Watch
    if plan.framework == "jax":
        from .. import on_jax

        watch = on_jax.watch_attempt
    else:
        from ..on_torch import attempts, launchers

        launchers.install(plan)
        watch = attempts.watch_attempt
    return functools.partial(passes.watch_attempt, plan) if passes.VARIABLE in os.environ else watch


def _run_attempt(plan: Plan, attempt: Attempt, stem: str, watch: Watch, outputs: Outputs) -> None:
    os.setpgid(0, 0)
    log = os.open(f"{stem}.log", os.O_WRONLY | os.O_CREAT, 0o600)
    for stream in (1, 2):
        os.dup2(log, stream)
    os.environ.update(attempt["environment"])
    trace, steps = Trace(f"{stem}.jsonl"), itertools.count(1)

    def on_step(digest: str, **more: object) -> None:
        step = next(steps)
        trace.emit("backward", at=trace.here(), text=digest, **more)
        if ranks.rank > 0:
            return
        if digest == attempt["files_at"] or (step == attempt["steps"] and len(plan.attempts) == 1):
            outputs.emit(trace)
        if step == attempt["signal_at"]:
            os.killpg(0, signal.Signals[attempt["signal"]])
        if step == attempt["steps"]:
            os._exit(0)

    seeds.install(attempt["seed"], trace)
    final_weights = watch(trace, on_step)
    outputs.watch()
    script.run(plan, trace)
    trace.emit("weights", text=final_weights())
    if ranks.rank == 0:
        outputs.emit(trace)


def run(plan: Plan, trace: Trace) -> None:
    compiler.round_alike()
    watch, outputs = _watcher(plan), Outputs(plan.folder, *plan.streams)
    for number, attempt in enumerate(plan.attempts, 1):
        child = os.fork()
        if child == 0:
            try:
                _run_attempt(
                    plan, attempt, os.path.join(plan.folder, f"attempt{number}"), watch, outputs
                )
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)  # its other ranks, and its loaders' workers
    trace.emit("end")
