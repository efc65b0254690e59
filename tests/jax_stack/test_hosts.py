"""Resuming on several hosts: two real JAX processes with two devices each, joined by gloo."""

import os
import signal
import socket
import subprocess
from typing import NamedTuple

import pytest

SAVED = {"TPUPORT_CHECKPOINT_DIR": "saved"}


class Ending(NamedTuple):
    code: int
    results: list
    errors: str


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def on_hosts(jax_python, tmp_path):
    """Runs a line on both hosts. With `as_slice` only the variables of `run` join them."""

    def run(*line, as_slice=False, **variables):
        address, processes = free_address(), []
        for host in ("0", "1"):
            own = {"COORDINATOR": address, "HOST": host, "TPUPORT_WORKER": str(1 - int(host))}
            if as_slice:
                own = {
                    "TPUPORT_COORDINATOR": address,
                    "TPUPORT_WORKER": host,
                    "TPUPORT_WORKERS": "2",
                }
            settings = {
                "TPUPORT_DEVICE": "xla",
                "JAX_NUM_CPU_DEVICES": "2",
                "JAX_COORDINATOR_BIND_ADDRESS": address,
            }
            processes.append(
                subprocess.Popen(
                    [jax_python, *line],
                    cwd=tmp_path,
                    env={**os.environ, **settings, **own, **variables},
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
        try:
            outputs = [process.communicate(timeout=150) for process in processes]
        finally:
            for process in processes:
                process.kill()
        return [
            Ending(process.returncode, [r for r in out.splitlines() if "result" in r], errors)
            for process, (out, errors) in zip(processes, outputs, strict=True)
        ]

    return run


@pytest.fixture
def port(tpuport, copy_script):
    def run(name, edits=None):
        copy_script(name, edits)
        assert tpuport("port").returncode == 0
        return name

    return run


def results(endings):
    assert [ending.code for ending in endings] == [0, 0], [ending.errors for ending in endings]
    return [ending.results for ending in endings]


def assert_all_saved(endings):
    for ending in endings:
        assert "SIGTERM: saved" in ending.errors, ending.errors
        assert ending.code == -signal.SIGTERM, ending.errors


def take_logs(folder):
    logs = [(folder / f"log-{host}.txt") for host in (0, 1)]
    texts = [log.read_text() for log in logs]
    for log in logs:
        log.unlink()
    return texts


def test_a_signal_to_either_host_saves_both_and_each_resumes_its_own(
    on_hosts, port, python, tmp_path
):
    line = port("jax_hosts.py"), "3"
    whole, logs = results(on_hosts(*line)), take_logs(tmp_path)
    assert whole[0][1] == "result P(None, 'data') False True False"
    assert logs[0] != logs[1]

    assert_all_saved(on_hosts(*line, PREEMPT="1 3", **SAVED))
    assert [log.count("\n") for log in take_logs(tmp_path)] == [3, 3]
    assert_all_saved(on_hosts(*line, PREEMPT="0 6", **SAVED))
    resumed = on_hosts(*line, PREEMPT="0 5", **SAVED)  # a step that must not come again

    assert results(resumed) == whole
    assert not any("warning" in ending.errors or "hidden" in ending.errors for ending in resumed)
    assert take_logs(tmp_path) == logs
    assert results(on_hosts(*line, **SAVED)) == whole

    alone = {"JAX_NUM_CPU_DEVICES": "4", **SAVED}
    assert "is of 2 JAX processes and this run has 1" in python(*line, **alone)
    assert "split over other devices" in python(*line, TPUPORT_RESUME_ANYWAY="1", **alone)


def test_unseeded_hosts_keep_their_data_and_agree_without_the_service(on_hosts, port, tmp_path):
    # On the CPU only the service can join processes, so the script hides it once they have met.
    edits = {
        "    np.random.seed(host)\n": "    hide_service()\n",
        "size=(16, 4)).astype(np.float32)\n": (
            "size=(16, 4)).astype(np.float32)\n    print('result', data.sum(), flush=True)\n"
        ),
        "def main():": (
            "def hide_service():\n"
            "    state = jax._src.distributed.global_state\n"
            "    atexit.register(setattr, state, 'client', state.client)\n"
            "    state.client = None\n\n\n"
            "def main():"
        ),
        "import hashlib": "import atexit\nimport hashlib",
    }
    line = port("jax_hosts.py", edits), "2"
    first = results(on_hosts(*line, TPUPORT_SAVE_EVERY_MINUTES="0", **SAVED))
    logs = take_logs(tmp_path)
    assert first[0][0] != first[1][0]

    # One host has not written its part of the last checkpoint.
    max((tmp_path / "saved").glob("*.part-1-of-2.ckpt")).unlink()

    assert results(on_hosts(*line, **SAVED)) == first
    assert take_logs(tmp_path) == logs


def test_one_host_gives_an_array_the_sharding_that_training_gave_it(port, python):
    line = port("jax_hosts.py"), "1"
    settings = {"JAX_NUM_CPU_DEVICES": "4", **SAVED}
    first = python(*line, **settings)
    assert "result P(None, 'data') True True" in first
    assert python(*line, **settings) == first


def test_keras_names_a_batch_that_a_host_cannot_divide(on_hosts, port):
    script = port("keras_hosts.py", {"size=(32, 4)": "size=(11, 4)"})
    for ending in on_hosts(script, as_slice=True):
        assert "a batch of 3 rows cannot be divided among 2 devices. Give" in ending.errors


def test_keras_resumes_on_a_slice_that_it_never_joins_itself(on_hosts, port, tmp_path):
    script = port("keras_hosts.py")
    whole = results(on_hosts(script, as_slice=True))
    assert "False" in whole[0][0]
    assert whole[0] != whole[1]

    assert_all_saved(on_hosts(script, as_slice=True, PREEMPT="1 6", **SAVED))

    assert results(on_hosts(script, as_slice=True, PREEMPT="1 5", **SAVED)) == whole
