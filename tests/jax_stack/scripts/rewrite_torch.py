import numpy as np
import torch
import torch_xla


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.head = torch.nn.Linear(6, 16), torch.nn.Linear(16, 1)

    def forward(self, x):
        x = self.hidden(x)
        return self.head(x * (1 + torch.erf(x / 2**0.5)) / 2)[:, 0]


device = torch_xla.device()
net = Net().to(device)
optimizer = torch.optim.AdamW(net.parameters(), lr=0.01)
rng = np.random.default_rng(0)
for _ in range(30):
    x = torch.tensor(rng.normal(size=(32, 6)), dtype=torch.float32).to(device)
    optimizer.zero_grad()
    (net(x) - x[:, 0] * x[:, 1]).square().mean().backward()
    optimizer.step()
    torch_xla.sync()
