"""Faults that generated programs, or a reading of the rules, once showed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import eqsat.jax
from eqsat.targets.jax import passes
from tests.jax.running import LOG, agreeing, log, observed, square


@pytest.mark.parametrize("disabled", [(), "hoist-invariant-call"])
def test_planning_ends_when_an_invariant_callback_cannot_leave_its_loop(disabled, monkeypatch):
    rounds, pruned = iter(range(20)), passes.pruned
    monkeypatch.setattr(passes, "pruned", lambda *arguments: [next(rounds), pruned(*arguments)][1])

    def function(n):
        return lax.fori_loop(0, n, lambda i, c: c + square(n + 1), 0)

    agreeing(function, 3, disable_rules=disabled)


def test_a_batch_does_not_hold_back_the_progress_of_a_slow_loop():
    def calls(size, with_progress):
        def trip(x):
            if with_progress:
                log("trip")
            return square((x @ x).sum())

        xs = jax.ShapeDtypeStruct((64, size, size), np.float32)
        return eqsat.jax.jit(lambda xs: lax.map(trip, xs)).report(xs).after.calls

    assert (calls(8, True), calls(2048, False), calls(2048, True)) == (2, 1, 128)


def test_an_invariant_callback_does_not_run_for_a_loop_that_xla_knows_to_take_no_trip():
    def noted(x):
        return jax.pure_callback(lambda x: LOG.append("ran") or x, x, x)

    def function(x):
        def trip(state):
            return state[0] + 1, state[1] + square(state[0]) + noted(x)

        return lax.while_loop(lambda state: state[0] < 0, trip, (0, x))

    agreeing(function, 3)
    assert LOG == []


def test_xla_hoists_nothing_out_of_an_empty_chunk():
    ran = []

    def trip(state):
        x, i = state
        nothing = jax.pure_callback(lambda _: np.zeros(0, np.float32), jnp.zeros(0), x)
        fixed = jax.pure_callback(lambda y: ran.append(y) or y, x, nothing.sum())
        return x + fixed + jax.pure_callback(lambda i: i, i, i), i + 1

    def function(x):
        return lax.while_loop(lambda state: state[1] < 0, trip, (x, jnp.float32(0)))

    fast = eqsat.jax.jit(function)
    assert "batch-pure-calls" in fast.report(jnp.float32(2)).rules
    assert (fast(jnp.float32(2))[0], ran) == (2, [])


@pytest.mark.parametrize("trips", [0, 2])
def test_a_callback_that_left_a_scan_does_not_leave_a_loop_of_no_trips(trips):
    def noted(x):
        return jax.pure_callback(lambda x: LOG.append(("ran",)) or x, x, x)

    def function(x, n):
        def trip(state):
            return state[0] + 1, lax.fori_loop(0, 3, lambda i, c: c + noted(noted(x) + 1), state[1])

        return lax.while_loop(lambda state: log("test", state[0]) or state[0] < n, trip, (0, x))

    (_, arrays), _, events = observed(eqsat.jax.jit(function), 1, trips)
    assert [value for _, _, value in arrays] == [trips, 1 + 6 * trips]
    assert [each for each in events if each != ("ran",)] == [("test", i) for i in range(trips + 1)]
    assert (("ran",) in events) == (trips > 0)
