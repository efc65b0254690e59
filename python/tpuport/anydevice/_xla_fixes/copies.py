"""`contiguous`, `reshape` and their like copy a tensor that is not in one piece, as on a GPU.

XLA calls every tensor contiguous, so they would give another view of the same memory, and a write
to the result would change the original. native/strides.cpp follows the real strides.
"""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from .._core.patches import patch
from .._core.patching import around
from .._core.shared import once
from .kernels import Kernels, operator_named
from .native import library

KERNELS = Kernels()
Strides = tuple[int, ...]


def strides_of(x: Tensor) -> Strides | None:
    """Those that it would have on a GPU, or None if it would be contiguous."""
    strides: Strides | None = library().strides_of(x)
    return strides


def set_strides(x: Tensor, strides: Strides | None) -> Tensor:
    library().set_strides(x, strides or ())
    return x


def _without_values(x: Tensor, strides: Strides | None) -> Tensor:
    if strides is None:
        return torch.empty(x.shape, dtype=x.dtype, device="meta")
    return torch.empty_strided(x.shape, strides, dtype=x.dtype, device="meta")


def _copy_if_needed(name: str) -> None:
    operator = operator_named(name)

    @KERNELS.wrap(name)
    def _(original: Callable[..., Tensor], x: Tensor, *rest: Any) -> Tensor:
        result = original(x, *rest)
        is_backward = torch._C._current_graph_task_id() != -1 and not torch.is_grad_enabled()
        if is_backward or (strides := strides_of(x)) is None:
            return result
        twin = _without_values(x, strides)
        return result if torch._C._is_alias_of(operator(twin, *rest), twin) else result.clone()


for _name in ("reshape", "flatten.using_ints", "ravel"):
    _copy_if_needed(_name)


@patch("torch.contiguous")
def install() -> None:
    KERNELS.install()
    once("strides", library().follow_strides)

    @around(Tensor, "contiguous")  # which answers by itself, and reaches no kernel
    def patched_contiguous(original: Callable[..., Tensor], x: Tensor, **options: Any) -> Tensor:
        result = original(x, **options)
        if result is not x or torch.overrides.has_torch_function_unary(x) or not x.is_xla:
            return result
        strides = strides_of(x)
        if (strides is None and not options) or _without_values(x, strides).is_contiguous(
            **options
        ):
            return x
        return x.clone(memory_format=options.get("memory_format", torch.contiguous_format))
