"""Ported vLLM programs: on a GPU they do what they did, and on a TPU they get other options."""

import os
import subprocess
import sys

import pytest

SERVE = """#!/bin/sh
set -eu
vllm() { printf '[%s]' "$@"; }
vllm serve "my model" --dtype=half \\
  --swap-space \\
  4 --enforce-eager --chat-template 'a b'
"""

CACHE = """ENV VLLM_XLA_CACHE_PATH=/var/cache/vllm-xla
RUN mkdir -p -m 1777 /var/cache/vllm-xla
VOLUME /var/cache/vllm-xla
"""


def output_of(*words, **variables):
    return subprocess.check_output(words, env={**os.environ, **variables}, text=True)


def test_a_server_line(tpuport, write_files, tmp_path):
    write_files({"serve.sh": SERVE})
    before = output_of("sh", tmp_path / "serve.sh")
    assert tpuport("port", "--unsafe-fixes").returncode == 0

    assert output_of("sh", tmp_path / "serve.sh", TPUPORT_DEVICE="") == before
    assert output_of("sh", tmp_path / "serve.sh", TPUPORT_DEVICE="tpu") == (
        "[serve][my model][--dtype][bfloat16][--chat-template][a b][--max-model-len][2048]"
    )
    tpuport("port", "--undo")
    assert (tmp_path / "serve.sh").read_text() == SERVE


def test_line_ends_are_kept_and_another_encoding_is_left_alone(tpuport, tmp_path):
    (tmp_path / "dos.sh").write_bytes(b"vllm serve m --swap-space 4\r\n")
    (tmp_path / "latin.sh").write_bytes(latin := b"vllm serve caf\xe9 --swap-space 4\n")
    _, result = tpuport.json("port", "--select", "SRV001")

    assert [(found["path"], found["fix"]) for found in result["findings"]] == [("latin.sh", None)]
    assert (tmp_path / "latin.sh").read_bytes() == latin
    ported = (tmp_path / "dos.sh").read_bytes()
    assert ported.count(b"\r\n") == ported.count(b"\n") > 1


def test_a_script(tpuport, write_files, tmp_path):
    write_files(
        {"app/main.py": "from vllm import LLM\nprint(LLM(model='m', dtype='half', swap_space=4))\n"}
    )
    assert tpuport("port", "--unsafe-fixes", "app").returncode == 0
    write_files({"site/vllm.py": "LLM = dict\n"})

    def arguments():
        return output_of(sys.executable, tmp_path / "app/main.py", PYTHONPATH=tmp_path / "site")

    assert (
        arguments() == "{'model': 'm', 'dtype': 'half', 'swap_space': 4, 'max_model_len': None}\n"
    )
    write_files({"site/tpu_inference.py": ""})
    assert arguments() == "{'model': 'm', 'dtype': 'bfloat16', 'max_model_len': 2048}\n"


@pytest.mark.parametrize(
    ("original", "twin"),
    [
        (
            "FROM vllm/vllm-openai:v0.6.3\n"
            'CMD ["--swap-space", "4", "--model", "m", "--dtype=half"]\n',
            f'FROM vllm/vllm-tpu:latest\n{CACHE}ENTRYPOINT ["vllm", "serve"]\n'
            'CMD ["--model", "m", "--dtype", "bfloat16", "--max-model-len", "2048"]\n',
        ),
        (
            "FROM python:3.10-slim AS app\nRUN pip install 'vllm>=0.6' ray\n"
            "CMD vllm serve m \\\n  --enforce-eager \\\n  --max-model-len 512\n",
            f"FROM python:3.12-slim AS app\n{CACHE}RUN pip install vllm-tpu==0.32.0 ray\n"
            "CMD vllm serve m \\\n  --max-model-len 512\n",
        ),
        (
            "FROM nvidia/cuda:12.4.0-base-ubuntu22.04\nCOPY requirements.txt .\n"
            "RUN pip install -r requirements.txt\n",
            f"FROM vllm/vllm-tpu:latest\n{CACHE}COPY requirements-tpu.txt .\n"
            "RUN pip install -r requirements-tpu.txt\n",
        ),
    ],
)
def test_a_dockerfile_gets_a_twin(tpuport, write_files, tmp_path, original, twin):
    write_files({"Dockerfile": original, "requirements.txt": "vllm==0.6.3\ntorch==2.4.0\n"})
    assert tpuport("port", "--unsafe-fixes").returncode == 0

    assert (tmp_path / "Dockerfile").read_text() == original
    assert (tmp_path / "Dockerfile.tpu").read_text() == twin
    assert (tmp_path / "requirements-tpu.txt").read_text().endswith("\ntorch\nvllm-tpu==0.32.0\n")
    _, again = tpuport.json("port", "--unsafe-fixes")
    assert (again["files"], again["findings"]) == ([], [])
