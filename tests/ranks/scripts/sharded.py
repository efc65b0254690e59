"""An FSDP job with dropout, whose ranks draw their own weights and print their own loss."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
torch.manual_seed(0)
data = torch.randn(64, 8)
loader = DataLoader(data, batch_size=4, sampler=DistributedSampler(data))
torch.manual_seed(dist.get_rank())
net = nn.Sequential(nn.Linear(8, 16), nn.Dropout(0.1), nn.Linear(16, 8))
model = FullyShardedDataParallel(net.cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in loader:
    x = x.cuda()
    loss = (model(x) - x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss={loss.item():.4f}")
