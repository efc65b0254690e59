"""Who opens the TPU when a script starts other processes, and batches that chips cannot share."""

import pytest

# A JAX plugin that stands in for libtpu, and like that refuses a second process.
ONE_OWNER = """\
import fcntl, os
def open_tpu():
    from jax._src import xla_bridge
    fcntl.lockf(os.open("tpu.lock", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.environ["HAS_TPU"] = str(os.getpid())
    return xla_bridge.make_cpu_client()
def initialize():
    from jax._src import xla_bridge
    xla_bridge._backend_factories["tpu"] = xla_bridge.BackendRegistration(open_tpu, 300)
"""

START = """\
import multiprocessing, os, sys, types
import jax.numpy as jnp
from tpuport import anydevice
anydevice.use_jax()
def work():
    return float(jnp.ones(3).sum()), os.environ.get("HAS_TPU") == str(os.getpid())
def load():
    sys.modules["torch.utils.data"] = types.SimpleNamespace(get_worker_info=object)
    return work()
"""

IN_A_POOL = """\
if __name__ == "__main__":
    with multiprocessing.get_context("{}").Pool(1) as pool:
        pool.apply(os.getpid)
        print({})
"""

UNEVEN = """\
import keras, numpy as np
keras.distribution.set_distribution(keras.distribution.DataParallel())
keras.utils.set_random_seed(0)
x = np.random.default_rng(0).normal(size=(204, 4)).astype("float32")
y = x.sum(1, keepdims=True)
layers = [keras.layers.BatchNormalization(), keras.layers.Dense(1)]
model = keras.Sequential([keras.Input((4,)), *layers])
model.compile(keras.optimizers.SGD(0.05), "mse", steps_per_execution={})
history = model.fit(x, y, batch_size=16, epochs=2, validation_data=(x[:21], y[:21]), verbose=0)
scores = model.predict(x, batch_size=16, verbose=0)
last = model.evaluate(x[:5], y[:5], verbose=0)
print(len(scores), *history.history["loss"], *history.history["val_loss"], *scores[-3:, 0], last)
"""


@pytest.fixture
def on_tpu(python, write_files):
    def run(script):
        write_files({"jax_plugins/one_owner.py": ONE_OWNER, "train.py": script})
        settings = {"TPUPORT_DEVICE": "xla", "PJRT_DEVICE": "TPU", "TPU_LIBRARY_PATH": "libtpu.so"}
        return python("train.py", JAX_PLATFORMS="", XDG_CACHE_HOME="cache", **settings)

    return run


def test_a_worker_makes_the_module_s_arrays_on_the_cpu(on_tpu):
    script = START + "MEAN = jnp.ones(3)\n" + IN_A_POOL.format("spawn", "work(), pool.apply(work)")
    assert on_tpu(script) == "(3.0, True) (3.0, False)\n"


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_pool_that_starts_first_leaves_the_tpu_to_the_script(on_tpu, method):
    script = START + IN_A_POOL.format(method, "work(), pool.apply(work)")
    assert on_tpu(script) == "(3.0, True) (3.0, False)\n"


def test_a_loader_s_worker_leaves_it_even_before_the_script_has_opened_it(on_tpu):
    script = START + IN_A_POOL.format("fork", "pool.apply(load), work()")
    assert on_tpu(script) == "(3.0, False) (3.0, True)\n"


def test_a_child_trains_on_the_tpu_if_its_parent_does_not(on_tpu):
    assert on_tpu(START + IN_A_POOL.format("spawn", "pool.apply(work)")) == "(3.0, True)\n"


def test_so_it_does_if_its_parent_keeps_to_the_cpu(on_tpu):
    on_cpu = (
        "if __name__ == '__main__':\n    sys.modules['jax'].config.update('jax_platforms', 'cpu')\n"
    )
    script = START + on_cpu + IN_A_POOL.format("spawn", "work(), pool.apply(work)")
    assert on_tpu(script) == "(3.0, False) (3.0, True)\n"


def test_a_program_that_knows_nothing_of_the_port_leaves_it_too(on_tpu):
    child = "import jax; print(jax.config.jax_platforms, jax.numpy.ones(3).sum())"
    script = START + f"work()\nimport subprocess\nsubprocess.run([sys.executable, '-c', {child!r}])"
    assert on_tpu(script) == "cpu 3.0\n"


@pytest.mark.parametrize("steps_per_execution", [1, 13])
def test_keras_gives_the_numbers_of_one_device_for_batches_that_eight_cannot_share(
    tpuport, python, write_files, steps_per_execution
):
    write_files({"train.py": UNEVEN.format(steps_per_execution)})
    original = python("train.py", KERAS_BACKEND="jax").split()
    assert tpuport("port").returncode == 0

    ported = python("train.py", TPUPORT_DEVICE="xla", JAX_NUM_CPU_DEVICES="8").split()

    assert ported[0] == "204", " ".join(ported)
    assert list(map(float, ported)) == pytest.approx(list(map(float, original)), 1e-4)
