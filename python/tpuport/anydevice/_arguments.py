"""The --device flag, for scripts that had none."""

from __future__ import annotations

import argparse
from typing import Any, TypeVar

from ._runtime import bind_flag
from ._selection import CHOICES, FLAG, VARIABLE, DeviceError, flag_values, is_choice

Parser = TypeVar("Parser", bound=argparse.ArgumentParser)


def add_device_argument(parser: Parser) -> Parser:
    """Add --device, without changing what any earlier command line meant."""
    options = parser._option_string_actions
    given = flag_values()
    abbreviates = any(o.startswith(FLAG) for o in options) and not all(map(is_choice, given))
    if FLAG in options or abbreviates or "-" not in parser.prefix_chars:
        return parser
    taken = "device" in parser._defaults or any(a.dest == "device" for a in parser._actions)
    action = parser.add_argument(
        FLAG,
        dest="tpuport_device" if taken else "device",
        action=action_for(parser),
        metavar="DEVICE",
        type=_checked,
        default=argparse.SUPPRESS,
        help=f"where to run: {CHOICES} (default: ${VARIABLE}, else auto)",
    )
    forbid_abbreviation(parser, action)
    if given and is_choice(given[-1]):
        try:
            bind_flag()
        except DeviceError as error:
            parser.error(str(error))
    return parser


class _Unstored(argparse.Action):
    def __call__(self, *_: Any, **__: Any) -> None:
        pass


def action_for(parser: argparse.ArgumentParser) -> Any:
    """Transformers' parser returns one more object if a value belongs to none of its classes."""
    return _Unstored if hasattr(parser, "dataclass_types") else "store"


def _checked(value: str) -> str:
    if not is_choice(value):
        raise argparse.ArgumentTypeError(f"{value!r} is not a device; use {CHOICES}")
    if value not in flag_values():
        raise argparse.ArgumentTypeError(f"give it on the command line, or set {VARIABLE}")
    return value


def forbid_abbreviation(parser: argparse.ArgumentParser, action: argparse.Action) -> None:
    """--d and --dev keep matching only the script's own options."""
    matches = parser._get_option_tuples

    def own_matches(option: str) -> list[Any]:
        return [match for match in matches(option) if match[0] is not action]

    vars(parser)["_get_option_tuples"] = own_matches
