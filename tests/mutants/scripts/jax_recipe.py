"""A classifier in JAX and Optax, with a schedule, an average, evaluation and saving."""
import jax
import jax.numpy as jnp
import numpy as np
import optax

rng = np.random.default_rng(5)
centres = rng.normal(size=(3, 10))


def draw(rows):
    labels = rng.integers(3, size=rows)
    return (centres[labels] + 2 * rng.normal(size=(rows, 10))).astype("float32"), labels


def apply(params, x):
    hidden = jax.nn.gelu(x @ params["w1"] + params["b1"])
    return hidden @ params["w2"]


def loss_of(params, x, y):
    return optax.softmax_cross_entropy_with_integer_labels(apply(params, x), y).mean()


@jax.jit
def update(params, state, average, x, y):
    loss, grads = jax.value_and_grad(loss_of)(params, x, y)
    changes, state = optimizer.update(grads, state, params)
    params = optax.apply_updates(params, changes)
    return params, state, optax.incremental_update(params, average, 0.1), loss


@jax.jit
def accuracy_of(params, x, y):
    return (apply(params, x).argmax(1) == y).mean()


schedule = optax.piecewise_constant_schedule(1e-2, {40: 0.3})
optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule, weight_decay=0.05))
params = {
    "w1": jnp.asarray(rng.normal(0, 0.3, (10, 16)), "float32"),
    "b1": jnp.zeros(16),
    "w2": jnp.asarray(rng.normal(0, 0.3, (16, 3)), "float32"),
}
state, average, (test_x, test_y) = optimizer.init(params), params, draw(200)
for step in range(1, 61):
    x, y = draw(32)
    params, state, average, loss = update(params, state, average, x, y)
    if step % 20 == 0:
        print(f"step {step} loss {loss:.4f} accuracy {accuracy_of(average, test_x, test_y):.3f}")
np.savez("weights.npz", **average)
