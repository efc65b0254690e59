"""What a run with a checkpoint folder arranges before the script builds its model and data."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import sys

from ._checkpoint_file import CheckpointError
from ._checkpoint_folder import Folder
from ._generators import Generators
from ._optional import HAS_TORCH
from ._positions import watch_loaders
from ._preemption import shield_workers
from ._run import Run
from ._shared import once
from ._stages import Stages


def run_in(path: str, moment: str) -> Run:
    """The process's run. `moment` names the place in the script from which it is first asked."""
    if HAS_TORCH:
        once("loader hooks", _install_hooks)
    return once(f"run in {path}", lambda: _begin(Folder(path), moment))


def _install_hooks() -> None:
    watch_loaders()
    shield_workers()


def _begin(folder: Folder, moment: str) -> Run:
    """A script that sets no seed must split its data as it did the first time."""
    place = [os.path.basename(sys.argv[0]), moment]
    is_child = getattr(multiprocessing.current_process(), "_inheriting", False)
    with contextlib.suppress(CheckpointError, OSError):  # the first loop reports these
        newest = None if is_child else folder.peek()
        if newest is not None and newest[1]["start"]["place"] == place:
            Generators.decode(newest[1]["start"]["generators"]).install()
    return Run(Stages(folder, {"place": place, "generators": Generators.of_host().encode()}))
