"""Records which of some lines the script runs, in its loaders' workers too.

`port --verify` tries a fix only where a proof would show its effect.
"""

from __future__ import annotations

import json
import os
import sys
import threading
from collections import defaultdict
from types import FrameType
from typing import Any

from . import sources
from .trace import Trace

VARIABLE = "TPUPORT_WATCHED_LINES"


def install(trace: Trace) -> None:
    waiting: defaultdict[str, set[int]] = defaultdict(set)
    for path, line in json.loads(os.environ.get(VARIABLE, "[]")):
        waiting[path].add(line)
    by_name: dict[str, set[int]] = {}

    def lines_of(frame: FrameType) -> set[int]:
        name = frame.f_code.co_filename
        if name not in by_name:
            by_name[name] = waiting[os.path.realpath(sources.absolute(name))]
        return by_name[name]

    def on_line(frame: FrameType, event: str, _: Any) -> Any:
        if event == "line" and frame.f_lineno in (lines := lines_of(frame)):
            lines.discard(frame.f_lineno)
            path = os.path.realpath(sources.absolute(frame.f_code.co_filename))
            trace.emit_from_any_process("ran", name=path, count=frame.f_lineno)
        return on_line

    def on_call(frame: FrameType, *_: Any) -> Any:
        return on_line if lines_of(frame) else None

    if waiting:
        threading.settrace(on_call)
        sys.settrace(on_call)
