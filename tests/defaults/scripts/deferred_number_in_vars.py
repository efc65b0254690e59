"""Writes a meter's attributes as JSON."""
import json
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Totals:
    def __init__(self):
        self.loss = 0.0

    def add(self, loss):
        self.loss += loss


model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
totals = Totals()
for xb in torch.randn(4, 8, 8):
    loss = (model(xb.to(device)) - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    totals.add(loss.item())
print(json.dumps(vars(totals), default=str))
print(f"final_loss={loss.item():.4f}")
