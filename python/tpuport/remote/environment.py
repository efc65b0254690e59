"""The job's Python: one that is named, or one built from the packages that the laptop planned."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import packages
from .folder import HOME, locked
from .programs import RemoteError, Runner

_UV_INSTALLER = "https://astral.sh/uv/install.sh"
_PRINT_LIBRARY_FOLDER = "import os, sys; print(os.path.join(sys.base_prefix, 'lib'))"


def _runs(program: str | Path | None) -> bool:
    if program is None or not shutil.which(program):
        return False
    try:
        return subprocess.run([program, "--version"], capture_output=True).returncode == 0
    except OSError:
        return False


def find_uv(runner: Runner) -> str:
    """The machine's, or the one that the laptop sent. Else it is installed for tpuport alone."""
    own = HOME / "uv" / "bin" / "uv"
    if found := next(filter(_runs, (shutil.which("uv"), own)), None):
        return str(found)
    if importlib.util.find_spec("pip"):
        runner.run([sys.executable, "-m", "pip", "install", "-q", "--target", HOME / "uv", "uv"])
    if not _runs(own):
        script = HOME / f"uv-installer.{os.getpid()}.sh"
        source = os.environ.get("TPUPORT_UV_INSTALLER", _UV_INSTALLER)
        with contextlib.suppress(OSError):
            if runner.run(["curl", "-fsSL", "--retry", "3", "-o", script, source]) == 0:
                runner.run(["sh", script], HOME, {"UV_UNMANAGED_INSTALL": str(own.parent)})
        script.unlink(missing_ok=True)
    if not _runs(own):
        raise RemoteError("uv could not be installed; install it there, or pass --python PATH")
    return str(own)


def _named(python: str) -> str:
    path = Path.home() / os.path.expanduser(python)
    found = shutil.which(path / "bin" / "python") or shutil.which(path) or shutil.which(python)
    if not found:
        raise RemoteError(f"--python {python} is not a program or an environment on this machine")
    return str(found)


def _build(
    folder: Path, plan: dict[str, Any], runner: Runner, root: Path, secrets: dict[str, str]
) -> None:
    uv = find_uv(runner)
    create = [uv, "venv", "--no-project", "--allow-existing", "--python", plan["version"], folder]
    if runner.run(create, HOME):
        raise RemoteError(f"uv could not create an environment with Python {plan['version']}")
    if not plan["packages"]:
        return
    arguments, variables = packages.write_input(plan, folder, root, secrets)
    install = [uv, "pip", "install", "--python", str(folder), "--compile-bytecode", *arguments]
    # The CPU wheels of torch spare 7 GB of CUDA libraries, but come from an index of their own.
    with_cpu_torch = [*install, "--torch-backend", "cpu"]
    if plan["cpu_torch"] and runner.run(with_cpu_torch, folder, variables) == 0:
        return
    if runner.run(install, folder, variables) == 0:
        return
    # An old setup.py may need pkg_resources, which setuptools no longer has.
    (folder / "build.txt").write_text("setuptools<81\n")
    if runner.run([*install, "--build-constraints", "build.txt"], folder, variables):
        raise RemoteError("uv could not install the packages; its reason is above")


def prepare(plan: dict[str, Any], runner: Runner, root: Path, secrets: dict[str, str]) -> str:
    """Gives the interpreter. Runs with the same plan share an environment."""
    if plan["python"]:
        return _named(plan["python"])
    contents = json.dumps(plan) + (str(root) if packages.has_local_paths(plan) else "")
    folder = HOME / "envs" / hashlib.sha256(contents.encode()).hexdigest()[:12]
    with locked(folder.with_suffix(".lock")):
        if not (folder / "ready").exists():
            runner.say(f"building a Python {plan['version']} environment")
            _build(folder, plan, runner, root, secrets)
            (folder / "ready").touch()
    return str(folder / "bin" / "python")


def activation(python: str, stack: str) -> dict[str, str]:
    """The variables that put an interpreter in force."""
    asked = subprocess.run([python, "-c", _PRINT_LIBRARY_FOLDER], capture_output=True, check=False)
    library = os.fsdecode(asked.stdout).strip()
    additions: dict[str, list[str | None]] = {
        "PATH": [os.path.dirname(python), os.environ["PATH"]],
        # For a port that imports anydevice from tpuport.
        "PYTHONPATH": [os.environ.get("PYTHONPATH"), str(Path(__file__).resolve().parents[2])],
    }
    # torch_xla links against libpython, which the loader does not find for a Python from uv.
    if stack == "torch_xla" and library and any(Path(library).glob("libpython3*.so*")):
        additions["LD_LIBRARY_PATH"] = [os.environ.get("LD_LIBRARY_PATH"), library]
    return {name: os.pathsep.join(filter(None, parts)) for name, parts in additions.items()}


def usage_table(python: str) -> str:
    """What tpu-info prints, or nothing."""
    program = shutil.which(Path(python).with_name("tpu-info")) or shutil.which("tpu-info")
    if not program:
        return ""
    variables = {**os.environ, "COLUMNS": "200", "NO_COLOR": "1"}
    try:
        result = subprocess.run([program], env=variables, capture_output=True, timeout=30)
    except subprocess.TimeoutExpired:
        return ""
    return result.stdout.decode(errors="replace")
