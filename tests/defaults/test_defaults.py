"""Scripts whose results a port could change without a word. Each runs as it is and ported."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# In forks of one process: the original, the port on the CPU and on XLA, and on the CPU after that.
RUN = """
import json, pathlib, shutil, sys
from compare import ON_XLA, ROUNDING
from outcomes import difference, run

original, ported = map(pathlib.Path, sys.argv[1:])
before, cpu = run(original), run(shutil.copytree(ported, ported.with_name("cpu")))
xla, again = run(ported, **ON_XLA), run(ported)
print(json.dumps({
    "on the CPU": difference(before._asdict(), cpu._asdict(), 0),
    "on XLA": difference(before._asdict(), xla._asdict(), ROUNDING),
    **{name: run._replace(files=list(run.files))._asdict()
       for name, run in {"before": before, "xla": xla, "again": again}.items()},
}))
"""


@pytest.fixture
def outcomes(tpuport, xla_python, tmp_path):
    def port_and_run(name, source=None, options=()):
        original, ported = tmp_path / "original", tmp_path / "ported"
        original.mkdir()
        (original / "train.py").write_text(source or (HERE / "scripts" / f"{name}.py").read_text())
        shutil.copytree(original, ported)
        assert tpuport("port", *options, cwd=ported).returncode == 0
        result = subprocess.run(
            [xla_python, "-c", RUN, original, ported],
            cwd=HERE.parent / "generated",
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, result.stderr
        return {**json.loads(result.stdout), "source": (ported / "train.py").read_text()}

    return port_and_run


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("clipping_branch_removed", "final_loss=1.1444"),
        ("cloned_best_weights", "final_loss=0.0262"),
        ("deferred_number_in_vars", '{"loss": 3.908'),
        ("exit_saves_nan_weights", "final_loss=0.0091"),
        ("layer_norm_far_from_zero", "final_loss=0.0229"),
        ("mask_name_reused", "pairs_ranked_right=0.8385"),
        ("padding_not_masked", "final_loss=0.1434"),
        ("read_moved_past_clipping", "norm_before_clipping=7.8087"),
        ("slice_view_written", "bank_norm=9.2857\nfinal_loss=0.9271"),
    ],
)
def test_the_port_prints_and_saves_what_the_original_did(outcomes, name, right):
    seen = outcomes(name)
    assert (seen["on the CPU"], seen["on XLA"]) == (None, None)
    assert right in seen["xla"]["printed"]


@pytest.mark.parametrize(
    ("name", "words", "line"),
    [
        (
            "distribution_not_validated",
            "ValueError: Expected value argument (Tensor of",
            "log_prob",
        ),
        ("index_out_of_range", "IndexError: index 4 is out of bounds for dimension 1", "choice[i]"),
    ],
)
def test_an_error_stays_an_error_and_names_its_line(outcomes, name, words, line):
    seen = outcomes(name)
    number = next(n for n, text in enumerate(seen["source"].splitlines(), 1) if line in text)

    assert seen["on the CPU"] is None
    assert seen["before"]["error"].startswith(words)
    assert (seen["xla"]["code"], seen["xla"]["printed"]) == (1, "")
    assert seen["xla"]["error"].startswith(words)
    assert f"train.py, line {number};" in seen["xla"]["error"]


BAD_LABEL = """\
import pathlib, torch
device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Linear(2, 3).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for label in (0, 3, 1):
    scores = model(torch.ones(1, 2).to(device))
    torch.nn.functional.cross_entropy(scores, torch.tensor([label]).to(device)).backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "torch.save(model.state_dict(), 'model.pt')",
        "torch.save(torch.ones(1), 'host.pt')",
        "pathlib.Path('done.txt').write_text('trained')",
    ],
)
def test_with_no_read_the_error_comes_before_a_save_or_the_exit(outcomes, ending):
    xla = outcomes("", BAD_LABEL + ending)["xla"]
    assert (xla["code"], xla["files"]) == (1, [])
    assert xla["error"].startswith("IndexError: Target 3 is out of bounds.")


def test_a_probe_for_a_gpu_finds_none_on_a_cpu(outcomes):
    seen = outcomes("cuda_probe_succeeds")
    assert seen["on the CPU"] is None
    assert seen["before"]["printed"] == "batch=4\nfinal_loss=0.0749\n"
    assert seen["xla"]["printed"] == "batch=64\nfinal_loss=0.0250\n"


def test_a_model_and_its_input_get_the_same_half_type(outcomes):
    seen = outcomes("half_dtype_in_a_variable")
    assert "dtype = anydevice.half_dtype() if" in seen["source"]
    assert seen["on the CPU"] is None
    assert (seen["xla"]["code"], len(seen["xla"]["printed"].splitlines())) == (0, 6)


def test_a_step_with_a_bad_gradient_is_skipped(outcomes):
    seen = outcomes("scaler_skips_bad_step")
    assert seen["on the CPU"] is None
    assert seen["before"]["printed"] == "final_loss=0.0379\n"
    # From step 90 this loss wanders between 0.02 and 0.08, on a path that rounding decides.
    assert float(seen["xla"]["printed"].partition("=")[2]) < 0.1


def test_a_scaler_that_was_saved_on_xla_loads_on_a_cpu(outcomes):
    seen = outcomes("scaler_state")
    assert (seen["on the CPU"], seen["on XLA"], seen["again"]["code"]) == (None, None, 0)
    assert seen["again"]["printed"] != seen["xla"]["printed"]


def test_types_from_a_chosen_module_reach_the_device(outcomes):
    seen = outcomes("stays_on_the_cpu")
    assert seen["on the CPU"] is None
    assert seen["xla"]["printed"] == seen["before"]["printed"].replace("False", "True")


def test_steps_that_leave_the_device_idle_are_an_error(outcomes):
    seen = outcomes("stays_on_the_cpu", options=["--ignore", "DEV002,DEV004"])
    assert (seen["on the CPU"], seen["xla"]["code"]) == (None, 1)
    assert "steps do no work on the accelerator" in seen["xla"]["error"]


def test_a_probe_on_the_host_may_follow_work_on_the_device(outcomes):
    seen = outcomes(
        "probe",
        """import torch
torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
with torch.no_grad():
    features = torch.nn.Linear(3, 2).to(device)(torch.randn(8, 3).to(device)).cpu()
probe = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(probe.parameters(), 0.1)
for step in range(3):
    probe(features).square().mean().backward()
    optimizer.step()
print(probe.bias.item())
""",
    )
    assert (seen["xla"]["code"], seen["on XLA"]) == (0, None)


@pytest.mark.parametrize(("seconds", "code", "printed"), [("0", 1, False), ("inf", 0, True)])
def test_the_time_that_the_device_may_idle_can_be_set(
    outcomes, monkeypatch, seconds, code, printed
):
    monkeypatch.setenv("TPUPORT_IDLE_SECONDS", seconds)
    seen = outcomes("stays_on_the_cpu", options=["--ignore", "DEV002,DEV004"])["xla"]
    assert (seen["code"], "final_loss" in seen["printed"]) == (code, printed)
