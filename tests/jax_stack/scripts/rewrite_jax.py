import os

import jax
import jax.numpy as jnp
import numpy as np
import optax

SHARED = ".tpuport/original-weights.npz"
shapes = {"0.weight": (16, 6), "0.bias": (16,), "2.weight": (1, 16), "2.bias": (1,)}
params = {name: np.full(shape, 0.1, np.float32) for name, shape in shapes.items()}
if os.path.exists(SHARED):
    params = dict(np.load(SHARED))
optimizer = optax.adamw(0.01, weight_decay=1e-2)


def loss(params, x):
    hidden = jax.nn.gelu(x @ params["0.weight"].T + params["0.bias"], approximate=False)
    return jnp.mean((hidden @ params["2.weight"].T + params["2.bias"] - x[:, :1] * x[:, 1:2]) ** 2)


@jax.jit
def step(params, state, x):
    updates, state = optimizer.update(jax.grad(loss)(params, x), state, params)
    return optax.apply_updates(params, updates), state


rng = np.random.default_rng(0)
state = optimizer.init(params)
for _ in range(30):
    params, state = step(params, state, rng.normal(size=(32, 6)).astype(np.float32))
