"""Plants the faults of faults.txt in right ports, and counts those that `verify` finds.

sweep.py faults [WORD...]   the faults whose program, area or name has one of the words
sweep.py right [PROGRAM...] the programs as they are, each with five sets of random numbers
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
SEEDS = 5
SWITCH = 'import os\nXLA = os.environ.get("TPUPORT_DEVICE") == "xla"\n'
ON_XLA = {"TPUPORT_DEVICE": "xla", "PJRT_DEVICE": "CPU", "TPU_SKIP_MDS_QUERY": "1"}
# What a check for finite losses and flat compiles would find.
SIMPLE_CHECKS = {"crash-on-xla", "loss-not-finite", "growing-graph", "recompiles"}


class Fault(NamedTuple):
    program: str
    area: str
    name: str
    old: str
    new: str


def read_faults():
    for block in (HERE / "faults.txt").read_text().split("\n=== ")[1:]:
        program = block.partition("\n")[0]
        for *title, old, new in re.findall(r"(\w+): (.*)\n- (.*)\n\+ (.*)", block):
            yield Fault(program, *title, *(text.replace("\\n", "\n") for text in (old, new)))


FAULTS = list(read_faults())
PROGRAMS = list(dict.fromkeys(fault.program for fault in FAULTS))


def source_of(program):
    paths = (folder / f"{program}.py" for folder in (HERE / "scripts", HERE.parent / "cases"))
    return next(path for path in paths if path.exists()).read_text()


def planted(fault):
    source = source_of(fault.program)
    assert fault.old in source, f"{fault.program} has no {fault.old!r}"
    return SWITCH + source.replace(fault.old, fault.new, 1)


def reseeded(program, seed):
    """`verify` draws by how many seeds a PyTorch script has given, whatever their values."""
    source = source_of(program)
    if "import jax" in source:
        return re.sub(r"default_rng\(\d+\)", f"default_rng({seed})", source)
    earlier = "".join(
        f"torch.manual_seed({-n}); numpy.random.seed({900 + n})\n" for n in range(seed)
    )
    return f"import numpy, torch\n{earlier}{source}"


def port(binary, source, folder):
    """Gives the interpreter for it."""
    folder.mkdir()
    (folder / "train.py").write_text(source)
    subprocess.run([binary, "port"], cwd=folder, capture_output=True, check=False)
    return HERE.parents[1] / ".venvs" / ("jax" if "import jax" in source else "xla") / "bin/python"


def verify(binary, source, folder):
    command = [
        binary,
        "verify",
        "--python",
        port(binary, source, folder),
        "--output-format",
        "json",
    ]
    return json.loads(
        subprocess.run([*command, "train.py"], cwd=folder, capture_output=True, check=False).stdout
    )


def failures_of(result):
    return [finding for finding in result["findings"] if finding["effect"] == "failure"]


def results_on_xla(binary, source, folder):
    """What it prints and leaves, without `verify`."""
    python = port(binary, source, folder)
    environment = {**os.environ, **ON_XLA}
    run = subprocess.run(
        [python, "-B", "train.py"], cwd=folder, env=environment, capture_output=True, check=True
    )
    files = {path.name: path.read_bytes() for path in folder.glob("*.*") if path.is_file()}
    shutil.rmtree(folder)
    return run.stdout, {name: content for name, content in files.items() if name != "train.py"}


def sweep_faults(binary, words, scratch):
    counts, right = Counter(), {}
    for number, fault in enumerate(FAULTS):
        title = f"{fault.program}, {fault.area}: {fault.name}"
        if words and not any(word in title for word in words):
            continue
        if fault.program not in right:
            right[fault.program] = results_on_xla(
                binary, source_of(fault.program), scratch / "plain"
            )
        shows = results_on_xla(binary, planted(fault), scratch / "plain") != right[fault.program]
        result = verify(binary, planted(fault), scratch / str(number))
        found = failures_of(result)
        counts.update(faults=1, showing=int(shows), found=int(shows and bool(found)))
        counts.update(simple=shows and any(finding["name"] in SIMPLE_CHECKS for finding in found))
        cause = "; ".join(
            f"line {finding['line']}: {finding['message']}"
            for finding in found or result["findings"]
        )
        effect = "" if shows else " (no effect)"
        print(f"{result['status']} {title}{effect}\n    {cause}", flush=True)
    print(
        f"{counts['showing']} of {counts['faults']} faults change the output or the files. verify "
        f"fails {counts['found']} of those, and a check for finite losses and flat "
        f"compiles {counts['simple']}."
    )
    return counts["found"] == counts["showing"]


def sweep_right(binary, programs, scratch):
    verdicts = Counter()
    for program in programs or PROGRAMS:
        for seed in range(1, SEEDS + 1):
            result = verify(binary, reseeded(program, seed), scratch / f"{program}{seed}")
            verdicts[result["status"]] += 1
            if result["status"] != "passed":
                print(
                    program,
                    seed,
                    [finding["message"] for finding in result["findings"]],
                    flush=True,
                )
    print(f"{verdicts['passed']} of {verdicts.total()} right ports pass.")
    return verdicts["passed"] == verdicts.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("faults", "right"))
    parser.add_argument("words", nargs="*")
    parser.add_argument("--binary", default="build/tpuport", type=os.path.abspath)
    options = parser.parse_args()
    sweep = sweep_faults if options.kind == "faults" else sweep_right
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if sweep(options.binary, options.words, Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
