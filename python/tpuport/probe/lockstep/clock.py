"""A clock for the script's own code that advances with its steps, whatever they take.

So what it does every few seconds happens in the same step of each run. The runs that measure
rounding have a faster one, which shows the printed numbers that are times.
"""

from __future__ import annotations

import sys
import threading
import time
from typing import Any

from .. import sources
from ..patching import Function, around
from .points import Points

_SECONDS_PER_STEP = 1e-3
_SECONDS_PER_LOOK = 1e-5


def _is_scripts_call() -> bool:
    caller = sys._getframe(3).f_code.co_filename
    return sources.is_users(caller) and threading.current_thread() is threading.main_thread()


def install(start: float, rate: float, points: Points) -> None:
    passed = 0.0

    def replace(name: str, origin: float) -> None:
        def look(original: Function) -> Any:
            nonlocal passed
            if not _is_scripts_call():
                return original()
            passed += _SECONDS_PER_LOOK
            now = origin + rate * (passed + points.steps * _SECONDS_PER_STEP)
            return int(now * 1e9) if original.__name__.endswith("_ns") else now

        around(time, name)(look)
        around(time, f"{name}_ns")(look)

    replace("time", start)
    for name in ("perf_counter", "monotonic", "process_time"):
        replace(name, 1.0)

    @around(time, "sleep")
    def sleep(original: Function, seconds: float) -> None:
        nonlocal passed
        original(seconds)
        passed += seconds * _is_scripts_call()
