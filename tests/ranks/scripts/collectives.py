"""Each rank prints what every collective and DDP gave it. XLA must print what gloo does."""

import json
import os

import torch
import torch.distributed as dist
import torch.distributed.nn
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("nccl")
rank, size = dist.get_rank(), dist.get_world_size()
torch.cuda.set_device(rank)
seen = {"current device": torch.cuda.current_device()}


def own(dtype=torch.float32):
    values = torch.arange(2 * size) * (rank + 2) - 3
    return (values * 3_000_000_007 if dtype == torch.int64 else values).to(dtype).cuda()


for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.int32, torch.int64, torch.int8):
    for name in ("SUM", "MIN", "MAX"):
        x = own(dtype)
        dist.all_reduce(x, getattr(dist.ReduceOp, name))
        seen[f"{name} {dtype}"] = x
for dtype in (torch.float32, torch.int64, torch.bool, torch.uint8):
    parts, x = [own(dtype) for _ in range(size)], own(dtype)
    dist.all_gather(parts, x)
    dist.broadcast(x, src=1)
    seen[f"gather and broadcast {dtype}"] = torch.stack([x, *parts])

x = own() / 0 if rank else own()
dist.broadcast(x, src=0)
seen["broadcast beside infinities"] = x
seen["reduce"] = x = own()
dist.reduce(x, dst=1)
seen["reduce"] = x if rank == 1 else None
seen["scatter"] = x = own()
dist.scatter(x, [own() + other for other in range(size)] if rank == 0 else None)
parts = [own() for _ in range(size)] if rank == 0 else None
dist.gather(own(), parts)
seen["gather"] = parts and torch.stack(parts)
seen["into tensor"] = x = own().repeat(size)
dist.all_gather_into_tensor(x, own())
seen["reduce_scatter"] = x = own()[:2].clone()
dist.reduce_scatter_tensor(x, own())
seen["all_to_all"] = x = own()
dist.all_to_all_single(x, own())
seen["ring"] = x = own()
for work in (dist.isend(own(), (rank + 1) % size), dist.irecv(x, (rank - 1) % size)):
    work.wait()
pair = dist.new_group([0, 2])
seen["pair"] = x = own()
if rank != 1:
    dist.all_reduce(x, group=pair)
seen["objects"] = objects = [None] * size
dist.all_gather_object(objects, {"rank": "x" * rank})

assert dist.get_backend() in ("nccl", "gloo")
dist.monitored_barrier(dist.new_group(backend="gloo"))
seen["mesh"] = x = own()
dist.all_reduce(x, group=init_device_mesh("cuda", (size,)).get_group())

# One rank reads between two collectives, and then while the others wait in a barrier.
first, second = own(), own()
dist.all_reduce(first)
seen["early read"] = first.tolist() if rank == 1 else None
dist.all_reduce(second)
seen["late read"] = second.tolist() if rank == 0 else None
dist.barrier()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv1d(2, 3, 1), nn.SyncBatchNorm(3), nn.BatchNorm1d(3))
        self.rare, self.never = nn.Linear(4, 4), nn.Linear(1, 1)

    def forward(self, x):
        y = self.body(x).tanh()
        return (self.rare(y) if rank == 1 else y).mean(1)


torch.manual_seed(rank)
maker = DistributedDataParallel(Net().cuda(), device_ids=[rank], find_unused_parameters=True)
critic = DistributedDataParallel(nn.Linear(4, 1).cuda(), device_ids=[rank])
weights = [*maker.parameters(), *critic.parameters()]
optimizer = ZeroRedundancyOptimizer(weights, torch.optim.SGD, lr=0.1, momentum=0.5)
for step in range(2):
    optimizer.zero_grad()
    with maker.no_sync():
        maker(torch.randn(2 + rank, 2, 4).cuda()).square().mean().backward()
    made = maker(torch.randn(3, 2, 4).cuda())
    critic(made.detach()).square().mean().backward()
    everyone = torch.cat(torch.distributed.nn.all_gather(made))
    (made @ everyone.T).logsumexp(1).mean().backward()
    nn.utils.clip_grad_norm_(maker.parameters(), 0.1)
    optimizer.step()
optimizer.consolidate_state_dict()
if rank == 0:
    seen["momentum"] = optimizer.state_dict()["state"][0]["momentum_buffer"]
seen.update(maker.state_dict())
seen.update(critic.state_dict())
seen["never"] = maker.module.never.weight.grad

plain = {name: x.tolist() if torch.is_tensor(x) else x for name, x in seen.items()}
with open(f"{os.environ['TPUPORT_DEVICE']}{rank}.json", "w") as file:
    json.dump(plain, file)
