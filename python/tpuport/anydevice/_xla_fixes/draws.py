"""Random draws that torch_xla gets wrong or makes on the host, and generators for the device."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .._core.patches import patch
from .._core.patching import replace
from .kernels import Kernels
from .promotion import widened

KERNELS = Kernels()
_BITS_OF_A_DRAW = 23


def _unit_exponential(like: Tensor) -> Tensor:
    """Never zero, as on CUDA, since callers divide by it or take its logarithm."""
    uniform = torch.rand_like(widened(like))
    return (-(-uniform).log1p()).clamp(min=torch.finfo(uniform.dtype).eps / 2)


def _is_plain_exponential(x: Tensor, rate: float = 1, *, generator: Any = None) -> bool:
    return generator is None and rate > 0 and x.is_floating_point()


@KERNELS.lower("exponential", when=_is_plain_exponential)
def _exponential(x: Tensor, rate: float = 1, *, generator: None = None) -> Tensor:
    """The lowering leaves the shape out of its graph's key, and so reuses another's result."""
    return (_unit_exponential(x) / rate).to(x.dtype)


@KERNELS.lower("randperm", when=lambda count, **_: count > 1)
def _randperm(count: int, *, dtype: Any = None, device: Any = None, **_: Any) -> Tensor:
    """The lowering ignores the seed. This sorts by random keys, again until ties are rare."""
    order = torch.arange(count, device=device)
    for _round in range(math.ceil(3 * math.log2(count) / _BITS_OF_A_DRAW)):
        order = order[torch.rand(count, dtype=torch.float32, device=device).argsort(stable=True)]
    return order.to(dtype or torch.int64)


def _draws_distinct(x: Tensor, count: int, repeats: bool = False, *, generator: Any = None) -> bool:
    return generator is None and not repeats and x.dim() in (1, 2) and 1 < count <= x.size(-1)


@KERNELS.lower("multinomial", when=_draws_distinct)
def _multinomial(x: Tensor, count: int, _repeats: bool = False, **_: None) -> Tensor:
    """The first to finish of exponential clocks with these rates, as torch has it."""
    return (x / _unit_exponential(x)).topk(count).indices


@KERNELS.lower("normal.Tensor_Tensor", when=lambda mean, spread, **_: mean.shape != spread.shape)
def _normal(mean: Tensor, spread: Tensor, *, generator: Any = None) -> Tensor:
    """The lowering does not broadcast the mean."""
    mean, spread = torch.broadcast_tensors(mean, spread)
    return torch.normal(mean, spread, generator=generator)


@patch("torch.generators")
def accept_device_generators() -> None:
    """XLA has no generators of its own, and draws from one of the host."""
    stock = torch._C.Generator

    class Kind(type(stock)):  # type: ignore[misc]
        def __instancecheck__(cls, value: object) -> bool:
            return issubclass(type(value), cls)

        def __subclasscheck__(cls, other: type) -> bool:
            return bool(type.__subclasscheck__(stock if cls is Generator else cls, other))

    class Generator(stock, metaclass=Kind):  # type: ignore[misc, valid-type]
        def __new__(cls, device: Any = None) -> Any:
            is_xla = isinstance(device, (str, torch.device)) and torch.device(device).type == "xla"
            return stock.__new__(stock if cls is Generator else cls, None if is_xla else device)

    Generator.__module__, Generator.__qualname__ = "torch", "Generator"
    replace(torch, "Generator", Generator)
