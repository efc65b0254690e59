"""`tpuport verify --against`: rewrites of one PyTorch script, in JAX and in PyTorch."""

import pytest


@pytest.fixture
def against(tpuport, copy_script, jax_python, xla_python):
    copy_script("original.py")

    def run(name, edits=None):
        python = jax_python if "jax" in name else xla_python
        options = ["--python", python, "--against", "original.py", "--against-python", xla_python]
        return tpuport.json("verify", *options, copy_script(name, edits))

    return run


def test_a_jax_rewrite_is_told_what_to_share_and_is_then_judged(against):
    code, result = against("rewrite_jax.py", {"default_rng(0)": "default_rng(1)"})
    weights, batches = result["findings"]
    assert (code, weights["name"], batches["name"]) == (3, "nothing-shared", "nothing-shared")
    assert ".tpuport/original-weights.npz" in weights["help"]
    assert "step 1 is given another batch" in batches["message"]

    code, result = against("rewrite_jax.py")
    assert (code, result["findings"]) == (0, [])
    assert len(result["steps"]) == 20
    assert all(row["loss"] == pytest.approx(row["reference_loss"], 1e-4) for row in result["steps"])

    # Optax's default decay, where PyTorch's is a hundred times that.
    code, result = against("rewrite_jax.py", {", weight_decay=1e-2": ""})
    (fault,) = result["findings"]
    assert (code, fault["name"]) == (1, "unfaithful-rewrite")
    assert "the updates differ" in fault["message"]


def test_a_torch_rewrite_shares_the_random_draws_by_itself(against):
    code, result = against("rewrite_torch.py")
    assert (code, result["findings"]) == (0, [])
    assert any("the losses equal the original's in 20 steps" in line for line in result["proved"])


def test_a_torch_rewrite_with_another_activation_fails_in_its_first_step(against):
    code, result = against("rewrite_torch.py", {"x / 2**0.5": "x"})
    (fault,) = result["findings"]
    assert (code, fault["name"]) == (1, "unfaithful-rewrite")
    assert "the model or the loss differs" in fault["message"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--against", "gone.py"], "gone.py"),
        (["--against", "rewrite_jax.py"], "itself"),
        (["--against", "original.py", "--resume"], "not with --against"),
        (["--against", "original.py", "--against-python", "gone"], "gone is not a program"),
        (["--against-python", "python3"], "without --against"),
    ],
)
def test_bad_usage_is_explained(tpuport, copy_script, jax_python, options, cause):
    copy_script("original.py")
    result = tpuport("verify", "--python", jax_python, *options, copy_script("rewrite_jax.py"))
    assert result.returncode == 2
    assert cause in result.stderr
