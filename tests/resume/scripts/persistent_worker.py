"""Augments at random in a persistent worker."""
import os
import signal
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, index):
        return torch.full((8,), index / 32) + torch.randn(8)


loader = torch.utils.data.DataLoader(Noisy(), batch_size=8, num_workers=1, persistent_workers=True)
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
for epoch in range(6):
    for xb in loader:
        loss = (model(xb.to(device)) - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch={epoch} last_batch_sum={xb.sum():.4f}")
    if os.environ.get("PREEMPT") == str(epoch):
        signal.raise_signal(signal.SIGTERM)
print(f"final_loss={loss.item():.4f}")
