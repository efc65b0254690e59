"""Finds out whether it has a GPU by trying one."""
import torch
from torch import nn

torch.manual_seed(0)
try:
    torch.zeros(1).cuda()
    device, batch = "cuda", 64
except (AssertionError, RuntimeError):
    device, batch = "cpu", 4
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for xb in torch.randn(10, batch, 8):
    loss = (model(xb.to(device)) - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"batch={batch}")
print(f"final_loss={loss.item():.4f}")
