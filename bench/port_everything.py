"""Port a copy of every package in the test environments, and check that no source is damaged.

Each changed file must compile under CPython, a second port must change nothing, and `--undo` must
give back the same bytes.
"""

import argparse
import hashlib
import json
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

_SUFFIXES = {".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".cfg"}
_COMPILE = "import sys\nfor path in sys.argv[1:]: compile(open(path, 'rb').read(), path, 'exec')"


def digests(folder: Path) -> dict[Path, str]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def copy_sources(package: Path, folder: Path) -> None:
    for source in package.rglob("*"):
        if source.suffix in _SUFFIXES and source.is_file():
            target = folder / source.relative_to(package.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)


def faults_in(folder: Path, binary: Path, python: Path, totals: Counter[str]) -> list[str]:
    def port(*options: str) -> Any:
        command = [str(binary), "port", "--output-format", "json", *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        return json.loads(done.stdout or json.dumps({"error": f"status {done.returncode}"}))

    before = digests(folder)
    totals.update(packages=1, files=len(before))
    first = port("--unsafe-fixes")
    if "error" in first:
        return [f"port failed: {first['error']}"]
    changed = [file["path"] for file in first["files"]]
    totals.update(changed=len(changed), fixes=len(first["fixed"]))
    if not changed:
        return []

    faults = []
    sources = [path for path in changed if path.endswith(".py")]
    compiled = subprocess.run(
        [python, "-W", "ignore", "-c", _COMPILE, *sources],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    if compiled.returncode != 0:
        faults.append(f"does not compile: {compiled.stderr}")
    second = port("--unsafe-fixes", "--diff")
    if "error" in second or second["files"]:
        faults.append(f"a second port: {second.get('error') or second['files']}")
    port("--undo")
    if digests(folder) != before:
        faults.append("--undo gave back other bytes")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environments", nargs="*", default=[".venvs/xla", ".venvs/jax"])
    parser.add_argument("--binary", type=Path, default=Path("build/tpuport"))
    parser.add_argument("--only", nargs="+", help="the names of packages")
    args = parser.parse_args()

    totals: Counter[str] = Counter()
    for environment in map(Path, args.environments):
        python = (environment / "bin/python").absolute()
        for package in sorted(environment.glob("lib/python*/site-packages/*")):
            if not any(package.rglob("*.py")) or (args.only and package.name not in args.only):
                continue
            with tempfile.TemporaryDirectory() as scratch:
                copy_sources(package, Path(scratch))
                for fault in faults_in(Path(scratch), args.binary.absolute(), python, totals):
                    totals.update(faults=1)
                    print(f"{package.name}: {fault}", flush=True)
    names = ("packages", "files", "changed", "fixes", "faults")
    print(", ".join(f"{name}: {totals[name]:,}" for name in names))
    return 1 if totals["faults"] else 0


if __name__ == "__main__":
    raise SystemExit(main())
