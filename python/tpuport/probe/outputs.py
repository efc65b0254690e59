"""Finds and describes the files that a script has written, so that two runs can be compared."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import io
import itertools
import os
import pickletools
import sys
import time
import zipfile
from collections.abc import Iterator
from typing import Any

from .trace import Trace

_MOST_ENTRIES = 100_000  # of a folder and those below it
_LARGEST_TEXT = 1 << 24
_NOT_OUTPUT = ("__pycache__", "site-packages", "wandb", "cache")
_MEMO = ("BINPUT", "LONG_BINPUT", "MEMOIZE", "FRAME")


class Outputs:
    """Made before the script starts. Nothing else writes in its view of the files."""

    def __init__(self, *own: str) -> None:
        """`own` are the probe's folders and files."""
        self._since = time.time_ns() - 10**7  # the clock of files lags
        self._root, self._own = os.getcwd(), own
        self._folders = {self._root}

    def watch(self) -> None:
        """Output outside the project lies in folders that the script makes, or finds made."""

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "os.mkdir" and isinstance(arguments[0], str):
                self._folders.add(os.path.abspath(arguments[0]))

        sys.addaudithook(audit)

    def emit(self, trace: Trace) -> None:
        flush_open_files()
        trace.emit("files")
        for path in sorted(self.paths()):
            with contextlib.suppress(OSError):
                digest, lines = _describe(path)
                trace.emit("file", name=self.name_of(path), text=digest, count=lines)

    def paths(self) -> set[str]:
        return {path for folder in list(self._folders) for path in self._in(folder)}

    def name_of(self, path: str) -> str:
        return path.removeprefix(os.path.join(self._root, "")).encode(errors="replace").decode()

    def may_hold(self, path: str) -> bool:
        """Whether a script's output may lie at this absolute path."""
        shared = os.path.commonpath([path, self._root])
        is_aside = path.startswith((*self._own, "/proc/", "/sys/", "/dev/"))
        return not is_aside and all(map(_may_be_output, path[len(shared) :].split("/")))

    def _in(self, top: str) -> Iterator[str]:
        for path in itertools.islice(self._walk(top), _MOST_ENTRIES):
            with contextlib.suppress(OSError):
                if os.lstat(path).st_mtime_ns >= self._since and path not in self._own:
                    yield path

    def _walk(self, top: str) -> Iterator[str]:
        if not self.may_hold(top):
            return
        for parent, folders, names in os.walk(top):
            folders[:] = [
                name
                for name in folders
                if _may_be_output(name) and os.path.join(parent, name) not in self._own
            ]
            yield from (os.path.join(parent, name) for name in filter(_may_be_output, names))


def flush_open_files() -> None:
    for handle in gc.get_objects():
        if type(handle) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                handle.flush()


def _may_be_output(name: str) -> bool:
    return not name.startswith((".", "torchinductor_", "pymp-")) and name not in _NOT_OUTPUT


def _describe(path: str) -> tuple[str, int]:
    """A digest of its content, and how many lines it has if it is text."""
    if os.path.islink(path) or not os.path.isfile(path):
        return os.readlink(path), 0
    digest, lines = hashlib.sha256(), 0
    with contextlib.suppress(zipfile.BadZipFile, ValueError), zipfile.ZipFile(path) as archive:
        # An archive holds the time, and torch's a checksum of its pickle.
        for member in archive.infolist():
            if member.filename.endswith(".pkl"):
                digest.update(repr(list(_opcodes(archive.read(member)))).encode())
            elif not member.filename.endswith("serialization_id"):
                digest.update(str(member.CRC).encode())
        return digest.hexdigest(), 0
    with open(path, "rb") as file:
        while chunk := file.read(_LARGEST_TEXT):
            digest.update(chunk)
            lines = -1 if lines < 0 or b"\0" in chunk else lines + chunk.count(b"\n")
    return digest.hexdigest(), max(lines, 0)


def _opcodes(pickle: bytes) -> Iterator[object]:
    """Whether two equal strings are one object does not matter."""
    memo: dict[object, object] = {}
    last: object = None
    for opcode, argument, _ in pickletools.genops(pickle):
        if opcode.name in _MEMO:
            if opcode.name != "FRAME":
                memo[len(memo) if argument is None else argument] = last
        else:
            last = memo.get(argument) if opcode.name.endswith("GET") else argument
            yield (
                last
                if isinstance(last, str)
                else (opcode.name.endswith("GET") or opcode.name, last)
            )
