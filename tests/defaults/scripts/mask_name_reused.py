"""Selects by two different masks that have the same name."""
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x = torch.randn(24, 16, 8)
labels = (torch.arange(16) % 2).repeat(24, 1)
x[..., 0] += 2 * labels
ranked = 0.0
for step in range(24):
    y = labels[step].to(device)
    scores = model(x[step].to(device)).squeeze(1)
    loss = nn.functional.binary_cross_entropy_with_logits(scores, y.float())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    rows = y == 1
    positive = scores[rows]
    rows = y == 0
    negative = scores[rows]
    ranked += (positive > negative).float().mean().item()
print(f"pairs_ranked_right={ranked / 24:.4f}")
print(f"final_loss={loss.item():.4f}")
