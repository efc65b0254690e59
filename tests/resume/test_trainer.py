"""The Transformers Trainer continues with the same numbers and files."""

from signal import SIGKILL, SIGTERM

import pytest

from resume.disks import emptied, files_in, interrupted
from resume.forks import Forks


@pytest.fixture(scope="module")
def cpu(xla_python, tmp_path_factory):
    forks = Forks(xla_python, "cpu", tmp_path_factory.mktemp("cpu"), ("transformers.trainer",))
    yield forks
    forks.close()


def lasting(disk):
    """The Trainer's state holds times, and its generators' file what differs in each process."""
    files = files_in(disk)
    return {name: "rng_state" in name or ".json" in name or data for name, data in files.items()}


def test_a_case_resumes(cpu, ported, folder):
    line = (ported / "hf_finetune.py",)
    whole = cpu.run(*line)
    ended = cpu.run(*line, folder=folder, kill=[SIGTERM, 10])
    resumed = cpu.run(*line, folder=folder)
    again = cpu.run(*line, folder=folder)

    assert ended.status == -SIGTERM, ended.errors
    assert (resumed.backwards, resumed.weights) == (20, whole.weights), resumed.errors
    assert (again.backwards, again.weights) == (0, whole.weights), again.errors


def test_a_collator_masks_as_it_would_have(cpu, ported, folder, tmp_path):
    options = {"folder": folder, "cwd": tmp_path}
    assert cpu.run(ported / "masking_collator.py", env={"PREEMPT": 5}, **options).status == -SIGTERM
    resumed = cpu.run(ported / "masking_collator.py", **options)
    assert resumed.output.endswith("final_loss=0.345664\n"), resumed.errors


def test_more_epochs_train_on_with_their_schedule(cpu, ported, folder, tmp_path):
    first, longer = (
        cpu.run(ported / "trainer_epochs.py", epochs, folder=folder, cwd=tmp_path)
        for epochs in (1, 10)
    )
    assert first.output.endswith("final_loss=1.8544\n")
    assert longer.backwards == 73, longer.errors
    assert float(longer.output.rpartition("=")[2]) < 0.002


@pytest.mark.parametrize(("workers", "keeps_disk"), [(0, True), (1, False)])
def test_its_output_is_that_of_a_whole_run(cpu, ported, folder, tmp_path, workers, keeps_disk):
    script, disk = ported / "trainer_outputs.py", tmp_path / "disk"
    whole = cpu.run(script, 4, workers, cwd=emptied(tmp_path / "whole"))
    kills = [[SIGTERM, 3], [SIGTERM, 2], [SIGKILL, 7]]
    interrupted(cpu, [script, 3, workers], disk, folder, kills, keeps_disk)

    for _ in ("longer", "finished"):
        run = cpu.run(script, 4, workers, folder=folder, cwd=disk)
        assert run.output.splitlines()[-1] == whole.output.splitlines()[-1], run.errors
        assert (run.weights, lasting(disk)) == (whole.weights, lasting(tmp_path / "whole"))
