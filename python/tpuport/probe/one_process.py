"""Keeps a distributed script in this process, where the probe is, and clear of the other runs."""

from __future__ import annotations

import os
import re
from typing import Any

import torch

from . import imports, spread
from .patching import Function, around


class LaunchError(RuntimeError):
    """A process for each chip would leave the probe behind."""


def _refuse_torchrun(original: Function, path: Any, arguments: Any) -> None:
    if "torch.distributed.run" in arguments:
        raise LaunchError("the script starts a process for each chip")
    original(path, arguments)


def _call_in_place(
    _: Function, fn: Function, args: tuple[Any, ...] = (), *__: Any, **___: Any
) -> None:
    if spread.is_wanted():
        raise LaunchError("the script starts a process for each chip")
    fn(0, *args)


def _spawn_one(
    original: Function, fn: Function, args: Any = (), nprocs: int = 1, *rest: Any, **options: Any
) -> Any:
    return fn(0, *args) if nprocs == 1 else original(fn, args, nprocs, *rest, **options)


def _use_any_free_port(
    original: Function, backend: Any = None, init_method: Any = None, *args: Any, **kwargs: Any
) -> Any:
    if "MASTER_PORT" in os.environ:
        os.environ["MASTER_PORT"] = "0"
    if isinstance(init_method, str) and init_method.startswith("tcp://"):
        init_method = re.sub(r":\d+", ":0", init_method)
    return original(backend, init_method, *args, **kwargs)


def install() -> None:
    if spread.is_wanted():
        around(os, "execv")(_refuse_torchrun)
    around(torch.multiprocessing, "spawn")(_spawn_one)
    if torch.distributed.is_available():
        around(torch.distributed, "init_process_group")(_use_any_free_port)

    def patch_xla_spawn(module: Any) -> None:
        around(module, "spawn")(_call_in_place)

    imports.when_imported("torch_xla.distributed.xla_multiprocessing", patch_xla_spawn)
