"""Holds the screen for credentials to gitleaks, on files that tests/secret_corpus.py generates.

    PYTHONPATH=tests python bench/secret_screen.py build/tpuport [--gitleaks PATH] [FOLDER ...]

It fails if gitleaks finds a credential that tpuport misses. Each FOLDER is real code that is taken
to hold none, and is searched for false alarms.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import secret_corpus


def by_tpuport(binary: Path, folder: Path) -> set[str]:
    words = [str(binary), "audit", "--select", "SEC001", "--output-format", "json"]
    result = subprocess.run(words, cwd=folder, capture_output=True, check=False)
    return {finding["path"] for finding in json.loads(result.stdout)["findings"]}


def by_gitleaks(program: str, folder: Path) -> set[str]:
    with tempfile.NamedTemporaryFile(suffix=".json") as report:
        words = [program, "detect", "--no-git", "--exit-code", "0", "--report-path", report.name]
        subprocess.run(words, cwd=folder, capture_output=True, check=True)
        return {finding["File"] for finding in json.loads(Path(report.name).read_text())}


def generate(folder: Path, seeds: int) -> tuple[set[str], set[str]]:
    """Gives the paths of the files with a credential, and of those without."""
    leaks: dict[str, str] = {}
    harmless: dict[str, str] = {}
    for seed in range(seeds):
        leaks |= {f"{seed}/{path}": text for path, (text, _) in secret_corpus.leaks(seed).items()}
        harmless |= {f"{seed}/{path}": text for path, text in secret_corpus.harmless(seed).items()}
    for path, text in (leaks | harmless).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return set(leaks), set(harmless)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--gitleaks", default="gitleaks")
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as name:
        leaks, harmless = generate(Path(name), options.seeds)
        ours = by_tpuport(options.binary, Path(name))
        theirs = by_gitleaks(options.gitleaks, Path(name))
    for tool, found in (("tpuport", ours), ("gitleaks", theirs)):
        print(
            f"{tool:9} finds {len(found & leaks)} of {len(leaks)} credentials, and reports "
            f"{len(found & harmless)} of {len(harmless)} harmless files"
        )
    for path in sorted(leaks - ours):
        print("missed:", path, "(gitleaks finds it)" if path in theirs else "")
    for folder in options.folders:
        alarms = by_tpuport(options.binary, folder), by_gitleaks(options.gitleaks, folder)
        print(f"{folder}: tpuport reports {len(alarms[0])} files, gitleaks {len(alarms[1])}")
    return 1 if (theirs & leaks) - ours else 0


if __name__ == "__main__":
    sys.exit(main())
