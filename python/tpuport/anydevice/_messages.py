"""What the package tells the user, on standard error."""

from __future__ import annotations

import sys


def say(message: str) -> None:
    # Scripts replace `print`, to silence all ranks but the first.
    sys.stderr.write(f"anydevice: {message}\n")
    sys.stderr.flush()


def warn(message: str) -> None:
    say(f"warning: {message}")
