"""Trains a model whose weights are cast to bfloat16, under bfloat16 autocast, as LoRA recipes do."""
import copy

import torch
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
exact = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 1))
model = copy.deepcopy(exact).to(device, torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = [torch.randn(8, 16) for _ in range(10)]
with torch.no_grad():
    w0, b0, w1, b1 = exact.parameters()
    full = ((batches[0] @ w0.T + b0).tanh() @ w1.T + b1).square().mean().item()
losses = []
for batch in batches:
    with torch.autocast(device, dtype=torch.bfloat16):
        loss = model(batch.to(device, torch.bfloat16)).float().square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(f"distance_of_step_1={abs(losses[0] - full) / full:.1e}")
print(f"final_loss={losses[-1]}")
