"""The probe's entry point."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from . import (
    capture,
    compiler,
    gpu,
    imports,
    lines_run,
    lockstep,
    on_jax,
    on_vllm,
    seeds,
    shapes,
    sources,
    synthetic,
)
from .gpu import kernel_packages
from .lockstep.points import Points
from .plan import Plan
from .process import attempts, fork_server, script
from .sandbox import extensions, trackers, trial
from .trace import Trace


def _watch_torch(plan: Plan, trace: Trace, points: Points | None) -> None:
    # These import torch, which a JAX script's environment lacks.
    from .lockstep import torch_points
    from .on_torch import (
        activity,
        fake_torch_xla,
        graphs,
        launchers,
        loaders,
        lowerings,
        noise,
        operations,
        precision,
        saves,
        sharding,
    )
    from .on_torch.rounding import Rounding

    is_eager = plan.framework == "torch_tpu"
    if plan.torch_xla != "real" or is_eager:
        imports.hide("torch_xla", "_XLAC")
    if plan.torch_xla == "stand-in" and not is_eager:
        fake_torch_xla.install(plan.chips)
    launchers.install(plan)
    watched = activity.Activity(trace)
    loaders.install(trace, watched, plan.batches)
    if plan.record == "operations":
        operations.install(trace, watched, plan.isolates_after)
        return
    if plan.record == "graphs":
        if is_eager:
            from .on_torch import eager

            eager.install(trace, watched)
        else:
            seeds.install(0, trace)  # as in the run that replays
            graphs.install(trace, watched, plan.folder)
        precision.record_requests(trace, watched)
        saves.install(trace)
        if sharding.is_wanted() and not is_eager:
            sharding.install(trace, watched, plan.folder)
        return
    if points is not None:
        is_disturbed = plan.jitter or plan.rounds_products
        rounding = (
            Rounding(plan.jitter, plan.jitter_seed, plan.like_tpu, plan.rounds_products)
            if is_disturbed
            else None
        )
        if plan.record == "losses":
            seeds.install(0, trace)
        else:
            noise.install(rounding, trace, plan)
        lowerings.install(trace, points)
        torch_points.install(plan, points, trace, watched)
    else:
        from .on_torch import losses

        if plan.record == "losses":
            seeds.install(0, trace)
        else:
            noise.install()
        losses.install(trace, watched, plan.folder, plan.jitter)
    precision.fix_for_comparison(trace, autocast=plan.autocast)


def _watch(plan: Plan, trace: Trace, points: Points | None) -> None:
    if plan.record in ("dry", "preview", "executed"):
        capture.install(plan, trace)
    elif plan.record in ("replay", "traced"):
        from .on_torch import replay

        replay.install(plan, trace)
    else:
        (on_jax.install if plan.framework == "jax" else _watch_torch)(plan, trace, points)


def _provide_tpu(plan: Plan) -> None:
    """Before the script's imports, since a port made by hand expects TorchTPU to load itself."""
    if plan.torch_xla == "hidden":
        imports.hide("torch_tpu")
    elif not plan.on_tpu:
        stand_in = importlib.import_module("._torch_tpu.stand_in", __package__)
        stand_in.install(is_strict=plan.torch_xla == "real")


def _note_port(trace: Trace) -> None:
    """Whether `port` has been run shows in the import of its module."""
    files = ("/anydevice.py", "/anydevice/__init__.py")

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and getattr(arguments[0], "co_filename", "").endswith(files):
            trace.emit("ported")

    sys.addaudithook(audit)


def main(scratch: str) -> None:
    plan, means = fork_server.fork_for_each_plan(Path(scratch))
    if plan.is_module and not plan.target.startswith("vllm."):
        sources.claim_package(plan.target.partition(".")[0])
    trace = Trace(os.path.join(plan.folder, "trace.jsonl"))
    imports.install()
    is_eager = plan.framework == "torch_tpu"
    replaced_imports = kernel_packages.replaced_imports(plan)
    trace.emit("protection", name=trial.enter(plan, means), device="tpu" if is_eager else "")
    trackers.switch_off(plan.folder)
    _note_port(trace)
    compiler.hurry(trace)
    extensions.install()
    if plan.framework == "vllm":
        on_vllm.install(plan, trace)
        script.run(plan, trace)
        return
    if is_eager:
        _provide_tpu(plan)
    if plan.shapes:
        synthetic.install(plan.shapes)
    elif plan.record == "graphs" and not plan.attempts:
        shapes.install(trace)
    if plan.record == "graphs":
        lines_run.install(trace)
    if plan.attempts:
        attempts.run(plan, trace)
        return
    if plan.gpu:
        gpu.install(plan, trace)
        kernel_packages.install(replaced_imports, trace)
    if settings := os.environ.get("TPUPORT_TRANSLATION"):
        from . import translation

        script.run(plan, trace, translation.install(plan, trace, settings))
        return
    points = lockstep.install(plan, trace) if plan.handover else None
    _watch(plan, trace, points)
    script.run(plan, trace, points.end if points else lambda: None)
