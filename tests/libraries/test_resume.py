"""Accelerate's loops and Lightning's `fit` continue with the same numbers."""

import shutil
import subprocess
from pathlib import Path
from signal import SIGKILL, SIGTERM

import pytest

from resume.disks import emptied, files_in, interrupted
from resume.forks import Forks

SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture(scope="module")
def ported(binary, tmp_path_factory):
    folder = shutil.copytree(SCRIPTS, tmp_path_factory.mktemp("libraries") / "ported")
    subprocess.run([binary, "port"], cwd=folder, capture_output=True, check=True)
    return folder


def server(python, device, tmp_path_factory):
    forks = Forks(python, device, tmp_path_factory.mktemp(device), ("accelerate", "lightning"))
    yield forks
    forks.close()


@pytest.fixture(scope="module")
def xla(xla_python, tmp_path_factory):
    yield from server(xla_python, "xla", tmp_path_factory)


@pytest.fixture(scope="module")
def cpu(xla_python, tmp_path_factory):
    yield from server(xla_python, "cpu", tmp_path_factory)


# Both have 8 batches an epoch. Each run is ended in the middle of an accumulation.
@pytest.mark.parametrize("name", ["accelerated.py", "lit_plateau.py"])
def test_a_run_that_is_killed_twice_ends_as_a_whole_one(xla, ported, tmp_path, name):
    script, folder = ported / name, tmp_path / "checkpoints"
    whole = xla.run(script)
    ended = xla.run(script, folder=folder, minutes=0, kill=[SIGTERM, 13])
    killed = xla.run(script, folder=folder, minutes=0, kill=[SIGKILL, 2])
    resumed = xla.run(script, folder=folder)

    assert (whole.status, whole.backwards) == (0, 24), whole.errors
    assert (ended.status, killed.status) == (-SIGTERM, -SIGKILL), ended.errors + killed.errors
    assert resumed.weights == whole.weights, resumed.errors
    assert resumed.backwards <= 11
    assert resumed.output.splitlines() == whole.output.splitlines()[1:]
    assert "anydevice: warning" not in ended.errors + resumed.errors


def test_lightning_asked_for_a_gpu_runs_on_a_cpu_and_does_not_repeat_a_finished_fit(
    cpu, ported, tmp_path
):
    script, folder = ported / "lit_plateau.py", tmp_path / "checkpoints"
    plain = cpu.run(script)
    first, again = (cpu.run(script, folder=folder) for _ in range(2))

    assert (plain.status, plain.backwards) == (0, 24), plain.errors
    assert (first.output, first.weights) == (plain.output, plain.weights), first.errors
    assert (again.backwards, again.weights) == (0, plain.weights), again.errors


def test_on_a_cpu_accelerate_computes_what_it_did_before(cpu, ported):
    original, port = (cpu.run(folder / "accelerated.py") for folder in (SCRIPTS, ported))
    assert original.status == 0, original.errors
    assert (port.output, port.weights) == (original.output, original.weights)


def logged(disk):
    """Lightning's checkpoints hold the folder's name, so only theirs are compared."""
    return {name: name.endswith(".ckpt") or data for name, data in files_in(disk).items()}


@pytest.mark.parametrize(
    ("shorter", "keeps_disk", "backwards"), [("--epochs=2", True, 4), ("--steps=7", False, 6)]
)
def test_lightning_leaves_the_files_of_a_whole_run_and_trains_on(
    cpu, ported, tmp_path, shorter, keeps_disk, backwards
):
    script, disk, folder = ported / "lit_outputs.py", tmp_path / "disk", tmp_path / "checkpoints"
    whole = cpu.run(script, cwd=emptied(tmp_path / "whole"))
    interrupted(cpu, [script, shorter], disk, folder, [[SIGTERM, 2], [SIGTERM, 3]], keeps_disk)

    longer = cpu.run(script, folder=folder, cwd=disk)

    assert (longer.backwards, longer.output) == (backwards, whole.output), longer.errors
    assert (longer.weights, logged(disk)) == (whole.weights, logged(tmp_path / "whole"))
