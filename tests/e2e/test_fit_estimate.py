"""`tpuport fit` without the TPU compiler."""

import textwrap

import pytest

GIB = 1 << 30

TORCH = """\
    import sys, torch, torch_xla
    width, rows = map(int, sys.argv[1:])
    layers = [torch.nn.Linear(width, width, bias=False) for _ in range(2)]
    model = torch.nn.Sequential(*layers).to("xla")
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(100):
        model(torch.ones(rows, width, device="xla")).tanh().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        torch_xla.sync()
    """

JAX = """\
    import argparse, jax, jax.numpy as jnp
    parser = argparse.ArgumentParser()
    parser.add_argument("--thousands", type=int, default=64)
    x = jnp.ones((1024 * parser.parse_args().thousands, 1024))
    @jax.jit
    def step(params, x):
        return params - jax.grad(lambda w: jnp.square(jnp.tanh(x @ w)).mean())(params)
    params = jnp.ones((1024, 1024))
    for _ in range(100):
        params = step(params, x)
    """


@pytest.fixture
def estimate(tpuport, write_files, xla_python, jax_python):
    def run(source, *words):
        write_files({"train.py": textwrap.dedent(source)})
        python = jax_python if "jax" in source else xla_python
        code, result = tpuport.json("fit", "--estimate", "--python", python, *words)
        assert result["method"] == "estimated"
        return code, {chip["chip"]: chip for chip in result["chips"]}

    return run


def test_the_state_is_exact_and_too_much_of_it_is_too_big(estimate):
    width = 28 * 1024
    code, chips = estimate(TORCH, "train.py", width, 8)
    weights = 2 * 4 * width**2
    assert (chips["v5e"]["weight_bytes"], chips["v5e"]["optimizer_bytes"]) == (weights, 2 * weights)
    assert (code, chips["v5e"]["verdict"], chips["v5p"]["verdict"]) == (0, "too-big", "fits")
    # Two products forward, one for each weight's gradient, and one for the hidden layer's.
    assert chips["v5e"]["step_flops"] == pytest.approx(5 * 2 * 8 * width**2)


@pytest.mark.parametrize("capture", ["dry", "executed"])
def test_split_weights_stay_split_through_a_replayed_update(estimate, capture):
    source = TORCH.replace("import sys,", "from tpuport import anydevice; import sys,")
    words = "--capture", capture, "--chip", "v6e-4", "--fsdp"
    _, chips = estimate(source, *words, "train.py", 1024, 8)
    share = 2 * 4 * 1024**2 // 4
    assert (chips["v6e-4"]["weight_bytes"], chips["v6e-4"]["optimizer_bytes"]) == (share, 2 * share)


def test_a_range_around_the_chip_s_memory_is_unknown(estimate):
    code, chips = estimate(JAX, "--chip", "v5e", "--time", "train.py", "--thousands", 1800)
    chip = chips["v5e"]
    assert chip["least_hbm_bytes"] < chip["usable_bytes"] < chip["hbm_bytes"]
    assert (code, chip["verdict"], chip["fits"], chip["time"]) == (3, "unknown", False, None)
    assert chip["step_flops"] == pytest.approx(2 * 2 * 1800 * 1024**3)


def test_the_host_s_time_covers_every_pass_of_a_step(estimate):
    """Each pass spends a known amount of processor time, however busy the machine is."""
    source = """\
        import time, torch, torch_xla
        model = torch.nn.Linear(2, 2).to("xla")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        def spend(seconds):
            end = time.thread_time() + seconds
            while time.thread_time() < end:
                pass
        for step in range(12):
            spend(0.05)
            model(torch.ones(2, device="xla")).sum().backward()
            spend(0.05)
            model(torch.ones(3, 2, device="xla")).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            torch_xla.sync()
        """
    _, chips = estimate(source, "--time", "train.py")
    assert 0.1 < chips["v5e"]["host_seconds"] == chips["v6e"]["host_seconds"] < 1
    assert chips["v5e"]["limited_by"] is None


def test_steps_that_are_too_large_for_this_machine_are_not_timed(estimate):
    _, chips = estimate(TORCH, "--chip", "v5p", "--time", "train.py", 8192, 8192)
    assert chips["v5p"]["host_seconds"] is None
    assert "too large" in chips["v5p"]["why_no_host_time"]


def test_a_search_gives_the_last_value_whose_whole_range_fits(estimate):
    code, chips = estimate(
        JAX, "--chip", "v5e", "--search=--thousands", "train.py", "--thousands", 1024
    )
    chip = chips["v5e"]
    assert (code, chip["verdict"]) == (0, "fits")
    assert 0.99 * chip["usable_bytes"] < chip["hbm_bytes"] <= chip["usable_bytes"]


def test_the_range_holds_what_libtpu_compiled_for_a_resnet(estimate, repository):
    _, chips = estimate((repository / "bench/fit/resnet.py").read_text(), "train.py")
    low, high = (chips["v6e"][key] / GIB for key in ("least_hbm_bytes", "hbm_bytes"))
    assert low <= 1.32 <= high <= 2.5 * low
