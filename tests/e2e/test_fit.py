"""`tpuport fit` on real scripts, with the real torch_xla, JAX and TPU compiler."""

import json
import os
import subprocess
import textwrap

import pytest

import tpu_compiler

MIB = 1 << 20
GIB = 1 << 30

PRELUDE = """\
import sys, torch, torch_xla
import torch.nn.functional as F
from torch import nn
"""

# One weight of 4 MiB. Every other step updates, and a copy of the weight is kept beside the graphs.
ACCUMULATING = """\
model = nn.Linear(1024, 1024, bias=False).to("xla")
best = torch.zeros(2048, 1024).to("xla")
optimizer = torch.optim.Adam(model.parameters())
for step in range(4):
    for micro_step in range(2):
        loss = model(torch.ones(4096, 1024).to("xla")).tanh().square().mean()
        torch_xla.sync()
        loss.backward()
        if micro_step == 1:
            optimizer.step()
            optimizer.zero_grad()
        torch_xla.sync()
"""

JAX_STEP = """\
import functools, jax, jax.numpy as jnp, optax
optimizer = optax.adam(1e-3)

def loss(params, x):
    return jnp.square(jnp.tanh(x @ params)).mean()

def step(params, opt_state, x):
    value, gradients = jax.value_and_grad(loss)(params, x)
    updates, opt_state = optimizer.update(gradients, opt_state)
    return optax.apply_updates(params, updates), opt_state, value

def start(rows):
    params = jax.random.normal(jax.random.key(0), (1024, 1024))
    return params, optimizer.init(params), jnp.ones((rows, 1024))

step = jax.jit(step, donate_argnums=(0, 1))
if __name__ == "__main__":
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("--thousands", type=int, default=64)
    params, opt_state, x = start(1024 * parser.parse_args().thousands)
    for _ in range(10_000):
        params, opt_state, value = step(params, opt_state, x)
        print(float(value))
"""

JAX_OWN_ANALYSIS = """\
import jax, json, train
from jax.experimental.topologies import get_topology_desc
chip = get_topology_desc("v5e:1x1", "tpu", chips_per_host_bounds=(1, 1, 1)).devices[0]
there = jax.sharding.SingleDeviceSharding(chip)
shapes = jax.eval_shape(lambda: train.start(64 * 1024))
shapes = jax.tree.map(lambda s: jax.ShapeDtypeStruct(s.shape, s.dtype, sharding=there), shapes)
m = train.step.lower(*shapes).compile().memory_analysis()
print(m.argument_size_in_bytes + m.output_size_in_bytes - m.alias_size_in_bytes
      + m.temp_size_in_bytes + m.generated_code_size_in_bytes)
"""


@pytest.fixture
def fit(tpuport, tmp_path, xla_python, jax_python):
    """Writes train.py and sizes it for a v5e; gives the exit code and the result."""

    def run(source, *options, arguments=(), env=None):
        uses_jax = "jax" in source
        (tmp_path / "train.py").write_text(("" if uses_jax else PRELUDE) + textwrap.dedent(source))
        python = jax_python if uses_jax else xla_python
        chip = () if "--chip" in options else ("--chip", "v5e")
        return tpu_compiler.fit(
            tpuport.json, "--python", python, *chip, *options, "train.py", *arguments, env=env
        )

    return run


def line_of(tmp_path, text):
    lines = (tmp_path / "train.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_a_dry_run_gives_the_bytes_of_the_graphs_that_xla_really_compiles(fit):
    _, dry = fit(ACCUMULATING, "--capture", "dry")
    _, executed = fit(ACCUMULATING, "--capture", "executed")
    assert (dry["capture"], executed["capture"]) == ("dry", "executed")
    (chip,) = dry["chips"]
    assert chip["graphs"] == executed["chips"][0]["graphs"]
    assert (chip["weight_bytes"], chip["optimizer_bytes"]) == (4 * MIB, 8 * MIB)
    outside = {graph["name"]: graph["outside_bytes"] // MIB for graph in chip["graphs"]}
    assert outside["training step"] == 8
    assert outside["micro-batch"] >= 8 + 8


def test_a_model_far_beyond_this_machine_is_built_read_saved_and_sized(fit, tmp_path):
    code, result = fit(
        """\
        import copy, resource
        model = nn.Sequential(*(nn.Linear(2**15, 2**15, bias=False) for _ in range(6)))
        model.load_state_dict(copy.deepcopy(model).state_dict())
        model.to(torch.bfloat16).to("xla")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        while True:
            labels = torch.tensor([3, 0, 5] * 100).to("xla")
            assert (labels != 0).sum().item() == 200
            loss = model(torch.ones(300, 2**15).bfloat16().to("xla")).float().square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            torch_xla.sync()
            assert torch.isfinite(loss) and not torch.isnan(loss).any()
            print(1 / loss.item(), loss.tolist(), loss.detach().cpu().numpy(), torch.unique(loss))
            torch.save(model.state_dict(), "model.pt")
            assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2 << 20
        """,
        *("--chip", "v5e,v5p", "--capture", "dry"),
    )
    assert result["obstacle"] is None
    small, large = result["chips"]
    assert (code, result["notes"]) == (0, [])
    assert (small["verdict"], small["fits"], large["fits"]) == ("too-big", False, True)
    assert (small["weight_bytes"], small["optimizer_bytes"]) == (12 * GIB, 12 * GIB)
    # With the old weights and momentum not given up to the new ones, it would be twice as much.
    assert 24 * GIB < large["hbm_bytes"] < 37 * GIB
    advice = " ".join(small["advice"])
    assert "Not a smaller batch" in advice
    assert "it fits a v5p" in advice
    assert not (tmp_path / "model.pt").exists()


def test_long_loops_are_cut_short_and_buffers_have_their_lines(fit, tmp_path):
    code, result = fit(
        """\
        model = nn.Sequential(nn.Linear(64, 4096), nn.Linear(4096, 64)).to("xla")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        def run(rows):
            hidden = model[0](torch.ones(rows, 64).to("xla")).tanh()
            return model[1](hidden).square().mean()
        for step in range(1_000_000):
            for micro_step in range(1000):
                run(20_000).backward()
                torch_xla.sync()
            optimizer.step()
            optimizer.zero_grad()
            torch_xla.sync()
        with torch.no_grad():
            for batch in range(1_000_000):
                print(run(100).item())
        """
    )
    (chip,) = result["chips"]
    assert code == 0
    names = {graph["name"] for graph in chip["graphs"]}
    assert names == {"micro-batch", "update", "evaluation, for a read"}
    largest = chip["buffers"][0]
    assert largest["shape"].endswith("[20000,4096]")
    assert (largest["path"], largest["line"]) == ("train.py", line_of(tmp_path, "tanh"))


def test_a_script_written_for_a_tpu_has_its_step_in_one_graph(fit):
    _, result = fit(
        """\
        import torch_xla.core.xla_model as xm
        from torch_xla.distributed.parallel_loader import MpDeviceLoader
        def main(index):
            grow = [nn.Upsample(scale_factor=2, mode=mode) for mode in ("nearest", "bilinear")]
            model = nn.Sequential(nn.Conv2d(3, 8, 3), *grow).to("xla")
            optimizer = torch.optim.Adam(model.parameters())
            batches = torch.utils.data.DataLoader(torch.ones(640, 3, 32, 24), 64)
            for images in MpDeviceLoader(batches, torch_xla.device()):
                optimizer.zero_grad()
                model(images).square().mean().backward()
                xm.optimizer_step(optimizer)
            assert xm.mesh_reduce("count", 7, sum) == 7
        torch_xla.launch(main)
        """,
        *("--capture", "dry"),
    )
    assert (result["obstacle"], result["notes"]) == (None, [])
    assert [graph["name"] for graph in result["chips"][0]["graphs"]] == ["training step"]


def test_the_steps_are_executed_if_a_made_up_value_stops_the_script(fit):
    code, result = fit(
        """\
        model = nn.Linear(512, 512).to("xla")
        for step in range(5):
            model(torch.ones(8, 512).to("xla")).sum().backward()
            torch_xla.sync()
            assert model.bias.grad[0].item() == 8 * (step + 1)
        """
    )
    assert (code, result["capture"]) == (0, "executed")
    assert "AssertionError" in result["notes"][0]


def test_a_script_that_is_not_ported_is_inconclusive(fit):
    code, result = fit(
        """\
        model = nn.Linear(4, 4)
        while True:
            model(torch.ones(4)).sum().backward()
        """
    )
    assert (code, result["chips"]) == (3, [])
    assert "tpuport port" in result["obstacle"]["next_step"]


def test_a_jax_step_needs_what_jax_itself_says(fit, tmp_path, jax_python):
    (tmp_path / "tpuport.toml").write_text("prices.v5e.spot = 3.6")
    code, result = fit(JAX_STEP, "--time")
    (library,) = jax_python.parent.parent.glob("share/libtpu-*/libtpu/libtpu.so")
    settings = {
        "JAX_PLATFORMS": "cpu",
        "TPU_LIBRARY_PATH": str(library),
        "TPU_ACCELERATOR_TYPE": "v5litepod-1",
        "TPU_WORKER_HOSTNAMES": "localhost",
        "TPU_WORKER_ID": "0",
        "TPU_LOG_DIR": str(tmp_path / "logs"),
        "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
    }
    own = subprocess.check_output(
        [jax_python, "-c", JAX_OWN_ANALYSIS], cwd=tmp_path, env={**os.environ, **settings}
    )
    (chip,) = result["chips"]
    assert code == 0
    assert chip["hbm_bytes"] == pytest.approx(json.loads(own), rel=0.01)
    assert (chip["weight_bytes"], chip["optimizer_bytes"] // MIB) == (4 * MIB, 8)
    assert line_of(tmp_path, "jnp.tanh") in [buffers["line"] for buffers in chip["buffers"]]

    time = chip["time"]
    # Two products of 65536 x 1024 x 1024, at 197 teraflops.
    assert time["compute_seconds"] == pytest.approx(2 * 2 * 2**36 / 197e12, rel=0.05)
    assert time["compute_seconds"] < time["step_seconds"] < 10 * time["compute_seconds"]
    spot = next(cost for cost in time["costs"] if cost["provisioning"] == "spot")
    assert spot["usd_per_1000_steps"] == pytest.approx(time["step_seconds"])


def test_search_ends_between_a_value_that_fits_and_the_next(fit):
    code, result = fit(JAX_STEP, "--search=--thousands", arguments=("--thousands", "1024"))
    (chip,) = result["chips"]
    largest = chip["search"]["largest"]
    verdicts = {trial["value"]: trial["verdict"] for trial in chip["search"]["trials"]}
    assert (code, chip["fits"], verdicts[largest + 1]) == (0, True, "too-big")
    assert 0.95 * chip["usable_bytes"] < chip["hbm_bytes"] <= chip["usable_bytes"]


def test_a_token_in_the_script_s_error_is_masked(fit):
    token = "hf_" + "a1B2c3D4" * 5
    _, result = fit(f"raise ValueError('bad login: {token}')\nimport jax")
    assert "bad login" in result["obstacle"]["cause"]
    assert token not in str(result)


def test_a_refused_operation_has_its_line(fit, tmp_path):
    code, result = fit(
        """\
        import jax, jax.numpy as jnp
        jax.config.update("jax_enable_x64", True)
        @jax.jit
        def spectrum(x):
            return jnp.fft.fft(2 * x)
        @jax.jit
        def paths(x):
            return (x + 1) @ x
        spectrum(jnp.ones(128, jnp.complex128))
        paths(jnp.ones((128, 128), jnp.int64))
        """
    )
    (chip,) = result["chips"]
    assert (code, chip["verdict"], chip["fits"]) == (1, "refused", False)
    lines = {refusal["line"] for refusal in chip["refusals"]}
    assert lines == {line_of(tmp_path, "fft"), line_of(tmp_path, "@ x")}


def test_no_time_is_given_for_a_loop_and_answers_are_cached(fit, tmp_path):
    source = """\
        import jax, jax.numpy as jnp
        @jax.jit
        def power(x):
            return jax.lax.fori_loop(0, 100, lambda _, y: y @ x, x)
        for _ in range(3):
            power(jnp.ones((512, 512)))
        """
    cache = {"TPUPORT_CACHE_DIR": str(tmp_path / "cache")}
    _, first = fit(source, "--time", env=cache)
    assert first["chips"][0]["time"] is None
    assert "loop" in first["chips"][0]["why_no_time"]

    (entry,) = (tmp_path / "cache/fit").rglob("*.json")
    entry.write_text(json.dumps({**json.loads(entry.read_text()), "bytes": 20 * GIB}))
    assert fit(source, env=cache)[1]["chips"][0]["verdict"] == "too-big"


def test_a_compiler_that_dies_leaves_a_message_and_no_files(fit, tmp_path):
    (tmp_path / "tmp").mkdir()
    code, result = fit(
        JAX_STEP, env={"LIBTPU_INIT_ARGS": "--no_such_flag=1", "TMPDIR": str(tmp_path / "tmp")}
    )
    (chip,) = result["chips"]
    assert (code, chip["verdict"], chip["hbm_bytes"]) == (3, "unknown", None)
    assert "no_such_flag" in chip["failure"]
    assert list((tmp_path / "tmp").iterdir()) == []


def test_a_script_that_never_steps_runs_out_of_time(fit):
    code, result = fit("import jax, time; time.sleep(600)", "--time-limit", "1")
    assert code == 3
    assert "time ran out" in result["obstacle"]["cause"]


def test_a_library_that_is_not_libtpu_is_an_error(fit, tmp_path):
    for library, cause in {"absent.so": "not a file", "train.py": "cannot compile"}.items():
        code, result = fit(JAX_STEP, env={"TPUPORT_LIBTPU": str(tmp_path / library)})
        assert code == 2
        assert cause in result["error"]["cause"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--fsdp", "train.py"], "over several chips"),
        (["--chip", "v9", "train.py"], "no TPU chip"),
        (["--search=a b", "train.py"], "--search"),
        (["--time-limit", "0", "train.py"], "--time-limit"),
        (["--dtype", "float32", "train.py"], "need --model"),
        (["--model", ".", "train.py"], "no script"),
        ([], "no script or model"),
    ],
)
def test_bad_usage_is_refused(tpuport, tmp_path, arguments, cause):
    (tmp_path / "train.py").touch()
    code, result = tpuport.json("fit", *arguments)
    assert code == 2
    assert cause in result["error"]["cause"]
