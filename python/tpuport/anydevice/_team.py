"""The processes that run one script together, and their agreements, which pass no chip."""

from __future__ import annotations

import datetime
from typing import Any

from . import _jax_hosts, _slice
from ._optional import HAS_TORCH, torch
from ._shared import once

_PATIENCE = datetime.timedelta(hours=1)  # another process may be compiling


class Team:
    def __init__(self) -> None:
        self._place = _slice.place() if HAS_TORCH else _slice.Place()
        self._store: Any = None
        self._round = 0

    @property
    def place(self) -> _slice.Place:
        of_jax = _jax_hosts.hosts()
        return self._place if of_jax is None else of_jax.place

    def store(self) -> Any:
        if self._store is None:
            launched = _slice.is_launched()
            url = "env://" if launched else f"tcp://{_slice.coordinator()}"
            self._store, _, _ = next(
                torch.distributed.rendezvous(url, *self.place, timeout=_PATIENCE)
            )
        return self._store

    def gather(self, value: int) -> list[int]:
        """Each process's value, once all have given one. Raises ConnectionError."""
        if (of_jax := _jax_hosts.hosts()) is not None:
            return of_jax.gather(value)
        index, count = self.place
        if count == 1:
            return [value]
        self._round += 1
        try:
            store = self.store()
            store.set(f"team/{self._round}/{index}", str(value))
            values = store.multi_get([f"team/{self._round}/{other}" for other in range(count)])
            store.delete_key(f"team/{self._round - 1}/{index}")  # all have read it by now
        except torch.distributed.DistError as error:
            raise ConnectionError(f"another process of the run is gone: {error}") from error
        return list(map(int, values))

    def close(self) -> None:
        """Frees the coordinator's port. The first process serves it until all are done with it."""
        index, count = self.place
        if index == 0:
            self.store().wait([f"team/closed/{other}" for other in range(1, count)])
        else:
            self.store().set(f"team/closed/{index}", "")
        self._store = None


def team() -> Team:
    return once("team", Team)
