"""Trains two weight matrices with torch's Muon."""
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Sequential(nn.Linear(8, 16, bias=False), nn.Tanh(), nn.Linear(16, 8, bias=False)).to(device)
optimizer = torch.optim.Muon(model.parameters(), lr=0.02)
for step in range(20):
    x = torch.randn(32, 8).to(device)
    loss = F.mse_loss(model(x), x.flip(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"final_loss={loss.item():.6f}")
