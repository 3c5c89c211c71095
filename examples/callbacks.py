"""A JAX step with lookups on the host and prints in a loop. `make jax` runs it."""

import jax
import jax.numpy as jnp
import numpy as np

import eqsat.jax

TABLES = np.random.default_rng(0).normal(size=(4, 1000, 8)).astype(np.float32)
ROWS = jax.ShapeDtypeStruct((32, 8), jnp.float32)


@eqsat.jax.jit
def fit(ids):
    x = sum(jax.pure_callback(lambda i, t=t: t[np.asarray(i)], ROWS, ids) for t in TABLES)

    def step(w, i):
        loss, gradient = jax.value_and_grad(lambda w: jnp.mean((x @ w - 1) ** 2))(w)
        jax.debug.print("step {} loss {:.3f}", i, loss, ordered=True)
        return w - 0.05 * gradient, loss

    return jax.lax.scan(step, jnp.zeros(8), jnp.arange(5))


fit(jnp.arange(32))
jax.effects_barrier()
print(fit.report(jnp.arange(32)))
