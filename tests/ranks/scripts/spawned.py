"""Starts a rank for each GPU that it counts. Each has its own seed, and they gather features."""

import builtins
import os
import random

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def train(rank, size):
    dist.init_process_group("nccl", init_method="file://" + os.path.abspath(f".meet{os.getppid()}"), rank=rank, world_size=size)
    torch.cuda.set_device(rank)
    if rank > 0:
        builtins.print = lambda *_: None
    torch.manual_seed(0)
    data = TensorDataset(torch.randn(48, 6))
    torch.manual_seed(1 + rank)
    if "SEEDED" in os.environ:
        random.seed(rank)
    net = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 4))
    net = nn.SyncBatchNorm.convert_sync_batchnorm(net).cuda()
    model = DistributedDataParallel(net, device_ids=[rank])
    sampler = DistributedSampler(data)
    loader = DataLoader(data, batch_size=4, sampler=sampler)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for (x,) in loader:
            own = model((x + random.random()).cuda())
            parts = [torch.empty_like(own) for _ in range(size)]
            dist.all_gather(parts, own.detach())
            parts[rank] = own
            loss = (own @ torch.cat(parts).T).logsumexp(1).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        total = loss.detach().clone()
        dist.all_reduce(total)
        if rank == 0:
            with open("log.txt", "a") as log:
                print(f"epoch {epoch} on {size} ranks: {total.item():.4f}", file=log)
            torch.save(net.state_dict(), "net.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    size = torch.cuda.device_count()
    mp.spawn(train, args=(size,), nprocs=size)
