"""Takes its tensor types from `torch.cuda` or from `torch`, whichever the machine allows."""
import torch

torch.manual_seed(0)
have_gpu = torch.cuda.is_available()
kinds = torch.cuda if have_gpu else torch
model = torch.nn.Linear(3, 1).type(kinds.FloatTensor)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(20):
    rows = torch.randn(8, 3).type(kinds.FloatTensor)
    loss = (model(rows) - rows.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"on_device={loss.device.type != 'cpu'} final_loss={loss.item():.4f}")
