"""Positions and exponents as inputs of the graph: as constants, each new value would recompile."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from ._runtime import backend


def _on_device(x: object) -> bool:
    xla = backend()
    return xla is not None and xla.owns(x)


def _take(x: Tensor, index: Any) -> Any:
    """x[index]. Integers and slices give a copy, through one graph for all positions."""
    positions = _positions(x, index)
    if positions is None:
        return x[index]
    for axis, chosen in positions.items():
        if isinstance(chosen, Tensor) or chosen != range(x.size(axis)):
            x = x.index_select(axis, _upload(chosen, x.device))
    return x[tuple(_in_place_of(part) for part in _parts(index))]


def _put(x: Tensor, index: Any, value: Any) -> None:
    """x[index] = value, through one graph for all positions."""
    if isinstance(value, Real) and any(map(_has_bound_on_device, _parts(index))):
        _fill(x, index, value)
        return
    positions = _positions(x, index)
    if not positions or not isinstance(value, (Tensor, Real)):
        x[index] = value
        return
    kept = [positions.get(axis, range(size)) for axis, size in enumerate(x.shape)]
    block = torch.empty([len(chosen) for chosen in kept], device="meta")
    shape = block[tuple(map(_in_place_of, _parts(index)))].shape
    if not isinstance(value, Tensor):
        value = torch.tensor([value], dtype=x.dtype, device="cpu")
    while value.dim() > len(shape) and value.size(0) == 1:
        value = value.squeeze(0)
    axes = max(positions) + 1
    grid = [
        _upload(chosen, x.device).view(-1, *[1] * (axes - 1 - axis))
        for axis, chosen in enumerate(kept[:axes])
    ]
    x.index_put_(grid, value.to(x.device, x.dtype).expand(shape).reshape(block.shape))


def _fill(x: Tensor, index: Any, value: Any) -> None:
    """x[index] = value through a mask, for slices whose bounds are on the device."""
    parts = _parts(index)
    whole = tuple(slice(None) if _has_bound_on_device(part) else part for part in parts)
    positions = _positions(x, whole)
    if not positions:
        x[index] = value
        return
    covered = torch.ones([1] * x.dim(), dtype=torch.bool, device=x.device)
    indexing = (part for part in parts if part is not None and part is not Ellipsis)
    for (axis, chosen), part in zip(positions.items(), indexing):
        length = x.size(axis)
        places = torch.arange(length, device=x.device)
        if _has_bound_on_device(part):
            start, stop = _from_start(part.start, length, 0), _from_start(part.stop, length, length)
            inside = (places >= start) & (places < stop)
        else:
            inside = (places[:, None] == _upload(chosen, x.device)).any(1)
        covered = covered & inside.view(-1, *[1] * (x.dim() - 1 - axis))
    x.masked_fill_(covered, value)


def _is_position_on_device(part: Any) -> bool:
    return _on_device(part) and part.dim() == 0 and part.dtype in (torch.int32, torch.int64)


def _has_bound_on_device(part: Any) -> bool:
    is_plain_slice = isinstance(part, slice) and part.step is None
    return is_plain_slice and any(map(_is_position_on_device, (part.start, part.stop)))


def _from_start(position: Any, length: int, default: int = 0) -> Any:
    """A negative position counts from the end."""
    return default if position is None else position + length * (position < 0)


def _parts(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _in_place_of(part: Any) -> Any:
    """What is left to do once the positions are gathered: dropping and adding axes."""
    if isinstance(part, slice):
        return slice(None)
    return part if part is None or part is Ellipsis else 0


def _positions(x: Tensor, index: Any) -> dict[int, range | Tensor] | None:
    """The positions that each axis keeps; None for any other index, and for one in error."""
    parts = [part for part in _parts(index) if part is not None]
    skipped = x.dim() - sum(part is not Ellipsis for part in parts)
    if skipped < 0 or sum(part is Ellipsis for part in parts) > 1:
        return None
    positions: dict[int, range | Tensor] = {}
    axis = 0
    for part in parts:
        if part is Ellipsis:
            axis += skipped
            continue
        if _is_position_on_device(part):
            positions[axis] = _from_start(part, x.size(axis)).view(1)
        elif (chosen := _range(part, x.size(axis))) and chosen.step > 0:
            positions[axis] = chosen
        else:
            return None
        axis += 1
    return positions


def _range(part: Any, length: int) -> range | None:
    if isinstance(part, slice):
        return range(length)[part]
    if isinstance(part, Integral) and not isinstance(part, bool) and -length <= int(part) < length:
        return range(length)[int(part) :][:1]
    return None


def _upload(chosen: range | Tensor, device: torch.device) -> Tensor:
    """Built on the host: an arange on the device would be a constant again."""
    if isinstance(chosen, Tensor):
        return chosen
    return torch.arange(chosen.start, chosen.stop, chosen.step, device="cpu").to(device)


class _Sliced:
    def __init__(self, x: Tensor) -> None:
        self._x = x

    def __getitem__(self, index: Any) -> Any:
        return _take(self._x, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        _put(self._x, index, value)


def sliced(x: Any) -> Any:
    """`x`, to be read or written at a place that changes from step to step."""
    return _Sliced(x) if _on_device(x) else x


def _scalar(value: Real, like: Tensor) -> Tensor:
    """A tensor that combines with `like` as the number would."""
    dtype = torch.result_type(like, float(value) if not isinstance(value, Integral) else int(value))
    if dtype.is_floating_point:
        dtype = torch.promote_types(dtype, torch.float32)
    # Uploaded with a dimension, since XLA folds a bare 0 or 1 into the graph.
    return torch.tensor([value], dtype=dtype, device="cpu").to(like.device).view(())


def power(base: Any, exponent: Any) -> Any:
    """base ** exponent, where the one that is a Python number changes from step to step."""
    if _on_device(base) and isinstance(exponent, Real):
        tensor, number = base, exponent
    elif _on_device(exponent) and isinstance(base, Real):
        tensor, number = exponent, base
    else:
        return base**exponent
    uploaded = _scalar(number, tensor)
    wide = tensor.to(uploaded.dtype)
    result = wide**uploaded if tensor is base else uploaded**wide
    return result.to(tensor.dtype) if tensor.is_floating_point() else result
