"""Streams the job's log, its state and its output to the laptop."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from . import frames
from .folder import CHECKPOINTS, CopyTimer, Folder, is_settled
from .programs import RemoteError

_TICK = 0.2
_SECONDS_BETWEEN_STATES = 10


def _send_log(path: Path, offset: int) -> int:
    if not path.exists():
        return offset
    with path.open("rb") as file:
        file.seek(offset)
        while piece := file.read(frames.PIECE):
            frames.send("log", piece)
        return file.tell()


def _send_outputs(folder: Folder, held: dict[str, list[int]]) -> bool:
    """Sends what the laptop lacks. Gives whether it now has everything."""
    outputs = folder.outputs()
    missed = []
    for name, output in outputs.items():
        if held.get(name) == output.stamp:
            continue
        if stamp := frames.send_file(name, output.path):
            held[name] = stamp
        else:
            missed.append(name)
    # The laptop drops its other checkpoints, so this is said only when it has all of these.
    if not any(map(is_settled, missed)):
        frames.send("checkpoints", names=[name for name in outputs if name.startswith(CHECKPOINTS)])
    return not missed


def follow(folder: Folder, request: dict[str, Any]) -> None:
    """Until the job ends, or `once`. Output is sent only if the request has the laptop's `held`."""
    offset, held = request["offset"], request.get("held", {})
    timer = CopyTimer(folder)
    told, told_at = None, 0.0
    while True:
        state = folder.state()
        has_ended = "ending" in state
        is_last = has_ended or not state or request["once"]
        offset = _send_log(folder.log(request["machine"]), offset)
        # While the bucket takes the output, the laptop gets it from there.
        in_bucket = state.get("saved" if has_ended else "uses_bucket") and not request["once"]
        is_due = state and "held" in request and not in_bucket and (is_last or timer.is_due())
        if is_due and not _send_outputs(folder, held) and has_ended:
            raise RemoteError("a process is still writing the job's files")
        # Also sent unchanged now and then: writing is how a dead connection is noticed.
        if state != told or time.monotonic() - told_at > _SECONDS_BETWEEN_STATES:
            frames.send("state", state=state)
            told, told_at = state, time.monotonic()
        if is_last:
            return
        time.sleep(_TICK)
