"""A restart with other settings is refused, unless only the length of training grew."""

import tempfile
import time
from signal import SIGTERM

import pytest

CONFIGURED = """
import json, os, time
config = json.load(open("config.json"))
open("more.yaml").read()
began, dropout = time.perf_counter(), 0.25
optimizer = torch.optim.SGD(model.parameters(), lr=float(os.environ.get("RATE", 0.1)))
for i in anydevice.resumable(range(config["steps"]), state=lambda: (model, optimizer, config)):
    step()
"""
HEAD = """import itertools, sys, torch
torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Linear(2, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
steps, step = int(sys.argv[1]), 0
def train():
    model(torch.randn(2).to(device)).square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
# Each with the steps that a run of 9 makes after one of 5.
LOOPS = {
    "test": ("while step < steps:\n    train()\n    step += 1\n", 4),
    "first": ("while True:\n    if step >= steps:\n        break\n    train()\n    step += 1\n", 4),
    "last": ("while True:\n    train()\n    step += 1\n    if step == steps:\n        break\n", 4),
    "count": (
        "for step in itertools.count(1):\n    train()\n    if step >= steps:\n        break\n",
        4,
    ),
    "zip": ("for step, _ in zip(range(steps), itertools.count()):\n    train()\n", 6),
    "inner": (
        "for epoch in range(9):\n    for batch in range(3):\n        train()\n        step += 1\n"
        "        if step >= steps:\n            break\n    if step >= steps:\n        break\n",
        6,
    ),
}


@pytest.fixture
def configured(cpu, script, folder, tmp_path):
    """Runs a script again, after edits of it or its configuration."""
    path = script(CONFIGURED)
    (tmp_path / "config.json").write_text('{"steps": 4, "decay": 0.5, "kind": "a"}')
    (tmp_path / "more.yaml").write_text("model:\n  width: 8  # units\n  act: relu\n")
    cpu.run(path, folder=folder, kill=[SIGTERM, 2])

    def run(*edits, **options):
        for name, old, new in edits:
            text = (tmp_path / name).read_text()
            assert old in text
            (tmp_path / name).write_text(text.replace(old, new))
        return cpu.run(path, folder=folder, **options)

    return run


def test_changed_arguments_are_named(cpu, ported, folder):
    line = (ported / "other_settings.py", "--checkpoint-dir", folder)
    first = cpu.run(*line)
    refused = cpu.run(*line, "--lr", 0.1, "--seed", 1)
    spelt_out = cpu.run(*line, "--lr=1e-3", "--device", "cpu", "--save-every-minutes", 3)

    assert (refused.status, refused.output) == (1, "")
    assert "--lr was 0.001 and is now 0.1; --seed was 0 and is now 1" in refused.errors
    assert (spelt_out.backwards, spelt_out.output) == (0, first.output), spelt_out.errors


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["b", 4], "argument 1 was 'a' and is now 'b'"),
        (["a", 3], "argument 2 was 4 and is now 3"),
        (["b", 8], "settings: argument 1 was 'a' and is now 'b'. Only"),
        (["a", 4, "decay=2"], "decay was not given and is now 2"),
    ],
)
def test_a_script_without_a_parser(cpu, script, folder, arguments, named):
    path = script("""
for i in anydevice.resumable(range(int(sys.argv[2])), state=lambda: model):
    step()
""")
    cpu.run(path, "a", 4, folder=folder, kill=[SIGTERM, 2])
    assert named in cpu.run(path, *arguments, folder=folder).errors


def test_what_differs_by_nature_or_by_machine_is_no_setting(cpu, script, folder):
    path = script("""
for i in anydevice.resumable(range(4), state=lambda: model):
    step()
""")
    for start, kill in enumerate(([SIGTERM, 2], None)):
        with tempfile.TemporaryDirectory(prefix="run-") as scratch:
            arguments = {
                "--name": f"run-2031-0{start + 1}-17_10-0{start}-33",
                "--seed": int(time.time()) + start,
                "--scratch": scratch,
                "--data": f"/disk{start}/images",
                "--gpu": start,
                "--on": ["cuda:1", "tpu"][start],
                "--hf-token": f"secret{start}",
            }
            words = [word for pair in arguments.items() for word in pair]
            run = cpu.run(path, *words, folder=folder, kill=kill)
    assert (run.status, run.backwards) == (0, 2), run.errors
    assert not any(b"secret" in path.read_bytes() for path in folder.glob("*.ckpt"))


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (("script.py", "0.25", "0.5"), "dropout = time.perf_counter(), ...` in script.py was 0.25"),
        (("config.json", "0.5", "0.6"), "decay in config.json was 0.5 and is now 0.6"),
        (("config.json", '"a"', '"b"'), "kind in config.json was 'a' and is now 'b'"),
        (("more.yaml", "relu", "gelu"), "act in more.yaml was 'relu' and is now 'gelu'"),
        (("more.yaml", "relu\n", "relu\n  bias: false\n"), "bias in more.yaml was not given"),
    ],
)
def test_an_edited_setting_is_named(configured, edit, named):
    assert named in configured(edit).errors


def test_other_edits_and_a_longer_configuration_resume(configured):
    resumed = configured(
        ("script.py", "    step()\n", "    step()  # 1 step\n    print(i + 1)\n"),
        ("more.yaml", "units", "2 units"),
        ("config.json", "4", "6"),
    )
    assert resumed.output == "3\n4\n5\n6\n", resumed.errors


def test_a_learning_rate_is_not_overridden_in_silence(configured, tmp_path):
    assert "lr of SGD was 0.1 and is now 0.2" in configured(env={"RATE": 0.2}).errors
    printing = ("script.py", "    step()\n", "    step()\nprint(optimizer.param_groups[0]['lr'])\n")
    assert configured(printing, env={"RATE": 0.2, "TPUPORT_RESUME_ANYWAY": 1}).output == "0.2\n"


@pytest.mark.parametrize("kind", LOOPS)
def test_a_longer_training_goes_on(cpu, tpuport, write_files, folder, tmp_path, kind):
    loop, backwards = LOOPS[kind]
    write_files({"train.py": HEAD + loop})
    tpuport("port")
    path = tmp_path / "train.py"
    cpu.run(path, 5, folder=folder, kill=[SIGTERM, 3])
    cpu.run(path, 5, folder=folder)

    longer = cpu.run(path, 9, folder=folder)

    assert (longer.backwards, longer.weights) == (backwards, cpu.run(path, 9).weights), (
        longer.errors
    )
    assert cpu.run(path, 9, folder=folder).backwards == 0


def test_a_limit_in_the_source_may_grow(cpu, tpuport, write_files, folder, tmp_path):
    write_files({"train.py": HEAD + "while step < 5:\n    train()\n    step += 1\n"})
    tpuport("port")
    path = tmp_path / "train.py"
    cpu.run(path, 0, folder=folder)
    path.write_text(path.read_text().replace("< 5", "< 9"))
    assert cpu.run(path, 0, folder=folder).weights == cpu.run(path, 0).weights


@pytest.mark.parametrize(
    "scheduler", ["CosineAnnealingLR(optimizer, steps)", "OneCycleLR(optimizer, 0.1, steps)"]
)
def test_a_longer_training_follows_its_own_schedule(cpu, script, folder, scheduler):
    path = script(f"""
steps = int(sys.argv[1])
scheduler = torch.optim.lr_scheduler.{scheduler}
for i in anydevice.resumable(range(steps), state=lambda: (model, optimizer, scheduler)):
    print(optimizer.param_groups[0]["lr"])
    step()
    scheduler.step()
""")
    cpu.run(path, 5, folder=folder)
    longer = cpu.run(path, 9, folder=folder)
    assert longer.output.split() == cpu.run(path, 9).output.split()[5:], longer.errors
