"""`port --smoke-test`, and the script that it writes, run with no tpuport at hand."""

import subprocess

import pytest

from e2e.hand_ports import naive

SMOKE = "scripts/verify_tpu_smoke.py"


@pytest.fixture
def smoke(xla_python, tmp_path):
    def run(*arguments, python=xla_python):
        return subprocess.run(
            [python, "-I", tmp_path / SMOKE, *arguments],
            cwd="/",
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def failures(result):
    return [line.split()[1] for line in result.stdout.splitlines() if line.startswith("  FAIL")]


def test_a_good_port_passes_and_keeps_the_users_files(tpuport, copy_case, smoke, tmp_path):
    script = copy_case("plain_mlp")
    script.write_text('import torch\ntorch.save(0, "best.pt")\n' + script.read_text())
    (tmp_path / "best.pt").write_text("a week of training")
    assert tpuport("port", "--smoke-test").returncode == 0

    result = smoke()
    assert result.returncode == 0, result.stdout + result.stderr
    assert "0 of the last 10 steps compiled" in result.stdout
    assert "Passed on XLA:CPU" in result.stdout
    assert (tmp_path / "best.pt").read_text() == "a week of training"
    assert failures(smoke("--tpu")) == ["device:"]


@pytest.mark.parametrize(
    ("case", "edit", "check"),
    [
        ("focal_schedule", ("import torch_xla", "import torch_xla"), "compiles:"),
        ("plain_mlp", ("loss.backward()", "(loss / 0).backward()"), "loss:"),
    ],
)
def test_a_bad_port_fails(tpuport, smoke, tmp_path, case, edit, check):
    (tmp_path / "train.py").write_text(naive(case, edit))
    tpuport("port", "--smoke-test", "--ignore", "ALL", "train.py")
    result = smoke()
    assert (result.returncode, failures(result)) == (1, [check]), result.stdout + result.stderr


def test_a_jax_script_that_recompiles_fails(tpuport, copy_case, smoke, jax_python):
    tpuport("port", "--smoke-test", "--ignore", "ALL", copy_case("jax_regression"))
    result = smoke(python=jax_python)
    assert failures(result) == ["compiles:"], result.stdout + result.stderr


def test_stated_shapes_replace_data_that_would_be_downloaded(tpuport, write_files, smoke, tmp_path):
    write_files(
        {
            "train.py": """
import torch
from torchvision.datasets import MNIST

model = torch.nn.Linear(784, 10).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x, y in torch.utils.data.DataLoader(MNIST("data", download=True), batch_size=32):
    loss = torch.nn.functional.cross_entropy(model(x.cuda().flatten(1)), y.cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
        }
    )
    tpuport("port", "--smoke-test", "--shapes", "float32[B,1,28,28], int64[B] in 0..9")
    result = smoke()
    assert result.returncode == 0, result.stdout + result.stderr
    assert "data path is unproven" in result.stdout
    assert not (tmp_path / "data").exists()


def test_it_is_no_part_of_the_program_and_is_undone(tpuport, copy_case, tmp_path):
    copy_case("plain_mlp")
    tpuport("port", "--smoke-test")
    assert tpuport.json("audit")[1]["summary"]["files"] == 1
    assert tpuport.json("port", "--smoke-test")[1]["files"] == []
    tpuport("port", "--undo")
    assert not (tmp_path / SMOKE).exists()


def test_a_file_of_the_users_is_not_replaced(tpuport, copy_case, write_files, tmp_path):
    original = copy_case("plain_mlp").read_text()
    write_files({SMOKE: "mine = True\n"})
    result = tpuport("port", "--smoke-test")
    assert result.returncode == 2
    assert "did not write it" in result.stderr
    assert (tmp_path / SMOKE).read_text() == "mine = True\n"
    assert (tmp_path / "plain_mlp.py").read_text() == original


def test_a_scripts_name_stays_text(tpuport, write_files, smoke):
    name = "a\"b'''\\ é.py"
    write_files({name: "print('started')\n"})
    tpuport("port", "--smoke-test", name)
    result = smoke()
    assert (result.returncode, result.stdout.split()[0]) == (3, "started")
