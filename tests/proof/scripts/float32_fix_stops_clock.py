"""Advances clocks that count Julian days, which only float64 can resolve."""
import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


@jax.jit
def advance(days):
    return days + 0.05


start = 2460000.0 + jnp.arange(64.0)
days = start
for step in range(100):
    days = advance(days)
print(f"elapsed={(days - start).mean():.2f}")
