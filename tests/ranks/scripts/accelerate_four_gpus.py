"""An Accelerate job for 4 GPUs that scales its rate by their number."""
import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

accelerator = Accelerator()
torch.manual_seed(0)
x = torch.randn(512, 8)
y = x @ torch.randn(8, 1)
model = nn.Linear(8, 1)
lr = 0.02 * accelerator.num_processes
optimizer = torch.optim.SGD(model.parameters(), lr=lr)
model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(TensorDataset(x, y), batch_size=8))
for step, (xb, yb) in enumerate(loader):
    loss = nn.functional.mse_loss(model(xb), yb)
    optimizer.zero_grad()
    accelerator.backward(loss)
    optimizer.step()
    if step == 15:
        break
final = nn.functional.mse_loss(model(x.to(accelerator.device)), y.to(accelerator.device)).item()
accelerator.print(f"lr={lr} global_batch={loader.total_batch_size}")
accelerator.print(f"final_loss={final:.4f}")
