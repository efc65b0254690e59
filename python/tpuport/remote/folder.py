"""A run's folder on this machine, and what the job has written in it."""

from __future__ import annotations

import fcntl
import json
import os
import stat
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

HOME = Path.home() / ".tpuport"
CHECKPOINTS = "checkpoints/"
# The contents of the files that the checkpoints list, and a journal that changes at any time.
STORED = "checkpoints/stored-files/"
_SECONDS_BETWEEN_COPIES = 300


def is_settled(name: str) -> bool:
    """Whether it is a part of the checkpoints, and never changes once it is there."""
    is_journal = name.startswith(STORED) and name.endswith("/journal")
    return name.startswith(CHECKPOINTS) and not is_journal


def stamp_of(status: os.stat_result) -> list[int]:
    """What tells one version of a file from the next."""
    return [status.st_size, status.st_mtime_ns]


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}


def write_json(path: Path, document: dict[str, Any]) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(json.dumps(document))
    partial.replace(path)


def locked(path: Path) -> IO[bytes]:
    """Waits for the lock, which lasts until the file is closed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("ab")
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


class Output(NamedTuple):
    path: Path
    stamp: list[int]


class Folder:
    """Holds files/ (the project), checkpoints/ and logs/, as the bucket and the laptop do."""

    def __init__(self, name: str) -> None:
        self.path = HOME / "runs" / name
        self.state_file = self.path / "state.json"
        self.uploaded_file = self.path / "uploaded.json"
        self.stop_request = self.path / "stop"
        self.alive_lock = self.path / "alive.lock"
        self._last_read: tuple[list[int] | None, dict[str, Any]] = None, {}

    def log(self, machine: int) -> Path:
        return self.path / "logs" / f"{machine}.txt"

    def state(self) -> dict[str, Any]:
        """Empty until the job is started. Has `ending` once nothing more will happen."""
        state = read_json(self.state_file)
        if not state or "ending" in state or self._is_supervised():
            return state
        # Read again: the supervisor may have ended in order since.
        return {"ending": "lost", **read_json(self.state_file)}

    def checkpoints(self) -> dict[str, Output]:
        """Without those that are being written, and those that other workers lent."""
        return {n: out for n, out in self._changed("checkpoints").items() if "/." not in n}

    def outputs(self) -> dict[str, Output]:
        """The project's new and changed files, then the checkpoints."""
        # Listed first, so that the files are at least as new as the newest checkpoint.
        checkpoints = self.checkpoints()
        return {**self._changed("files"), **checkpoints}

    def count_as_uploaded(self, *tops: Path) -> None:
        """Keeps these files or folders out of the outputs, unless the job changes them."""
        wanted = set(tops)
        added = {
            name: output.stamp
            for name, output in chain(self._walk("files"), self._walk("checkpoints"))
            if not wanted.isdisjoint((output.path, *output.path.parents))
        }
        write_json(self.uploaded_file, {**read_json(self.uploaded_file), **added})

    def _changed(self, top: str) -> dict[str, Output]:
        uploaded = self._uploaded()
        return {name: out for name, out in self._walk(top) if uploaded.get(name) != out.stamp}

    def _uploaded(self) -> dict[str, Any]:
        """Asked several times a second, and as long as the project's list of files."""
        stamp = stamp_of(self.uploaded_file.stat()) if self.uploaded_file.exists() else None
        if stamp != self._last_read[0]:
            self._last_read = stamp, read_json(self.uploaded_file)
        return self._last_read[1]

    def _is_supervised(self) -> bool:
        with self.alive_lock.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _walk(self, top: str) -> Iterator[tuple[str, Output]]:
        for parent, folders, names in os.walk(self.path / top):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for path in (Path(parent, name) for name in sorted(names)):
                try:
                    status = path.lstat()
                except FileNotFoundError:
                    continue
                if stat.S_ISREG(status.st_mode):
                    name = os.fsencode(path.relative_to(self.path))
                    yield name.decode(errors="backslashreplace"), Output(path, stamp_of(status))


class CopyTimer:
    """Output is due to be copied off the machine with each checkpoint, and every few minutes."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._seen: dict[str, Output] = {}
        self._last = time.monotonic()

    def is_due(self) -> bool:
        listed = self._folder.checkpoints().items()
        checkpoints = {name: out for name, out in listed if not name.startswith(STORED)}
        if checkpoints == self._seen and time.monotonic() - self._last < _SECONDS_BETWEEN_COPIES:
            return False
        self._seen, self._last = checkpoints, time.monotonic()
        return True
