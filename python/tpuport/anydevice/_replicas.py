"""What DistributedDataParallel does between processes that have one chip each."""

from __future__ import annotations

import torch.distributed as dist
from torch import nn

from ._backward import after_backward
from ._shared import once
from ._steps import end_step


def copy_from_first(module: nn.Module) -> None:
    for tensor in (*module.parameters(), *module.buffers()):
        dist.broadcast(tensor.detach(), src=0)
    end_step()


def average_after_backward(module: nn.Module) -> None:
    """As the next backward pass ends, so that the script clips and steps with the average."""
    once("averaged modules", _watch_backward)[id(module)] = module


def _watch_backward() -> dict[int, nn.Module]:
    waiting: dict[int, nn.Module] = {}

    def average_all() -> None:
        while waiting:
            _average(waiting.popitem()[1])

    after_backward(average_all)
    return waiting


def _average(module: nn.Module) -> None:
    options = dist.AllreduceOptions()
    options.reduceOp = dist.ReduceOp.AVG
    gradients = [weight.grad for weight in module.parameters() if weight.grad is not None]
    if gradients:
        dist.group.WORLD.allreduce(gradients, options)
