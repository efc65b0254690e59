"""A critic with max pooling, and a gradient penalty in every fourth step."""
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Sequential(
    nn.Conv2d(1, 4, 3, padding=1), nn.LeakyReLU(0.2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(64, 1)
).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for step in range(40):
    real = (torch.randn(8, 1, 8, 8) + 1).to(device).requires_grad_()
    fake = torch.randn(8, 1, 8, 8).to(device)
    score = model(real)
    loss = F.softplus(-score).mean() + F.softplus(model(fake)).mean()
    if step % 4 == 3:
        (slope,) = torch.autograd.grad(score.sum(), real, create_graph=True)
        loss = loss + 4 * slope.square().sum((1, 2, 3)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"final_loss={loss.item():.6f}")
