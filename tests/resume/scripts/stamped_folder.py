"""Names its folder and its log after the time, keeps the last two models, and trains twice."""
import os
import time
from pathlib import Path

import torch
from torch import nn

stamp = str(time.time_ns())
folder = Path("runs") / f"run-{stamp}"
folder.mkdir(parents=True)
log = open(f"log-{stamp}.txt", "w")
plots = f"plots/{stamp}"

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Linear(4, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
kept = []
for step in range(6):
    model(torch.randn(4).to(device)).square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    kept.append(str(folder / f"{step}.pt"))
    torch.save(model.state_dict(), kept[-1])
    if len(kept) > 2:
        os.remove(kept.pop(0))
    os.makedirs(plots, exist_ok=True)
    Path(plots, f"{step}.txt").write_text(str(step))
    print("first", step, file=log)

model.load_state_dict(torch.load(kept[0]))
print("between", file=log)
for step in range(6):
    model(torch.randn(4).to(device)).square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    print("second", step, model.bias.item(), file=log)
    if step == 0:
        os.remove(kept.pop(0))
log.close()
print(sorted(os.listdir(folder)), sorted(os.listdir(plots)))
