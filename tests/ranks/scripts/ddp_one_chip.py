"""A DDP job for 4 GPUs, on one chip, which is the default of `tpuport run`."""
import os
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

dist.init_process_group("nccl")
gpu = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(gpu)
torch.manual_seed(0)
x = torch.randn(256, 8)
data = TensorDataset(x, x @ torch.randn(8, 1) + torch.randn(256, 1))
loader = DataLoader(data, batch_size=8, sampler=DistributedSampler(data, shuffle=False))
model = DDP(nn.Linear(8, 1).to(gpu), device_ids=[gpu])
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
steps = 0
for epoch in range(2):
    for xb, yb in loader:
        loss = nn.functional.mse_loss(model(xb.to(gpu)), yb.to(gpu))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        steps += 1
final = nn.functional.mse_loss(model.module(x.to(gpu)), data.tensors[1].to(gpu)).item()
if dist.get_rank() == 0:
    print(f"steps={steps}")
    print(f"final_loss={final:.4f}")
