"""What the package tells the user, on standard error."""

from __future__ import annotations

import sys


def say(message: str) -> None:
    print(f"anydevice: {message}", file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")
