"""Chooses its device in the parent, and trains in a child of `mp.spawn`."""

import sys

import torch
import torch.multiprocessing as mp
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def tell(who):
    xla = sys.modules.get("torch_xla")
    print(f"{who}: runtime_started={bool(xla and xla._XLAC._xla_runtime_is_initialized())}")


def train(rank):
    torch.manual_seed(0)
    model = nn.Linear(4, 1).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(25):
        loss = model(torch.randn(8, 4).to(device)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    tell("child")
    print(f"final_loss={loss.item():.6f}")


if __name__ == "__main__":
    tell("parent")
    mp.spawn(train, nprocs=max(torch.cuda.device_count(), 1))
