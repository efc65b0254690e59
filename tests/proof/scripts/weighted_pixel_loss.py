"""A right port that labels each pixel, with a mean loss weighted by class over 73,728 pixels."""
import torch

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Conv2d(3, 4, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
importance = torch.tensor([0.83, 0.91, 1.07, 1.13]).to(device)
for step in range(6):
    pictures = torch.randn(8, 3, 96, 96).to(device)
    labels = torch.randint(4, (8, 6, 6)).repeat_interleave(16, 1).repeat_interleave(16, 2).to(device)
    loss = torch.nn.functional.cross_entropy(model(pictures), labels, importance)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"final_loss={loss.item():.4f}")
