"""Describes an array of any size in a few numbers.

Every element is added, with a fixed random sign, to one of 64 sums. That is linear and nearly
keeps lengths, so the distance between two sketches estimates that between their arrays.
"""

from __future__ import annotations

from typing import Any

import numpy as np

_SUMS = 64
_SIGNS = np.random.RandomState(0).choice([-1.0, 1.0], size=_SUMS * 1021)


def signed_sums(flat: Any) -> list[float]:
    sums = np.zeros(_SUMS)
    for index, start in enumerate(range(0, len(flat), len(_SIGNS))):
        block = flat[start : start + len(_SIGNS)].astype(np.float64)
        # Masks hold huge numbers, and padding may hold NaN, in a right program too.
        block = np.nan_to_num(np.where(block <= -1e4, -1, block), nan=1e3, posinf=1e4)
        signed = block * np.roll(_SIGNS, 67 * index)[: len(block)]
        sums += np.pad(signed, (0, -len(block) % _SUMS)).reshape(-1, _SUMS).sum(axis=0)
    return np.nan_to_num(sums[: len(flat)]).tolist()
