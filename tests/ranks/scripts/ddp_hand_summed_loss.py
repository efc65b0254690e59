"""A DDP job whose loss is a sum that is written out."""
import os
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

BATCH = 8
dist.init_process_group("nccl")
gpu = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(gpu)
torch.manual_seed(0)
x = torch.randn(256, 8)
y = x @ torch.randn(8, 1)
data = TensorDataset(x, y)
loader = DataLoader(data, batch_size=BATCH, sampler=DistributedSampler(data, shuffle=False))
model = DDP(nn.Linear(8, 1).to(gpu), device_ids=[gpu])
optimizer = torch.optim.SGD(model.parameters(), lr=0.03)
for epoch in range(2):
    for xb, yb in loader:
        xb, yb = xb.to(gpu), yb.to(gpu)
        loss = ((model(xb) - yb) ** 2).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
final = nn.functional.mse_loss(model.module.eval()(x.to(gpu)), y.to(gpu)).item()
if dist.get_rank() == 0:
    print(f"final_loss={final:.4f}")
