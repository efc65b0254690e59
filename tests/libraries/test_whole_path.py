"""Programs whose loop or device a library owns: `port`, then `verify` on the real torch_xla."""

import shutil
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "scripts"
SPARE_COMPILES = 2  # reading a clone takes a graph of one node


@pytest.fixture
def port(tpuport, copy_case, tmp_path):
    def run(name):
        own = SCRIPTS / f"{name}.py"
        script = Path(shutil.copy(own, tmp_path)) if own.exists() else copy_case(name)
        options = ["--unsafe-fixes"] if name == "lora" else []  # its batches need padding
        code, result = tpuport.json("port", *options)
        assert (code, result["scripts"]) == (0, [script.name])
        assert tpuport("port", "--diff", *options).stdout == ""
        return script

    return run


@pytest.fixture
def verify(tpuport, xla_python):
    def run(*line):
        code, result = tpuport.json("verify", "--quick-compile", "--python", xla_python, *line)
        assert (code, result["status"]) == (0, "passed"), str(result["findings"])
        return result

    return run


# Compiles in all of the best port written case by case, which has one execution a step and no read.
@pytest.mark.parametrize(("name", "compiles"), [("hf_finetune", 7), ("lit_classifier", 5)])
def test_the_port_is_proved_and_as_lean_as_the_best(port, verify, name, compiles):
    result = verify(port(name).name)

    assert result["reference"]["program"] == "original"
    assert result["totals"]["compiles"] <= compiles + SPARE_COMPILES
    assert (result["per_step"]["executions"], result["per_step"]["transfers"]) == (1, 0)


def test_a_lora_fine_tune_is_proved_with_the_padding_that_it_needs(tpuport, xla_python, tmp_path):
    shutil.copy(SCRIPTS / "lora.py", tmp_path)

    code, ported = tpuport.json("port", "--verify", "--python", xla_python, "lora.py")

    result = ported["verify"]
    assert (code, result["status"]) == (0, "passed"), str(result["findings"])
    assert "pad=True" in (tmp_path / "lora.py").read_text()
    assert result["reference"]["program"] == "original"
    assert (result["per_step"]["executions"], result["per_step"]["transfers"]) == (1, 0)
    assert "evaluation runs on XLA" in result["proved"]


def test_a_lora_fine_tune_resumes_exactly(port, verify):
    # SIGTERM comes in the last step of the first epoch, and SIGKILL within the second.
    result = verify("--resume", "--steps", 21, port("lora").name)
    assert result["resume"] == "exact"


def test_anydevice_is_imported_before_the_library_can_look_for_torch_xla(port):
    text = port("lora").read_text()
    assert text.index("import anydevice") < text.index("from peft import")
