"""What one run is asked to do; written by src/verify/launch/probe.cpp."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict


class Attempt(TypedDict):
    """One start of the script, for the proof of resuming. Steps are backward passes."""

    steps: int
    seed: int
    environment: dict[str, str]
    signal: str
    signal_at: int
    # The digest of the step at which its files are described, beside its end.
    files_at: str


@dataclass(frozen=True)
class Plan:
    # The script's path, or a module's name if `is_module`.
    target: str
    is_module: bool
    arguments: list[str]
    # Holds the trace and the overlay; the run may really write only here and to `bytecode`.
    folder: str
    # A lasting cache of compiled library code.
    bytecode: str
    # Project files that the script is to see with other contents: path -> file to show.
    replaced: dict[str, str]
    # "graphs" leaves the script's work as it is; "numbers" shares random numbers and reads tensors.
    # "dry" and "executed" capture the graphs for the TPU compiler.
    # "losses" and "shared losses" are for a rewrite; only the second shares random numbers.
    # "preview" is "dry" with every turn of each loop. "operations" finds the one that crashes.
    # "replay" watches no operation, so that the runtime replays the models.
    # "traced" is the same with replay switched off.
    record: Literal[
        "graphs",
        "numbers",
        "losses",
        "shared losses",
        "dry",
        "preview",
        "executed",
        "operations",
        "replay",
        "traced",
    ]
    framework: Literal["torch_xla", "torch_tpu", "jax", "vllm"]
    # Also of TorchTPU, whose "real" device without a chip is the stand-in with its faults.
    torch_xla: Literal["real", "hidden", "stand-in"]
    autocast: bool
    # How many times the size of rounding errors to add, to learn how far those carry.
    jitter: float
    # After this many batches a loader skips to its last one; 0 leaves loaders whole.
    batches: int
    namespaces: bool
    # Whether the script may reach the network.
    network: bool = False
    # The files that get tpuport's own output.
    streams: Sequence[str] = ()
    # How many processes the script's launcher starts, and how many devices there are.
    ranks: int = 1
    chips: int = 1
    # Whether the script starts a rank for each device that it counts.
    spawns: bool = False
    # Under FSDPv2: for how many of the reference's ranks the port's one process stands.
    played: int = 1
    # For the original: CUDA is mapped to the CPU, and if "shown", a test for it says yes too.
    gpu: Literal["", "on demand", "shown"] = ""
    # For "numbers": the folder in which the reference leaves its values, and this run's name if it
    # follows those.
    handover: str = ""
    follower: str = ""
    # The keys of values that this run does not take over, since the port cannot; "*" is all.
    left_alone: Sequence[str] = ()
    # The time at which the script's clock starts, and how fast it goes.
    clock: float = 0
    clock_rate: float = 1
    # The calls between these two points are recorded; without the first, from the start.
    calls_from: str = ""
    calls_until: str = ""
    # See `Rounding`.
    jitter_seed: int = 0
    like_tpu: bool = False
    rounds_products: bool = False
    # For "operations": the backward passes that run as usual first.
    isolates_after: int = 0
    # If any, the script is started once for each, in place of all other recording.
    attempts: Sequence[Attempt] = ()
    # JSON that describes the data to make up, or "" for the script's own.
    shapes: str = ""
    # The variables in which this run differs from the others.
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def on_tpu(self) -> bool:
        return self.environment.get("PJRT_DEVICE") == "TPU"

    @staticmethod
    def read(path: Path) -> Plan:
        return Plan(**json.loads(path.read_text(encoding="utf-8")))
