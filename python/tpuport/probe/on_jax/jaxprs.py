"""What a traced function shows of itself."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from typing import Any

import jax
from jax.extend.core import subjaxprs

_LEAST_INPUT = 256
_SOURCE_LINE = re.compile(r"\.(py|ipynb):\d")


def size_of(array: Any) -> int:
    """In bytes."""
    if not hasattr(array, "dtype"):  # A token.
        return 0
    return int(math.prod(array.shape) * array.dtype.itemsize)


def is_floating(array: Any) -> bool:
    return hasattr(array, "dtype") and jax.numpy.issubdtype(array.dtype, jax.numpy.inexact)


def equations(jaxpr: Any) -> Iterator[Any]:
    """Those of its loops, branches and calls too."""
    yield from jaxpr.eqns
    for inner in subjaxprs(jaxpr):
        yield from equations(inner)


def differentiates(closed: Any) -> bool:
    """JAX names each operation of a backward pass as a transposition."""
    stacks = (equation.source_info.name_stack for equation in equations(closed.jaxpr))
    return any("transpose(" in str(stack) for stack in stacks)


def is_part_of_jax(closed: Any) -> bool:
    """jax.numpy jits its own functions, and runs each primitive as a jit. So does `pmap` yours."""
    source = closed.jaxpr.debug_info.func_src_info
    if os.path.dirname(jax.__file__) + os.sep not in source and _SOURCE_LINE.search(source):
        return False
    primitives = {equation.primitive.name for equation in closed.jaxpr.eqns}
    return "shard_map" not in primitives and not (
        primitives & {"scan", "while"} and differentiates(closed)
    )


def takes_data(closed: Any) -> bool:
    """A function of little more than a key makes weights or a batch, and is no step."""
    return sum(map(size_of, [*closed.in_avals, *closed.consts])) >= _LEAST_INPUT


def half_type(closed: Any) -> str | None:
    for equation in equations(closed.jaxpr):
        for result in equation.outvars:
            if is_floating(result.aval) and result.aval.dtype.itemsize == 2:
                return str(result.aval.dtype)
    return None
