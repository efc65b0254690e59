"""How long a user waits for `audit`, `port` and `verify` on one small project."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BARE_RUN = """
import itertools, os, runpy, sys, torch_xla
from torch.optim.optimizer import register_optimizer_step_pre_hook
steps = itertools.count()
def stop(*_):
    if next(steps) == 20:
        torch_xla.sync(wait=True)
        os._exit(0)
register_optimizer_step_pre_hook(stop)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
sys.exit("the script ended before its 20th step")
"""


def seconds_of(command: list[str], folder: Path, codes: tuple[int, ...] = (0,)) -> float:
    start = time.perf_counter()
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if run.returncode not in codes:
        raise SystemExit(run.stdout + run.stderr)
    return time.perf_counter() - start


def time_static_commands(tpuport: str, ruff: str, project: Path, scratch: Path) -> Path:
    """Returns a ported copy."""
    commands = {
        "ruff": [ruff, "check", "--no-cache", "--select", "F,B,NPY"],
        "audit": [tpuport, "audit"],
        "port --diff": [tpuport, "port", "--diff"],
        "port": [tpuport, "port"],
    }
    rounds = []
    for number in range(21):
        copy = shutil.copytree(project, scratch / str(number))
        os.sync()  # Or `port` would wait for the copy to reach the disk.
        rounds.append([seconds_of(command, copy, (0, 1)) for command in commands.values()])
    medians = [statistics.median(runs) for runs in zip(*rounds)]
    for name, seconds in zip(commands, medians):
        print(f"{name:12} {1000 * seconds:6.1f} ms {seconds / medians[0]:5.1f} times ruff's")
    return copy


def time_verify(tpuport: str, ported: Path, line: list[str], runs: int) -> None:
    os.environ["TPUPORT_DEVICE"] = "xla"
    # `verify` gives XLA:CPU this flag, with which it compiles sooner, so the bare run has it too.
    bare = [
        "env",
        "XLA_FLAGS=--xla_cpu_use_fusion_emitters=false",
        sys.executable,
        "-c",
        BARE_RUN,
        *line,
    ]
    verify = [tpuport, "verify", "--python", sys.executable, "--steps", "20", *line]
    rounds = [(seconds_of(bare, ported), seconds_of(verify, ported)) for _ in range(runs)]
    alone, proven = map(statistics.median, zip(*rounds))
    print(f"20 steps on XLA:CPU {alone:.1f} s, verify {proven:.1f} s: {proven / alone:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", type=Path, default=Path("examples/tiny_lm"))
    parser.add_argument("--binary", type=Path, default=Path("build/tpuport"))
    parser.add_argument("--ruff", type=Path, default=Path(".venvs/tools/bin/ruff"))
    parser.add_argument("--runs", type=int, default=3, help="of verify")
    parser.add_argument("line", nargs=argparse.REMAINDER, help="by default, train.py")
    args = parser.parse_args()
    tpuport, ruff = str(args.binary.absolute()), str(args.ruff.absolute())
    with tempfile.TemporaryDirectory() as scratch:
        ported = time_static_commands(tpuport, ruff, args.project, Path(scratch))
        if args.runs:
            time_verify(tpuport, ported, args.line or ["train.py"], args.runs)


if __name__ == "__main__":
    main()
