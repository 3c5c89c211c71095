"""A script for a process with two devices."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import eqsat.jax
from tests.jax.running import ask, log, observed, square

ROWS = PartitionSpec("x")


def step(x):
    x = lax.fori_loop(0, 3, lambda i, c: log("c", c, ordered=False) or c + 1, x)
    return square(x) + square(x + 1)


def compare(make, x):
    ours, theirs = (observed(make(jit), x) for jit in (eqsat.jax.jit, jax.jit))
    assert (ours[0], sorted(ours[2])) == (theirs[0], sorted(theirs[2])), (ours, theirs)


def per_shard(x):
    return lax.fori_loop(0, 3, lambda i, c: log("c", c, ordered=False) or c + 1, x)


def check(kind):
    mesh = jax.make_mesh((2,), ("x",), axis_types=(kind,))
    x = jax.device_put(jnp.arange(4), NamedSharding(mesh, ROWS))

    def mapped(function):
        return jax.shard_map(function, mesh=mesh, in_specs=ROWS, out_specs=ROWS)

    compare(lambda jit: jit(mapped(per_shard)), x)
    compare(lambda jit: jax.jit(mapped(jit(per_shard))), x)
    compare(lambda jit: jit(per_shard), x)
    with jax.set_mesh(mesh):
        compare(lambda jit: jit(per_shard), x)
    with jax.set_mesh(jax.make_mesh((1,), ("x",), axis_types=(kind,), devices=jax.devices()[1:])):
        assert eqsat.jax.jit(lambda: jax.pure_callback(jnp.negative, np.int32(0), 3))() == -3
    if kind is AxisType.Auto:
        compare(lambda jit: jit(step), x)
        compare(lambda jit: jit(lambda x: ask(ask(step(x)) * 2), out_shardings=x.sharding), x)
        assert eqsat.jax.jit(step).report(x).after.calls == 1
        assert [each.op for each in eqsat.jax.jit(mapped(per_shard)).report(x).left] == [
            "shard_map"
        ]
    else:
        assert "shardings in its types" in str(eqsat.jax.jit(per_shard).report(x))


if __name__ == "__main__":
    check(AxisType.Auto)
    check(AxisType.Explicit)
