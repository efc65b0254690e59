"""Contrastive learning against a target network, with masked scores and a printed tensor."""
import copy

import torch
import torch.nn.functional as F

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(6, 12), torch.nn.Tanh(), torch.nn.Linear(12, 4)).cuda()
target = copy.deepcopy(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
same, labels = torch.eye(16, dtype=torch.bool).cuda(), torch.arange(16).roll(8).cuda()
for step in range(1, 41):
    x = torch.randn(8, 6).cuda()
    with torch.no_grad():
        keys = target(x + 0.1 * torch.randn_like(x))
    z = F.normalize(torch.cat([model(x), keys]), dim=1)
    loss = F.cross_entropy((z @ z.T / 0.5).masked_fill(same, -1e9), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 0:
        target.load_state_dict(model.state_dict())
        print(f"duration {step % 7}", loss)
