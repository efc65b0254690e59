"""SIGTERM, held back until a checkpoint is written."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from typing import Any

from ._optional import HAS_TORCH

if HAS_TORCH:
    from torch.utils.data._utils import worker

    _worker_loop = worker._worker_loop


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


def shield_workers() -> None:
    """A signal to the whole group would end the loaders' workers, and with them the step."""
    if hasattr(signal, "sigtimedwait"):
        vars(worker)["_worker_loop"] = _shielded_worker_loop


def _shielded_worker_loop(*args: Any, **kwargs: Any) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    _worker_loop(*args, **kwargs)


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        received = signal.sigtimedwait({signal.SIGTERM}, 0.2)
        if received is not None and received.si_pid == parent:
            break
    os._exit(0)
