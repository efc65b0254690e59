"""What earlier steps have decided about replay.

Replayed and traced work may round differently. A checkpoint therefore holds this, so that a resumed
run replays just what an uninterrupted one would.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

_DIGEST_SIZE = 8


@dataclass
class Record:
    """Of the modules that are built alike, in one mode."""

    calls: int = 0
    obstacle: str | None = None
    idle_calls: int | None = 0  # in which nothing was replayed; None once something was


@dataclass
class Numbers:
    """Of a run of calls: a digest of each one's first numbers, and the calls where they changed."""

    digests: str
    changed: list[int] = field(default_factory=list)

    @staticmethod
    def join(digests: list[int]) -> str:
        return "".join(f"{digest:0{_DIGEST_SIZE}x}" for digest in digests)

    def note(self, digests: str) -> None:
        self.add(
            {i // _DIGEST_SIZE for i, (a, b) in enumerate(zip(self.digests, digests)) if a != b}
        )

    def add(self, calls: set[int]) -> None:
        self.changed = sorted(calls.union(self.changed))


@dataclass
class History:
    modules: dict[str, Record] = field(default_factory=dict)
    numbers: dict[str, Numbers] = field(default_factory=dict)
    has_second_derivatives: bool = False


current = History()


def describe() -> dict[str, Any] | None:
    """As JSON."""
    return asdict(current) if current.modules else None


def restore(described: dict[str, Any] | None) -> None:
    global current
    if described is not None:
        current = History(
            {name: Record(**one) for name, one in described["modules"].items()},
            {name: Numbers(**one) for name, one in described["numbers"].items()},
            described["has_second_derivatives"],
        )
