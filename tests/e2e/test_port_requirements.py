"""The requirements file that `port` writes for a TPU machine."""

import pytest

SCRIPT = "import torch\nx = torch.ones(1).cuda()\n"
DECLARED = "torch==2.1.0+cu118\nflash-attn>=2\nnumpy<3\n"


def test_it_leaves_out_what_needs_cuda_and_the_original_stays(tpuport, write_files, tmp_path):
    write_files({"main.py": SCRIPT, "requirements.txt": DECLARED})
    assert "--- /dev/null\n+++ b/requirements-tpu.txt" in tpuport("port", "--diff").stdout

    assert tpuport("port").returncode == 0

    lines = (tmp_path / "requirements-tpu.txt").read_text().splitlines()
    packages = [line for line in lines if not line.startswith("#")]
    assert packages == ["numpy<3", "setuptools", "torch-xla[tpu]==2.9.0", "torch==2.9.0"]
    assert "# flash-attn>=2: left out: it needs CUDA" in lines
    assert (tmp_path / "requirements.txt").read_text() == DECLARED
    tpuport("port", "--undo")
    assert not (tmp_path / "requirements-tpu.txt").exists()


@pytest.mark.parametrize(
    "files",
    [{}, {"requirements.txt": "torch>=2\nnumpy\n"}, {"pyproject.toml": "[project]\nname='a'\n"}],
)
def test_none_is_written_if_nothing_is_in_the_way(tpuport, write_files, tmp_path, files):
    write_files({"main.py": SCRIPT, **files})
    assert tpuport("port").returncode == 0
    assert not (tmp_path / "requirements-tpu.txt").exists()


def test_the_user_s_own_is_kept(tpuport, write_files, tmp_path):
    write_files({"main.py": SCRIPT, "requirements.txt": DECLARED, "requirements-tpu.txt": "mine\n"})
    assert tpuport("port").returncode == 0
    assert (tmp_path / "requirements-tpu.txt").read_text() == "mine\n"
