"""Records where the host waits for an array. JAX's own transfer guard is blind on a CPU."""

from __future__ import annotations

import importlib.util
import sys
import weakref
from typing import Any

import numpy
from jax._src import array, core

from ..patching import Function, around
from ..trace import Trace
from .activity import Activity

_SPELLINGS = {
    "__array__": "np.asarray",
    "__format__": "format",
    "__index__": "int",
    "__repr__": "print",
    "__str__": "print",
}


def install(trace: Trace, activity: Activity) -> None:
    # An array keeps its copy on the host, so only its first read is a transfer.
    fetched: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def note(value: Any, name: str) -> None:
        if activity.is_watching and core.trace_state_clean() and id(value) not in fetched:
            fetched[id(value)] = value
            trace.emit("read", at=trace.here(), name=name, count=1)

    fetch = array.ArrayImpl._value.fget

    def watched_fetch(value: Any) -> Any:
        caller = sys._getframe(1).f_code.co_name
        note(value, _SPELLINGS.get(caller, caller.strip("_")))
        return fetch(value)

    array.ArrayImpl._value = property(watched_fetch)

    # On a CPU, NumPy takes the array's memory directly.
    def convert(original: Function, *args: Any, **kwargs: Any) -> Any:
        if args and type(args[0]) is array.ArrayImpl:
            note(args[0], f"np.{original.__name__}")
        return original(*args, **kwargs)

    # Numba knows NumPy's functions only as they are.
    for name in () if importlib.util.find_spec("numba") else ("asarray", "array"):
        around(numpy, name)(convert)
