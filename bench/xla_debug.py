"""What PT_XLA_DEBUG says of the named cases, or of all, when ported by the guides' recipe."""

import collections
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from expert_ports import EDITS

from e2e.hand_ports import recipe

# A case that has not ended after 6 seconds is compiling in every step.
RUNNER = """
import runpy, signal, sys, torch._dynamo, torch_xla
signal.signal(signal.SIGALRM, lambda *_: sys.exit(0))
signal.alarm(6)
sys.argv = ["case.py"]
runpy.run_path("case.py", run_name="__main__")
"""


def summary(log: str, source: str) -> str:
    """The number of compiles, the script's lines that their stacks name most, and its hints."""
    reports = log.split("Compilation Analysis: Compilation Cause")[1:]
    frames = (re.search(r"case\.py:(\d+)", report) for report in reports)
    counts = collections.Counter(int(frame[1]) for frame in frames if frame)
    lines = source.splitlines()
    named = [f"{count} at `{lines[line - 1].strip()}`" for line, count in counts.most_common(2)]
    hints = sorted(set(re.findall(r"\w+ too frequent|not lowered: aten::\w+", log)))
    return "; ".join([f"{len(reports)} compiles", *named, *hints])


def describe(case: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.py").write_text(recipe(case))
        run = subprocess.run(
            [sys.executable, "-c", RUNNER],
            cwd=folder,
            env={**os.environ, "PT_XLA_DEBUG": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
    return (
        f"{case}: {'fails' if run.returncode else summary(run.stdout + run.stderr, recipe(case))}"
    )


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        print(*pool.map(describe, sys.argv[1:] or EDITS), sep="\n")
