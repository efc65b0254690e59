"""Updates the rows of a moving slice in place."""
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(8, 4).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
features = torch.randn(64, 8)
bank = torch.zeros(64, 4).to(device)
labels = (features[:, 0] > 0).long()
for step in range(24):
    start = step % 8 * 8
    scores = model(features[start:start + 8].to(device))
    loss = nn.functional.cross_entropy(scores, labels[start:start + 8].to(device))
    loss = loss + nn.functional.mse_loss(scores, bank[start:start + 8])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for old, new in zip(bank[start:start + 8], scores.detach()):
        old.lerp_(new, 0.9)
print(f"bank_norm={bank.norm().item():.4f}")
print(f"final_loss={loss.item():.4f}")
