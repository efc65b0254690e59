"""Ported scripts end with the same weights and words, however they are interrupted."""

import os
from signal import SIGKILL, SIGTERM

import pytest

from e2e.test_cases import BEST_COUNTS
from resume.sweep import sweep

TRAINING_CASES = sorted(BEST_COUNTS.keys() - {"flow_sampler", "score_sequences"})
# Each start compiles again, so the rest are run on XLA only on request.
XLA_CASES = TRAINING_CASES if os.environ.get("RESUME_ALL") else ["averaged_weights", "meters"]


def check_resumes(forks, folder, *line):
    whole = forks.run(*line)
    assert whole.status == 0, whole.errors
    third = whole.backwards // 3

    ended = forks.run(*line, folder=folder, kill=[SIGTERM, third])
    killed = forks.run(*line, folder=folder, minutes=0, kill=[SIGKILL, third])
    resumed = forks.run(*line, folder=folder)
    again = forks.run(*line, folder=folder)

    assert (ended.status, killed.status) == (-SIGTERM, -SIGKILL), ended.errors + killed.errors
    assert resumed.status == 0, resumed.errors
    assert 0 < resumed.backwards <= whole.backwards - third
    assert resumed.weights == whole.weights
    assert resumed.output.splitlines()[-1] == whole.output.splitlines()[-1]
    assert (again.backwards, again.weights) == (0, whole.weights), again.errors
    assert "anydevice: warning" not in ended.errors + killed.errors + resumed.errors
    return whole, resumed


@pytest.mark.parametrize("name", TRAINING_CASES)
def test_a_case_on_the_cpu(cpu, ported, folder, name):
    check_resumes(cpu, folder, ported / f"{name}.py")


@pytest.mark.parametrize("name", XLA_CASES)
def test_a_case_on_xla(xla, ported, folder, name):
    check_resumes(xla, folder, ported / f"{name}.py")


@pytest.mark.parametrize(("device", "workers"), [("cpu", 0), ("cpu", 2), ("xla", 1)])
def test_epochs_with_sums_meters_and_a_copy(request, ported, folder, device, workers):
    forks = request.getfixturevalue(device)
    whole, resumed = check_resumes(forks, folder, ported / "epochs.py", "--workers", workers)
    assert whole.output.endswith(resumed.output)


@pytest.mark.parametrize("device", ["cpu", "xla"])
def test_iterators_and_a_callback(request, ported, folder, device):
    check_resumes(request.getfixturevalue(device), folder, ported / "iterators.py")


@pytest.mark.parametrize("name", ["epochs", "iterators"])
def test_sigterm_in_every_step(cpu, ported, folder, name):
    whole = cpu.run(ported / f"{name}.py")
    printed = ""
    for _ in range(whole.backwards):
        ended = cpu.run(ported / f"{name}.py", folder=folder, minutes=0, kill=[SIGTERM, 1])
        assert ended.status == -SIGTERM, ended.errors
        printed += ended.output
    last = cpu.run(ported / f"{name}.py", folder=folder)
    assert (last.backwards, last.weights) == (0, whole.weights), last.errors
    assert printed + last.output == whole.output


@pytest.mark.parametrize("device", ["cpu", "xla"])
def test_the_folder_takes_precedence_over_the_scripts_own_resume(
    request, ported, folder, tmp_path, device
):
    forks, script = request.getfixturevalue(device), ported / "own_resume.py"
    whole = forks.run(script, tmp_path / "whole.pt")
    forks.run(script, tmp_path / "own.pt", folder=folder, kill=[SIGTERM, 3])
    forks.run(script, tmp_path / "own.pt", folder=folder, kill=[SIGKILL, 12])  # two epochs on

    resumed = forks.run(script, tmp_path / "own.pt", folder=folder)
    again = forks.run(script, tmp_path / "own.pt", folder=folder)

    assert resumed.output.startswith("epoch 0 at 12\n"), resumed.errors
    assert resumed.weights == again.weights == whole.weights
    assert again.output == whole.output.splitlines(keepends=True)[-1]


def test_saving_a_fresh_copy_on_xla_leaves_it_intact(xla, script, folder):
    path = script("""
import copy, threading
model.to(anydevice.device("cuda"))
copies = []
for i in anydevice.resumable(range(3), state=lambda: (model, copies)):
    model(torch.ones(2, device=model.bias.device)).backward()
    optimizer.step()
    anydevice.end_step()
    copies.append(copy.deepcopy(model))
    [thread.join() for thread in threading.enumerate() if thread.name == "checkpoint"]
print([round((one.bias - copies[0].bias).item(), 3) for one in copies])
""")
    run = xla.run(path, folder=folder, minutes=0)
    assert run.output == "[0.0, -0.2, -0.5]\n", run.errors


def test_kills_at_random_moments(cpu, ported, tmp_path):
    assert sweep(cpu, (ported / "epochs.py",), tmp_path, kills=8, seed=1)["runs"] > 0


def test_a_checkpoint_moves_between_devices(cpu, xla, ported, folder):
    cpu.run(ported / "epochs.py", folder=folder, kill=[SIGTERM, 4])
    on_xla = xla.run(ported / "epochs.py", folder=folder, minutes=0, kill=[SIGTERM, 7])
    back = cpu.run(ported / "epochs.py", folder=folder)
    finished = xla.run(ported / "epochs.py", folder=folder)

    assert on_xla.status == -SIGTERM, on_xla.errors
    assert back.backwards == 10, back.errors
    assert finished.weights == back.weights, finished.errors


def test_more_epochs_continue_a_finished_run(cpu, ported, folder):
    cpu.run(ported / "epochs.py", "--epochs", 1, "--checkpoint-dir", folder)
    longer = cpu.run(ported / "epochs.py", f"--checkpoint-dir={folder}")
    assert (longer.backwards, longer.weights) == (14, cpu.run(ported / "epochs.py").weights)


def test_a_setting_that_training_leaves_alone_is_the_new_runs(cpu, script, folder):
    path = script("""
import argparse, os
run = argparse.Namespace(label=os.environ["LABEL"], seen=0)
for i in anydevice.resumable(range(4), state=lambda: (model, run)):
    step()
    run.seen += 1
print(run.label, run.seen)
""")
    cpu.run(path, folder=folder, kill=[SIGTERM, 2], env={"LABEL": "first"})
    assert cpu.run(path, folder=folder, env={"LABEL": "second"}).output == "second 4\n"


def test_a_script_without_a_seed_splits_its_data_as_before(cpu, script, folder):
    path = script("""
print(torch.randperm(20).tolist(), flush=True)
for i in anydevice.resumable(range(4), state=lambda: model):
    step()
""")
    first = cpu.run(path, folder=folder, kill=[SIGTERM, 2])
    assert cpu.run(path, folder=folder).output == first.output != cpu.run(path).output


def test_earlier_passes_of_an_endless_loader_are_not_loaded_again(cpu, script, folder):
    path = script("""
loader = torch.utils.data.DataLoader(range(4), shuffle=True, collate_fn=lambda _: print("load"))
def forever():
    while True:
        yield from loader
batches = anydevice.tracked(forever())
for i in anydevice.resumable(range(100), state=lambda: (model, batches)):
    next(batches)
    step()
""")
    cpu.run(path, folder=folder, kill=[SIGTERM, 98])
    assert cpu.run(path, folder=folder).output.count("load") == 4 + 1 + 4


def test_the_hang_up_that_follows_sigterm_at_a_shutdown_does_not_cost_the_save(cpu, script, folder):
    path = script("""
import os, signal
loader = torch.utils.data.DataLoader(range(4), num_workers=1)
for i in anydevice.resumable(loader, state=lambda: model):
    if i == 1 and "ENDS" in os.environ:
        os.killpg(0, signal.SIGTERM)
        os.killpg(0, signal.SIGHUP)
    step()
    print(int(i))
""")
    ended = cpu.run(path, folder=folder, env={"ENDS": 1})
    assert (ended.status, ended.output) == (-SIGTERM, "0\n1\n"), ended.errors
    assert cpu.run(path, folder=folder).output == "2\n3\n"


def test_the_scripts_own_handler_runs_after_the_save(cpu, script, folder):
    path = script("""
import os, signal
def leave(*_):
    print(sorted(os.listdir(sys.argv[1])))
    sys.exit(7)
signal.signal(signal.SIGTERM, leave)
for i in anydevice.resumable(range(4), state=lambda: model):
    step()
""")
    ended = cpu.run(path, folder, folder=folder, kill=[SIGTERM, 2])
    assert (ended.status, ended.output) == (7, "['.lock', 'checkpoint-0000000001.ckpt']\n")
