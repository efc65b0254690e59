"""One process for each chip, for a script that communicates by itself."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable

import torch

from . import _ranks, _slice
from ._messages import say
from ._patching import around
from ._runtime import on_xla
from ._selection import DeviceError, count_tpus
from ._shared import once
from ._xla_mesh import mesh
from ._xla_processes import join, leave_spmd


class LaunchError(DeviceError):
    """The script needs a process for each chip, and cannot have that here."""


def launch() -> None:
    """On several chips, start the script again once for each. Call it before any other work."""
    if not on_xla():
        return
    if _slice.is_launched():
        once("launched", _enter)
    elif mesh() is not None:
        _start_processes()


def _enter() -> None:
    join()

    @around(torch.multiprocessing, "spawn")
    def _(_original: object, fn: Callable[..., Any], args: Any = (), *_: Any, **__: Any) -> None:
        fn(int(os.environ["LOCAL_RANK"]), *args)


def _start_processes() -> None:
    if os.environ.get("PJRT_DEVICE") != "TPU":
        raise LaunchError(
            "This script needs a process for each chip, and torch_xla's collectives abort between "
            f"virtual devices. Run it on one ({_slice.CHIPS_VARIABLE}=1), or on a TPU."
        )
    command = [sys.executable, "-m", "torch.distributed.run", *_places(), *_script_line()]
    chips, asked = count_tpus() * _slice.host().size, _ranks.ranks().asked
    other = "" if asked in (1, chips) else f", where the torchrun line has {asked} times"
    say(f"a process for each chip: the global batch is {chips} times a process's{other}")
    leave_spmd()
    os.environ[_slice.LAUNCHED_VARIABLE] = "1"
    sys.stdout.flush()
    os.execv(sys.executable, command)


def _places() -> list[str]:
    host, each = _slice.host(), f"--nproc_per_node={count_tpus()}"
    if host.size == 1:
        return ["--standalone", each]
    address, _, port = _slice.coordinator().rpartition(":")
    hosts = [f"--nnodes={host.size}", f"--node_rank={host.rank}"]
    return [*hosts, f"--master_addr={address}", f"--master_port={port}", each]


def _script_line() -> list[str]:
    main = vars(sys.modules["__main__"])
    if main.get("__spec__") is not None:
        return ["--module", "--", main["__spec__"].name, *sys.argv[1:]]
    if main.get("__file__", "").endswith(".py"):
        return ["--", main["__file__"], *sys.argv[1:]]
    raise LaunchError(
        "Only a script or a module can be started once for each chip. Move this code into one, "
        f"or set {_slice.CHIPS_VARIABLE}=1."
    )
