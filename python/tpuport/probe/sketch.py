"""Describes a tensor of any size in a few numbers."""

from __future__ import annotations

import torch

from .sums import signed_sums
from .tensors import dtype_name


def to_host(tensor: torch.Tensor) -> torch.Tensor:
    host = tensor.detach().to("cpu", copy=True)
    return host if host.layout == torch.strided else host.to_dense()


def sketch(tensor: torch.Tensor) -> dict[str, object]:
    host = to_host(tensor)
    flat = (torch.view_as_real(host.resolve_conj()) if host.is_complex() else host).reshape(-1)
    return {
        "shape": list(tensor.shape),
        "dtype": dtype_name(tensor.dtype),
        "sums": signed_sums(flat, lambda block: block.double().numpy()),
    }
