"""For the proof of resuming. All that decides a step is among its arguments."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from .activity import Call, Listener
from .host import to_host


def _digest(leaves: Sequence[Any]) -> str:
    digest = hashlib.sha256()
    for host in map(to_host, leaves):
        digest.update(b"" if host is None else host.tobytes())
    return digest.hexdigest()


class Digests(Listener):
    def __init__(self, on_step: Callable[[str], None]) -> None:
        self._on_step = on_step
        # Of what the last step returned.
        self.last = ""

    def before(self, call: Call) -> None:
        if call.role == "step":
            self._on_step(_digest(call.arguments))

    def after(self, call: Call, results: Sequence[Any]) -> None:
        if call.role == "step":
            self.last = _digest(results)
