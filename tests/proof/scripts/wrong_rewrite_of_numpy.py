"""A heat solver in NumPy, and its rewrite with jax.jit, which has half the diffusivity by mistake."""
import numpy as np

REWRITTEN = True
u = np.zeros(64, np.float32)
u[24:40] = 1
if REWRITTEN:
    import jax
    import jax.numpy as jnp

    diffuse = jax.jit(lambda u: u + 0.1 * (jnp.roll(u, 1) + jnp.roll(u, -1) - 2 * u))
else:
    def diffuse(u):
        return u + 0.2 * (np.roll(u, 1) + np.roll(u, -1) - 2 * u)

for step in range(200):
    u = diffuse(u)
np.save("u.npy", u)
print(f"peak={u.max():.4f}")
