"""How far a TPU's elementary functions are from exact in float32."""

from __future__ import annotations

import functools
import re

# The largest errors of a v4 or v5e in units of the last place, from JAX's docs/accuracy.md. Each
# stands for the operations of torch and JAX that are made of that function; the first match counts.
_LARGEST = {
    r"log(?!istic)|^pow|softplus|mish|entropy|kl_div|ctc|soft_margin|gamma|a(sin|cos|tan)h": 4030,
    r"expm1|sinh|^[cs]?elu": 1794,
    r"tanh|gelu|rnn|lstm": 1365,
    r"logistic|sigmoid|silu|glu|erf_?inv": 243,
    r"reciprocal|div": 198,
    r"exp|softmax|attention|cosh|erfc": 116,
}


@functools.cache
def usual_error(operation: str) -> float:
    """Relative, and a third of the largest.

    It depends on the argument alone, so like arguments err alike and a mean does not cancel it.
    """
    errors = (error for pattern, error in _LARGEST.items() if re.search(pattern, operation))
    return 2.0**-23 * next(errors, 0) / 3
