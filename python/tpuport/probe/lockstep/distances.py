"""Euclidean lengths of arrays that may hold what a right program also holds: masks and NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_BLOCK = 1 << 20
_MASK = -1e9
_ORDINARY = 1e3


def length_and_distance(expected: Any, actual: Any) -> tuple[float, float]:
    """The distance is infinite if only one of them has a NaN or an infinity in some place."""
    wide = np.complex128 if "c" in (expected.dtype.kind, actual.dtype.kind) else np.float64
    one, other = expected.reshape(-1), actual.reshape(-1)
    length = distance = 0.0
    for start in range(0, one.size, _BLOCK):
        part = slice(start, start + _BLOCK)
        with np.errstate(all="ignore"):
            squares = _squares(one[part].astype(wide), other[part].astype(wide))
        length, distance = length + squares[0], distance + squares[1]
    return math.sqrt(length), math.inf if math.isnan(distance) else math.sqrt(distance)


def _squares(expected: Any, actual: Any) -> tuple[float, float]:
    length = _square(expected)
    if not length < _MASK**2:
        is_equal = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
        left_out = is_equal & ~np.isfinite(expected)
        if np.nanmin(np.abs(expected), initial=np.inf) < _ORDINARY:
            left_out |= (expected.real <= _MASK) & (actual.real <= _MASK)
        expected, actual = expected[~left_out], actual[~left_out]
        length = _square(expected[np.isfinite(expected)])
    return length, _square(expected - actual)


def _square(x: Any) -> float:
    """Not `dot`, whose threads would take the cores from the other runs."""
    return float(np.einsum("i,i->", x, x.conj()).real)
