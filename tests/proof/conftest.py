from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture
def script():
    return lambda name: (SCRIPTS / f"{name}.py").read_text()


@pytest.fixture
def prove(tpuport, xla_python, jax_python, script, write_files):
    """Ports a script of scripts/, and gives the result of verifying it."""

    def run(name, *options, port=()):
        write_files({"train.py": script(name)})
        tpuport("port", *port)
        python = jax_python if "import jax" in script(name) else xla_python
        return tpuport.json("verify", "--python", python, *options, "train.py")[1]

    return run
