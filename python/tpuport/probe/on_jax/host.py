"""Brings the leaves of a call to the host."""

from __future__ import annotations

from typing import Any

import jax
import numpy


def is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def to_host(leaf: Any) -> Any:
    """A copy: a view would keep the array from being donated. None if it holds no numbers."""
    host = numpy.array(jax.random.key_data(leaf) if is_key(leaf) else leaf)
    return None if host.dtype.kind in "OUS" else host
