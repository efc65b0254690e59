"""Run libFuzzer on each target of tests/fuzz. Its corpus, log and finds stay beside the fuzzer."""

import argparse
import json
import os
import re
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SEEDS = Path("tests/fuzz/seeds")


def programs() -> Iterator[str]:
    """The cases, and the input of each rule's fixtures."""
    for script in Path("tests/cases").glob("*.py"):
        yield script.read_text()
    for fixture in Path("tests/rules/fixtures").glob("*.diff"):
        head, *cases = re.split(r"^=== .*\n", fixture.read_text(), flags=re.MULTILINE)
        for case in cases:
            lines = (head + case).partition("\n--- ")[0].splitlines()
            yield "".join(line[1:] + "\n" for line in lines if not line.startswith("+"))


def notebook_of(program: str) -> str:
    cells = [
        {"cell_type": "code", "source": cell.splitlines(keepends=True)}
        for cell in ["%pip install torch\n!nvidia-smi", *re.split(r"\n\n(?=\S)", program)]
    ]
    return json.dumps({"nbformat": 4, "metadata": {}, "cells": cells})


def seeds_of(target: str) -> list[str]:
    if target == "python":
        return list(programs())
    if target == "notebook":
        return [notebook_of(program) for program in programs()]
    return [seed.read_text() for seed in (SEEDS / target).iterdir()]


def survives(fuzzer: Path, target: str, seconds: int) -> bool:
    folder = fuzzer.parent / "fuzzing" / target
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds_of(target)):
        (folder / "corpus" / f"seed-{number}").write_text(seed)
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=2048"]
    with (folder / "log").open("wb") as log:
        status = subprocess.call(
            [str(fuzzer.absolute()), *limits, "corpus"],
            cwd=folder,
            env={**os.environ, "TPUPORT_FUZZ_TARGET": target, "TPUPORT_THREADS": "1"},
            stderr=log,
        )
    last_line = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
    print(f"{target}: {last_line if status == 0 else f'FAILED; see {folder}/log'}", flush=True)
    return status == 0


def main() -> int:
    targets = ["python", "notebook", *sorted(folder.name for folder in SEEDS.iterdir())]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", type=Path)
    parser.add_argument("--targets", nargs="+", choices=targets, default=targets)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda t: survives(args.fuzzer, t, args.seconds), args.targets))
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
