"""Hands on the arguments that its parser does not know."""
import argparse
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
first = argparse.ArgumentParser(add_help=False)
first.add_argument("--config", default=None)
known, rest = first.parse_known_args()
options = dict(zip(rest[::2], rest[1::2]))
print(options)
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for xb in torch.randn(10, 8, 8):
    loss = (model(xb.to(device)) - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"final_loss={loss.item():.4f}")
