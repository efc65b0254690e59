"""The rewrites that no case needs, on XLA: `verify` holds losses and gradients to the CPU's."""

import os
import subprocess

import pytest

TRAINING = """\
import torch
from torch import nn
from tqdm import tqdm

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

def collate(rows):
    longest = max(len(row) for row in rows)
    words = torch.zeros(len(rows), longest, dtype=torch.long)
    mask = torch.zeros(len(rows), longest, dtype=torch.bool)
    for i, row in enumerate(rows):
        words[i, : len(row)], mask[i, : len(row)] = row, True
    return words, mask

rows = [torch.randint(9, (3 + i,)) for i in range(48)]
loader = torch.utils.data.DataLoader(rows, batch_size=2, collate_fn=collate)
mixing = torch.eye(2).to_sparse().to(device)
model = nn.Embedding(9, 4).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
total = 0
bar = tqdm(loader)
for words, mask in bar:
    pooled = (model(words.to(device)) * mask.to(device)[..., None]).sum(1)
    loss = (mixing @ pooled).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += loss.item()
    bar.set_description(f"{loss.item():.3f}")
    bar.set_postfix(total=total)
"""

EXTENSION = """\
import torch
from torch.utils.cpp_extension import load
from flash_attn import flash_attn_func
from apex.optimizers import FusedAdam

assert torch.cuda.is_available()
fused = load("fused", sources=["fused.cu"])

def activate(x):
    if x.device.type == "cpu":
        return x.tanh()
    return fused.tanh(x)

torch.manual_seed(0)
model = torch.nn.Linear(4, 4).cuda()
optimizer = FusedAdam(model.parameters(), lr=0.01)
for step in range(12):
    h = activate(model(torch.randn(2, 5, 2, 4).cuda()))
    optimizer.zero_grad()
    flash_attn_func(h, h, h, causal=True).square().mean().backward()
    optimizer.step()
"""

OLD_TORCH_XLA = """\
import os
import torch
import torch_xla.core.xla_model as xm

os.environ["XRT_TPU_CONFIG"] = "localservice;0;localhost:51011"
weight = torch.ones(2, device=xm.xla_device(), requires_grad=True)
(3 * weight).sum().backward()
xm.mark_step()
print(xm.xrt_world_size(), xm.get_ordinal(), weight.grad.tolist())
"""


@pytest.mark.parametrize(
    ("script", "rules"),
    [
        (TRAINING, {"SHP008", "OPS002", "STP003", "STP008"}),
        (EXTENSION, {"PKG001", "PKG003", "DEV002"}),
    ],
    ids=["training", "extension"],
)
def test_the_port_agrees_and_reads_nothing(tpuport, xla_python, write_files, script, rules):
    write_files({"main.py": script})

    code, result = tpuport.json(
        "port", "--unsafe-fixes", "--verify", "--python", xla_python, "main.py"
    )

    assert (code, len(result["rounds"])) == (0, 1), str(result["verify"]["findings"])
    assert rules <= {fixed["code"] for fixed in result["fixed"]}
    assert result["verify"]["per_step"] == {"executions": 1, "transfers": 0, "fallbacks": 0}


def test_old_torch_xla_code_runs_again(tpuport, xla_python, write_files, tmp_path):
    write_files({"main.py": OLD_TORCH_XLA})
    assert tpuport("port").returncode == 0

    run = subprocess.run(
        [xla_python, "-W", "error:Use torch_xla", "main.py"],
        cwd=tmp_path,
        env={**os.environ, "TPUPORT_DEVICE": "xla"},
        capture_output=True,
        text=True,
        check=False,
    )

    assert run.stdout == "1 0 [3.0, 3.0]\n", run.stderr
