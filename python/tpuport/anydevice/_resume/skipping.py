"""Leads a DataLoader past earlier batches without loading them, where nothing can tell.

Its sampler still draws every index. The data set must keep no state, so that an earlier batch
leaves only the random generators changed, and the checkpoint has those.
"""

from __future__ import annotations

import gc
import types
from collections.abc import Iterator
from typing import Any, Callable

from .._core.optional import HAS_TORCH, data, torch
from . import workers
from .stateless import are_stateless

_PROGRESS_BARS = ("tqdm.std", "tqdm.notebook")

_was_stateless: dict[int, bool] = {}  # by data set; it only decides whether to ask the workers


class _NoFetcher:
    def fetch(self, _indices: Any) -> None:
        return None


def worker_generators(iterator: Any) -> dict[str, Any]:
    """What `skip` needs of the loader's workers, to come to the present place."""
    batches = _loader_behind(iterator)
    if batches is None or not workers.can_skip(batches):
        return {}
    numbers = _last_round(batches, 0)
    if numbers.start <= batches._prefetch_factor * batches._num_workers:
        return {}
    if (key := id(batches._dataset)) not in _was_stateless:
        _was_stateless[key] = _is_stateless(batches)
    return workers.generators_before(batches, numbers) if _was_stateless[key] else {}


def skip(iterator: Any, count: int, generators: dict[str, Any], draw: Callable[[], Any]) -> None:
    """Prepares for `count` more draws, of which only the last item is wanted, and may make some.

    The caller installs this process's generators for that last draw.
    """
    batches = _loader_behind(iterator)
    if batches is None or count < 2:
        return
    if batches._num_workers:
        numbers = _last_round(batches, count)
        is_known = set(generators) == set(map(str, numbers)) and workers.can_skip(batches)
        if is_known and numbers.start > batches._send_idx and _is_stateless(batches):
            workers.skip_until(batches, numbers.start, generators)
    elif _has_drawn_its_order(batches._index_sampler) and _is_stateless(batches):
        fetcher, batches._dataset_fetcher = batches._dataset_fetcher, _NoFetcher()
        try:
            for _ in range(count - 1):
                draw()
        finally:
            batches._dataset_fetcher = fetcher


def _last_round(batches: Any, ahead: int) -> range:
    """The numbers of the last batch of each worker, after that many more."""
    end = batches._num_yielded + ahead
    return range(end - batches._num_workers, end)


def _loader_behind(iterator: Any) -> Any:
    """A loader's own iterator, if only what ignores the items stands in front of it."""
    if not HAS_TORCH:
        return None
    while type(iterator) is enumerate or _is_progress_bar(iterator):
        inner = {id(one): one for one in gc.get_referents(iterator) if isinstance(one, Iterator)}
        iterator = inner.popitem()[1] if len(inner) == 1 else None
    module = data.dataloader
    kinds = module._SingleProcessDataLoaderIter, module._MultiProcessingDataLoaderIter
    is_indexed = type(iterator) in kinds and iterator._dataset_kind == module._DatasetKind.Map
    return iterator if is_indexed else None


def _is_progress_bar(iterator: Any) -> bool:
    frame = iterator.gi_frame if type(iterator) is types.GeneratorType else None
    is_tqdms = frame is not None and frame.f_globals.get("__name__") in _PROGRESS_BARS
    return is_tqdms and iterator.gi_code.co_name == "__iter__"


def _is_stateless(batches: Any) -> bool:
    first = getattr(batches, "_worker_init_fn", None)
    return are_stateless(batches._dataset, batches._collate_fn) and are_stateless(
        first, may_seed=True
    )


def _has_drawn_its_order(sampler: Any) -> bool:
    """After its first index. Otherwise its draws and the data set's would take turns."""
    if type(sampler) is data.BatchSampler:
        return _has_drawn_its_order(sampler.sampler)
    at_random = data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler
    if type(sampler) in at_random:
        own = sampler.generator
        return own is None or own._cdata != torch.default_generator._cdata
    return type(sampler) in (data.SequentialSampler, data.DistributedSampler, list, range)
