"""Flax Linen: a TrainState, dropout, epochs in a function of their own, and the best state kept."""
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training import train_state


class Net(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.Dropout(0.2, deterministic=not train)(nn.relu(nn.Dense(16)(x)))
        return nn.Dense(1)(x)[:, 0]


@jax.jit
def train_step(state, key, x, y):
    def loss(params):
        return jnp.mean((state.apply_fn(params, x, True, rngs={"dropout": key}) - y) ** 2)

    return state.apply_gradients(grads=jax.grad(loss)(state.params))


@jax.jit
def error(state, x, y):
    return jnp.mean((state.apply_fn(state.params, x, False) - y) ** 2)


def train_epoch(state, key, x, y):
    for rows in np.random.permutation(len(x)).reshape(-1, 16):
        key, own = jax.random.split(key)
        state = train_step(state, own, x[rows], y[rows])
    return state


def main():
    x = np.random.normal(size=(80, 4)).astype(np.float32)
    y = x[:, 0] * x[:, 1]
    key = jax.random.key(0)
    params = jax.jit(Net().init, static_argnums=2)(key, x[:1], False)
    state = train_state.TrainState.create(apply_fn=Net().apply, params=params, tx=optax.adam(0.01))
    best, least = None, float("inf")
    for epoch in range(3):
        key, own = jax.random.split(key)
        state = train_epoch(state, own, x, y)
        now = float(error(state, x, y))
        if now < least:
            best, least = state, now
    print("best", int(best.step), float(error(best, x, y)))


if __name__ == "__main__":
    main()
