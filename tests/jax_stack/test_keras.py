"""Keras's `fit` along the whole path, on the real Keras with its JAX back end."""

import shutil

import pytest


@pytest.fixture
def script(tpuport, copy_script):
    name = copy_script("keras_fit.py")
    assert tpuport("port", "--unsafe-fixes").returncode == 0
    return name


def test_another_back_end_is_not_on_xla(verify, copy_script):
    (fault,) = verify(copy_script("keras_fit.py"))["findings"]
    assert (fault["name"], fault["line"]) == ("not-on-xla", 6)
    assert "tensorflow back end" in fault["message"]


def test_the_port_trains_in_bfloat16_and_compiles_its_step_once(verify, script):
    result = verify(script)

    assert (result["status"], result["findings"]) == ("passed", [])
    assert result["reference"]["program"] == "original"
    compiles = {function["name"]: function["compiles"] for function in result["functions"]}
    assert (compiles["train_step"], compiles["test_step"]) == (1, 1)
    assert {"they compute in bfloat16", "evaluation runs on XLA"} <= set(result["proved"])
    assert (len(result["steps"]), result["per_step"]["transfers"]) == (20, 0)


def test_fit_resumes_at_its_batch_with_what_its_callbacks_know(verify, script):
    result = verify("--resume", "--steps", 30, script)

    assert result["resume"] == "exact", result["findings"]
    assert (result["steps"], result["reached_end"]) == (20, True)
    assert result["interruptions"][0]["resumed_at_step"] == 7


def test_a_finished_fit_gives_its_history_and_weights_again(python, script):
    settings = {"TPUPORT_DEVICE": "xla", "TPUPORT_CHECKPOINT_DIR": "saved"}
    first = python(script, **settings)
    assert first.startswith("[0, 1, 2, 3, 4] {'loss'")
    assert python(script, **settings) == first


def test_its_callbacks_files_reach_a_new_machine_and_a_longer_fit(
    python, tpuport, copy_script, tmp_path
):
    script = copy_script("keras_outputs.py")
    tpuport("port")
    settings = {"TPUPORT_DEVICE": "xla", "TPUPORT_CHECKPOINT_DIR": "saved"}
    whole = python(script, "5", TPUPORT_DEVICE="xla")
    assert whole.startswith("epoch,learning_rate,loss,")
    shutil.rmtree(tmp_path / "out")
    assert "SIGTERM: saved" in python(script, "3", PREEMPT="4", **settings)
    shutil.rmtree(tmp_path / "out")

    assert python(script, "3", **settings).startswith(whole.partition("\n3,")[0])
    assert python(script, "5", **settings) == whole


def test_off_xla_the_script_keeps_its_back_end(python, script):
    assert "No module named 'tensorflow'" in python(script)


def test_r_is_told_the_lines_to_add(audit):
    done = 'library(keras3)\nuse_backend("jax")\n'
    (found,) = audit({"fit.R": "library(keras3)\n", "done.R": done})["findings"]
    assert (found["code"], found["path"]) == ("KER006", "fit.R")
    assert 'use_backend("jax")' in found["help"]
