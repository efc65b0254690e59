"""Fixtures for the tests of JAX and Keras, which run in an environment without torch."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture
def copy_script(tmp_path):
    """Copies a script to the test's folder, with some pieces of its text replaced."""

    def copy(name, edits=None):
        text = (SCRIPTS / name).read_text()
        for old, new in (edits or {}).items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / name).write_text(text)
        return name

    return copy


@pytest.fixture
def verify(tpuport, jax_python):
    return lambda *line: tpuport.json("verify", "--python", jax_python, *line)[1]


@pytest.fixture
def python(jax_python, tmp_path, repository):
    """Runs Python with JAX in the test's folder, and gives what it printed."""

    def run(*arguments, **variables):
        settings = {
            "JAX_PLATFORMS": "cpu",
            "PYTHONPATH": str(repository / "python"),
        }
        done = subprocess.run(
            [jax_python, *arguments],
            cwd=tmp_path,
            env={**os.environ, **settings, **variables},
            capture_output=True,
            text=True,
            check=False,
            timeout=300,  # a pool starts a worker that fails again and again
        )
        return done.stdout if done.returncode == 0 else done.stderr

    return run
