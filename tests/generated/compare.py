"""Holds the ports of generated scripts to their originals, and prints each difference.

compare.py cpu 0 2000       the port on the CPU, exactly
compare.py xla 0 200        the port on XLA:CPU, up to rounding
compare.py resumed 0 200    the port, killed and resumed, against an uninterrupted run, exactly
"""

import argparse
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import generator
from outcomes import SCRIPT, difference, run

ROUNDING = 1e-3
ON_CPU = {"TPUPORT_DEVICE": "cpu"}
ON_XLA = {
    "TPUPORT_DEVICE": "xla",
    "PJRT_DEVICE": "CPU",
    "TPU_SKIP_MDS_QUERY": "1",
    "XLA_FLAGS": "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false",
}
RESUMED_ON_XLA = 5  # one script in so many


def on_cpu(original, ported, _rng):
    expected = run(original)
    return expected, difference(expected._asdict(), run(ported)._asdict(), 0)


def first_words(error):
    """Of several bad indices the CPU names the first, XLA the least or the greatest, a GPU none."""
    return re.sub(r"-?\d+", "N", error)[:30]


def on_xla(original, ported, _rng):
    expected, actual = run(original), run(ported, **ON_XLA)
    if "later read" not in actual.error:
        return expected, difference(expected._asdict(), actual._asdict(), ROUNDING)
    # Until that read the script goes on, but it may show and save nothing that the device computes.
    shown = actual.printed.splitlines()[: len(expected.printed.splitlines())]
    saved = {name: value for name, value in actual.files.items() if name.endswith(".pt")}
    return expected, difference(
        [expected.code, first_words(expected.error), expected.printed.splitlines(), saved],
        [actual.code, first_words(actual.error), shown, {n: expected.files.get(n) for n in saved}],
        ROUNDING,
    )


def resumed(original, ported, rng):
    device = ON_XLA if rng.randrange(RESUMED_ON_XLA) == 0 else ON_CPU
    code = shutil.copytree(ported, ported.with_name("code"))
    whole = shutil.copytree(ported, ported.with_name("whole"))
    expected = run(whole, **ON_XLA) if device is ON_XLA else run(original)
    saving = {
        **device,
        "TPUPORT_CHECKPOINT_DIR": str(ported.with_name("checkpoints")),
        "TPUPORT_SAVE_EVERY_MINUTES": rng.choice(["0", "15"]),
    }
    for step in sorted(rng.sample(range(generator.STEPS), 2)):
        stop = rng.choice([signal.SIGTERM, signal.SIGKILL])
        actual = run(ported, **saving, STOP_AT=str(step), STOP_BY=str(stop.value))
        if actual.code != -stop:
            break
        if rng.random() < 0.5:  # a new machine
            shutil.rmtree(ported)
            shutil.copytree(code, ported)
    else:
        actual = run(ported, **saving)
    ends = [
        outcome._replace(printed=outcome.printed.partition(generator.END_MARK)[2])._asdict()
        for outcome in (expected, actual)
    ]
    return expected, difference(*ends, 0)


KINDS = {"cpu": on_cpu, "xla": on_xla, "resumed": resumed}


def compare(binary, kind, seed, folder):
    """The original's outcome, and how the port's differs."""
    source = generator.script(seed, {"random"} if kind == "xla" else set())
    original, ported = folder / "original", folder / "ported"
    for place in (original, ported):
        place.mkdir(parents=True)
        (place / SCRIPT).write_text(source)
    result = subprocess.run([binary, "port"], cwd=ported, capture_output=True, text=True)
    assert result.returncode == 0, f"seed {seed}: {result.stdout}{result.stderr}"
    assert "anydevice.end_step" in (ported / SCRIPT).read_text(), f"seed {seed} has no barrier"
    return KINDS[kind](original, ported, random.Random(seed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--binary", default="build/tpuport", type=os.path.abspath)
    parser.add_argument("--keep", type=Path, help="a folder for the scripts that differ")
    options = parser.parse_args()

    endings, differing = Counter(), 0
    for seed in range(options.first, options.first + options.count):
        with tempfile.TemporaryDirectory() as folder:
            expected, found = compare(options.binary, options.kind, seed, Path(folder))
            endings[expected.error.partition(":")[0] or "no error"] += 1
            if found:
                differing += 1
                print(f"seed {seed}: {found}", flush=True)
                if options.keep:
                    shutil.copytree(folder, options.keep / f"{options.kind}-{seed}")
    print(f"{differing} of {options.count} differ; the originals end with {dict(endings)}")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
