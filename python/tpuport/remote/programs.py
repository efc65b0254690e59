"""Runs a program with its output in the job's log, and ends it when told to."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

_TICK = 0.2
#: Masking a shorter value, such as "1" or "online", would only garble the log.
SHORTEST_SECRET = 8
SECRET_NAME = re.compile("KEY|TOKEN(?!IZER)|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)


class RemoteError(Exception):
    """A failure whose text is meant for the user."""


def values_to_mask(variables: Mapping[str, str]) -> list[str]:
    return [
        value
        for name, value in variables.items()
        if len(value) >= SHORTEST_SECRET or (value and SECRET_NAME.search(name))
    ]


class Mask:
    """Replaces secrets in a stream, also one that is split between two pieces."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted(map(os.fsencode, secrets), key=len, reverse=True)
        self._held = b""

    def __call__(self, piece: bytes) -> bytes:
        """An empty piece marks the end."""
        text = self._held + piece
        for secret in self._secrets:
            text = text.replace(secret, b"***")
        starts = (n for s in self._secrets for n in range(1, len(s)) if text.endswith(s[:n]))
        cut = len(text) - (max(starts, default=0) if piece else 0)
        self._held = text[cut:]
        return text[:cut]


class Runner:
    """`must_stop` is asked five times a second; then the program has `grace` seconds to save."""

    def __init__(
        self,
        write: Callable[[bytes], object],
        must_stop: Callable[[], bool] = lambda: False,
        secrets: Iterable[str] = (),
        grace: float = 5,
    ) -> None:
        self._write = write
        self._must_stop = must_stop
        self._secrets = list(secrets)
        self._grace = grace

    def say(self, message: str) -> None:
        self._write(f"tpuport: {message}\n".encode(errors="replace"))

    def run(
        self,
        words: Sequence[str | Path],
        directory: Path | None = None,
        variables: Mapping[str, str] | None = None,
        output: int = subprocess.PIPE,
    ) -> int:
        """Gives the exit code as a shell would. Errors go to the log, and by default output too."""
        reading, writing = os.pipe()
        copier = threading.Thread(target=self._copy, args=(reading,), daemon=True)
        copier.start()
        try:
            process = subprocess.Popen(
                words,
                cwd=directory,
                env={**os.environ, **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=writing if output == subprocess.PIPE else output,
                stderr=writing,
                start_new_session=True,
            )
        finally:
            os.close(writing)
        try:
            self._wait(process)
        finally:
            _signal_group(process, signal.SIGKILL)
        code = process.wait()
        # A daemon that the program left behind may hold the pipe open for ever.
        copier.join(timeout=10)
        return code if code >= 0 else 128 - code

    def _wait(self, process: subprocess.Popen[bytes]) -> None:
        while not _ends_within(process, _TICK):
            if self._must_stop():
                _signal_group(process, signal.SIGTERM)
                end = time.monotonic() + self._grace
                # It goes on being asked, since it copies what the program saves meanwhile.
                while time.monotonic() < end and not _ends_within(process, _TICK):
                    self._must_stop()
                return

    def _copy(self, pipe: int) -> None:
        mask = Mask(self._secrets)
        while True:
            piece = os.read(pipe, 1 << 16)
            # With a full disk the program must still not block on its output.
            with contextlib.suppress(OSError):
                self._write(mask(piece))
            if not piece:
                os.close(pipe)
                return


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)
