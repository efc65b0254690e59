"""Has uv resolve the environment that `run` plans for each stack. It needs a package index.

    python bench/resolve_stacks.py build/tpuport

Each project asks for what one written for GPUs would. Nothing is installed.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

TORCH = "torch==2.1.0+cu118\ntorchvision==0.16.0\ntorchaudio\ntransformers\nflash-attn\n"
#: A title, main.py, requirements.txt, and what follows `tpuport run --dry-run`.
PROJECTS = [
    ("torch_xla", "import torch.nn", TORCH, "main.py"),
    ("TorchTPU", "import torch.nn", TORCH, "--stack torch_tpu main.py"),
    ("JAX", "import flax", "jax[cuda12]\nflax\noptax\n", "main.py"),
    ("JAX 0.4", "import jax", "jax[cuda12]==0.4.26\njaxlib==0.4.26\n", "main.py"),
    ("JAX 0.5", "import jax", "jax[cuda12]==0.5.3\n", "main.py"),
    ("Keras", "import keras", "tensorflow[and-cuda]\n", "main.py"),
    ("vLLM", "import vllm", "vllm==0.6.3\ntorch==2.4.0\ntransformers==4.45.2\n", "main.py"),
    ("vllm serve", "", "", "vllm serve Qwen/Qwen3-8B"),
    ("ColabFold", "", "", "colabfold_batch in.fasta out --amber"),
]
SHOWN = re.compile(r"(torch|torch-xla|torch-tpu|jax|keras|vllm-tpu|colabfold|openmm|libtpu)==.*")


def resolve(binary: Path, folder: Path, line: str) -> str:
    words = [str(binary), "run", "--dry-run", "--output-format", "json", *line.split()]
    plan = json.loads(subprocess.check_output(words, cwd=folder))
    (folder / "constraints.txt").write_text("\n".join(plan["constraints"]))
    target = ["--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_35"]
    resolved = subprocess.check_output(
        ["uv", "pip", "compile", "-q", "--no-annotate", *target, "-c", "constraints.txt", "-"],
        input="\n".join(plan["packages"]),
        cwd=folder,
        text=True,
    )
    return ", ".join(filter(SHOWN.fullmatch, resolved.splitlines()))


def main(binary: Path) -> int:
    failures = 0
    for title, script, requirements, line in PROJECTS:
        with tempfile.TemporaryDirectory() as name:
            Path(name, "main.py").write_text(script)
            Path(name, "requirements.txt").write_text(requirements)
            try:
                print(f"{title:12}", resolve(binary, Path(name), line), flush=True)
            except subprocess.CalledProcessError:
                print(f"{title:12} does not resolve", flush=True)
                failures += 1
    return failures


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
