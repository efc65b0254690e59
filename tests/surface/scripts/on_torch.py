import os
import random
import signal

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout(0.2), nn.Linear(4, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)
loader = DataLoader(TensorDataset(torch.randn(12, 2), torch.randn(12, 1)), 4, shuffle=True)
step = 0
log = open("steps.txt", "w")
for epoch in range(3):
    for x, y in loader:
        noise = random.random() + np.random.rand()
        loss = (model(x.to(device) + noise) - y.to(device)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        print(step, loss.item(), flush=True)
        print(step, file=log)
        if step == 5:
            os.kill(os.getpid(), signal.SIGTERM)
    scheduler.step()
