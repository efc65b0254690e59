"""A right port of an ill-conditioned Gaussian process."""
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Process(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(()))
        self.log_noise = nn.Parameter(torch.tensor(-8.0))

    def forward(self, x):
        kernel = torch.exp(-((x[:, None] - x) / self.log_scale.exp()).square() / 2)
        return kernel + self.log_noise.exp() * torch.eye(len(x), device=x.device)


x = torch.linspace(0, 5, 48).to(device)
y = (torch.linspace(0, 5, 48).sin() + 0.05 * torch.randn(48)).to(device)
model = Process().to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
for step in range(22):
    root = torch.linalg.cholesky(model(x))
    white = torch.linalg.solve_triangular(root, y[:, None], upper=False)
    loss = white.square().sum() / 2 + root.diagonal().log().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"final_loss={loss.item():.4f}")
