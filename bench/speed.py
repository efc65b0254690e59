"""Time `tpuport audit` beside ruff on one package, and on a tenth of it."""

import argparse
import importlib.util
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float


def cost_of(command: list[str], folder: Path) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{command[0]} ended with {process.returncode}")
    seconds = time.perf_counter() - start
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def copy_sources(sources: list[Path], package: Path, folder: Path) -> int:
    """Returns the number of lines. Both tools skip a virtual environment, hence the copy."""
    for source in sources:
        target = folder / source.relative_to(package.parent)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    return sum(source.read_bytes().count(b"\n") for source in sources)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", default="transformers")
    parser.add_argument("--binary", type=Path, default=Path("build/tpuport"))
    parser.add_argument("--ruff", type=Path, default=Path(".venvs/tools/bin/ruff"))
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    spec = importlib.util.find_spec(args.package)
    if spec is None or spec.origin is None:
        raise SystemExit(f"{args.package} is not installed for this Python")
    package = Path(spec.origin).parent
    sources = sorted(package.rglob("*.py"))
    audit = [str(args.binary.absolute()), "audit", "--output-format", "concise"]
    ruff = [str(args.ruff.absolute()), "check", "--no-cache", "--select", "F,B,NPY"]

    with tempfile.TemporaryDirectory() as scratch:
        whole, tenth = Path(scratch, "whole"), Path(scratch, "tenth")
        lines = copy_sources(sources, package, whole)
        fewer_lines = copy_sources(sources[::10], package, tenth)
        jobs = {"ruff": (ruff, whole), "audit": (audit, whole), "audit, a tenth": (audit, tenth)}
        # Taking turns spreads the machine's changes of pace over all three.
        rounds = [[cost_of(*job) for job in jobs.values()] for _ in range(args.runs)]

    costs = [Cost(*map(statistics.median, zip(*runs))) for runs in zip(*rounds)]
    for name, cost in zip(jobs, costs):
        print(
            f"{name:15} {cost.seconds:6.2f} s {cost.processor_seconds:6.2f} s of the processor "
            f"{cost.megabytes:6.0f} MB"
        )
    of_ruff, of_whole, of_tenth = costs
    print(
        f"{lines:,} lines: audit takes {of_whole.seconds / of_ruff.seconds:.2f} times ruff's time, "
        f"and {of_whole.processor_seconds / of_ruff.processor_seconds:.2f} times its processor time"
    )
    print(
        f"{lines / fewer_lines:.1f} times the code: "
        f"{of_whole.seconds / of_tenth.seconds:.1f} times the time, "
        f"{of_whole.megabytes / of_tenth.megabytes:.1f} times the memory"
    )


if __name__ == "__main__":
    main()
