"""With CUDA mapped to the CPU, the user's code meets what it would on a GPU."""

import os
import subprocess
import sys

SCRIPT = """
import copy, io, threading, types
import numpy as np, torch
from torch import nn
from tpuport.probe import gpu, imports

imports.install()
trace = types.SimpleNamespace(emit=lambda event, **fields: None)
gpu.install(types.SimpleNamespace(gpu="shown", framework="torch_xla", chips=1, spawns=False), trace)

assert torch.cuda.is_available() and torch.cuda.device_count() == 1
assert torch.accelerator.current_accelerator().type == "cuda"
assert torch._utils._get_available_device_type() is None  # a library finds none

# Where a tensor is.
host = torch.ones(3)
for there in (host.cuda(), host.to("cuda:0"), host.to(0), host.to(device=torch.device("cuda")),
              host.type(torch.cuda.FloatTensor), host.type("torch.cuda.FloatTensor"),
              host.type_as(host.cuda()), host.to(host.cuda()), torch.cuda.FloatTensor([1, 1, 1]),
              torch.as_tensor(host, device="cuda"), torch.as_tensor(host.numpy(), device="cuda"),
              torch.ones_like(host, device=0), copy.deepcopy(host.cuda()),
              host.pin_memory().cuda()):
    assert there.is_cuda and there.device == torch.device("cuda:0") and there.get_device() == 0
    assert there.type() == "torch.cuda.FloatTensor" and isinstance(there, torch.cuda.FloatTensor)
    assert there.cuda() is there and there.to(there.device) is there
    assert (there[1:] * 2).is_cuda and there.double().is_cuda and there.new_zeros(1).is_cuda
    # A move copies, in either direction.
    back = [there.cpu(), there.to("cpu"), there.type(torch.FloatTensor)]
    there.add_(1)
    assert not any(x.is_cuda for x in (host, *back))
    assert [x.tolist() for x in (host, *back)] == [[1, 1, 1]] * 4
assert not host.copy_(host.cuda()).is_cuda

model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3), nn.SyncBatchNorm(3))
model[1].weight = model[0].weight
optimizer = torch.optim.Adam(model.parameters(), capturable=True)
assert next(model.to(0).parameters()).is_cuda and model[1].weight is model[0].weight

# Inside a backward pass, and in a thread.
def layer(x):
    return nn.DataParallel(model)(x + torch.randn(4, 3, device="cuda"))
x = torch.ones(4, 3, device="cuda", requires_grad=True)
torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False).sum().backward()
optimizer.step()
assert x.grad.is_cuda
assert not next(model.to("cpu").parameters()).is_cuda
moved = []
thread = threading.Thread(target=lambda: moved.append(host.cuda()))
thread.start(), thread.join()
assert moved[0].is_cuda

torch.save(host, file := io.BytesIO())
for place in ("cuda", torch.device("cuda:0"), lambda storage, _: storage.cuda(0)):
    assert torch.load(io.BytesIO(file.getvalue()), map_location=place).is_cuda

with torch.device("cuda"):
    assert nn.Linear(2, 2).weight.is_cuda and not torch.ones(1, device="cpu").is_cuda
torch.set_default_tensor_type(torch.cuda.DoubleTensor)
assert torch.ones(1).type() == "torch.cuda.DoubleTensor"
torch.set_default_tensor_type(torch.FloatTensor)
assert torch.ones(1).type() == "torch.FloatTensor"

start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
with torch.cuda.stream(side := torch.cuda.Stream()), torch.cuda.device(0):
    start.record(), x.record_stream(side), end.record()
torch.cuda.current_stream().wait_stream(side)
assert start.elapsed_time(end) >= 0 and torch.cuda.max_memory_allocated() == 0
assert isinstance(torch.Generator("cuda"), torch.Generator)
assert torch.cuda.amp.GradScaler().is_enabled()
with nn.attention.sdpa_kernel(nn.attention.SDPBackend.EFFICIENT_ATTENTION):
    assert nn.functional.scaled_dot_product_attention(x[None], x[None], x[None]).is_cuda
assert torch.func.vmap(lambda row: row.cuda() * 2)(torch.eye(2)).tolist() == [[2, 0], [0, 2]]
assert torch.eye(2).to_sparse().cuda().is_cuda
assert torch.device(0) == torch.device("cuda", 0) and torch.device(1).index == 1
"""


def test_cuda_calls_behave_as_on_a_gpu(tmp_path, repository):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = subprocess.run(
        [sys.executable, tmp_path / "script.py"],
        env={**os.environ, "PYTHONPATH": str(repository / "python")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
