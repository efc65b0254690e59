"""The two halves of `clip_grad_norm_` as one operation each."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Callable

import torch
from torch import Tensor

from .._core.patches import patch
from .._core.patching import around
from .._xla_fixes.computations import builder
from . import computations


@patch("torch.replayed_clipping")
def install() -> None:
    computations.prepare()
    around(torch.nn.utils.clip_grad, "_get_total_norm")(_measure)
    around(torch.nn.utils.clip_grad, "_clip_grads_with_norm_")(_clip)


def _measure(
    original: Callable[..., Tensor],
    tensors: Any,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    is_usual = isinstance(tensors, list) and norm_type == 2 and not error_if_nonfinite
    if is_usual and tensors and computations.can_take(tensors):
        return computations.run(_norm, tensors, [])[0]
    return original(tensors, norm_type, error_if_nonfinite, foreach)


def _clip(
    original: Callable[..., None],
    parameters: Any,
    max_norm: float,
    total_norm: Tensor,
    foreach: bool | None = None,
) -> None:
    grads = [x.grad for x in parameters if x.grad is not None] if type(parameters) is list else []
    if not grads or not computations.can_take(grads) or computations.shares_memory(grads, []):
        return original(parameters, max_norm, total_norm, foreach)
    factor = grads[0].new_ones(())  # Clipping a gradient of one leaves torch's factor.
    original([SimpleNamespace(grad=factor)], max_norm, total_norm)
    computations.run(_scale, [factor, *grads], grads)
    return None


def _norm(tensors: Sequence[Any]) -> list[Any]:
    """Of the tensors' norms, as torch takes it."""
    xla = builder()
    zero = xla.Op.zero(tensors[0].builder(), xla.Type.F32)
    add = xla.create_computation("add", lambda a, b: a + b, [zero.shape()] * 2)

    def norm(x: Any) -> Any:
        return (x * x).reduce_all(zero, add).sqrt()

    return [norm(xla.Op.concat_in_dim([norm(x).reshape((1,)) for x in tensors], 0))]


def _scale(operands: Sequence[Any]) -> list[Any]:
    factor, *tensors = operands
    return [x * factor for x in tensors]
