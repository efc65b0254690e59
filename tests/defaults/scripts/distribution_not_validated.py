"""Gives a Bernoulli distribution labels of 1 and 2 by mistake."""
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
x = torch.randn(8, 8, 8)
y = torch.randint(1, 3, (8, 8, 1)).float()
for xb, yb in zip(x, y):
    loss = -torch.distributions.Bernoulli(logits=model(xb.to(device))).log_prob(yb.to(device)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"final_loss={loss.item():.4f}")
