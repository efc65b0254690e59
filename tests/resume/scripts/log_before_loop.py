"""Opens its log for writing before the loop."""
import csv
import os
import signal
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
x = torch.randn(10, 8, 8)
with open("metrics.csv", "w", newline="") as file:
    log = csv.writer(file)
    log.writerow(["epoch", "loss"])
    for epoch in range(10):
        for xb in x:
            loss = (model(xb.to(device)) - 1).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        log.writerow([epoch, loss.item()])
        file.flush()
        if os.environ.get("PREEMPT") == str(epoch):
            signal.raise_signal(signal.SIGTERM)
with open("metrics.csv") as file:
    print("epochs_logged=" + ",".join(row["epoch"] for row in csv.DictReader(file)))
print(f"final_loss={loss.item():.4f}")
