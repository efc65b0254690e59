"""One of several hosts: weights split over all their devices, and data and a log for each."""
import hashlib
import os
import signal
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P


def preempt(step):
    if os.environ.get("PREEMPT") == f"{jax.process_index()} {step}":
        signal.raise_signal(getattr(signal, os.environ.get("SIGNAL", "SIGTERM")))


def digest(tree):
    shards = [shard.data for leaf in jax.tree.leaves(tree) for shard in leaf.addressable_shards]
    return hashlib.sha256(b"".join(np.asarray(shard).tobytes() for shard in shards)).hexdigest()


def main():
    if "COORDINATOR" in os.environ:
        jax.distributed.initialize(
            os.environ["COORDINATOR"], 2, int(os.environ["HOST"]), cluster_detection_method="deactivate"
        )
    host = jax.process_index()
    mesh = Mesh(np.array(jax.devices()), ("data",))
    rows, columns = NamedSharding(mesh, P("data")), NamedSharding(mesh, P(None, "data"))
    optimizer = optax.adam(0.01)

    @jax.jit
    def update(params, moments, key, scale, table, x):
        key, own = jax.random.split(key)

        def loss_of(params):
            hidden = jnp.tanh(x @ params["in"]) * jax.random.bernoulli(own, 0.9, (len(x), 16))
            return jnp.mean((hidden @ params["out"] - x.sum(1) * table.mean()) ** 2)

        loss, grads = jax.value_and_grad(loss_of)(params)
        steps, moments = optimizer.update(grads, moments)
        params = optax.apply_updates(params, steps)
        params["in"] = jax.lax.with_sharding_constraint(params["in"], columns)
        params["out"] = jax.lax.with_sharding_constraint(params["out"], rows)
        return params, moments, key, scale * 0.9, loss

    first = np.random.default_rng(0)
    # These are split only by the first step.
    params = {"in": jnp.asarray(first.normal(size=(4, 16))), "out": jnp.asarray(first.normal(size=16))}
    moments, key, scale = optimizer.init(params), jax.random.key(0), jnp.asarray(1.0)
    table = jax.make_array_from_callback((2048,), rows, lambda at: np.linspace(0, 1, 2048)[at])
    np.random.seed(host)
    data = np.random.normal(size=(16, 4)).astype(np.float32)
    noise = np.random.default_rng(10 + host)
    losses, seen, step = [], 0.0, 0
    with open(f"log-{host}.txt", "w") as log:
        for epoch in range(int(sys.argv[1])):
            for chosen in np.random.permutation(16).reshape(-1, 4):
                own = data[chosen] + noise.normal(size=(4, 4)).astype(np.float32)
                x = jax.make_array_from_process_local_data(rows, own)
                params, moments, key, scale, loss = update(params, moments, key, scale, table, x)
                seen += float(own.sum())
                step += 1
                if host == 0:
                    losses.append(loss)
                print(step, float(loss), seen, file=log)
                preempt(step)
    print("result", host, digest((params, moments)), seen, [float(loss) for loss in losses])
    print("result", params["in"].sharding.spec, params["in"].is_fully_addressable, scale.weak_type, scale.is_fully_addressable)


if __name__ == "__main__":
    main()
