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


def planned(tpuport):
    """The packages of `env`, which must be `run`'s too, and the plan's warnings."""
    here = tpuport.json("env", "--dry-run", "--tpu")[1]["packages"]
    _, plan = tpuport.json("run", "--dry-run", "main.py")
    assert plan["packages"] == [*here, "tpu-info"]
    return here, str(plan["warnings"])


def test_an_unedited_one_never_goes_stale(tpuport, write_files, tmp_path):
    write_files({"main.py": SCRIPT, "requirements.txt": DECLARED})
    tpuport("port")
    write_files({"requirements.txt": DECLARED + "rdkit\n"})
    packages, warnings = planned(tpuport)
    assert "rdkit" in packages
    assert "out of date, and lacks rdkit" in warnings

    assert "requirements-tpu.txt" in tpuport("port").stdout
    assert "\nrdkit\n" in (tmp_path / "requirements-tpu.txt").read_text()
    assert "out of date" not in planned(tpuport)[1]
    assert "Nothing to change" in tpuport("port").stdout


def test_an_edited_one_counts_and_what_it_lacks_is_named(tpuport, write_files, tmp_path):
    write_files({"main.py": SCRIPT, "requirements.txt": DECLARED})
    tpuport("port")
    edited = (tmp_path / "requirements-tpu.txt").read_text() + "einops\n"
    write_files({"requirements-tpu.txt": edited, "requirements.txt": DECLARED + "rdkit\n"})
    packages, warnings = planned(tpuport)
    assert ("einops" in packages, "rdkit" in packages) == (True, False)
    assert "rdkit: left out (requirements.txt:4)" in warnings
    assert "lacks rdkit" in tpuport("port").stdout
    assert (tmp_path / "requirements-tpu.txt").read_text() == edited


def test_a_freeze_from_conda_is_installed_by_name(tpuport, write_files, tmp_path):
    frozen = "".join(f"{name} @ file:///croot/{name}_169/work\n" for name in ("numpy", "mkl-fft"))
    write_files({"main.py": SCRIPT, "requirements.txt": frozen})
    for _ in range(2):
        packages, warnings = planned(tpuport)
        assert packages == ["numpy", "setuptools", "torch-xla[tpu]==2.9.0", "torch==2.9.0"]
        assert "installed as numpy" in warnings
        assert "a conda package" in warnings
        tpuport("port")
    lines = (tmp_path / "requirements-tpu.txt").read_text().splitlines()
    assert [line for line in lines if not line.startswith("#")] == packages


def test_it_has_no_credential_and_no_private_name_for_the_public_index(
    tpuport, write_files, tmp_path
):
    password = "q7Rw2Lk9"
    manifest = f"""[project]
dependencies = ["flash-attn", "lab-utils", "tool @ git+https://me:{password}@example.com/a/tool"]
[tool.uv]
index = [{{ name = "lab", url = "https://example.com/simple", explicit = true }}]
sources.lab-utils.index = "lab"
"""
    write_files({"main.py": SCRIPT, "pyproject.toml": manifest})
    tpuport("port")
    lines = (tmp_path / "requirements-tpu.txt").read_text().splitlines()
    assert "tool @ git+https://example.com/a/tool" in lines
    assert "# lab-utils: install it by itself, from https://example.com/simple" in lines
