"""`verify --chips` and `fit` on a slice, with virtual devices and the real TPU compiler."""

import pytest

import tpu_compiler

MIB = 1 << 20

WIDE = """\
import sys, torch
model = torch.nn.Sequential(torch.nn.Linear(1024, 2048, bias=False), torch.nn.Tanh()).cuda()
optimizer = torch.optim.Adam(model.parameters())
for step in range(4):
    loss = model(torch.randn(int(sys.argv[1]), 1024).cuda()).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


@pytest.fixture
def ported(tpuport, write_files, xla_python):
    """Ports a script, and gives a function that runs a command on it."""

    def port(text):
        write_files({"train.py": text})
        assert tpuport("port").returncode == 0
        return lambda command, *words, env=None: tpuport.json(
            command, "--python", xla_python, *words, env=env
        )

    return port


@pytest.fixture
def data_parallel(ported, repository):
    return ported((repository / "tests/cases/data_parallel.py").read_text())


def test_four_chips_share_the_batch_of_one_process(data_parallel):
    code, result = data_parallel("verify", "--chips", 4, "--steps", 4, "torchrun", "train.py")
    assert (code, result["findings"]) == (0, [])
    assert result["chips"] == {
        "count": 4,
        "ranks": 1,
        "micro_batch": 16,
        "global_batch": 16,
        "arithmetic_share": 0.25,
        "state_share": 1,
    }
    for step in result["steps"]:
        assert step["loss"] == pytest.approx(step["reference_loss"], rel=1e-5)


def test_work_that_every_chip_repeats_is_a_fault(ported):
    run = ported(WIDE.replace("1024", "8").replace("2048", "8"))
    code, result = run("verify", "--chips", 4, "--steps", 2, "train.py", 1)
    assert (code, [found["name"] for found in result["findings"]]) == (1, ["not-split"])
    assert result["chips"]["arithmetic_share"] == 1


def test_a_checkpoint_of_split_weights_resumes_on_fewer_chips(data_parallel):
    code, result = data_parallel(
        "verify", "--resume", "--chips", 4, "--fsdp", "--steps", 6, "train.py"
    )
    assert (code, result["findings"], result["resume"]) == (0, [], "exact")
    move = result["other_chips"]
    assert (move["from"], move["to"], move["resumed_at_step"]) == (4, 2, 3)
    assert move["largest_loss_difference"] < 1e-5


def test_fit_gives_each_chip_its_share(ported):
    run = ported(WIDE)
    (whole,) = tpu_compiler.fit(run, "--chip", "v6e-8", "train.py", 65536)[1]["chips"]
    (split,) = tpu_compiler.fit(run, "--chip", "v6e-8", "--fsdp", "train.py", 65536)[1]["chips"]
    assert (whole["chip"], whole["chip_count"]) == ("v6e-8", 8)
    assert (whole["weight_bytes"], whole["optimizer_bytes"]) == (8 * MIB, 16 * MIB)
    assert (split["weight_bytes"], split["optimizer_bytes"]) == (1 * MIB, 2 * MIB)
    # The batch alone takes 256 MiB, of which a chip has an eighth.
    assert 32 * MIB < split["hbm_bytes"] < whole["hbm_bytes"] < 256 * MIB


@pytest.mark.parametrize(
    ("options", "cause"), [(["--chips", 0], "--chips is 0"), (["--fsdp"], "Add --chips")]
)
def test_bad_options(tpuport, write_files, options, cause):
    write_files({"train.py": WIDE})
    result = tpuport("verify", *options, "train.py")
    assert (result.returncode, cause in result.stderr) == (2, True)
