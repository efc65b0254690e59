"""The precision of a float32 product, and the CPU made to err as a TPU does.

It errs in the lowering rules, which reach the operations of gradients too.
"""

from __future__ import annotations

import functools
import random
from typing import Any

from jax import lax
from jax._src.interpreters import mlir

from ..patching import Function
from ..tpu_errors import usual_error

_PRODUCTS = lax.dot_general_p, lax.conv_general_dilated_p
_FUNCTIONS = (
    "log",
    "log1p",
    "pow",
    "exp",
    "expm1",
    "sinh",
    "asinh",
    "acosh",
    "atanh",
    "tanh",
    "logistic",
)


def _precision(operands: list[Any], asked: Any) -> str | None:
    if not any(operand.dtype.name in ("float32", "complex64") for operand in operands):
        return None
    if asked is None:
        return "default"
    if isinstance(asked, tuple) and isinstance(asked[0], lax.Precision):
        return str(min(asked, key=lambda one: one.value).name.lower())
    return None  # It names an algorithm, which is the same on every device.


def precision_of(equation: Any) -> str | None:
    """Such as "default" or "highest"; None unless it is a product of float32 numbers."""
    if equation.primitive not in _PRODUCTS:
        return None
    return _precision([variable.aval for variable in equation.invars], equation.params["precision"])


def _in_bfloat16(x: Any) -> Any:
    """The compiler would drop a cast there and back."""
    if x.dtype.name == "complex64":
        return lax.complex(_in_bfloat16(x.real), _in_bfloat16(x.imag))
    is_float32 = x.dtype.name == "float32"
    return lax.reduce_precision(x, exponent_bits=8, mantissa_bits=7) if is_float32 else x


def _lower_with(primitive: Any, rule: Function) -> None:
    """The rule is given the original first."""
    entry = mlir._platform_specific_lowerings["cpu"].get(primitive) or mlir._lowerings[primitive]
    original = getattr(entry, "rule", entry)
    mlir.register_lowering(primitive, functools.partial(rule, original), platform="cpu")


def _rounded(original: Function, context: Any, *operands: Any, **options: Any) -> Any:
    if _precision(context.avals_in, options["precision"]) == "default":
        round_all = mlir.lower_fun(lambda *xs: [*map(_in_bfloat16, xs)], multiple_results=True)
        operands = round_all(context.replace(avals_out=context.avals_in), *operands)
    return original(context, *operands, **options)


def _inexact(error: float, original: Function, context: Any, *operands: Any, **options: Any) -> Any:
    def disturb(x: Any) -> Any:
        # A short number, such as a zero or a one, is an exact result.
        return lax.select(x == _in_bfloat16(x), x, x * (1 + error))

    results = original(context, *operands, **options)
    if context.avals_out[0].dtype.name != "float32":
        return results
    lower = mlir.lower_fun(disturb, multiple_results=False)
    return lower(context.replace(avals_in=context.avals_out), *results)


def round_products() -> None:
    """Those at the default precision."""
    for primitive in _PRODUCTS:
        _lower_with(primitive, _rounded)


def disturb_functions(seed: int) -> None:
    signs = random.Random(seed)
    for name in _FUNCTIONS:
        error = signs.choice((-1, 1)) * usual_error(name)
        _lower_with(getattr(lax, f"{name}_p"), functools.partial(_inexact, error))
