"""Writes its results in most of the ways that scripts do, and resumes by itself too."""
import csv
import glob
import json
import logging
import os
import shutil
import sys

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

EPOCHS = int(os.environ.get("EPOCHS", 4))
logging.basicConfig(filename="python.log", level=logging.INFO, format="%(message)s", force=True)
if os.path.exists("out"):
    sys.exit("out exists")
os.makedirs("out/samples")
with open("out/config.json", "w") as file:
    json.dump({"epochs": EPOCHS}, file)
if not os.path.exists("out/epochs.csv"):
    with open("out/epochs.csv", "a") as file:
        file.write("epoch,loss\n")
steps_log = open("out/steps.txt", "w")
print("step loss", file=steps_log)
late = logging.getLogger("late")
late.addHandler(logging.FileHandler("out/late.log", mode="w", delay=True))
logging.info("starting")

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Linear(4, 1).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
x = torch.randn(5, 8, 4)
first = 0
for path in sorted(glob.glob("out/epoch-*.pt"))[-1:]:
    saved = torch.load(path)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    first = saved["epoch"] + 1

table, writer, step = open("out/table.csv", "w", newline=""), None, 0
for epoch in range(first, EPOCHS):
    logging.info("epoch %d begins", epoch)
    os.mkdir(f"out/samples/{epoch}")
    if epoch >= 2:
        os.remove(f"out/epoch-{epoch - 2}.pt")
        shutil.rmtree(f"out/samples/{epoch - 2}")
    with open(f"out/samples/{epoch}/rows.txt", "x") as rows:
        for xb in x:
            loss = (model(xb.to(device)) - 1).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            print(step, loss.item(), file=steps_log, flush=step % 3 == 0)
            rows.write(f"{step}\n")
            if writer is None:
                writer = csv.DictWriter(table, ["step", "loss"])
                writer.writeheader()
            writer.writerow({"step": step, "loss": loss.item()})
            late.warning("step %d", step)
    with open("out/epochs.csv", "a") as file:
        file.write(f"{epoch},{loss.item()}\n")
    np.save(f"out/samples/{epoch}/weight.npy", model.weight.detach().cpu().numpy())
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
    torch.save(state, "out/next.pt")
    os.replace("out/next.pt", f"out/epoch-{epoch}.pt")
    if os.path.lexists("out/latest.pt"):
        os.remove("out/latest.pt")
    os.symlink(f"epoch-{epoch}.pt", "out/latest.pt")
    if epoch == 0:
        save_file({"weight": model.weight.detach().cpu()}, "out/early.safetensors")
        os.system("echo from a child > out/child.txt")
steps_log.close()
table.close()
is_new = not os.path.exists("results.csv")
with open("results.csv", "a") as file:
    file.write("loss\n" * is_new + f"{loss.item()}\n")
torch.save(model.state_dict(), "final.pt")
print(sorted(os.listdir("out")))
