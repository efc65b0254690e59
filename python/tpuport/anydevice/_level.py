"""One loop of a nest: what it keeps, and how it is put back."""

from __future__ import annotations

from typing import Any, Callable

from ._backend import without_barriers
from ._capture import Baseline, Capture
from ._checkpoint_file import mismatch
from ._generators import Generators
from ._ownership import MISSING, outer_values
from ._positions import Position
from ._restore import Restore
from ._restore_tensors import accelerators
from ._runtime import backend

Names = Callable[[], Any]  # a lambda that only lists variables
Snapshot = Any


class Level:
    def __init__(self, position: Position | None, state: Names, variables: Names | None) -> None:
        self.position = position  # None for a `while`
        self.state = state
        self.variables = variables
        self.site = state.__code__
        # The state without the weights when this iteration began, to repeat its first part from.
        self.mark: Snapshot | None = None
        self.inner_loops = 0  # in this iteration
        self.can_save = True
        self.is_outermost = False
        self.is_over = False
        self.has_worked = False  # in this process
        self.resumed_item: list[Any] = []  # of the iteration that was interrupted
        self.restored: dict[str, Any] | None = None

    def objects(self) -> dict[str, Any]:
        return outer_values(self.state)

    def values(self) -> dict[str, Any]:
        return {} if self.variables is None else outer_values(self.variables)


def _parts(source: Any) -> list[object]:
    """A loop's data, and what it wraps."""
    if isinstance(source, (enumerate, zip)):
        wrapped = list(source.__reduce__()[1])
    else:
        wrapped = [source.iterable] if hasattr(source, "iterable") else []
    return [source, *(part for inner in wrapped for part in _parts(inner))]


def take_snapshot(levels: list[Level], baseline: Baseline, with_weights: bool) -> Snapshot:
    followed = [
        part for level in levels if level.position for part in _parts(level.position.source)
    ]
    listed = [value for level in levels for value in level.objects().values()]
    capture = Capture(baseline, with_weights, listed, followed)
    with without_barriers(backend()):
        snapshot = {
            "generators": Generators.now().encode(),
            "accelerators": accelerators(),
            "shapes": baseline.shapes,
            "objects": [capture.variables(level.objects()) for level in levels],
            "variables": [capture.variables(level.values()) for level in levels],
        }
        if not baseline.is_open:
            capture.fetch()
    return snapshot


def put_back(snapshot: Snapshot, levels: list[Level], baseline: Baseline) -> None:
    """The variables of the last level wait in it, for the script to assign."""
    if snapshot.get("shapes", []) != baseline.shapes:
        raise mismatch("its training began with arrays of other shapes")
    restore = Restore(baseline, snapshot["accelerators"])
    for nodes, level in zip(snapshot["objects"], levels):
        restore.variables(nodes, level.objects(), in_place=True)
    for nodes, level in zip(snapshot["variables"], levels):
        values = restore.variables(nodes, level.values(), in_place=False)
    restore.commit()
    levels[-1].restored = {name: value for name, value in values.items() if value is not MISSING}
    xla = backend()
    if xla is not None:
        xla.barrier()
    Generators.decode(snapshot["generators"]).install()
