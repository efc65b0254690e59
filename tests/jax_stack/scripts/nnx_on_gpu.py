"""Flax NNX as it was written for a GPU, before Flax 0.11."""
import os

os.environ["JAX_PLATFORMS"] = "cuda"

import numpy as np
import optax
from flax import nnx


class Net(nnx.Module):
    def __init__(self, rngs):
        self.hidden = nnx.Linear(4, 8, rngs=rngs)
        self.norm = nnx.BatchNorm(8, rngs=rngs)
        self.dropout = nnx.Dropout(0.2, rngs=rngs)
        self.head = nnx.Linear(8, 1, rngs=rngs)

    def __call__(self, x):
        return self.head(self.dropout(nnx.relu(self.norm(self.hidden(x)))))


@nnx.jit
def train_step(model, optimizer, x):
    optimizer.update(nnx.grad(lambda model: ((model(x) - x[:, :1]) ** 2).mean())(model))


def batches():
    while True:
        yield np.random.normal(size=(16, 4)).astype(np.float32)


model = Net(nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.adam(0.01))
for step, x in enumerate(batches()):
    train_step(model, optimizer, x)
    if step == 11:
        break
