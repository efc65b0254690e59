"""A torchrun script with a device at module level, and gradients that it reduces by hand."""

import sys

import torch
import torch.distributed as dist
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
xla = sys.modules.get("torch_xla")
print(f"runtime_started={bool(xla and xla._XLAC._xla_runtime_is_initialized())}")


def main():
    dist.init_process_group("nccl")
    torch.manual_seed(0)
    model = nn.Linear(4, 1).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(25):
        loss = model(torch.randn(8, 4).to(device)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad)
            parameter.grad /= dist.get_world_size()
        optimizer.step()
    print(f"final_loss={loss.item():.6f}")


if __name__ == "__main__":
    main()
