"""The processor time of a training step on XLA:CPU, as a share of a plain hand port's.

python bench/host_time/compare.py [CASE...]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
#: The model, what trains it, and the number of chips.
CASES = {
    **{model: (model, "loop", 1) for model in ("gpt2", "llama", "vit", "resnet")},
    "trainer": ("gpt2", "trainer", 1),
    "chips": ("gpt2", "loop", 2),
    "infer": ("vit", "inference", 1),
}
BY_HAND = {
    "import torch\n": "import torch\nimport torch_xla\n",
    'torch.device("cuda")': "torch_xla.device()",
    "schedule.step()\n": "schedule.step()\n        torch_xla.sync()\n",
}
SPLIT_BY_HAND = {
    "device = torch_xla.device()": "import torch_xla.distributed.spmd as xs\n"
    'torch_xla.runtime.use_spmd()\nmesh = xs.get_1d_mesh("batch")\ndevice = torch_xla.device()',
    "        loss = model(": '        xs.mark_sharding(inputs, mesh, ("batch", None))\n'
    "        loss = model(",
}
#: The folder of each run, and its variables.
RUNS = {
    "by hand": ("hand", {}),
    "traced": ("port", {"TPUPORT_REPLAY": "0"}),
    "tpuport": ("port", {}),
}


def write_ports(folder: Path, chips: int) -> None:
    original = by_hand = (HERE / "train.py").read_text()
    for old, new in (BY_HAND | (SPLIT_BY_HAND if chips > 1 else {})).items():
        by_hand = by_hand.replace(old, new)
    for name, text in (("hand", by_hand), ("port", original)):
        (folder / name).mkdir()
        (folder / name / "train.py").write_text(text)
    port = [str(ROOT / "build/tpuport"), "port"]
    subprocess.run(port, cwd=folder / "port", check=True, stdout=subprocess.DEVNULL)


def start(folder: Path, case: str, variables: dict[str, str]) -> subprocess.Popen[str]:
    model, how, chips = CASES[case]
    settings = {"TPUPORT_DEVICE": "xla", "PJRT_DEVICE": "CPU", "PYTHONPATH": str(ROOT / "python")}
    settings |= {"TPUPORT_CHIPS": str(chips), "CPU_NUM_DEVICES": str(chips)}
    return subprocess.Popen(
        [sys.executable, "train.py", model, how],
        cwd=folder,
        env={**os.environ, **settings, **variables},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def take_turn(run: subprocess.Popen[str]) -> Any:
    """The run's result, or None if it waits for another turn."""
    assert run.stdout is not None
    for line in run.stdout:
        if line == "waiting\n":
            return None
        if line.startswith('{"loss"'):
            run.communicate()
            return json.loads(line)
    sys.exit(f"A run ended with status {run.wait()}.")


def measure(folder: Path, case: str) -> None:
    """The runs alternate every few steps, since a machine's pace changes within seconds."""
    runs: dict[str, subprocess.Popen[str]] = {}
    results: dict[str, Any] = {}
    while not results or None in results.values():
        for name, (place, variables) in RUNS.items():
            if name in runs:
                print(file=runs[name].stdin, flush=True)
            else:
                runs[name] = start(folder / place, case, variables)
            results[name] = take_turn(runs[name])
    by_hand = results["by hand"]
    for name, result in results.items():
        step, warm_up = statistics.median(result["steps"]), result["warm_up"]
        share = step / statistics.median(by_hand["steps"])
        print(
            f"{case:8}{name:8}step {1000 * step:6.1f} ms ({share:.2f})  "
            f"warm-up {warm_up:5.1f} s ({warm_up / by_hand['warm_up']:.2f})  "
            f"last loss {result['loss']!r}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    args = parser.parse_args()
    for case in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            write_ports(Path(folder), CASES[case][2])
            measure(Path(folder), case)


if __name__ == "__main__":
    main()
