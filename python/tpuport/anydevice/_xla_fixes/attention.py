"""Attention in bfloat16 as a GPU's fused kernels compute it: each product has bfloat16 operands,
and its sums and the softmax are in float32.

torch's own formula, which XLA would get, widens all operands. Its switch against that also rounds
the scores and the softmax.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import torch
from torch import Tensor

from .kernels import Kernels, is_transformed

KERNELS = Kernels()

# The axis of a matrix that a product sums over, from the end.
_ROWS, _COLUMNS = -2, -1


class _Product(torch.autograd.Function):
    """Of two batches of matrices, over one axis of each. Its gradients are such products too."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, axis_a: int, axis_b: int) -> Tensor:
        ctx.axes = axis_a, axis_b
        ctx.save_for_backward(a, b)
        batch = list(range(a.dim() - 2))
        axes = ([a.dim() + axis_a], [b.dim() + axis_b]), (batch, batch)
        result: Tensor = sys.modules["_XLAC"]._xla_dot_general(
            a.bfloat16(), b.bfloat16(), axes, preferred_element_type=torch.float32
        )
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (a, b), (axis_a, axis_b) = ctx.saved_tensors, ctx.axes
        needs_a, needs_b = ctx.needs_input_grad[:2]
        return (
            _gradient(grad, _COLUMNS, b, axis_b, axis_a).to(a.dtype) if needs_a else None,
            _gradient(grad, _ROWS, a, axis_a, axis_b).to(b.dtype) if needs_b else None,
            None,
            None,
        )


def _gradient(grad: Tensor, shared: int, other: Tensor, other_axis: int, own_axis: int) -> Tensor:
    """For one operand of a product. `shared` is the axis of `grad` that came from the other."""
    free = _ROWS + _COLUMNS - other_axis
    if own_axis == _COLUMNS:
        return _Product.apply(grad, other, shared, free)
    return _Product.apply(other, grad, free, shared)


def _with_heads(x: Tensor, heads: int) -> Tensor:
    """Each of its heads serves a run of the query's."""
    *batch, own, rows, columns = x.shape
    repeated = x.unsqueeze(-3).expand(*batch, own, heads // own, rows, columns)
    return repeated.reshape(*batch, heads, rows, columns)


def _batch_of(q: Tensor, k: Tensor, v: Tensor, is_grouped: bool) -> torch.Size | None:
    """The axes before the matrices. None for all that is left to torch, such as its errors."""
    if any(not x.is_xla or x.dtype != torch.bfloat16 or not x.numel() for x in (q, k, v)):
        return None
    if not q.dim() == k.dim() == v.dim() >= 2 + is_grouped:
        return None
    if q.size(-1) != k.size(-1) or k.size(-2) != v.size(-2):
        return None
    batch = q.shape[:-2]
    for x in (k, v):
        sizes = list(x.shape[:-2])
        if is_grouped and batch[-1] % sizes.pop():
            return None
        if not _expands(sizes, batch[: len(sizes)]):
            return None
    return batch


def _expands(sizes: Any, target: Any) -> bool:
    pairs = zip(reversed(sizes), reversed(target))
    return len(sizes) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def _suits(mask: Tensor, scores: tuple[int, ...]) -> bool:
    has_type = mask.dtype in (torch.bool, torch.bfloat16, torch.float32)
    return mask.is_xla and has_type and _expands(mask.shape, scores)


@KERNELS.intercept("scaled_dot_product_attention")
def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    batch = _batch_of(q, k, v, enable_gqa)
    if batch is None or is_transformed():
        return NotImplemented
    square = q.size(-2), k.size(-2)
    if mask is not None and (is_causal or not _suits(mask, (*batch, *square))):
        return NotImplemented
    if enable_gqa:
        k, v = (x if x.size(-3) == batch[-1] else _with_heads(x, batch[-1]) for x in (k, v))
    k, v = (x if x.shape[:-2] == batch else x.expand(*batch, -1, -1) for x in (k, v))
    scores = _Product.apply(q, k, _COLUMNS, _COLUMNS)
    scores = scores * (q.size(-1) ** -0.5 if scale is None else scale)
    if is_causal:
        mask = torch.ones(square, dtype=torch.bool, device=q.device).tril()
    if mask is not None:
        is_choice = mask.dtype == torch.bool
        scores = scores.masked_fill(~mask, -math.inf) if is_choice else scores + mask.float()
    # A query that may see no key gets zeros. A causal one always sees the first.
    weights = scores.softmax(-1) if is_causal else torch._safe_softmax(scores, -1)
    if dropout > 0:
        weights = torch.dropout(weights, dropout, True)
    return _Product.apply(weights, v, _COLUMNS, _ROWS).bfloat16()
