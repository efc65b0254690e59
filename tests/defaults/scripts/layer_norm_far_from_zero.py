"""LayerNorm on air pressures near 1013."""
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
pressure = 1013 + torch.randn(24, 16, 12)
target = pressure[..., :1] - pressure.mean(2, keepdim=True)
model = nn.Sequential(nn.LayerNorm(12), nn.Linear(12, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x, y in zip(pressure, target):
    loss = nn.functional.mse_loss(model(x.to(device)), y.to(device))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"final_loss={loss.item():.4f}")
