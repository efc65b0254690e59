"""XLA computations over many float32 tensors, each of which joins a graph as one operation."""

from __future__ import annotations

import functools
import os
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Callable, cast

import torch
from torch import Tensor

from .._core.runtime import backend
from .._xla_fixes.computations import builder
from .._xla_fixes.native import library

if TYPE_CHECKING:
    from .._backends.xla import TorchXla

_COMPUTATIONS_KEPT = 256
#: With one of these, a float32 tensor is bfloat16 to XLA, or views work in another way.
_UNUSUAL = ("XLA_USE_BF16", "XLA_DOWNCAST_BF16", "XLA_DISABLE_FUNCTIONALIZATION")


class UnsupportedError(Exception):
    """The work has to be traced as usual."""


@functools.cache
def native() -> Any:
    return builder().torch_xla._XLAC


@functools.cache
def xla_backend() -> TorchXla:
    return cast("TorchXla", backend())


def is_allowed() -> bool:
    return os.environ.get("TPUPORT_REPLAY") != "0" and not any(map(os.environ.get, _UNUSUAL))


def prepare() -> None:
    if not library().find_computations():
        raise AttributeError("its computations cannot be reached")


def can_take(tensors: list[Any]) -> bool:
    """A computation has no gradient."""
    return is_allowed() and not torch.is_grad_enabled() and shapes_of(tensors) is not None


def shapes_of(tensors: list[Any]) -> bytes | None:
    """Equal for equal shapes. None unless all are plain float32 tensors on XLA."""
    shapes: bytes | None = library().shapes_of(tensors)
    return shapes


def shares_memory(written: list[Tensor], read: list[Tensor]) -> bool:
    return bool(library().shares_memory(written, read))


def run(
    build: Callable[..., list[Any]], tensors: list[Tensor], targets: list[Tensor], *facts: Hashable
) -> list[Tensor]:
    """`build` gets XLA's operands and the facts, once for each set of facts and shapes. Its first
    results are written to the targets, and the rest are returned."""
    name = build.__name__.lstrip("_")
    slot = _slot_for(build, shapes_of(tensors), facts)
    if not slot:
        xla = builder()
        shapes = [xla.mkshape(xla.Type.F32, x.shape) for x in tensors]
        slot.append(
            xla.create_computation(name, lambda *xs: xla.Op.tuple(build(xs, *facts)), shapes)
        )
    label = f"anydevice::{name}".encode()
    results: list[Tensor] = library().compute(label, slot[0], tensors, targets, 0)
    torch.autograd.graph.increment_version(targets)
    return results


def write(targets: list[Tensor], results: list[Tensor]) -> None:
    """Autograd is not told. `copy_` is slower, and keeps the tensor's age, by which a graph's
    outputs are ordered."""
    library().write_values(targets, results)


@functools.lru_cache(_COMPUTATIONS_KEPT)
def _slot_for(*_key: Hashable) -> list[Any]:
    return []
