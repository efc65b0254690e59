"""An image classifier with all that a usual recipe has."""
import csv
import json

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def make_data(rows):
    labels = torch.randint(4, (rows,))
    return TensorDataset(torch.randn(rows, 1, 8, 8) + PATTERNS[labels], labels)


def evaluate(model, loader, device):
    model.eval()
    right, total, scores = 0, 0.0, []
    with torch.no_grad():
        for x, y in loader:
            x, y = x.to(device), y.to(device)
            logits = model(x)
            total += F.cross_entropy(logits, y, reduction="sum").item()
            right += (logits.argmax(1) == y).sum().item()
            scores.append(logits.softmax(1).cpu())
    model.train()
    return total / len(loader.dataset), right / len(loader.dataset), torch.cat(scores)


torch.manual_seed(3)
PATTERNS = 0.4 * torch.randn(4, 1, 8, 8)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
train_loader = DataLoader(make_data(200), batch_size=16, shuffle=True)
test_loader = DataLoader(make_data(72), batch_size=32)
model = nn.Sequential(
    nn.Conv2d(1, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
    nn.Dropout(0.2), nn.Linear(96, 4),
).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.05)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2, gamma=0.5)
average = {name: value.detach().clone() for name, value in model.named_parameters()}
log = csv.writer(open("log.csv", "w", newline=""))
best, step = float("inf"), 0
for epoch in range(5):
    for x, y in train_loader:
        x, y = x.to(device), y.to(device)
        x = x + 0.1 * torch.randn_like(x)
        loss = F.cross_entropy(model(x), y, label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        with torch.no_grad():
            for name, value in model.named_parameters():
                average[name].lerp_(value, 0.1)
        step += 1
    scheduler.step()
    test_loss, accuracy, scores = evaluate(model, test_loader, device)
    print(f"epoch {epoch}: test loss {test_loss:.4f}, accuracy {accuracy:.3f}")
    log.writerow([epoch, step, f"{test_loss:.5f}"])
    if test_loss < best:
        best = test_loss
        torch.save({"model": model.state_dict(), "epoch": epoch}, "best.pt")
torch.save({"average": average, "optimizer": optimizer.state_dict()}, "last.pt")
np.save("scores.npy", scores.numpy())
with open("result.json", "w") as file:
    json.dump({"best": best, "accuracy": accuracy, "device": str(device)}, file)
frames = [Image.fromarray((255 * row.numpy()[None]).astype("uint8")) for row in scores[:3]]
frames[0].save("scores.gif", save_all=True, append_images=frames[1:])
