"""Makes XLA:CPU compile sooner, since that is most of a trial. The graphs stay the same."""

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


def hurry(trace: Trace) -> None:
    flags = os.environ.get("XLA_FLAGS", "")
    if _QUICK_COMPILE in flags:
        trace.emit("quick_compile")
    # XLA takes flags from a file if the variable does not begin with one.
    is_list = not flags.strip() or flags.lstrip().startswith("--")
    is_on_cpu = os.environ.get("TPUPORT_DEVICE") != "tpu"
    if is_list and is_on_cpu and all(map(_accepts_flag, _RELEASES_WITH_FLAG)):
        os.environ["XLA_FLAGS"] = f"{_OLDER_EMITTERS} {flags}".strip()
