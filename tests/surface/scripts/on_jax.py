import os
import signal

import jax
import numpy as np
import optax

optimizer = optax.adam(0.1)
params = {"w": np.random.randn(2).astype("float32")}
state = optimizer.init(params)
key = jax.random.key(np.random.randint(1000))


@jax.jit
def update(params, state, key):
    key, draw = jax.random.split(key)
    error = lambda params: (jax.random.normal(draw, (2,)) @ params["w"] - 1) ** 2
    loss, gradients = jax.value_and_grad(error)(params)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(params, updates), state, key, loss


for step in range(1, 10):
    params, state, key, loss = update(params, state, key)
    print(step, float(loss), flush=True)
    if step == 5:
        os.kill(os.getpid(), signal.SIGTERM)
