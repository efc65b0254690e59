"""The probe's entry point."""

from __future__ import annotations

import os
from pathlib import Path

from . import (
    capture,
    extensions,
    imports,
    legs,
    on_jax,
    protection,
    script,
    seeds,
    shapes,
    sources,
    starter,
    synthetic,
    trackers,
)
from .plan import Plan
from .trace import Trace


def _watch_torch(plan: Plan, trace: Trace) -> None:
    # These import torch, which a JAX script's environment lacks.
    from . import (
        activity,
        graphs,
        loaders,
        noise,
        one_process,
        precision,
        saves,
        spread,
        stand_in,
        values,
    )

    if plan.torch_xla != "real":
        imports.hide("torch_xla", "_XLAC")
    if plan.torch_xla == "stand-in":
        stand_in.install()
    one_process.install()
    watched = activity.Activity(trace)
    loaders.install(trace, watched, plan.batches)
    if plan.record == "graphs":
        graphs.install(trace, watched, plan.folder)
        precision.record_requests(trace, watched)
        saves.install(trace)
        if spread.is_wanted():
            spread.install(trace, watched, plan.folder)
        return
    if plan.record == "losses":
        seeds.install(0, trace)
    else:
        noise.install(plan.jitter if plan.record == "numbers" else 0)
    if plan.record == "numbers":
        values.install(trace, watched)
    else:
        from . import losses

        losses.install(trace, watched, plan.folder, plan.jitter)
    precision.fix_for_comparison(trace, autocast=plan.autocast)


def main(scratch: str) -> None:
    plan = starter.fork_for_each_plan(Path(scratch))
    if plan.is_module:
        sources.claim_package(plan.target.partition(".")[0])
    trace = Trace(os.path.join(plan.folder, "trace.jsonl"))
    imports.install()
    trace.emit("protection", name=protection.protect_files(plan))
    trackers.switch_off(plan.folder)
    extensions.install()
    if plan.shapes:
        synthetic.install(plan.shapes)
    elif plan.record == "graphs" and not plan.legs:
        shapes.install(trace)
    if plan.legs:
        legs.run(plan, trace)
        return
    if plan.record in ("dry", "executed"):
        capture.install(plan, trace)
    else:
        (on_jax.install if plan.framework == "jax" else _watch_torch)(plan, trace)
    script.run(plan, trace)
