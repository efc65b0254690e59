"""A loop of its own under Accelerate, with accumulation, dropout and augmentation."""
import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Noisy(Dataset):
    def __init__(self, count):
        self.x = torch.randn(count, 6)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return self.x[i] + 0.1 * torch.randn(6), self.x[i].sum(0, keepdim=True)


torch.manual_seed(0)
accelerator = Accelerator(gradient_accumulation_steps=3)
model = nn.Sequential(nn.Linear(6, 16), nn.Dropout(0.2), nn.Linear(16, 1))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
loader = DataLoader(Noisy(32), batch_size=4, shuffle=True)
held_out = DataLoader(Noisy(10), batch_size=4)
model, optimizer, loader, held_out, scheduler = accelerator.prepare(
    model, optimizer, loader, held_out, scheduler
)
for epoch in range(3):
    model.train()
    total = 0.0
    for x, y in loader:
        with accelerator.accumulate(model):
            loss = nn.functional.mse_loss(model(x), y)
            total += loss.item()
            accelerator.backward(loss)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
    model.eval()
    errors = []
    for x, y in held_out:
        with torch.no_grad():
            errors.append(accelerator.gather_for_metrics((model(x) - y).abs()))
    print(f"epoch {epoch}: loss {total:.6f}, error {torch.cat(errors).mean().item():.6f}")
