"""Saves a GradScaler's state, and loads it in the next run."""
import os
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
scaler = torch.amp.GradScaler(device.type)
if os.path.exists("state.pt"):
    state = torch.load("state.pt", map_location=device)
    model.load_state_dict(state["model"])
    scaler.load_state_dict(state["scaler"])
for x in torch.randn(8, 8, 8):
    loss = (model(x.to(device)) - 1).square().mean()
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
torch.save({"model": model.state_dict(), "scaler": scaler.state_dict()}, "state.pt")
print(f"final_loss={loss.item():.4f}")
