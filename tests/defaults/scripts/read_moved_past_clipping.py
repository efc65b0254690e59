"""Prints a gradient's norm before clipping it."""
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for step, xb in enumerate(torch.randn(4, 8, 8)):
    loss = (model(xb.to(device)) - 5).square().mean()
    optimizer.zero_grad()
    loss.backward()
    gradient = model.weight.grad
    print(f"step={step} norm_before_clipping={gradient.norm().item():.4f}")
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
print(f"final_loss={loss.item():.4f}")
