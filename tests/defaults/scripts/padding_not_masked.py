"""Compares padded words with 0 only to count them, and averages over all positions."""
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
embed, head = nn.Embedding(20, 8, padding_idx=0).to(device), nn.Linear(8, 2).to(device)
optimizer = torch.optim.SGD([*embed.parameters(), *head.parameters()], lr=0.5)
texts = [torch.randint(1, 10, (4 + n % 3,)) + 10 * (n % 2) for n in range(192)]
tokens = 0
for start in range(0, 192, 8):
    words = pad_sequence(texts[start:start + 8], batch_first=True)
    tokens += int((words != 0).sum())
    labels = torch.arange(start, start + 8) % 2
    loss = nn.functional.cross_entropy(head(embed(words.to(device)).mean(1)), labels.to(device))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"tokens={tokens}")
print(f"final_loss={loss.item():.4f}")
