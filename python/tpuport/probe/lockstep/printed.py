"""Records each line that the script prints, with the stack that printed it."""

from __future__ import annotations

import re
import sys
import warnings
from typing import Any

from ..trace import Trace

_LONGEST_LINE = 4000
_BAR = re.compile("[\r\b━█]")
_MOST_LINES = 100_000


class Lines:
    """Those of one stream or text file."""

    def __init__(self, trace: Trace, name: str) -> None:
        self._trace = trace
        self._name = name
        self._unfinished = ""
        self._count = 0

    def add(self, text: str, at: int | None = None) -> None:
        *lines, unfinished = (self._unfinished + text).split("\n")
        self._unfinished = unfinished[-_LONGEST_LINE:]
        for line in (line.removesuffix("\r") for line in lines):
            # A progress bar draws over itself, as often as the real time allows.
            if line.strip() and not _BAR.search(line) and self._count < _MOST_LINES:
                self._count += 1
                shown = line[:_LONGEST_LINE].encode(errors="replace").decode()
                place = self._trace.here() if at is None else at
                self._trace.emit("printed", at=place, name=self._name, text=shown)


def _record(stream: Any, lines: Lines) -> None:
    write = stream.write

    def recorded(text: str) -> Any:
        count = write(text)
        lines.add(text)
        return count

    stream.write = recorded


def install(trace: Trace) -> None:
    for stream in (sys.stdout, sys.stderr):
        _record(stream, Lines(trace, ""))
    # They are about the device or the libraries, and no result.
    warnings.showwarning = lambda *_, **__: None
