"""Each way of running a DDP script ends with the numbers of torch's own DDP on two processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent / "scripts" / "replicated.py"
PACKAGES = Path(__file__).parents[3] / "python"
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--nproc_per_node=2")


def start(*launcher, **variables):
    return subprocess.Popen(
        [sys.executable, *launcher, SCRIPT],
        env={**os.environ, "PYTHONPATH": str(PACKAGES), "TPUPORT_DEVICE": "xla", **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return json.loads(output.splitlines()[-1]), errors


@pytest.fixture(scope="module")
def expected():
    numbers, _ = finish(start(*TORCHRUN, TPUPORT_DEVICE="cpu"))
    return pytest.approx(numbers, abs=1e-5)


def test_under_fsdp_one_process_keeps_the_batch_of_a_torchrun_line(expected):
    numbers, said = finish(start(*TORCHRUN, TPUPORT_CHIPS="4", TPUPORT_FSDP="1"))
    assert numbers == expected
    assert "4 chips share the batches and weights (FSDPv2): of a batch of 8, each takes 2" in said
    assert "the global batch is 8, as on 2 GPUs" in said


@pytest.mark.parametrize("device", ["xla", "cpu"])
def test_a_signal_to_one_rank_saves_all_and_they_resume(expected, tmp_path, device):
    common = {"TPUPORT_CHECKPOINT_DIR": str(tmp_path), "TPUPORT_DEVICE": device}
    _, said = start(*TORCHRUN, PREEMPTED="1", **common).communicate()
    assert len(list(tmp_path.glob("checkpoint-0000000001.part-?-of-2.ckpt"))) == 2, said
    numbers, said = finish(start(*TORCHRUN, **common))
    assert "resuming from" in said
    assert numbers == expected

    _, said = start(*TORCHRUN[:-1], **common).communicate()
    assert "is of a job with 2 ranks, and this one has 1" in said


def test_the_checkpoint_of_one_process_for_two_ranks_resumes_on_two(expected, tmp_path):
    """Release 0.1.0 wrote it, on two chips, after the first step of the second epoch."""
    shutil.copy(next((SCRIPT.parents[1] / "fixtures").glob("*.ckpt")), tmp_path)
    variables = {"TPUPORT_PROCESSES": "2", "TPUPORT_CHIPS": "2"}
    numbers, said = finish(start(TPUPORT_CHECKPOINT_DIR=str(tmp_path), **variables))
    assert said.count("resuming from") == 2
    assert numbers == expected


def test_ranks_without_a_chip_each_are_refused():
    _, said = start(TPUPORT_PROCESSES="4").communicate()
    assert "This job has 4 ranks, and each needs a chip of its own, but there is 1" in said


def test_the_parts_of_two_hosts_resume_on_one_with_fewer_chips(expected, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    common = {"TPUPORT_PROCESSES": "2", "TPUPORT_FSDP": "1"}
    hosts = [
        start(
            OWN_HALF="1",
            PREEMPTED="0" * worker,
            TPUPORT_CHIPS="4",
            TPUPORT_WORKER=str(worker),
            TPUPORT_WORKERS="2",
            TPUPORT_COORDINATOR=coordinator,
            TPUPORT_CHECKPOINT_DIR=str(tmp_path / str(worker)),
            **common,
        )
        for worker in (0, 1)
    ]
    for host in hosts:
        _, said = host.communicate()
        assert host.returncode == -signal.SIGTERM, said

    first, second = (next((tmp_path / name).glob("*.ckpt")) for name in "01")
    assert second.stat().st_size < first.stat().st_size / 4
    shutil.copy(second, first.parent)
    # The other part of a later checkpoint never arrived.
    shutil.copy(first, first.with_name("checkpoint-0000000002.part-0-of-2.ckpt"))
    folder = str(first.parent)
    numbers, said = finish(start(TPUPORT_CHIPS="2", TPUPORT_CHECKPOINT_DIR=folder, **common))
    assert f"resuming from {first}" in said
    assert numbers == expected
