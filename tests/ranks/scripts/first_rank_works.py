"""Rank 0 alone evaluates between the epochs, and at the end trains a probe."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("nccl")
rank = dist.get_rank()
torch.manual_seed(rank)
model = DistributedDataParallel(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(2):
    for step in range(3):
        loss = (model.train()(torch.randn(8, 4).cuda()) - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if rank == 0 and epoch == 0:
        with torch.no_grad():  # its buffers' broadcast meets that of the others' next step
            print(f"score={model.eval()(torch.ones(2, 4).cuda()).sum().item():.4f}")
if rank == 0:
    probe = nn.Linear(4, 1).cuda()
    optimizer = torch.optim.SGD(probe.parameters(), lr=0.1)
    for step in range(3):
        loss = probe(torch.ones(4).cuda()).square().sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"probe={loss.item():.4f}")
dist.barrier()
