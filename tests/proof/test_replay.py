"""`verify` runs a large model replayed too, and holds that to the traced run."""

import pytest

FAULTS = {"differs": "x = x * 2", "dies": "raise ValueError('no tensor')"}
# It recognises a stand-in, and so acts like a fault of replay.
ONLY_WHEN_REPLAYED = """        if "_anydevice_slot" in vars(x):
            {}
        return x.sin()"""


def test_the_hosts_work_is_told_with_the_line_that_is_traced(prove, script):
    result = prove("deep_dropout", "--steps", 6)
    line = script("deep_dropout").splitlines().index("        x = x * torch.tensor(0.5)") + 1
    assert result["status"] == "passed"
    assert "the losses are the same when the model is replayed" in result["proved"]
    assert (result["host"]["replayed"], result["host"]["traced"]) == (48, 1)
    assert result["host"]["seconds"] > 0
    assert f"train.py, line {line + 1}" in result["host"]["cause"]  # after the port's import


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_replay_that_is_not_the_traced_run_fails(tpuport, xla_python, script, write_files, fault):
    faulty = script("deep_dropout").replace(
        "        return x.sin()", ONLY_WHEN_REPLAYED.format(fault)
    )
    write_files({"train.py": faulty.replace("x * torch.tensor(0.5)", "x * 0.5")})
    tpuport("port")
    code, result = tpuport.json("verify", "--python", xla_python, "--steps", 4, "train.py")
    assert (code, [found["code"] for found in result["findings"]]) == (1, ["RUN033"])


@pytest.mark.parametrize("fault", ["pass", "x = x.flip(0)"])
def test_inference_is_held_to_the_traced_run(tpuport, xla_python, script, write_files, fault):
    model = script("deep_dropout").partition("optimizer =")[0]
    loop = """total = torch.zeros((), device=device)
with torch.no_grad():
    for step in range(6):
        total = total + model.eval()(torch.randn(8, 4).to(device)).sum()
print(total.item())
"""
    model = model.replace("        return x.sin()", ONLY_WHEN_REPLAYED.format(fault))
    write_files({"infer.py": model.replace("x * torch.tensor(0.5)", "x * 0.5") + loop})
    tpuport("port")
    code, result = tpuport.json("verify", "--python", xla_python, "--steps", 4, "infer.py")
    is_same = "the outputs are the same when the model is replayed" in result["proved"]
    codes = [found["code"] for found in result["findings"]]
    assert (code, codes, is_same) == ((0, [], True) if fault == "pass" else (1, ["RUN033"], False))


def test_a_large_model_resumes_bit_for_bit(prove):
    assert prove("deep_dropout", "--resume", "--steps", 8)["status"] == "passed"
