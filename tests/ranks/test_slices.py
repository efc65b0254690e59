"""The number of chips follows the job, and any other is refused before anything runs."""

import os
import runpy
import shutil
import sys

import pytest

import tpu_compiler

LINE = ("torchrun", "--nproc_per_node", 4, "ddp_one_chip.py", "--batch-size", 8)


@pytest.mark.parametrize(
    "command",
    [
        ("verify", "--chips", 1),
        ("run", "--here", "--chips", 1),
        ("run", "--dry-run", "--chip", "v6e-1"),
        ("fit", "--chip", "v6e-1"),
    ],
)
def test_one_chip_is_refused_with_the_line_that_would_fit(port, tpuport, command):
    port("ddp_one_chip.py")
    result = tpuport(*command, *LINE)
    assert result.returncode == 2
    assert "this job has 4 ranks, and each needs a chip of its own" in result.stderr
    assert "`torchrun ddp_one_chip.py --batch-size 32` keeps the global batch" in result.stderr


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (LINE, "v6e-4"),
        (("--chip", "v5p", "torchrun", "--nnodes=2", "--nproc_per_node=4", LINE[3]), "v5p-16"),
        (("lightning_four_gpus.py",), "v6e-4"),
        (("torchrun", LINE[3]), "v6e-1"),
    ],
)
def test_run_rents_a_chip_for_each_rank(port, tpuport, line, name):
    port("ddp_one_chip.py", "lightning_four_gpus.py")
    result = tpuport("run", "--dry-run", *line)
    assert (result.returncode, name in result.stdout) == (0, True), result.stderr


def test_no_slice_has_two_chips(port, tpuport):
    port("ddp_one_chip.py")
    result = tpuport("run", "--dry-run", "torchrun", "--nproc_per_node=2", *LINE[3:])
    assert (result.returncode, "No slice of v6e has 2" in result.stderr) == (2, True)
    assert "torchrun --nproc_per_node 4 ddp_one_chip.py --batch-size 4" in result.stderr


def test_an_old_copy_of_anydevice_is_refused_until_it_is_upgraded(tpuport, repository, tmp_path):
    stored = repository / "tests/surface/fixtures/0.1.0"
    shutil.copytree(stored / "anydevice", tmp_path / "anydevice")
    shutil.copy(stored / "on_torch.py", tmp_path)
    line = ("run", "--dry-run", "torchrun", "--nproc_per_node=4", "on_torch.py")
    result = tpuport(*line)
    assert (result.returncode, "Run `tpuport port`" in result.stderr) == (2, True)
    assert tpuport("port").returncode == 0
    assert tpuport(*line).returncode == 0


def test_each_host_starts_its_share_of_the_ranks(monkeypatch, repository):
    from torch.distributed.launch import parse_args

    hosts = {"TPUPORT_WORKER": "1", "TPUPORT_WORKERS": "2", "TPUPORT_COORDINATOR": "127.0.0.1:9"}
    monkeypatch.setattr(os, "environ", {**hosts, "TPUPORT_PROCESSES": "8"})
    monkeypatch.setattr(os, "execv", lambda _, command: sys.exit(command))
    main = runpy.run_path(str(repository / "python/tpuport/launch.py"))["main"]
    with pytest.raises(SystemExit) as started:
        main(["-m", "train", "--local-rank=0", "--nnodes", "7"])
    assert started.value.code[2] == "torch.distributed.launch"
    options = parse_args(started.value.code[3:])
    assert (options.nproc_per_node, options.nnodes, options.node_rank) == ("4", "2", 1)
    assert (options.module, options.training_script_args) == (True, ["--nnodes", "7"])


def test_fit_sizes_one_rank(port, tpuport, xla_python):
    port("ddp_batch_norm.py")

    def run(command, *words, env=None):
        return tpuport.json(command, "--python", xla_python, *words, env=env)

    _, result = tpu_compiler.fit(run, "--chip", "v6e", *LINE[:3], "ddp_batch_norm.py")
    assert [(chip["chip"], chip["fits"]) for chip in result["chips"]] == [("v6e-4", True)]
