import shutil
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture
def port(tpuport, tmp_path):
    """Copies scripts to the test's folder, with some text replaced, and ports them."""

    def run(*names, edits=()):
        for name in names:
            path = Path(shutil.copy(SCRIPTS / name, tmp_path))
            for old, new in edits:
                assert old in path.read_text()
                path.write_text(path.read_text().replace(old, new))
        assert tpuport("port").returncode == 0

    return run


@pytest.fixture
def here(tpuport, xla_python):
    def run(*line, device="xla", **variables):
        environment = {"TPUPORT_DEVICE": device, **variables}
        return tpuport("run", "--here", "--python", xla_python, *line, env=environment)

    return run


@pytest.fixture
def verify(tpuport, xla_python):
    """Ranks that hang must not hold the tests up for long."""
    options = ("--python", xla_python, "--time-limit", 240)
    return lambda *line: tpuport.json("verify", *options, *line)[1]
