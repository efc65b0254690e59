"""What a dry run records of a ported script. Unlike `fit`, it needs no TPU compiler."""

import json
import os
import subprocess
import sys

CAPTURE = """
import runpy, sys
from tpuport.probe import imports
from tpuport.probe.capture import install
from tpuport.probe.trace import Trace
from types import SimpleNamespace

imports.install()
plan = SimpleNamespace(folder=".", record="dry", framework="torch_xla", batches=0)
plan.torch_xla, plan.on_tpu, plan.chips = "real", False, 1
install(plan, Trace("trace.jsonl"))
runpy.run_path("train.py", run_name="__main__")
"""
SCRIPT = """
import torch
from tpuport import anydevice

model = torch.nn.Linear(2048, 2048).to(anydevice.device())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(3):
    lengths = torch.tensor([3, 7]).to(anydevice.device())
    scores = model(torch.ones(2, 2048).to(anydevice.device()))
    loss = -torch.distributions.Categorical(logits=scores).log_prob(lengths).sum()
    assert (lengths + 1).max().item() == 8 and not loss.isnan()
    loss.backward()
    optimizer.step()
    anydevice.end_step()
"""


def test_a_read_in_mid_step_gives_two_graphs_and_a_small_value_is_true(tmp_path, repository):
    (tmp_path / "train.py").write_text(SCRIPT)
    variables = {"TPUPORT_DEVICE": "xla", "PYTHONPATH": str(repository / "python")}
    result = subprocess.run(
        [sys.executable, "-c", CAPTURE],
        cwd=tmp_path,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr

    events = map(json.loads, (tmp_path / "trace.jsonl").read_text().splitlines())
    executions = [event for event in events if event["event"] == "execution"]
    assert [event["name"] for event in executions] == ["barrier"] * 9
    forward, test, update = (event["value"] for event in executions[-3:])
    assert test < forward < update
