"""A machine with python3 and neither pip nor uv, as Google says that its images may be."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from cloud_rig.jobs import UNCHECKED

VERSION = "{}.{}".format(*sys.version_info)


@pytest.fixture
def uv(rig):
    """The real program, which only the laptop has."""
    bare = rig.folder / "bare"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
    python = rig.folder / "bin/python3"
    python.write_text(f'#!/bin/sh\nexec {bare}/bin/python "$@"\n')
    python.chmod(0o755)
    assert not shutil.which("uv", path=rig.environment["PATH"])
    words = ["uv", "run", "--no-project", "--offline", "--python", sys.executable, "printenv", "UV"]
    return subprocess.check_output(words, text=True).strip()


def put_first_on_laptop(rig, text=None, link=None):
    program = rig.folder / "laptop/uv"
    program.parent.mkdir()
    if link:
        program.symlink_to(link)
    else:
        program.write_text(text)
        program.chmod(0o755)
    rig.environment["PATH"] = f"{program.parent}:{rig.environment['PATH']}"


def offer_wheels(rig, python, names):
    """There is no index here, so each of these leads to the packages that `python` has."""
    code = "import site; print(site.getsitepackages()[0])"
    packages = subprocess.check_output([python, "-c", code], text=True)
    folder = rig.folder / "wheels"
    folder.mkdir()
    for name in names:
        with zipfile.ZipFile(folder / f"{name}-99-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.pth", packages)
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 99\n"
            wheel.writestr(f"{name}-99.dist-info/METADATA", metadata)
            wheel.writestr(f"{name}-99.dist-info/WHEEL", "Wheel-Version: 1.0\n")
            wheel.writestr(f"{name}-99.dist-info/RECORD", "")
    rig.machine_variables["UV_FIND_LINKS"] = rig.environment["UV_FIND_LINKS"] = str(folder)


def test_a_ported_job_runs_to_its_end_with_the_laptops_uv(rig, uv, jax_python, repository):
    put_first_on_laptop(rig, link=uv)
    offer_wheels(rig, jax_python, ["jax", "numpy", "scipy"])
    rig.write({"train.py": (repository / "tests/cases/jax_regression.py").read_text()})
    rig("port")
    run = rig("run", "--yes", "--device", "xla", "--python", VERSION, "--no-proof", "train.py")
    assert "building a Python" in run.stdout
    assert "step 30 loss" in run.stdout
    assert "outside the project" not in run.stdout
    assert rig.machines.all == {}


def test_a_laptop_whose_uv_would_not_run_there_has_it_installed(rig, uv):
    put_first_on_laptop(rig, text=f'#!/bin/sh\nexec {uv} "$@"\n')
    installer = rig.folder / "install.sh"
    installer.write_text(f'mkdir -p "$UV_UNMANAGED_INSTALL"; ln -s {uv} "$UV_UNMANAGED_INSTALL"')
    rig.write({"train.py": "print('final_loss=0.5')"})
    run = rig("run", "--yes", "--stack", "none", "--python", VERSION, *UNCHECKED, "train.py")
    assert "final_loss=0.5" in run.stdout
    assert "No module named pip" not in run.text
