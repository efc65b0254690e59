"""Settings of XLA:CPU for a trial, most of which is compiling. The graphs stay the same."""

from __future__ import annotations

import os
from importlib import metadata

from .trace import Trace

# They compile a training step several times sooner than their successors.
_OLDER_EMITTERS = "--xla_cpu_use_fusion_emitters=false"
# XLA aborts at a flag that it does not know, and each of these packages holds an XLA of its own.
_RELEASES_WITH_FLAG = {"torch_xla": ("2.9.",), "jaxlib": ("0.10.",)}
_QUICK_COMPILE = "--xla_backend_optimization_level=0"


def _accepts_flag(package: str) -> bool:
    try:
        return metadata.version(package).startswith(_RELEASES_WITH_FLAG[package])
    except metadata.PackageNotFoundError:
        return True


def _add_on_cpu(flag: str) -> None:
    flags = os.environ.get("XLA_FLAGS", "")
    # XLA takes flags from a file if the variable does not begin with one.
    is_list = not flags.strip() or flags.lstrip().startswith("--")
    if is_list and os.environ.get("TPUPORT_DEVICE") != "tpu":
        os.environ["XLA_FLAGS"] = f"{flag} {flags}".strip()


def _add_if_known(flag: str) -> None:
    if all(map(_accepts_flag, _RELEASES_WITH_FLAG)):
        _add_on_cpu(flag)


def hurry(trace: Trace) -> None:
    if _QUICK_COMPILE in os.environ.get("XLA_FLAGS", ""):
        trace.emit("quick_compile")
    _add_if_known(_OLDER_EMITTERS)


def round_alike() -> None:
    """XLA:CPU compiles a graph's kernels in groups, and a kernel's group can decide whether it
    fuses a product with a sum. Any change to the graph, such as a save makes, regroups them."""
    _add_if_known("--xla_cpu_parallel_codegen_split_count=1")


def round_halves() -> None:
    """XLA would not round a half that is widened again, which no run on the CPU can imitate."""
    _add_on_cpu("--xla_allow_excess_precision=false")
