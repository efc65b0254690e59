"""Keeps files in which the job has written a token of `--env` out of its results."""

from __future__ import annotations

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .programs import SECRET_NAME, SHORTEST_SECRET

#: Logins and settings are far smaller, and a model must not be lost over its metadata.
LARGEST_SCREENED = 1 << 20
_SECRET_VALUE = re.compile(r"://[^/\s:]*:[^/\s]+@|^[A-Za-z]{2,10}[-_][\w-]*[A-Za-z0-9]{24}")


def among(variables: Mapping[str, str]) -> dict[str, str]:
    """Without settings, such as a project's name or a path, which results may well hold."""
    return {
        name: value
        for name, value in variables.items()
        if len(value) >= SHORTEST_SECRET
        and not os.path.exists(value)
        and (SECRET_NAME.search(name) or _SECRET_VALUE.search(value))
    }


def share(tokens: Mapping[str, str], link: Path) -> None:
    """Lets this user read them through `link` while this process lives. They stay in memory."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("tokens")
    else:
        with tempfile.TemporaryFile(dir="/dev/shm") as file:
            descriptor = os.dup(file.fileno())
    os.write(descriptor, json.dumps(tokens).encode())
    link.symlink_to(f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}")


def first_in(path: Path, tokens: Mapping[str, str]) -> str:
    """The name of a token that the file holds, or nothing."""
    with contextlib.suppress(OSError):
        text = path.read_bytes()
        return next((name for name, value in tokens.items() if value.encode() in text), "")
    return ""
