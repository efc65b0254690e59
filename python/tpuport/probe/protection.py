"""Keeps the script from changing the user's files, by the best means that the machine allows."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from . import landlock, overlay, redirect

if TYPE_CHECKING:
    from .plan import Plan


def can_overlay(scratch: Path) -> bool:
    """Tries in a fork, since there is no way back out."""
    process = os.fork()
    if process == 0:
        try:
            overlay.enter(scratch, [])
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(process, 0)[1] == 0


def confine(folder: Path, writable: list[Path], *, namespaces: bool) -> str:
    """Keeps later writes in `folder`, but those below `writable`. Returns the means used."""
    writable = [folder, *writable]
    if namespaces:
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
    folder, bytecode = Path(plan.folder).resolve(), Path(plan.bytecode).resolve()
    shared = [Path(plan.handover).resolve()] if plan.handover else []
    protection = confine(folder, [bytecode, *shared], namespaces=plan.namespaces)
    for path, contents in plan.replaced.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        shutil.copyfile(contents, path)
    return protection
