"""Watches the script with its models replayed, which no run that sees each operation can do."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable
from typing import Any

import torch
from torch.nn import Module

from .. import seeds
from ..plan import Plan
from ..trace import Trace, number
from . import launchers, loaders
from .activity import Activity, Listener
from .tensors import tensors_in, to_host

_COMPARED_CALLS, _SUMS, _MOST_ELEMENTS = 3, 4, 2**20


def _runtime(name: str) -> Any:
    """A module of anydevice, which may be the project's own copy, or absent."""
    loaded = (
        sys.modules.get(f"{top}._replay.{name}") for top in ("tpuport.anydevice", "anydevice")
    )
    return next(filter(None, loaded), None)


class LargeModels(Listener):
    """For a run that traces everything: says so if a model would have been replayed."""

    def __init__(self, trace: Trace) -> None:
        self.calls = 0  # of torch's functions
        self._trace = trace

    def before_forward(self, model: Module, inputs: object) -> None:
        self.calls = 0

    def after_forward(self, model: Module, output: object) -> None:
        models = _runtime("models")
        if models and models.may_replay(self.calls):
            self._trace.emit_once("replayable", with_gradients=torch.is_grad_enabled())


class _Outputs(Listener):
    """Of the first calls without gradients, which have no loss to compare."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._calls = 0
        self._given: list[torch.Tensor] = []  # of the inputs and a weight

    def before_forward(self, model: Module, inputs: object) -> None:
        is_wanted = self._calls < _COMPARED_CALLS and not torch.is_grad_enabled()
        given = [*tensors_in(inputs), next(model.parameters())] if is_wanted else []
        self._given = _projections(given)

    def after_forward(self, model: Module, output: object) -> None:
        if not self._given:
            return
        for name, parts in (("given", self._given), ("output", _projections(tensors_in(output)))):
            for value in torch.cat(parts).tolist() if parts else []:
                at = self._trace.here()
                self._trace.emit("projection", at=at, id=self._calls, name=name, value=value)
        self._calls += 1


def _projections(tensors: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """A few sums with fixed random signs, which change if any part of a tensor does."""
    parts = []
    for x in tensors:
        if not torch.nn.parameter.is_lazy(x) and not x.is_complex() and x.numel():
            values = to_host(x).flatten()[:_MOST_ELEMENTS].double().nan_to_num(0, 0, 0)
            generator = torch.Generator().manual_seed(0)
            signs = torch.randint(2, (_SUMS, len(values)), generator=generator, device="cpu")
            parts.append((2.0 * signs - 1).double() @ values)
    return parts


class _Steps(Listener):
    def __init__(self, trace: Trace, activity: Activity) -> None:
        self._trace, self._activity = trace, activity
        self._losses: list[tuple[int, torch.Tensor]] = []
        self._began = time.thread_time()

    def after_backward(self, loss: torch.Tensor, at: int) -> None:
        seconds = time.thread_time() - self._began
        index, xla = self._activity.backwards - 1, sys.modules["_XLAC"]
        compiles = xla._xla_counter_value("UncachedCompile") or 0
        self._trace.emit("host_time", at=at, id=index, value=seconds, count=compiles)
        runtime = _runtime("models")
        if runtime is not None and (models := runtime.installed()) is not None:
            cause = next((cause for cause, _ in models.counts.traced.most_common(1)), "")
            traced = models.counts.total - models.counts.replayed
            self._trace.emit("replayed", count=models.counts.replayed, unused=traced, text=cause)
        # Only what a barrier has computed, so that the script's graphs stay its own.
        while self._losses and not xla._check_tensor_need_materialization([self._losses[0][1]])[0]:
            done, value = self._losses.pop(0)
            self._trace.emit("loss", id=done, value=number(value.item()))
        if loss.is_xla and loss.numel() == 1:
            self._losses.append((index, loss.detach()))
        self._began = time.thread_time()


def install(plan: Plan, trace: Trace) -> None:
    if plan.record == "traced":
        os.environ["TPUPORT_REPLAY"] = "0"
    launchers.install(plan)
    activity = Activity(trace)
    loaders.install(trace, activity, plan.batches)
    seeds.install(0, trace)
    # Also without anydevice, the backward pass then counts as this thread's time.
    torch.autograd.set_multithreading_enabled(False)
    activity.listeners += [_Steps(trace, activity), _Outputs(trace)]
