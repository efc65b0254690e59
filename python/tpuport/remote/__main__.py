"""Reads one request from standard input, and answers in frames on standard output."""

from __future__ import annotations

import os
import shutil
import sys
from typing import Any

from . import follow, frames, supervisor, tool, upload
from .environment import usage_table
from .folder import Folder, locked, read_json
from .programs import RemoteError


def _status(folder: Folder, request: dict[str, Any]) -> None:
    state = folder.state()
    is_running = state.get("stage") == "job" and "ending" not in state
    usage = usage_table(state["python"]) if is_running else ""
    frames.send(
        "status", state={"variables": read_json(folder.variables_file), **state}, usage=usage
    )


def _stop(folder: Folder, request: dict[str, Any]) -> None:
    if folder.state():
        folder.stop_request.touch()


def _forget(folder: Folder, request: dict[str, Any]) -> None:
    _stop(folder, request)
    with locked(folder.alive_lock):
        shutil.rmtree(folder.path, ignore_errors=True)


_ACTIONS = {
    "offer": upload.answer_offer,
    "upload": upload.receive,
    "start": supervisor.start,
    "follow": follow.follow,
    "status": _status,
    "stop": _stop,
    "forget": _forget,
    "tool": tool.run_for_laptop,
}


def main() -> None:
    # The machine may have other users, and gcloud and uv may lie where only a login shell looks.
    os.umask(0o077)
    os.environ["PATH"] += ":/snap/bin:" + os.path.expanduser("~/.local/bin")
    request = frames.receive()
    folder = Folder(request["folder"])
    os.environ["PATH"] += f":{folder.path / 'tool' / 'bin'}"
    try:
        _ACTIONS[request["kind"]](folder, request)
        frames.send("done")
    except BrokenPipeError:
        sys.exit(1)
    except (RemoteError, OSError) as error:
        frames.send("error", cause=str(error))


main()
