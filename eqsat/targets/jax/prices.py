"""What host calls cost, in microseconds: as measured on a CPU, and how to measure them."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import io_callback

from eqsat.egraph.rulefiles import RuleOptions
from eqsat.partition.cost import CostModel
from eqsat.targets.jax.call import call
from eqsat.targets.jax.planning import JitOptions

CPU = CostModel(
    round_trip=22,
    one_way=16,
    tensor=1.9,
    link_byte=7e-5,
    host_byte=0,
    packed=1.3,
    max_held_bytes=2**20,
)
"""The medians of several runs of `calibrate()`. docs/benchmarks.md names the machine."""

_TRIPS, _REPEATS, _MANY, _ELEMENTS = 50, 15, 16, 2**16
_LEAST = 1e-6
"""Noise must not make a price negative."""


def calibrate(device: Any = None) -> CostModel:
    """The prices of host calls on a device, by default JAX's own. It takes a few seconds."""
    with jax.default_device(device or jax.config.jax_default_device):
        scalar, large = jnp.zeros((), jnp.int32), jnp.zeros(_ELEMENTS, jnp.int32)
        probes = [
            _probe([scalar]),
            _probe([scalar], answers=False),
            _probe([scalar] * _MANY),
            _probe([scalar] * _MANY, packs=True),
            _probe([large]),
        ]
        rounds = [[probe() for probe in probes] for _ in range(_REPEATS)]
    one, unanswered, many, packed, heavy = map(min, zip(*rounds, strict=True))
    tensor = (many - one) / (2 * _MANY - 2)
    prices = {
        "round_trip": one - 2 * tensor,
        "one_way": unanswered - tensor,
        "tensor": tensor,
        "packed": (packed - one) / (2 * _MANY),
        "link_byte": (heavy - one) / (2 * large.nbytes),
    }
    rounded: dict[str, Any] = {key: float(f"{max(x, _LEAST):.2g}") for key, x in prices.items()}
    return CPU._replace(**rounded)


def _probe(state: list[Any], answers: bool = True, packs: bool = False) -> Callable[[], float]:
    """Times one trip of a loop that sends its state to a callback which does nothing."""

    def trip(_: Any, values: list[Any]) -> list[Any]:
        if answers:
            values = io_callback(lambda arrays: arrays, values, values, ordered=True)
        else:
            io_callback(lambda arrays: None, None, values, ordered=True)
        return [each + 1 for each in values]

    model = CostModel(host_byte=0, packed=0 if packs else 1e6)
    rules = RuleOptions(disabled=frozenset(["sink-logs"]))
    options = JitOptions(True, model, rules)
    run = jax.jit(lambda start: call(lambda: lax.fori_loop(0, _TRIPS, trip, start), options))

    def microseconds() -> float:
        start = time.perf_counter()
        jax.block_until_ready(run(state))
        return (time.perf_counter() - start) / _TRIPS * 1e6

    return microseconds
