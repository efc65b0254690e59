"""Runs the script several times over, in one view of the files, and interrupts it.

Each leg is a fork of this process, and leaves legN.jsonl, its trace, and legN.log, what it printed.
"""

from __future__ import annotations

import contextlib
import gc
import hashlib
import itertools
import os
import random
import signal
import sys
import weakref
from typing import Any

import torch

from . import imports, one_process, script, sources, spread
from .patching import Function, around
from .plan import Leg, Plan
from .tensors import tensors_in
from .trace import Trace, number


def _digest(tensors: list[torch.Tensor]) -> str:
    """Whatever their order, and however often one is listed."""
    rows = set()
    for tensor in tensors:
        if tensor.is_meta or tensor.is_sparse or torch.nn.parameter.is_lazy(tensor):
            continue
        # torch_xla lets a copy that is read before a barrier share its source's memory for good.
        row = tensor.detach().clone().cpu().contiguous().view(-1).view(torch.uint8)
        rows.add(hashlib.sha256(row.numpy()).digest())
    return hashlib.sha256(b"".join(sorted(rows))).hexdigest()


class _Weights:
    """Those of every module and optimizer that was alive when the script last trained."""

    def __init__(self) -> None:
        self._alive: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._held: list[Any] = []
        for kind, method in itertools.product(
            (torch.nn.Module, torch.optim.Optimizer), ("__init__", "__setstate__")
        ):
            around(kind, method)(self._note)

    def _note(self, original: Function, owner: Any, *args: Any, **kwargs: Any) -> None:
        original(owner, *args, **kwargs)
        self._alive[id(owner)] = owner

    def hold(self) -> None:
        self._held = []
        gc.collect()
        self._held = list(self._alive.values())

    def tensors(self) -> list[torch.Tensor]:
        tensors: list[torch.Tensor] = []
        for owner in self._held:
            if isinstance(owner, torch.nn.Module):
                tensors += [*owner.parameters(recurse=False), *owner.buffers(recurse=False)]
            else:
                tensors += [p for group in owner.param_groups for p in group["params"]]
        return tensors

    def parameters(self) -> list[torch.Tensor]:
        """Without the buffers, which this step's forward pass may have changed."""
        return [tensor for tensor in self.tensors() if isinstance(tensor, torch.nn.Parameter)]

    def optimizer_state(self) -> list[torch.Tensor]:
        states = [owner.state for owner in self._held if isinstance(owner, torch.optim.Optimizer)]
        return list(tensors_in(states))


def _seed(leg: Leg, trace: Trace) -> None:
    """Stands in for the system's entropy: legs with one seed draw alike, and others do not."""
    seeds = itertools.count(1000 * leg["seed"] + 1)
    random.seed(leg["seed"])
    torch.manual_seed(leg["seed"])

    def make(original: Function, *args: Any, **kwargs: Any) -> Any:
        if not sources.is_users(sys._getframe(2).f_code.co_filename):
            return original(*args, **kwargs)
        trace.emit("generator", at=trace.here(), name="a private generator")
        owner = args[:1] if args and isinstance(args[0], random.Random) else ()
        is_seeded = any(value is not None for value in (*args[len(owner) :], *kwargs.values()))
        return original(*args, **kwargs) if is_seeded else original(*owner, next(seeds))

    def seed_numpy(module: Any) -> None:
        module.seed(leg["seed"])
        around(module, "default_rng")(make)

    around(random.Random, "__init__")(make)
    imports.when_imported("numpy.random", seed_numpy)


def _apart(weights: _Weights, loss: torch.Tensor) -> dict[str, object]:
    """Another number of chips must have the same state, and rounds the loss differently."""
    if not spread.is_wanted():
        return {}
    state = _digest([*weights.parameters(), *weights.optimizer_state()])
    return {"name": state, "value": number(loss.detach().float().mean().item())}


def _watch(leg: Leg, trace: Trace, weights: _Weights) -> None:
    steps = itertools.count(1)

    @around(torch.autograd, "backward")
    def backward(original: Function, losses: Any, *args: Any, **kwargs: Any) -> None:
        # A backward pass inside another recomputes a checkpointed part of it.
        if torch._C._current_graph_task_id() == -1:
            step = next(steps)
            weights.hold()
            outputs = [losses] if isinstance(losses, torch.Tensor) else list(losses)
            text = _digest([*weights.tensors(), *outputs])
            trace.emit("backward", at=trace.here(), text=text, **_apart(weights, outputs[0]))
            if step == leg["signal_at"]:
                os.killpg(0, signal.Signals[leg["signal"]])
            if step == leg["steps"]:
                os._exit(0)
        original(losses, *args, **kwargs)

    @around(torch.utils.data.DataLoader, "__init__")
    def make_loader(original: Function, loader: Any, *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        if loader.persistent_workers:
            trace.emit("generator", at=trace.here(), name="persistent workers")


def _run_leg(plan: Plan, leg: Leg, stem: str) -> None:
    os.setpgid(0, 0)
    log = os.open(f"{stem}.log", os.O_WRONLY | os.O_CREAT, 0o600)
    for stream in (1, 2):
        os.dup2(log, stream)
    os.environ.update(leg["environment"])
    trace, weights = Trace(f"{stem}.jsonl"), _Weights()
    _seed(leg, trace)
    _watch(leg, trace, weights)
    script.run(plan, trace)
    trace.emit("weights", text=_digest(weights.tensors()))


def run(plan: Plan, trace: Trace) -> None:
    import torch._dynamo  # noqa: F401  # which each leg's first optimizer would import again

    one_process.install()
    for index, leg in enumerate(plan.legs, 1):
        child = os.fork()
        if child == 0:
            try:
                _run_leg(plan, leg, os.path.join(plan.folder, f"leg{index}"))
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)  # its loaders' workers
    trace.emit("end")
