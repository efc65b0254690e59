"""Watches the script with its models replayed, which no run that sees each operation can do."""

from __future__ import annotations

import sys
import time
from typing import Any

import torch
from torch.nn import Module

from .. import seeds
from ..plan import Plan
from ..trace import Trace, number
from . import launchers, loaders
from .activity import Activity, Listener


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
        if models and torch.is_grad_enabled() and models.may_replay(self.calls):
            self._trace.emit_once("replayable")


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
    launchers.install(plan)
    activity = Activity(trace)
    loaders.install(trace, activity, plan.batches)
    seeds.install(0, trace)
    # The backward pass then counts as this thread's time, and XLA:CPU's execution does not.
    torch.autograd.set_multithreading_enabled(False)
    activity.listeners.append(_Steps(trace, activity))
