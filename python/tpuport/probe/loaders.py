"""Records the batches of data loaders, and cuts long epochs short to reach what follows them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torch.utils import data
from torch.utils.data.dataloader import _BaseDataLoaderIter

from . import lightning
from .activity import Activity
from .patching import Function, around
from .trace import Trace

# A longer epoch stands for an endless one, which the script does not expect to end.
_LONGEST_EPOCH = 10_000_000
_LONGEST_WHOLE_EPOCH = 100
_MOST_QUICK_WEIGHTS = 200_000


def _length(sized: Any) -> int:
    try:
        return len(sized)
    except (TypeError, OverflowError, NotImplementedError):
        return 0


def _shuffles(sampler: object) -> bool:
    if isinstance(sampler, data.DistributedSampler):
        return bool(sampler.shuffle)
    return not isinstance(sampler, data.SequentialSampler)


def _shorten_epochs(trace: Trace, activity: Activity, kept: int) -> None:
    @around(data.BatchSampler, "__iter__")
    def batches(original: Function, sampler: data.BatchSampler) -> Iterator[list[int]]:
        total = _length(sampler)
        backwards = activity.backwards
        # It must not depend on the time, since each run has to make the same choice.
        is_quick = (
            total <= _LONGEST_WHOLE_EPOCH and activity.trained_elements <= _MOST_QUICK_WEIGHTS
        )
        for index, batch in enumerate(original(sampler)):
            accumulating = activity.backwards > backwards and activity.updates < 2
            if kept <= index < total - 1 < _LONGEST_EPOCH and not (accumulating or is_quick):
                trace.emit("shortened")
                rest = 0 if sampler.drop_last else _length(sampler.sampler) % sampler.batch_size
                yield batch[: rest or None]
                return
            yield batch


def install(trace: Trace, activity: Activity, kept_batches: int) -> None:
    @around(data.DataLoader, "__init__")
    def make(original: Function, loader: data.DataLoader[Any], *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        trace.emit(
            "loader",
            at=trace.here(),
            count=min(_length(loader.dataset), 2**31 - 1),
            shuffles=_shuffles(loader.sampler),
            drops_last=bool(
                loader.drop_last and _length(loader.dataset) % (loader.batch_size or 1)
            ),
        )

    @around(_BaseDataLoaderIter, "__next__")
    def next_batch(original: Function, iterator: _BaseDataLoaderIter) -> Any:
        try:
            batch = original(iterator)
        except StopIteration:
            trace.emit("epoch_end", at=trace.here())
            raise
        trace.emit("batch", at=trace.here())
        return batch

    lightning.install(trace, kept_batches)
    if kept_batches:
        _shorten_epochs(trace, activity, kept_batches)
