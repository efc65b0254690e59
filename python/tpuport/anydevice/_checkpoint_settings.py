"""Where and how often to save: the flags that the port adds, else the environment."""

from __future__ import annotations

import argparse
import math
import os

from ._arguments import action_for, forbid_abbreviation
from ._selection import flag_values

FOLDER_FLAG, FOLDER_VARIABLE = "--checkpoint-dir", "TPUPORT_CHECKPOINT_DIR"
MINUTES_FLAG, MINUTES_VARIABLE = "--save-every-minutes", "TPUPORT_SAVE_EVERY_MINUTES"
_DEFAULT_MINUTES = "15"


def add_flags(parser: argparse.ArgumentParser) -> None:
    """A flag that the script has, or that abbreviates one of its own, keeps its meaning."""
    for flag, metavar, check, text in (
        (FOLDER_FLAG, "DIR", str, f"save here, and resume from here (default: ${FOLDER_VARIABLE})"),
        (MINUTES_FLAG, "N", _checked, f"(default: ${MINUTES_VARIABLE}, else {_DEFAULT_MINUTES})"),
    ):
        taken = any(option.startswith(flag) for option in parser._option_string_actions)
        if taken or "-" not in parser.prefix_chars:
            continue
        action = parser.add_argument(
            flag,
            action=action_for(parser),
            dest="tpuport" + flag[1:].replace("-", "_"),
            metavar=metavar,
            type=check,
            default=argparse.SUPPRESS,
            help=text,
        )
        forbid_abbreviation(parser, action)
        # Through the environment, the choice also reaches the processes that the script spawns.
        for value in flag_values(flag)[-1:]:
            os.environ[FOLDER_VARIABLE if flag == FOLDER_FLAG else MINUTES_VARIABLE] = value


def folder() -> str | None:
    return os.environ.get(FOLDER_VARIABLE) or None


def seconds_between_saves() -> float:
    """Raises ValueError."""
    text = os.environ.get(MINUTES_VARIABLE) or _DEFAULT_MINUTES
    try:
        return 60 * _checked(text)
    except argparse.ArgumentTypeError as error:
        raise ValueError(f"{MINUTES_VARIABLE}: {error}") from None


def _checked(text: str) -> float:
    try:
        minutes = float(text)
    except ValueError:
        minutes = math.nan
    if not minutes >= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of minutes; give 0 or more")
    return minutes
