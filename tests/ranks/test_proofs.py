"""`verify` on jobs with ranks, against as many ranks of the original."""

from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "scripts"
TORCHRUN = ("torchrun", "--nproc_per_node", 2)
FEW_STEPS = ("range(2)", "range(1)")


def assert_passes(result):
    assert (result["status"], result["findings"]) == ("passed", [])
    assert "each of the 2 ranks agrees with the same rank of the reference" in result["proved"]


def only_failure(result):
    (found,) = (one for one in result["findings"] if one["effect"] == "failure")
    return found


def test_a_contrastive_job_that_spawns_its_ranks(port, verify):
    port("spawned.py")
    result = verify("--chips", 2, "spawned.py")
    assert_passes(result)
    assert (result["reference"]["program"], result["chips"]["ranks"]) == ("original", 2)
    assert result["per_step"] == {"executions": 1, "transfers": 0, "fallbacks": 0}
    # Two for the buffers' types, two for SyncBatchNorm, the features' and the gradients'.
    claim = "as captured for a TPU, a step has 6 collectives over all 2 chips, inside 1 graph"
    assert claim in result["proved"]
    result = verify("--chips", 2, "--resume", "spawned.py")
    assert (result["resume"], result["files"]) == ("exact", 2)


@pytest.mark.parametrize(
    ("line", "edits"),
    [
        ((*TORCHRUN, "trainer_four_gpus.py"), []),
        (("lightning_four_gpus.py",), [("devices=4", "devices=2"), ("barebones", "logger")]),
        (("notebook.py",), []),
    ],
    ids=["trainer", "lightning", "notebook"],
)
def test_libraries_are_proved_and_resume(port, verify, line, edits):
    port(line[-1], edits=edits)
    result = verify(*line)
    assert (result["status"], result["reference"]["program"]) == ("passed", "original"), result
    assert (result["chips"]["ranks"], result["per_step"]["executions"]) == (2, 1)
    assert verify("--resume", *line)["resume"] == "exact"


def by_hand(tmp_path, verify, old, new, ranks=2):
    text = (SCRIPTS / "by_hand.py").read_text()
    assert old in text
    text = text.replace(old, new)
    (tmp_path / "train.py").write_text(text)
    line = ("torchrun", "--nproc_per_node", ranks, "train.py")
    return verify("--chips", ranks, "--original", SCRIPTS / "ddp_one_chip.py", *line), text


def test_a_right_port_by_hand_passes(tmp_path, verify):
    assert_passes(by_hand(tmp_path, verify, "", "")[0])


SYNC = "            torch_xla.sync()\n"
ON_FIRST = "            if rank == 0:\n"


@pytest.mark.parametrize(
    ("old", "new", "name", "words"),
    [
        ("xm.optimizer_step(optimizer)", "optimizer.step()", "disagrees-with-cpu", "gradient"),
        ("size, rank, False", "size, 0, False", None, ""),
        (
            SYNC,
            f"{ON_FIRST}                xm.all_reduce('sum', loss)\n{SYNC}",
            "unmatched-ranks",
            "`all_reduce` of 1 numbers",
        ),
        (
            SYNC,
            f"            total = xm.all_reduce('sum', loss)\n"
            f"{ON_FIRST}                total.item()\n{SYNC}",
            "unmatched-ranks",
            "would hang",
        ),
    ],
    ids=["no reduction", "same data", "collective on one rank", "read on one rank"],
)
def test_wrong_ports_by_hand_fail(tmp_path, verify, old, new, name, words):
    result, text = by_hand(tmp_path, verify, old, new, ranks=4)
    assert result["status"] == "failed"
    found = only_failure(result)
    assert name in (None, found["name"])
    assert words in found["message"]
    if "hang" in words:
        assert "total.item()" in text.splitlines()[found["line"] - 1]


def test_a_fault_on_one_rank_alone_is_found(port, verify):
    fault = "print(steps + (dist.get_rank() == 1 and os.environ['TPUPORT_DEVICE'] == 'xla'))\n"
    port(
        "ddp_one_chip.py",
        edits=[FEW_STEPS, ("final = ", f"print('made', end=' '); {fault}final = ")],
    )
    assert only_failure(verify(*TORCHRUN, "ddp_one_chip.py"))["message"].startswith("on rank 1, ")


def test_a_collective_that_one_rank_skips_is_named(port, verify, tmp_path):
    port("ddp_accuracy_over_100.py", edits=[FEW_STEPS, ("dist.all_r", "if gpu == 0: dist.all_r")])
    found = only_failure(verify(*TORCHRUN, "ddp_accuracy_over_100.py"))
    lines = (tmp_path / "ddp_accuracy_over_100.py").read_text().splitlines()
    assert (found["name"], "all_reduce" in lines[found["line"] - 1]) == ("unmatched-ranks", True)


def test_fsdp_is_proved_against_real_ranks(port, verify):
    port("sharded.py")
    assert_passes(verify(*TORCHRUN, "sharded.py"))
    result = verify("--fsdp", "--chips", 4, *TORCHRUN, "sharded.py")
    assert (result["status"], result["chips"]["state_share"]) == ("passed", 0.25), result
    assert any(claim.startswith("gradients, weights") for claim in result["proved"])


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("square().mean()", "square().sum() / 32"), "gradient"),
        (("nn.Dropout(0.1)", "nn.BatchNorm1d(16)"), "its BatchNorm takes the statistics"),
        (("print(", "dist.all_reduce(loss); print("), "it calls `all_reduce`"),
    ],
    ids=["summed loss", "batch norm", "own reduction"],
)
def test_fsdp_fails_where_it_would_be_another_job(port, verify, edit, words):
    port("sharded.py", edits=[edit])
    assert words in only_failure(verify("--fsdp", *TORCHRUN, "sharded.py"))["message"]
