"""ddp_one_chip.py, ported by hand with torch_xla's own calls."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def main(index):
    device, rank, size = torch_xla.device(), xr.global_ordinal(), xr.world_size()
    torch.manual_seed(0)
    x = torch.randn(256, 8)
    data = TensorDataset(x, x @ torch.randn(8, 1) + torch.randn(256, 1))
    loader = DataLoader(data, batch_size=8, sampler=DistributedSampler(data, size, rank, False))
    model = nn.Linear(8, 1).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    steps = 0
    for epoch in range(2):
        for xb, yb in loader:
            loss = nn.functional.mse_loss(model(xb.to(device)), yb.to(device))
            optimizer.zero_grad()
            loss.backward()
            xm.optimizer_step(optimizer)
            torch_xla.sync()
            steps += 1
    final = nn.functional.mse_loss(model(x.to(device)), data.tensors[1].to(device)).item()
    if rank == 0:
        print(f"steps={steps}")
        print(f"final_loss={final:.4f}")


if __name__ == "__main__":
    torch_xla.launch(main)
