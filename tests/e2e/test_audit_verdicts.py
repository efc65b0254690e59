"""The verdict for each kind of workload, and for projects that mix them."""

import json

import pytest

TRAIN = """\
import torch
model = torch.nn.Linear(2, 2).cuda()
for step in range(9):
    model(torch.ones(2).cuda()).sum().backward()
"""
EXTENSION_SETUP = """\
from torch.utils.cpp_extension import CUDAExtension
setup(ext_modules=[CUDAExtension("ops._C", ["ops/scan.cu"])])
"""


def script(imports):
    return {"run.py": f"{imports}\nmain()\n"}


def notebook(code, language="python"):
    cell = {"cell_type": "code", "source": code.splitlines(True), "metadata": {}, "outputs": []}
    metadata = {"kernelspec": {"language": language}}
    return json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": [cell]})


JAX = ["jax", "flax", "equinox", "diffrax", "numpyro", "blackjax", "haiku"]
TORCH = ["torch", "torchvision", "timm", "esm", "lightning", "transformers", "accelerate", "peft"]
KERNELS = {
    "triton": "Pallas",
    "flash_attn": "scaled_dot_product_attention",
    "xformers": "scaled_dot_product_attention",
    "bitsandbytes": "bfloat16",
    "apex": "bfloat16",
    "deepspeed": "SPMD",
    "cupy": "keep this work on GPUs",
    "cuequivariance_torch": "e3nn",
}

# The files, the verdict, and words of the evidence or its advice.
WORKLOADS = [
    *[(script(f"import {name}"), "native", "JAX") for name in JAX],
    (script("import keras"), "native", "KERAS_BACKEND=jax"),
    ({"fit.R": "library(keras3)\n"}, "native", "use_backend"),
    ({"fit.ipynb": notebook("library(keras3)", "R")}, "native", "use_backend"),
    (script("from alphafold.model import model\nimport tensorflow"), "native", "relaxation"),
    ({"fold.sh": "colabfold_batch in.fasta out\n"}, "native", "relaxation"),
    (script("import jax\nfrom alphafold3.model import model"), "no", "AlphaFold3"),
    ({"train.jl": "using Flux, CUDA\n"}, "port", "Reactant.jl"),
    *[(script(f"import {name}"), "port", "PyTorch") for name in TORCH],
    (script("from vllm import LLM"), "port", "vllm-tpu"),
    (script("import tensorflow as tf"), "port", "TPUStrategy"),
    *[
        ({"a.py": f"import {name}\n{TRAIN}"}, "fallback", advice)
        for name, advice in KERNELS.items()
    ],
    ({"scan.cu": "__global__ void scan() {}\n"}, "fallback", "CUDA source"),
    (
        script("from torch.utils.cpp_extension import load as jit\njit('a', [])"),
        "fallback",
        "extension",
    ),
    (
        {"setup.py": EXTENSION_SETUP, "a.py": f"from ops import _C\n{TRAIN}"},
        "fallback",
        "extension",
    ),
    ({"a.py": f"{TRAIN}load(load_in_4bit=True)\n"}, "fallback", "bitsandbytes"),
    ({"a.py": f"from numba import cuda\n{TRAIN}"}, "fallback", "numba.cuda"),
    ({"md.mdp": "integrator = md\n"}, "no", "jax-md"),
    ({"job.slurm": "#SBATCH -N1\nsrun /opt/bin/gmx_mpi mdrun\n"}, "no", "GROMACS"),
    ({"md.ipynb": notebook("x = 1\n!gmx mdrun")}, "no", "GROMACS"),
    ({"in.melt": "units lj\npair_style lj/cut 2.5\n"}, "no", "LAMMPS"),
    ({"heat.in": "heating\n &cntrl\n imin=0 /\n"}, "no", "Amber"),
    ({"eq.conf": "paraTypeCharmm on\n"}, "no", "NAMD"),
    ({"h2o.inp": "&force_eval\n&END\n"}, "no", "CP2K"),
    ({"tleap.in": "source leaprc.protein.ff19SB\n"}, "no", "Amber"),
    ({"scf.in": "&system\n  ibrav=2, ecutwfc=18 /\n"}, "no", "Quantum ESPRESSO"),
    ({"system/controlDict": "FoamFile\n{}\n"}, "no", "OpenFOAM"),
    ({"wing.cfg": "SOLVER= EULER\n"}, "no", "SU2"),
    (script("import torch\ntorch.set_default_dtype(torch.float64)"), "no", "float64"),
    (
        script("import jax.numpy as jnp\njnp.linalg.solve(a.astype(jnp.float64), b)"),
        "no",
        "float64",
    ),
    (
        script(
            "import torch\ntorch.set_default_dtype(torch.float64)\ntorch.optim.LBFGS([shape])\n"
            "torch.linalg.solve(stiffness, torch.nn.functional.normalize(load))"
        ),
        "no",
        "float64",
    ),
    ({"a.cpp": "#include <hip/hip_runtime.h>\n__global__ void f() {}\n"}, "no", "HIP"),
    ({"a.cl": "__kernel void f() {}\n"}, "no", "OpenCL"),
    ({"a.cpp": "#include <sycl/sycl.hpp>\n"}, "no", "SYCL"),
    ({"a.cpp": "#include <Kokkos_Core.hpp>\n"}, "no", "Kokkos"),
    (script("import xgboost, torch"), "no", "XGBoost"),
    (script("import lightgbm"), "no", "LightGBM"),
    (script("import numba\nnumba.cuda.jit(f)"), "no", "jax.vmap"),
    ({"requirements.txt": "flax\n"}, "native", "JAX"),
]

GUARDS = [
    "try:\n    import apex\nexcept ImportError:\n    apex = None\n",
    "if args.flash:\n    import flash_attn\n",
    "def fast_path():\n    import triton\n",
    "with contextlib.suppress(ImportError):\n    import xformers\n",
    "if args.fast:\n    import kernels\n",
]

MIXTURES = [
    *[({"train.py": guard + TRAIN, "kernels.py": "import triton\n"}, "port") for guard in GUARDS],
    ({"train.py": f"try:\n    import apex\nexcept ImportError:\n    raise\n{TRAIN}"}, "fallback"),
    ({"train.py": f"def main():\n    import deepspeed\n{TRAIN}main()\n"}, "fallback"),
    (
        {
            "train.py": f"import ops.norm\n{TRAIN}",
            "ops/__init__.py": "import triton\n",
            "ops/norm.py": "",
        },
        "fallback",
    ),
    ({"train.py": f"import apex\n{TRAIN}", "apex.py": "height = 3\n"}, "port"),
    ({"src/train.py": TRAIN, "baselines/trees.py": "import xgboost\nmodel.fit(x)\n"}, "port"),
    ({"train.py": TRAIN, "bench_flash.py": f"import flash_attn\n{TRAIN}"}, "port"),
    ({"train.py": f"import xgboost\ntorch.set_default_dtype(torch.float64)\n{TRAIN}"}, "port"),
    (script("import torch\ntorch.set_default_dtype(torch.double)\ntorch.optim.SGD([w])"), "port"),
    ({"train.py": TRAIN, "requirements.txt": "flash-attn\n"}, "port"),
    (script("import jax, tensorflow\nfrom torch.utils.data import DataLoader"), "native"),
    ({"model/main.py": "import jax, optax\nmain()\n", "demo.ipynb": notebook(TRAIN)}, "native"),
    ({"predict.py": "import timm\nmain()\n", "csrc/rocm.hip": "", "csrc/scan.cu": ""}, "port"),
    ({"old.py": "from numba import cuda\nprint 'Python 2'\n"}, "no"),
    ({"draft.ipynb": notebook("import flax\nx = (")}, "native"),
    ({}, None),
    (script("import numpy  # import torch"), None),
    ({"notes.sh": "echo run gmx mdrun\n# lmp -in x\n", "site.conf": "timestep 3\n"}, None),
]


@pytest.mark.parametrize(("files", "verdict", "words"), WORKLOADS)
def test_workload(audit, files, verdict, words):
    document = audit(files)
    assert document["verdict"] == verdict
    assert words in json.dumps(document["evidence"])


@pytest.mark.parametrize(("files", "verdict"), MIXTURES)
def test_mixture(audit, files, verdict):
    assert audit(files)["verdict"] == verdict


def test_each_entry_has_its_own_verdict_with_the_line_that_decides_it(audit):
    files = {
        "train.py": TRAIN,
        "extra/fast.py": "import ops\nops.run()\n",
        "ops.py": "\nimport triton\n",
    }
    entries = {entry["path"]: entry for entry in audit(files)["entries"]}
    assert {path: entry["verdict"] for path, entry in entries.items()} == {
        "train.py": "port",
        "extra/fast.py": "fallback",
    }
    decisive = entries["extra/fast.py"]["evidence"][0]
    assert (decisive["path"], decisive["line"]) == ("ops.py", 2)


@pytest.mark.parametrize(
    ("name", "text", "code", "line"),
    [
        (
            "a.py",
            "import keras, tensorflow as T\nT.data.Dataset.range(3)\nT.square(x)\n",
            "WRK004",
            3,
        ),
        ("a.py", "import cupy\nmain()\n", "PKG002", 1),
        ("a.py", "from flash_attn import (\n    flash_attn_varlen_func,\n)\nmain()\n", "PKG002", 2),
        ("a.R", "library(keras3)\ntf$square(x)\n# tf$abs(x)\nuse_backend('jax')", "WRK004", 2),
        ("a.jl", "using CUDA\n@cuda threads=8 add!(y)\n", "WRK001", 2),
        ("a.yaml", "load_in_8bit: false\nmodel:\n  load_in_4bit: True\n", "WRK003", 3),
        ("a.sh", "python a.py \\\n  --deepspeed zero3.json\n", "WRK003", 2),
        ("a.ipynb", notebook("x = 1\n%pip install -q flash-attn"), "DEP003", 2),
        ("requirements.txt", "torch==2.5.1\ntorch_xla~=2.9.0\n", "DEP001", 2),
        ("requirements.txt", "torch>=2\ntorch_xla\n", "DEP001", 2),
        ("requirements.txt", "torch==2.9.1\ntorch_xla[tpu]\njax[tpu]\n", "DEP002", 3),
    ],
)
def test_the_one_obstacle_is_named(audit, name, text, code, line):
    findings = audit({name: text})["findings"]
    assert [(found["code"], found["line"]) for found in findings] == [(code, line)]


def test_separate_extras_do_not_clash(audit):
    extras = "xla = ['torch==2.9.0', 'torch_xla==2.9.0']\njax = ['jax[tpu]']\ngpu = ['triton']\n"
    assert audit({"pyproject.toml": f"[project.optional-dependencies]\n{extras}"})["findings"] == []
