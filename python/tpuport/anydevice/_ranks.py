"""One process, on many chips, in place of the N that a torchrun line starts.

A script that shares out its data with a DistributedSampler is told that it is rank 0 of N, and its
loaders give the batches of all N ranks as one. Whatever it derives from the world size, such as its
batch or its learning rate, is then as on N GPUs. Any other script is told that it is alone, which
keeps the global batch if it divides a total by the world size.
"""

from __future__ import annotations

import copy
import modulefinder
import os
import sys
from collections.abc import Iterator
from typing import Any, Callable

from ._code import global_names
from ._patching import around
from ._shared import once
from ._slice import number_in

VARIABLE = "TPUPORT_PROCESSES"


class Ranks:
    def __init__(self) -> None:
        self.asked = 1  # by the torchrun line
        self.played = 1  # the world size that the script sees
        self.joined = 1  # those whose batches a loader has given as one

    def take_over(self) -> None:
        """To be called before the script reads its rank."""
        if self.asked > 1:
            return
        if "TORCHELASTIC_RUN_ID" in os.environ and VARIABLE not in os.environ:
            if number_in("LOCAL_RANK", 0, least=0) > 0:
                sys.exit(0)  # only one process can hold the chips
            os.environ[VARIABLE] = str(number_in("WORLD_SIZE", 1))
        self.asked = number_in(VARIABLE, 1)
        if self.asked == 1:
            return
        if _script_names("DistributedSampler"):
            from torch.utils.data import BatchSampler

            self.played = self.asked
            around(BatchSampler, "__iter__")(self._batches)
        size = str(self.played)
        os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE=size, LOCAL_WORLD_SIZE=size)

    def comparison(self) -> str:
        """Ends the sentence that gives the global batch."""
        if self.asked == 1:
            return ", as on one device"
        if self.joined > 1:
            return f", as on the {self.asked} GPUs of the torchrun line"
        if self.played > 1:
            return (
                f". That is 1/{self.asked} of the torchrun line's, since no DataLoader drew on a "
                "DistributedSampler. Give --nproc_per_node 1 and the global batch"
            )
        return (
            f". The script ran with a world size of 1, not {self.asked}. Unless it divides its "
            f"batch or its accumulation by that, multiply one of them by {self.asked}"
        )

    def _batches(self, original: Callable[[Any], Iterator[Any]], batches: Any) -> Iterator[Any]:
        sampler = batches.sampler
        if getattr(sampler, "num_replicas", 1) != self.played or not hasattr(sampler, "rank"):
            return original(batches)
        self.joined = self.played
        each = [original(_as_rank(batches, rank)) for rank in range(self.played)]
        return ([index for batch in step for index in batch] for step in zip(*each))


def _as_rank(batches: Any, rank: int) -> Any:
    twin = copy.copy(batches)
    twin.sampler = copy.copy(batches.sampler)
    twin.sampler.rank = rank
    return twin


def _script_names(name: str) -> bool:
    """Whether the script does, or a module of its project that it imports."""
    main = sys.modules["__main__"]
    path = getattr(main, "__file__", None)
    if path is None:
        return False
    finder = modulefinder.ModuleFinder([sys.path[0], os.getcwd()], excludes=[__package__ or ""])
    try:
        if getattr(main, "__spec__", None) is None:
            finder.run_script(path)
        else:
            finder.import_hook(vars(main)["__spec__"].name)
    except (AttributeError, ImportError, SyntaxError):
        pass  # it stops at a namespace package or a broken file; what it has read still counts
    codes = (getattr(module, "__code__", None) for module in finder.modules.values())
    return any(code is not None and name in global_names(code) for code in codes)


def ranks() -> Ranks:
    return once("ranks", Ranks)


def summed(loss: Any) -> Any:
    """A loss that is summed over the batch. Its gradient is averaged over the ranks, as by DDP."""
    count = ranks().joined
    if count == 1 or not loss.requires_grad:
        return loss
    share = loss.clone()
    share.register_hook(lambda gradient: gradient / count)
    return share
