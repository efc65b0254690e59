"""Where a package index withholds libtpu, tests go as far as the compiler and are then skipped."""

import os
from pathlib import Path

import pytest

ENVIRONMENTS = Path(__file__).resolve().parent.parent / ".venvs"
IS_INSTALLED = any(ENVIRONMENTS.glob("xla/share/libtpu-*/libtpu/libtpu.so"))


def require():
    if IS_INSTALLED:
        return
    reason = "nothing was compiled for a TPU: run `tpuport env --libtpu-only --path .venvs/xla`"
    if os.environ.get("TPUPORT_REQUIRE_LIBTPU"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def fit(run, *arguments, env=None):
    """`run("fit", ...)`. Without libtpu, the script's graphs must still be captured."""
    if IS_INSTALLED or "TPUPORT_LIBTPU" in (env or {}):
        return run("fit", *arguments, env=env)
    code, result = run("fit", *arguments, env={**(env or {}), "TPUPORT_LIBTPU": __file__})
    if code == 2 and "cannot compile" in result["error"]["cause"]:
        require()
    return code, result
