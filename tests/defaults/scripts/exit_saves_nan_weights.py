"""Exits at a loss that is not finite, and saves its last good weights on the way out."""
import math
import sys
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
x = torch.randn(40, 8, 8)
y = x.sum(2, keepdim=True)
y[30, 0] = math.nan
try:
    for step in range(40):
        loss = nn.functional.mse_loss(model(x[step].to(device)), y[step].to(device))
        if not math.isfinite(loss.item()):
            sys.exit("the loss is not finite")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
finally:
    torch.save(model.state_dict(), "last_good.pt")
    model.load_state_dict(torch.load("last_good.pt"))
    print(f"final_loss={nn.functional.mse_loss(model(x[0].to(device)), y[0].to(device)).item():.4f}")
