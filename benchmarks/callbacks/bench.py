"""Times programs with callbacks under `eqsat.jax.jit`, over their time under `jax.jit`.

    pip install flax optax scipy
    python benchmarks/callbacks/bench.py [programs|awkward]

It also compares planning with XLA's compilation, and the predicted saving with the measured one.
"""

import contextlib
import functools
import importlib
import io
import random
import sys
import time
from statistics import geometric_mean, median

import jax
import jax.numpy as jnp
import programs

import eqsat.jax

ROUNDS = 60
UNPLANNED = ["share-host-call", "sink-logs*", "batch-pure-calls", "lift-logs*", "defer-logs"]


def seconds(action, *args):
    programs.LOG.clear()
    with contextlib.redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        jax.block_until_ready(action(*args))
        jax.effects_barrier()
        return time.perf_counter() - start


def medians(ways, args, rounds=ROUNDS):
    """The ways take turns in a random order, so that a busy machine slows them alike."""
    times = {name: [] for name in ways}
    for _ in range(rounds + 1):
        for name in random.sample(list(ways), len(ways)):
            times[name].append(seconds(ways[name], *args))
    return {name: median(each[1:]) for name, each in times.items()}


def planning(f, args):
    """All that eqsat adds to tracing and lowering, over the time that XLA then takes."""
    jax.jit(functools.partial(f)).lower(*args)
    plain, fast = (jit(functools.partial(f)) for jit in (jax.jit, eqsat.jax.jit))
    added = seconds(fast.lower, *args) - seconds(plain.lower, *args)
    return added / seconds(fast.lower(*args).compile)


def row(name, f, args, model):
    share = median([planning(f, args) for _ in range(3)])
    jit = functools.partial(eqsat.jax.jit, f, numpy_arguments=True, cost_model=model)
    ways = {"jax": jax.jit(f), "default": eqsat.jax.jit(f), "numpy": jit()}
    took = medians(ways | {"unplanned": jit(disable_rules=UNPLANNED)}, args)
    report = ways["numpy"].report(*args)
    ratios = [took[way] / took["jax"] for way in ("default", "numpy")]
    cells = [
        f"`{name}`",
        f"{report.before.calls:,.0f}, {report.after.calls:,.0f}",
        f"{took['jax'] * 1e3:.1f}",
        *[f"{each:.2f}" for each in (*ratios, share)],
        f"{(report.before.cost - report.after.cost) / 1e3:.2f}",
        f"{(took['unplanned'] - took['numpy']) * 1e3:.2f}",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return ratios


def dispatch():
    """Microseconds that a cached call adds, for a function whose callback is not reached."""

    def f(x):
        return jax.lax.cond(x > 0, lambda: jax.debug.print("{}", x), lambda: None) or x

    def repeated(g, x):
        return [g(x) for _ in range(1000)]

    ways = {jit: functools.partial(repeated, jit(f)) for jit in (jax.jit, eqsat.jax.jit)}
    took = medians(ways, [jnp.zeros(())], 30)
    return (took[eqsat.jax.jit] - took[jax.jit]) * 1e3


def buffers():
    """The device's scratch bytes for a million trips that each print a number."""

    def f(x):
        return jax.lax.fori_loop(0, 10**6, lambda _, x: jax.debug.print("{}", x) or x + 1, x)

    return eqsat.jax.jit(f).lower(0.0).compile().memory_analysis().temp_size_in_bytes


def main(module="programs"):
    made = {make.__name__: make() for make in importlib.import_module(module).ALL}
    print("First plan of the process, over compilation:", f"{planning(*made[min(made)]):.2f}")
    model = eqsat.jax.calibrate()
    print(model)
    print("| Program | Calls | ms | Default | NumPy | Planning | Predicted | Measured |")
    ratios = [row(name, *program, model) for name, program in made.items()]
    means = [f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True)]
    print("Geometric means:", *means)
    print(f"A cached call adds {dispatch():.2f} us. A million trips keep {buffers():,} bytes.")


if __name__ == "__main__":
    main(*sys.argv[1:])
