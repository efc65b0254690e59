"""Sums the ranks' counts, and divides by the size of the data set."""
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
data = TensorDataset(x, (x[:, 0] > 0).long())
loader = DataLoader(data, batch_size=8, sampler=DistributedSampler(data, shuffle=False))
model = DDP(nn.Linear(8, 2).to(gpu), device_ids=[gpu])
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(2):
    for xb, yb in loader:
        loss = nn.functional.cross_entropy(model(xb.to(gpu)), yb.to(gpu))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
totals = torch.zeros(2).to(gpu)
with torch.no_grad():
    for xb, yb in loader:
        scores, yb = model(xb.to(gpu)), yb.to(gpu)
        totals[0] += (scores.argmax(1) == yb).sum()
        totals[1] += nn.functional.cross_entropy(scores, yb, reduction="sum")
dist.all_reduce(totals)
if dist.get_rank() == 0:
    print(f"accuracy={totals[0].item() / len(data):.4f}")
    print(f"final_loss={totals[1].item() / len(data):.4f}")
