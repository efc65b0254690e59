"""Its loader has one worker."""
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
loader = torch.utils.data.DataLoader(torch.randn(256, 8), batch_size=8, num_workers=1)
model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
for epoch in range(2):
    for xb in loader:
        loss = (model(xb.to(device)) - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(f"final_loss={loss.item():.4f}")
