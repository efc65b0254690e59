"""A quick slice of the sweep in compare.py, which `make bench` runs whole."""

import subprocess
from pathlib import Path

import pytest

COMPARE = Path(__file__).with_name("compare.py")


@pytest.mark.parametrize(("kind", "count"), [("cpu", 100), ("xla", 24), ("resumed", 16)])
def test_ports_of_generated_scripts_do_what_their_originals_do(binary, xla_python, kind, count):
    command = [xla_python, COMPARE, kind, "0", str(count), "--binary", binary]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.stdout.startswith(f"0 of {count} differ"), result.stdout + result.stderr
