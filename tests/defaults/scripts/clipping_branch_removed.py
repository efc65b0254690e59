"""Has a frozen weight, and a branch that scales gradients but is never taken."""
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 1)).to(device)
model[0].bias.requires_grad_(False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
limit = 1000.0
for xb in torch.randn(10, 8, 8):
    loss = (model(xb.to(device)) - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    norm = model[1].weight.grad.norm()
    if norm > limit:
        for p in model.parameters():
            p.grad.mul_(limit / norm)
    optimizer.step()
print(f"final_loss={loss.item():.4f}")
