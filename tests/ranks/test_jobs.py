"""Jobs for several GPUs, run on as many virtual chips. The numbers are those of real CPU ranks."""

import json
import os
import signal
import subprocess
import time

import pytest

TORCHRUN = ("torchrun", "--nproc_per_node", 4)
BY_DDP = {
    "ddp_accuracy_over_100.py": "accuracy=0.9414\nfinal_loss=0.3950\n",
    "ddp_batch_norm.py": "final_loss=0.5663\n",
    "ddp_hand_summed_loss.py": "final_loss=0.0000\n",
    "ddp_in_batch_negatives.py": "weight_norm=1.0840\nfinal_loss=1.2571\n",
    "ddp_one_chip.py": "steps=16\nfinal_loss=6.8728\n",
}
# To start four ranks takes longer than any of the jobs.
ONE_AFTER_ANOTHER = """\
import os, runpy, sys
import anydevice
anydevice.init_process_group("nccl")
anydevice.init_process_group = lambda *_: None
os.environ.pop("TPUPORT_CHECKPOINT_DIR")
for script in sys.argv[1:]:
    runpy.run_path(script)
"""


def printed(result):
    assert result.returncode == 0, result.stderr
    return "".join(line for line in result.stdout.splitlines(keepends=True) if "=" in line)


def test_ddp_jobs_stay_the_same_jobs(port, here, write_files):
    port(*BY_DDP)
    write_files({"all.py": ONE_AFTER_ANOTHER})
    assert printed(here("--chips", 4, *TORCHRUN, "all.py", *BY_DDP)) == "".join(BY_DDP.values())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            ("accelerate", "launch", "--num_processes", 4, "accelerate_four_gpus.py"),
            "lr=0.08 global_batch=32\nfinal_loss=0.0455\n",
        ),
        ((*TORCHRUN, "trainer_four_gpus.py"), "epochs=2.0\nfinal_loss=1.4834\n"),
        (("lightning_four_gpus.py",), "final_loss=0.0477\n"),
    ],
    ids=["accelerate", "trainer", "lightning"],
)
def test_so_do_those_of_libraries(port, here, line, expected):
    port(line[-1])
    assert printed(here("--chips", 4, *line)) == expected


def test_every_collective_gives_what_gloo_gives(port, here, tmp_path):
    port("collectives.py")
    for device in ("cpu", "xla"):
        printed(here("torchrun", "--nproc_per_node", 3, "collectives.py", device=device))

    def rounded(text):
        return pytest.approx(float(text), abs=1e-5)

    for rank in range(3):
        expected = json.loads((tmp_path / f"cpu{rank}.json").read_text(), parse_float=rounded)
        assert json.loads((tmp_path / f"xla{rank}.json").read_text()) == expected


def test_naming_a_device_claims_no_chip(port, here):
    port("device_before_spawn.py", "device_before_launch.py")
    lines = printed(here("device_before_spawn.py")).splitlines()
    assert lines[:2] == ["parent: runtime_started=False", "child: runtime_started=True"]
    lines = printed(here("torchrun", "--nproc_per_node", 2, "device_before_launch.py"))
    assert lines.count("runtime_started=False") == 2


def test_a_parent_that_has_taken_the_chip_is_told_so(port, here):
    port("device_before_spawn.py", edits=[('tell("parent")', "torch.ones(1).to(device)")])
    result = here("device_before_spawn.py")
    assert (result.returncode, "the parent has taken it" in result.stderr) == (1, True)


def test_a_spawned_worker_never_opens_the_chip(tpuport, here, write_files):
    script = """\
import torch
from torch.utils.data import DataLoader
table = torch.ones(2).cuda()
def collate(items):
    return table.device.type
if __name__ == "__main__":
    loader = DataLoader([0], collate_fn=collate, num_workers=1, multiprocessing_context="spawn")
    memory = torch.cuda.get_device_properties(0).total_memory >> 30
    print(f"own={table.device.type} worker={next(iter(loader))} memory={memory}")
"""
    write_files({"train.py": script})
    assert tpuport("port").returncode == 0
    assert printed(here("train.py")) == "own=xla worker=cpu memory=32\n"


def test_a_spawning_job_goes_on_after_sigterm(port, here, binary, xla_python, tmp_path):
    step = "            optimizer.step()\n"
    pause = (
        "            if epoch == 1 and os.environ.pop('PAUSE', None):\n"
        "                os.makedirs('.paused', exist_ok=True)\n"
        "                __import__('time').sleep(3)\n"
    )
    port("spawned.py", edits=[(step, step + pause), ('"SEEDED" in os.environ', "True")])
    printed(here("--chips", 2, "spawned.py"))
    expected = (tmp_path / "log.txt").read_text()
    assert "epoch 1 on 2 ranks" in expected
    assert not any((tmp_path / ".tpuport/checkpoints").iterdir())
    (tmp_path / "log.txt").unlink()

    line = [binary, "run", "--here", "--python", xla_python, "--chips", "2", "spawned.py"]
    variables = {**os.environ, "TPUPORT_DEVICE": "xla", "PAUSE": "1"}
    with subprocess.Popen(line, cwd=tmp_path, env=variables) as job:
        while not (tmp_path / ".paused").exists() and job.poll() is None:
            time.sleep(0.05)
        job.send_signal(signal.SIGTERM)
    assert job.returncode == 3
    resumed = here("--chips", 2, "spawned.py")
    assert (resumed.returncode, resumed.stderr.count("resuming from")) == (0, 2), resumed.stderr
    assert (tmp_path / "log.txt").read_text() == expected


def test_ranks_without_a_group_save_by_themselves(tpuport, here, write_files, tmp_path):
    script = """\
import os, torch
rank = int(os.environ["LOCAL_RANK"])
model = torch.nn.Linear(2, 1).to(f"cuda:{rank}")
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(2 + 3 * rank):
    model(torch.ones(2).to(f"cuda:{rank}")).backward()
    optimizer.step()
"""
    write_files({"train.py": script})
    assert tpuport("port").returncode == 0
    printed(here("torchrun", "--nproc_per_node", 2, "train.py", TPUPORT_CHECKPOINT_DIR="saved"))
    saved = sorted(path.parent.name for path in (tmp_path / "saved").rglob("*.ckpt"))
    assert saved == ["rank-0", "rank-1"]


def test_work_of_one_rank_holds_no_save_up_for_good(port, here, tmp_path):
    port("first_rank_works.py")
    line = ("torchrun", "--nproc_per_node", 2, "first_rank_works.py")
    expected = printed(here(*line, device="cpu"))
    assert "probe=" in expected
    saving = {"TPUPORT_CHECKPOINT_DIR": "saved", "TPUPORT_SAVE_EVERY_MINUTES": "0"}
    assert printed(here(*line, **saving)) == expected
    assert any((tmp_path / "saved").glob("*.part-1-of-2.ckpt"))
