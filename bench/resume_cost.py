"""What resuming costs: the hooks between saves, and the stall of a save. Measured on the CPU."""

from __future__ import annotations

import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

ROUNDS = 7
BATCH = 64


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def per_item(items: Iterable[Any]) -> float:
    """The median time from one item to the next, with an empty body."""
    times = [time.perf_counter() for _ in items]
    return statistics.median(b - a for a, b in zip(times, times[1:], strict=False))


def report_hooks(anydevice: Any, folder: str) -> None:
    """The hooks are timed alone: a difference of whole steps would drown in their noise."""
    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4)))
    optimizer = torch.optim.AdamW(model.parameters())
    x = torch.randn(BATCH, 512)

    def step() -> None:
        model(x).sum().backward()
        optimizer.step()

    step_time = statistics.median(seconds(step) for _ in range(40))
    print(f"A step of a 1M-parameter MLP takes {1e3 * step_time:.1f} ms. The hooks add:")
    loader = torch.utils.data.DataLoader([(x, x)] * 2000, batch_size=None)
    for name, items in (("range", range(20_000)), ("DataLoader", loader)):
        costs = []
        for round_ in range(ROUNDS):
            os.environ["TPUPORT_CHECKPOINT_DIR"] = f"{folder}/{name}{round_}"
            hooked = per_item(anydevice.resumable(items, state=lambda: (model, optimizer)))
            costs.append(hooked - per_item(items))
        cost = statistics.median(costs)
        print(f"  over a {name:<10} {1e6 * cost:5.1f} us, {100 * cost / step_time:.2f}% of it")


def report_stall(anydevice: Any, folder: str) -> None:
    model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(4)))
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(1, 2048)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    tensors = [*model.parameters(), *(t for s in optimizer.state.values() for t in s.values())]
    os.environ.update(TPUPORT_CHECKPOINT_DIR=f"{folder}/stall", TPUPORT_SAVE_EVERY_MINUTES="0")

    stalls, copies, writes = [], [], []
    left = time.perf_counter()
    for _ in anydevice.resumable(range(ROUNDS), state=lambda: (model, optimizer)):
        stalls.append(time.perf_counter() - left)
        writers = [thread for thread in threading.enumerate() if thread.name == "checkpoint"]
        writes.append(sum(seconds(writer.join) for writer in writers))
        copies.append(seconds(lambda: [tensor.detach().clone() for tensor in tensors]))
        left = time.perf_counter()
    stall, copy, write = (1e3 * statistics.median(times) for times in (stalls, copies, writes))
    size = sum(tensor.nbytes for tensor in tensors) / 1e6
    print(
        f"A save of {size:.0f} MB stalls training for {stall:.0f} ms, {stall / copy:.2f} times a "
        f"plain copy ({copy:.0f} ms). Another thread then writes for {write:.0f} ms."
    )


def report_data_and_files(anydevice: Any, folder: str) -> None:
    """A save reads the data set to see that it is unchanged, and copies the files that are not."""
    data, output = torch.randn(2**26), Path(folder, "output")
    output.mkdir()
    os.chdir(output)
    for name, state in (("data", lambda: data), ("file", lambda: ())):
        os.environ["TPUPORT_CHECKPOINT_DIR"] = f"{folder}/{name}"
        stalls, left = [], time.perf_counter()
        for _ in anydevice.resumable(range(ROUNDS), state=state):
            stalls.append(time.perf_counter() - left)
            for thread in threading.enumerate():
                if thread.name == "checkpoint":
                    thread.join()
            if name == "file":
                torch.save(data.add_(1), "best.pt")
            left = time.perf_counter()
        what = "an unchanged data set" if name == "data" else "a file that has changed"
        stall = 1e3 * statistics.median(stalls)
        print(f"Beside {what} of {data.nbytes / 1e6:.0f} MB, a save stalls for {stall:.0f} ms.")


def main() -> None:
    os.environ["TPUPORT_DEVICE"] = "cpu"
    sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
    from tpuport import anydevice

    with tempfile.TemporaryDirectory() as folder:
        report_hooks(anydevice, folder)
        report_stall(anydevice, folder)
        report_data_and_files(anydevice, folder)


if __name__ == "__main__":
    main()
