"""What JAX compiles a function for, and how that differs between two calls."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax

_LONGEST = 60
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_NUMBER = re.compile(r"(np\.\w+\()?[-+.\de]+\)?")


class Change(NamedTuple):
    # A static "number" or other "value"; an "optimizer" or other "object" that is made again; a
    # "shape", "structure" or "function". Empty if none was found.
    cause: str = ""
    text: str = ""


def _named(options: Any, args: Any, kwargs: Any) -> Iterator[tuple[str, Any, bool]]:
    """Each argument's name and value, and whether it is static."""
    parameters = getattr(options.fun_signature, "parameters", {}).values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    static = {number + len(args) * (number < 0) for number in options.static_argnums}
    for position, value in enumerate(args):
        name = names[position] if position < len(names) else f"args[{position}]"
        yield name, value, position in static
    for name, value in kwargs.items():
        yield name, value, name in options.static_argnames


def _type_of(leaf: Any) -> str:
    kind = jax.typeof(leaf)
    return kind.str_short() + (", weakly typed" if getattr(kind, "weak_type", False) else "")


def _excerpts(old: str, new: str) -> tuple[str, str]:
    """The parts of two long texts around their first difference."""
    if max(len(old), len(new)) <= _LONGEST:
        return old, new
    alike = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(old))
    start = max(0, alike - _LONGEST * 2 // 3)
    return f"...{old[start : start + _LONGEST]}...", f"...{new[start : start + _LONGEST]}..."


def _change(cause: str, subject: str, old: str, new: str) -> Change:
    if _ADDRESS.sub("", old) == _ADDRESS.sub("", new):
        verb = "holds" if cause == "structure" else "is"
        if "GradientTransformation" in new:
            return Change("optimizer", f"{subject} {verb} a newly made optimizer in each call")
        return Change("object", f"{subject} {verb} a newly made object or function in each call")
    was, now = _excerpts(old, new)
    cause = "number" if cause == "value" and _NUMBER.fullmatch(new) else cause
    return Change(cause, f"{subject} was {was}, then {now}")


@dataclass
class Signature:
    function: object
    static: dict[str, str] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    structures: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(function: object, options: Any, args: Any, kwargs: Any) -> Signature:
        signature = Signature(function)
        for name, value, is_static in _named(options, args, kwargs):
            if is_static:
                signature.static[name] = repr(value)
                continue
            leaves, structure = jax.tree.flatten_with_path(value)
            signature.structures[name] = str(structure)
            for path, leaf in leaves:
                signature.types[name + jax.tree_util.keystr(path)] = _type_of(leaf)
        return signature

    def change_from(self, earlier: Signature) -> Change:
        for cause, subject, old, new in (
            ("value", "static argument `{}`", earlier.static, self.static),
            ("shape", "argument `{}`", earlier.types, self.types),
            ("structure", "the structure of `{}`", earlier.structures, self.structures),
        ):
            for name in new:
                if old.get(name, new[name]) != new[name]:
                    return _change(cause, subject.format(name), old[name], new[name])
        if self.function is not earlier.function:
            return Change("function", "the function is a new object each time")
        return Change()
