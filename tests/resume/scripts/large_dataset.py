"""Trains 257 weights on a TensorDataset of 103 MB that never changes."""
import torch
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
data = TensorDataset(torch.randn(100_000, 256), torch.randn(100_000, 1))
loader = DataLoader(data, batch_size=5000)
model = torch.nn.Linear(256, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(2):
    for x, y in loader:
        loss = torch.nn.functional.mse_loss(model(x.to(device)), y.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(f"final_loss={loss.item():.4f}")
