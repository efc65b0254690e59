"""A project that is a package runs from its folder, as if it were installed with `-e .`."""

import sys

import pytest

TRAIN = """
import torch
import lab

model = torch.nn.Linear(lab.WIDTH, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(4):
    optimizer.zero_grad()
    model(torch.ones(2, lab.WIDTH).cuda()).sum().backward()
    optimizer.step()
"""
PROJECT = '[project]\nname = "lab"\n'


@pytest.mark.parametrize(("top", "package"), [("", "src/lab"), ("", "lab"), ("sub/", "src/lab")])
def test_a_job_finds_the_projects_package(tpuport, write_files, top, package):
    write_files(
        {
            ".tpuport/.keep": "",
            f"{top}pyproject.toml": PROJECT,
            f"{top}{package}/__init__.py": "WIDTH = 3",
            f"{top}scripts/train.py": "import lab\nprint('width', lab.WIDTH)",
        }
    )
    result = tpuport("run", "--here", "--python", sys.executable, f"{top}scripts/train.py")
    assert "width 3" in result.stdout, result.stderr


def test_so_does_the_proof(tpuport, write_files):
    write_files({"pyproject.toml": PROJECT, "src/lab/__init__.py": "WIDTH = 3", "train.py": TRAIN})
    tpuport("port")
    result = tpuport("verify", "--python", sys.executable, "--steps", "3", "train.py")
    assert result.returncode == 0, result.stdout + result.stderr
