import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
NO_GPU = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU")


@pytest.mark.parametrize(
    "suite", ["xla", "chips", "libraries", "host", pytest.param("cuda", marks=NO_GPU)]
)
def test_suite_passes_in_its_own_process(suite):
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(HERE / suite)],
        env={**os.environ, "ANYDEVICE_SUITE": suite},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
