"""The whole path on each plain PyTorch case: `port`, then `verify` on the real torch_xla."""

import json
import shutil
import subprocess

import pytest

from e2e.hand_ports import NEEDS_PADDING

# Compiles in all, then executions and transfers per step, of the best port written case by case.
BEST_COUNTS = {
    "accumulate": (4, 1, 0),
    "actor_critic": (2, 1, 0),
    "averaged_weights": (3, 1, 0),
    "causal_attention": (1, 1, 0),
    "coordinate_fit": (1, 1, 0),
    "data_parallel": (3, 1, 0),
    "deep_residual": (1, 1, 0),
    "depth_regression": (1, 1, 0),
    "elu_regression": (1, 1, 0),
    "finite_guard": (2, 1, 1),
    "flow_sampler": (2, 1, 0),
    "focal_schedule": (1, 1, 0),
    "frozen_norm": (2, 1, 0),
    "half_precision": (2, 1, 0),
    "meters": (3, 1, 0),
    "node_classifier": (2, 1, 0),
    "plain_mlp": (2, 1, 0),
    "ring_gan": (1, 1, 0),
    "robust_forecast": (1, 1, 0),
    "save_and_resume": (2, 1, 0),
    "score_sequences": (2, 1, 0),
    "sentence_tagger": (1, 1, 0),
    "string_config": (2, 1, 0),
    "tied_lm": (2, 1, 0),
    "train_and_eval": (5, 1, 0),
    "warmup_cosine": (2, 1, 0),
}
SPARE_COMPILES = 2
# Executions and transfers per step, where no safe fix reaches those of the best port.
EXACT_COUNTS = {"finite_guard": (2, 1), "meters": (2, 2), "score_sequences": (1, 1)}
DEMAND_CUDA = {"data_parallel", "flow_sampler", "half_precision"}

# Runs each script in a fork of one process, which saves importing torch for each.
RUN_ALL = """
import contextlib, hashlib, io, json, multiprocessing, runpy, sys
sys.modules["torch_xla"] = None
import torch, torch._dynamo

def run(name):
    printed, saved, real_save = io.StringIO(), [], torch.save
    def save(state, *args, **kwargs):
        buffer = io.BytesIO()
        real_save(state, buffer)
        saved.append(hashlib.sha256(buffer.getvalue()).hexdigest())
        real_save(state, *args, **kwargs)
    torch.save, sys.argv = save, [name + ".py"]
    with contextlib.redirect_stdout(printed):
        runpy.run_path(name + ".py", run_name="__main__")
    return name, [printed.getvalue(), saved]

with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
    print(json.dumps(dict(pool.map(run, sys.argv[1:], chunksize=1))))
"""


@pytest.mark.parametrize(
    ("name", "is_unsafe"),
    [(name, name == NEEDS_PADDING) for name in BEST_COUNTS] + [("meters", True)],
)
def test_the_port_is_proved_and_as_lean_as_the_best(
    tpuport, xla_python, copy_case, name, is_unsafe
):
    script, options = copy_case(name), ["--unsafe-fixes"] * is_unsafe
    assert tpuport("port", *options).returncode == 0
    assert tpuport("port", "--diff", *options).stdout == ""

    code, result = tpuport.json("verify", "--python", xla_python, script.name)

    assert (code, result["status"]) == (0, "passed"), str(result["findings"])
    assert result["reference"]["program"] == "original"
    compiles, executions, transfers = BEST_COUNTS[name]
    if not is_unsafe:
        executions, transfers = EXACT_COUNTS.get(name, (executions, transfers))
    assert result["totals"]["compiles"] <= compiles + SPARE_COMPILES
    assert result["per_step"]["executions"] <= executions
    assert result["per_step"]["transfers"] <= transfers


def test_on_a_cpu_the_ports_print_and_save_what_the_originals_did(
    tpuport, xla_python, repository, tmp_path
):
    def results(names):
        run = subprocess.run(
            [xla_python, "-c", RUN_ALL, *names], cwd=tmp_path, capture_output=True, check=False
        )
        assert run.returncode == 0, run.stderr.decode()
        return json.loads(run.stdout)

    shutil.copytree(repository / "tests/cases", tmp_path, dirs_exist_ok=True)
    before = results(BEST_COUNTS.keys() - DEMAND_CUDA)
    tpuport("port")
    after = results(BEST_COUNTS)

    assert {name: after[name] for name in before} == before
    assert len(before["save_and_resume"][1]) == 2
    assert all("loss" in after[name][0] for name in BEST_COUNTS)
