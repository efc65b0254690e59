"""Keeps the script from changing the user's files, by the best means that the machine allows."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from . import landlock, overlay, redirect
from .plan import Plan


def can_overlay(plan: Plan, scratch: Path) -> bool:
    """Tries in a fork, since there is no way back out."""
    if not plan.namespaces:
        return False
    process = os.fork()
    if process == 0:
        try:
            overlay.enter(scratch, [])
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(process, 0)[1] == 0


def _confine(plan: Plan) -> str:
    folder = Path(plan.folder).resolve()
    writable = [folder, Path(plan.bytecode).resolve()]
    if plan.namespaces:
        try:
            overlay.enter(folder / "overlay", writable)
        except OSError as error:
            print(f"tpuport: no overlay on this machine ({error})", flush=True)
        else:
            return "overlay"
    # Libraries hand temporary paths to C code, which sees no redirection.
    (folder / "tmp").mkdir()
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder / "tmp")
    try:
        landlock.allow_writes_only_below([*writable, Path("/dev"), Path("/proc")])
        protection = "landlock"
    except OSError:
        redirect.refuse_child_programs()
        protection = "python"
    redirect.enter(str(folder / "shadow"), [str(path) for path in writable])
    return protection


def protect_files(plan: Plan) -> str:
    """Returns the means used: "overlay", "landlock" or "python"."""
    protection = _confine(plan)
    for path, contents in plan.replaced.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        shutil.copyfile(contents, path)
    return protection
