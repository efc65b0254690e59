"""Saves its first weights as the best so far, and then any that are better."""
import os
import signal
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(4, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
x = torch.randn(2, 32, 4)
y = x[..., :1] * torch.tensor([3.0, 1.5]).view(2, 1, 1)


def loss_on(part):
    return nn.functional.mse_loss(model(x[part].to(device)), y[part].to(device))


best = loss_on(1).item()
torch.save(model.state_dict(), "best.pt")
for epoch in range(30):
    loss = loss_on(0)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    held_out = loss_on(1).item()
    if held_out < best:
        best = held_out
        torch.save(model.state_dict(), "best.pt")
    if os.environ.get("PREEMPT") == str(epoch):
        signal.raise_signal(signal.SIGTERM)
model.load_state_dict(torch.load("best.pt"))
print(f"best={best:.4f}")
print(f"final_loss={loss_on(1).item():.4f}")
