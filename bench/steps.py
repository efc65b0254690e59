"""Time a step of each case on XLA:CPU as four ports, and on the CPU before and after `port`."""

import argparse
import contextlib
import math
import re
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import torch._dynamo  # noqa: F401  Every fork would import it for its first optimizer.
from expert_ports import EDITS, expert
from step_timer import TIME_LIMIT, Run, StepTimer

from e2e.hand_ports import CASES, NEEDS_PADDING, recipe, swapped

HAND_PORTS = {"swap": swapped, "recipe": recipe, "expert": expert}
COLUMNS = "case", "swap", "recipe", "tpuport", "expert, ms", "compiles", "executions", "off XLA"


def write_ports(case: str, folder: Path, binary: Path) -> dict[str, Path]:
    scripts = {name: folder / name / f"{case}.py" for name in (*HAND_PORTS, "tpuport")}
    for name, script in scripts.items():
        script.parent.mkdir()
        if name in HAND_PORTS:
            script.write_text(HAND_PORTS[name](case))
    shutil.copy(CASES / f"{case}.py", scripts["tpuport"])
    port = [str(binary), "port", *(["--unsafe-fixes"] if case == NEEDS_PADDING else [])]
    subprocess.run(port, cwd=folder / "tpuport", check=True, stdout=subprocess.DEVNULL)
    return scripts


def in_turns(jobs: dict[str, tuple[StepTimer, Path]], rounds: int) -> dict[str, list[Run]]:
    """Taking turns spreads the machine's changes of pace over all. A failure leaves no run."""
    first = {name: timer.run(script) for name, (timer, script) in jobs.items()}
    runs = {name: [run] for name, run in first.items() if run is not None}
    for _ in range(rounds):
        for name, done in runs.items():
            # Another run would find the graphs compiled, as a longer run would not.
            timer, script = jobs[name]
            if not done[0].keeps_compiling and (run := timer.run(script)):
                done.append(run)
    return runs


def ratio(runs: list[Run], baseline: list[Run]) -> float:
    if len(runs) != len(baseline):
        return runs[0].seconds / statistics.median(run.seconds for run in baseline)
    return statistics.median(a.seconds / b.seconds for a, b in zip(runs, baseline))


def ends_alike(one: Run, other: Run) -> bool:
    mine, theirs = (re.findall(r"loss (-?[\d.]+)", run.printed)[-1] for run in (one, other))
    return math.isclose(float(mine), float(theirs), rel_tol=0.02, abs_tol=2e-3)


def cell(runs: list[Run] | None, baseline: list[Run]) -> str:
    if runs is None:
        return "fails"
    if math.isinf(runs[0].seconds):
        return f"over {TIME_LIMIT:.0f} s"
    return f"{ratio(runs, baseline):.2f}" if ends_alike(runs[0], baseline[0]) else "wrong"


def measure(case: str, binary: Path, rounds: int) -> tuple[float, float | None]:
    """Prints the case's row, and returns tpuport's two ratios."""
    with contextlib.ExitStack() as stack:
        scripts = write_ports(
            case, Path(stack.enter_context(tempfile.TemporaryDirectory())), binary
        )
        timers = {name: stack.enter_context(StepTimer("xla")) for name in scripts}
        runs = in_turns({name: (timers[name], scripts[name]) for name in scripts}, rounds)
        cpu = stack.enter_context(StepTimer("cpu"))
        # The port goes first, and so hides torch_xla from the original too.
        pair = {"port": (cpu, scripts["tpuport"]), "original": (cpu, CASES / f"{case}.py")}
        on_cpu = in_turns(pair, 4 * rounds)
    best, ours = runs["expert"], runs["tpuport"]
    off_xla = ratio(on_cpu["port"], on_cpu["original"]) if "original" in on_cpu else None
    print_row(
        case,
        *(cell(runs.get(name), best) for name in ("swap", "recipe", "tpuport")),
        f"{1000 * statistics.median(run.seconds for run in best):.2f}",
        f"{ours[0].compiles} / {best[0].compiles}",
        f"{ours[0].executions_per_step:.2g} / {best[0].executions_per_step:.2g}",
        f"{off_xla:.3f}" if off_xla else "-",
    )
    return ratio(ours, best), off_xla


def print_row(case: str, *cells: str) -> None:
    print(f"{case:17}" + "".join(f"{text:>12}" for text in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("build/tpuport"))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("cases", nargs="*", default=list(EDITS))
    args = parser.parse_args()

    print("Times are ratios to the expert's; counts are tpuport's / the expert's.")
    print_row(*COLUMNS)
    results = [measure(case, args.binary.absolute(), args.rounds) for case in args.cases]
    for label, ratios in zip(("to the expert's port", "off XLA, to the original"), zip(*results)):
        known = [value for value in ratios if value is not None]
        if known:
            mean = statistics.geometric_mean(known)
            print(f"tpuport {label}: geometric mean {mean:.3f}, worst {max(known):.3f}")


if __name__ == "__main__":
    main()
