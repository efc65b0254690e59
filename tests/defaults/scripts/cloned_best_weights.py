"""Clones a weight, reads the clone, and uses it after an epoch."""
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
x = torch.randn(8, 8, 8)
for epoch in range(3):
    before = model.weight.detach().clone()
    print(f"norm={before.norm().item():.4f}", before.cpu()[0, 0])
    for xb in x:
        loss = (model(xb.to(device)) - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"moved={(model.weight - before).norm().item():.4f}")
print(f"final_loss={loss.item():.4f}")
