"""How the time and memory of each command grow with ten times the input.

PYTHONPATH=tests scripts/offline.sh python bench/scaling.py [--package NAME] [INPUT...]
"""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

BINARY = Path("build/tpuport").absolute()
STORED_RUN = Path("tests/surface/fixtures/0.2.0/runs/count-576e3b/run.json")
MOST_GROWTH = 12
STEPS = 100
TRAINING = """
def train_{0}(model, loader):
    model = model.cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in loader:
        with torch.cuda.amp.autocast():
            loss = model(x.cuda())[y.cuda() > 0].sum()
        loss.backward()
        optimizer.step()
        print(loss.item())
train_{0}(torch.nn.Linear(2, 2), [])
"""
MODEL = """import torch
from torch import nn
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)
    def forward(self, y):
        return y + 0.1 * self.linear(y)
{functions}
torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(*[Block() for _ in range({layers})]).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range({steps}):
    x = torch.randn(4, 8).to(device)
    y = model(x)
{calls}
    loss = (y - x).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
"""


class Cost(NamedTuple):
    seconds: float  # of the processor
    megabytes: float


class Job(NamedTuple):
    """A command line, in which `{steps}` grows with the input, or `MCP` and the name of a tool."""

    line: str
    after: str = ""  # A line that runs first, and is not measured.


class Input(NamedTuple):
    write: Callable[[Path, int, Path], None]
    jobs: list[Job]
    runs_python: bool = False  # Then once is slow enough.


def write_file(folder: Path, scale: int, _package: Path) -> None:
    parts = map(TRAINING.format, range(200 * scale))
    (folder / "train.py").write_text("import torch\n" + "".join(parts))


def write_notebook(folder: Path, scale: int, _package: Path) -> None:
    sources = ["import torch", *map(TRAINING.format, range(200 * scale))]
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": s} for s in sources]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    (folder / "train.ipynb").write_text(json.dumps(notebook, indent=1))


def write_scripts(folder: Path, scale: int, _package: Path) -> None:
    for number in range(100 * scale):
        (folder / f"train_{number}.py").write_text("import torch\n" + TRAINING.format(number))


def copy_package(folder: Path, scale: int, package: Path) -> None:
    """Files in order of size, so that every tenth of them holds about a tenth of the code."""
    sources = sorted(package.rglob("*.py"), key=lambda source: source.stat().st_size)
    for source in sources if scale == 10 else sources[5::10]:
        target = folder / source.relative_to(package.parent)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def write_modules(folder: Path, scale: int, package: Path) -> None:
    write_scripts(folder, scale, package)
    imports = (f"import train_{number}\n" for number in range(100 * scale))
    (folder / "train.py").write_text("".join(imports))


def write_data(folder: Path, scale: int, _package: Path) -> None:
    (folder / "train.py").write_text("import torch\n")
    for number in range(1000 * scale):
        path = folder / f"data/{number // 100}/{number}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x,y\n" + f"{number},1\n" * 100)


def write_run(folder: Path, number: int) -> Path:
    """The record of a run that is over, so that no command looks for its machine."""
    record = json.loads(STORED_RUN.read_text())
    record.update(name=f"run-{number}", closed=record["began"] + 1, results="results")
    record["outcome"]["ending"] = "finished"
    path = folder / "state/runs" / record["name"]
    (path / "output/logs").mkdir(parents=True)
    (path / "run.json").write_text(json.dumps(record))
    return path


def write_runs(folder: Path, scale: int, _package: Path) -> None:
    for number in range(200 * scale):
        write_run(folder, number)


def write_log(folder: Path, scale: int, _package: Path) -> None:
    with (write_run(folder, 0) / "output/logs/1.txt").open("w") as log:
        log.writelines(f"step {step}: loss 0.12345\n" for step in range(100_000 * scale))


def write_results(folder: Path, scale: int, _package: Path) -> None:
    files = write_run(folder, 0) / "output/files"
    files.mkdir()
    for number in range(200 * scale):
        (files / f"{number}.txt").write_text(str(number))


def write_steps(folder: Path, scale: int, _package: Path) -> None:
    script = MODEL.format(functions="", calls="", layers=2, steps=STEPS * scale + 1)
    (folder / "train.py").write_text(script)


def write_model(folder: Path, scale: int, _package: Path) -> None:
    numbers = range(10 * scale)
    functions = "".join(f"def f{n}(y):\n    return y + 0.01 * torch.tanh(y)\n" for n in numbers)
    calls = "\n".join(f"    y = f{n}(y)" for n in numbers)
    script = MODEL.format(functions=functions, calls=calls, layers=len(numbers), steps=21)
    (folder / "train.py").write_text(script)


ON_CODE = [
    *map(Job, ["audit", "audit --output-format sarif", "port --diff", "port", "prompt", "report"]),
    Job("port --undo", after="port"),
    Job("MCP audit"),
    Job("MCP port_preview"),
]
VERIFY = "verify --python {python}"
TRANSLATE = "translate --output jax_port --python {python} --jax-python {jax}"
INPUTS = {
    "file": Input(write_file, ON_CODE),
    "notebook": Input(write_notebook, ON_CODE),
    "scripts": Input(write_scripts, ON_CODE),
    "package": Input(copy_package, ON_CODE),
    "modules": Input(write_modules, [Job("env --dry-run"), Job("run --dry-run train.py")]),
    "data": Input(write_data, [Job("audit"), Job("run --dry-run --data data train.py")]),
    "runs": Input(write_runs, [Job("status"), Job("logs")]),
    "log": Input(write_log, [Job("logs"), Job("logs --output-format json")]),
    "results": Input(write_results, [Job("fetch")]),
    "steps": Input(
        write_steps,
        [
            Job(VERIFY + " --steps {steps} train.py", after="port"),
            Job(TRANSLATE + " --steps {steps} train.py"),
        ],
        runs_python=True,
    ),
    "model": Input(
        write_model,
        [
            Job(VERIFY + " train.py", after="port"),
            Job(TRANSLATE + " train.py"),
            Job("fit --estimate --chip v6e --python {python} train.py", after="port"),
        ],
        runs_python=True,
    ),
}


def finish(process: subprocess.Popen[bytes], codes: tuple[int, ...] = (0, 1)) -> Cost:
    """With the processes that it has waited for."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in codes:
        raise SystemExit(f"{process.args!r} ended with {process.returncode}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def python_with_both(folder: Path) -> Path:
    """JAX with torch beside it, which a translation's proof needs."""
    venv.create(folder, symlinks=True)
    own, jax, torch = (
        next(top.absolute().glob("lib/python*/site-packages"))
        for top in (folder, Path(".venvs/jax"), Path(sys.prefix))
    )
    (own / "both.pth").write_text(f"{jax}\n{torch}\n")
    return folder / "bin/python"


def run_command(line: str, folder: Path, scale: int) -> Cost:
    jax = python_with_both(folder.parent / "both") if "{jax}" in line else None
    values = {"python": sys.executable, "jax": jax, "steps": STEPS * scale}
    words = [word.format(**values) for word in line.split()]
    variables = os.environ | {"TPUPORT_STATE_DIR": str(folder / "state")}
    if words[0] in ("run", "status", "logs", "fetch"):
        variables["PATH"] = str(folder / "nothing")  # Without gcloud, nobody's account is asked.
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        [BINARY, *words], cwd=folder, env=variables, stdout=quiet, stderr=quiet
    )
    # A proof that fails may have ended early.
    return finish(process, (0,) if "{python}" in line else (0, 1))


def call_tool(name: str, folder: Path) -> Cost:
    from mcp_wire import Wire

    wire = Wire(BINARY, folder)
    if (result := wire.call(name))["state"] == "error":
        raise SystemExit(str(result))
    wire.process.stdin.close()
    return finish(wire.process)


def least_cost(job: Job, source: Path, scale: int, runs: int) -> Cost:
    """Other work on the machine only ever adds to a run's time."""
    costs = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(source, Path(scratch, "project"))
            if job.after:
                run_command(job.after, folder, scale)
            if job.line.startswith("MCP "):
                costs.append(call_tool(job.line.removeprefix("MCP "), folder))
            else:
                costs.append(run_command(job.line, folder, scale))
    return Cost(*map(min, zip(*costs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", default="lightning")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("inputs", nargs="*", default=INPUTS)
    args = parser.parse_args()
    spec = importlib.util.find_spec(args.package)
    if spec is None or spec.origin is None:
        raise SystemExit(f"{args.package} is not installed for this Python")
    for kind in args.inputs:
        write, jobs, runs_python = INPUTS[kind]
        runs = 1 if runs_python else args.runs
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            sizes = ((Path(small), 1), (Path(large), 10))
            for folder, scale in sizes:
                write(folder, scale, Path(spec.origin).parent)
            for job in jobs:
                once, tenfold = (least_cost(job, *size, runs) for size in sizes)
                time, memory = (a / b for a, b in zip(tenfold, once))
                print(
                    f"{kind:9}{job.line[:28]:29}{tenfold.seconds:7.2f} s ({time:4.1f} times) "
                    f"{tenfold.megabytes:5.0f} MB ({memory:4.1f} times)"
                    + ("  grows too fast" if max(time, memory) > MOST_GROWTH else ""),
                    flush=True,
                )


if __name__ == "__main__":
    main()
