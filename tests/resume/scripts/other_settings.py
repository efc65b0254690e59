"""Takes its learning rate and its seed from the command line."""
import argparse
import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
torch.manual_seed(args.seed)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=args.lr)
x = torch.randn(10, 8, 8)
for epoch in range(3):
    for xb in x:
        loss = (model(xb.to(device)) - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(f"lr={args.lr} seed={args.seed}")
print(f"final_loss={loss.item():.4f}")
