"""SIGTERM, held back until a checkpoint is written."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from typing import Any


class Notice:
    """Whether the process was told to end."""

    def __init__(self) -> None:
        self.given = False
        self._previous: Any = None
        self._process = os.getpid()

    def listen(self) -> None:
        if self._previous is None and threading.current_thread() is threading.main_thread():
            self._previous = signal.signal(signal.SIGTERM, self._receive) or signal.SIG_DFL

    def stop_listening(self) -> None:
        if self._previous is not None and threading.current_thread() is threading.main_thread():
            if signal.getsignal(signal.SIGTERM) == self._receive:
                signal.signal(signal.SIGTERM, self._previous)
            self._previous = None

    def pass_on(self) -> None:
        """Let the signal do what it would have done: run the script's handler, or end it."""
        self.given = False
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        self.stop_listening()
        signal.raise_signal(signal.SIGTERM)

    def _receive(self, *_: Any) -> None:
        if os.getpid() == self._process:
            self.given = True
            with contextlib.suppress(OSError):  # the signal may have interrupted a `print`
                os.write(2, b"anydevice: SIGTERM: saving after this step\n")
        else:  # a forked child has nothing to save
            self.stop_listening()
            signal.raise_signal(signal.SIGTERM)
