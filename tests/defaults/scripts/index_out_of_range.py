"""One position in step 26 is out of range."""
import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(8, 4).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x = torch.randn(30, 2, 8)
choices = torch.randint(0, 4, (30, 2))
choices[25, 1] = 4
for step in range(30):
    scores = model(x[step].to(device)).log_softmax(1)
    choice = choices[step].to(device)
    loss = 0
    for i in range(len(scores)):
        loss = loss - scores[i, choice[i]]
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"final_loss={loss.item():.4f}")
