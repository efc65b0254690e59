"""One batch has a finite loss and a NaN gradient, a step that GradScaler skips."""
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(8, 2, bias=False).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
scaler = torch.amp.GradScaler(device.type)
x = torch.randn(300, 8, 8)
x[250, 0] = 0
y = x[..., :2] * 2
for step in range(300):
    error = model(x[step].to(device)) - y[step].to(device)
    loss = error.square().sum(1).sqrt().mean()
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
print(f"final_loss={loss.item():.4f}")
