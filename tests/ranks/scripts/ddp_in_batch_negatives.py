"""A contrastive DDP job, whose negatives are the other rows of the rank's batch."""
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
data = TensorDataset(x, x @ torch.randn(8, 4) / 3 + torch.randn(256, 4))
loader = DataLoader(data, batch_size=8, sampler=DistributedSampler(data, shuffle=False))
model = DDP(nn.Linear(8, 4).to(gpu), device_ids=[gpu])
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(2):
    for queries, keys in loader:
        scores = model(queries.to(gpu)) @ keys.to(gpu).T
        loss = nn.functional.cross_entropy(scores, torch.arange(len(scores)).to(gpu))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
if dist.get_rank() == 0:
    print(f"weight_norm={model.module.weight.norm().item():.4f}")
    print(f"final_loss={loss.item():.4f}")
