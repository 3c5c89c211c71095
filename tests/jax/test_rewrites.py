"""What each rule does to the host calls that really happen."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback

import eqsat.jax
from tests.jax.running import LOG, agreeing, ask, log, observed, square

X = np.arange(4, dtype=np.int32)
PACKING = eqsat.jax.CPU._replace(tensor=50, packed=0)


def independent(x):
    log("a", x)
    log("b", x, x + 1)
    return square(x) + square(x + 2)


def logging_scan(x, trips=6):
    return lax.scan(lambda c, t: (log("t", t, c) or c + t, c), x, jnp.arange(trips), reverse=True)


def long_scan(x):
    return logging_scan(x, 2100)


def guarded(x):
    def trip(i, c):
        lax.switch(i % 3, [lambda: log("zero", c * 2), lambda: None, lambda: log("two", i)])
        return c + 1

    return lax.fori_loop(0, 6, trip, x)


def mapped(x):
    return jax.vmap(lambda each: square(each, vmap_method="sequential"))(x)


def invariant(x):
    return lax.fori_loop(0, 6, lambda i, c: c + square(x + 1), x)


def asking(x):
    def trip(i, c):
        answer = ask(c)
        jax.debug.print("{}", answer * 2)
        return answer

    return lax.fori_loop(0, 6, trip, x)


RULES = {
    "share-host-call": (independent, 1, 4),
    "sink-logs": (logging_scan, 1, 6),
    "sink-logs-in-chunks": (long_scan, 3, 2100),
    "lift-logs-from-branch": (guarded, 1, 4),
    "batch-pure-calls": (mapped, 1, 4),
    "defer-logs": (asking, 7, 12),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_saves_calls(rule, host_calls):
    function, calls, without = RULES[rule]
    assert rule in agreeing(function, X).report(X).rules
    assert len(host_calls) == calls
    host_calls.clear()
    assert rule not in agreeing(function, X, disable_rules=rule).report(X).rules
    assert len(host_calls) == without


@pytest.mark.parametrize("rule", ["buffer-logged-value", "expand-for-rows", "size-log-buffer"])
def test_a_loop_stays_whole_without_a_rule_that_splitting_needs(rule, host_calls):
    agreeing(logging_scan, X, disable_rules=rule)
    assert len(host_calls) == 6


def test_an_invariant_callback_runs_once_before_its_loop(host_calls):
    report = agreeing(invariant, X).report(X)
    assert (len(host_calls), [call.inside for call in report.calls]) == (1, [""])
    unhoisted = eqsat.jax.jit(invariant, disable_rules="hoist-invariant-call")
    assert unhoisted.report(X).after.calls == 6


def test_an_operand_crosses_once(host_calls):
    agreeing(independent, X)
    assert sorted(each.tolist()[0] for each in host_calls[0]) == [0, 1, 2]


def test_a_chain_of_callbacks_is_one_call_unless_the_device_works_between(host_calls):
    agreeing(lambda x: square(square(x)), X)
    agreeing(lambda x: square(square(x) + 1) + square(x + 5), X)
    assert len(host_calls) == 1 + 2


@pytest.mark.parametrize(
    ("options", "operands"),
    [
        ({"cost_model": PACKING}, 1),
        ({"cost_model": PACKING._replace(packed=60)}, 4),
        ({"cost_model": PACKING, "disable_rules": "pack-scalars"}, 4),
    ],
)
def test_scalars_are_packed_where_it_pays(options, operands, host_calls):
    fast = agreeing(lambda x: [square(each) for each in x], X, **options)
    assert [len(call) for call in host_calls] == [operands]
    assert ("pack-scalars" in fast.report(X).rules) == (operands == 1)


def test_callbacks_share_a_call_through_jit_remat_and_custom_derivatives(host_calls):
    @jax.custom_vjp
    def clipped(x):
        return square(x)

    clipped.defvjp(lambda x: (clipped(x), x), lambda x, g: (g * square(x + 1),))
    kept = jax.checkpoint(lambda x: log("remat", x) or x)
    agreeing(lambda x: (jax.jit(square)(x), clipped(x), kept(x)), X * 1.0)
    agreeing(jax.value_and_grad(lambda x: clipped(x).sum()), X * 1.0)
    assert len(host_calls) == 2


def test_logs_leave_nested_loops_and_join_those_outside(host_calls):
    def function(x):
        log("start")
        x = lax.fori_loop(0, 3, lambda i, c: log("outer", i) or logging_scan(c)[0], x)
        log("end", x)

    agreeing(function, X)
    assert len(host_calls) == 1


@pytest.mark.parametrize(("trips", "calls"), [(0, 0), (5, 1), (1024, 1), (1500, 2)])
def test_a_while_loop_flushes_its_buffer_when_it_is_full(trips, calls, host_calls):
    agreeing(lambda n: lax.while_loop(lambda i: i < n, lambda i: log("i", i) or i + 1, 0), trips)
    assert len(host_calls) == calls


@pytest.mark.parametrize(("limit", "calls"), [(0, 0), (3, 1), (2000, 2)])
def test_a_buffer_in_which_no_log_is_due_stays_on_the_device(limit, calls, host_calls):
    def trip(i, limit):
        def inner(j, _):
            lax.cond(2 * i + j >= limit, lambda: None, lambda: log("i", i, j))

        return lax.fori_loop(0, 2, inner, None) or limit

    agreeing(lambda n, limit: lax.fori_loop(0, n, trip, limit), 2500, limit)
    assert len(host_calls) == calls


def test_an_inner_while_loop_has_a_small_buffer_and_none_for_guarded_logs(host_calls):
    def nested(trip):
        return lambda ns: lax.map(lambda n: lax.fori_loop(0, n, trip, 0), ns)

    trips = np.array([0, 40, 0])
    agreeing(nested(lambda i, c: log("i", i) or c), trips)
    assert [max(each.size for each in call) for call in host_calls] == [32, 32]
    guarded = nested(lambda i, c: lax.cond(i == 7, lambda: log("i", i), lambda: None) or c)
    assert "sink-logs-in-chunks" not in agreeing(guarded, trips).report(trips).rules


def test_an_empty_batch_makes_no_call(host_calls):
    agreeing(lambda n: lax.fori_loop(0, n, lambda i, c: c + square(i), 7), 0)
    assert host_calls == []


def test_a_batch_goes_in_chunks_and_follows_a_counter_in_the_carry(host_calls):
    def function(n):
        return lax.fori_loop(0, n, lambda i, c: c + square(square(i % 5) + 1), 0)

    agreeing(function, 1100)
    assert len(host_calls) == 4


def test_a_callback_that_needs_the_last_answer_stays_in_its_loop(host_calls):
    fast = agreeing(lambda x: lax.fori_loop(0, 3, lambda i, c: square(c) % 7, x), X)
    assert len(host_calls) == 3
    assert "cannot be had before the loop" in fast.report(X).calls[0].reason


def test_a_million_trips_keep_a_small_buffer():
    def function(x):
        return lax.scan(lambda c, _: (jax.debug.print("{}", c) or c + 1, None), x, length=10**6)[0]

    for shape in [(), (20_000,)]:
        x = jax.ShapeDtypeStruct(shape, np.float32)
        fast = eqsat.jax.jit(function)
        assert fast.lower(x).compile().memory_analysis().temp_size_in_bytes < 3 * 2**20
        assert 900 < fast.report(x).after.calls <= 200_000


def test_a_slow_loop_flushes_sooner_and_one_that_may_hang_at_once():
    def calls(step, size):
        def function(x):
            return lax.fori_loop(0, 64, lambda i, c: log("i", i) or step(c), x)

        x = jax.ShapeDtypeStruct((size, size), np.float32)
        return eqsat.jax.jit(function).report(x).after.calls

    assert [calls(lambda c: c @ c, size) for size in (8, 512, 2048)] == [1, 10, 64]
    assert calls(lambda c: lax.while_loop(lambda c: c[0, 0] < 9, lambda c: c * 2, c), 8) == 64
    assert calls(lambda c: jax.ffi.ffi_call("foreign", c)(c), 8) == 64
    assert calls(jnp.sort, 1024) > 2 * calls(jnp.sin, 1024)


def test_a_log_does_not_wait_for_a_loop_that_may_hang(host_calls):
    agreeing(lambda x: log("a", x) or log("b", lax.while_loop(lambda c: c < 9, jnp.exp, x)), 1.0)
    assert len(host_calls) == 2


def test_large_operands_are_not_held_for_a_later_call():
    def function(x):
        for _ in range(6):
            x = jnp.sin(x) * 2
            log("x", x)

    x = jax.ShapeDtypeStruct((10**6,), np.float32)
    assert max(call.bytes for call in eqsat.jax.jit(function).report(x).calls) <= 8 * 10**6


@pytest.mark.parametrize(("size", "calls"), [(100, 1), (100_000, 4)])
def test_what_is_too_large_to_copy_keeps_its_own_call(size, calls, host_calls):
    def fetch(i):
        return jax.pure_callback(lambda i: np.full(size, i), np.zeros(size, np.int32), i)[0]

    agreeing(lambda x: [fetch(each) for each in x], X)
    agreeing(lambda x: lax.map(fetch, x), X)
    assert len(host_calls) == 2 * calls


def test_ordered_effects_keep_their_order_round_a_call_that_is_not_shared():
    def function(x):
        ask(x + 1, "first")
        large = ask(jnp.zeros(70_000, np.int32), "large")
        return ask(x, "last"), large[0]

    agreeing(function, X)
    assert [each[0] for each in LOG] == ["first", "large", "last"]


def test_no_callback_runs_that_did_not(host_calls):
    def never(x):
        return jax.pure_callback(lambda x: 1 / 0, x, x)

    def function(x, n):
        never(x)
        x, _ = lax.while_loop(
            lambda s: s[0][0] < 2, lambda s: (square(s[0]) + 1, never(s[1])), (x, x)
        )
        x = lax.fori_loop(0, 3, lambda i, c: lax.cond(i > 5, lambda: c + never(i), lambda: c), x)
        lax.cond(n > 0, lambda: log("untaken", x), lambda: None)
        return lax.fori_loop(0, n, lambda i, c: c + never(i), x)

    assert observed(eqsat.jax.jit(function), X, 0)[0][1][0][2] == [2, 5, 26, 101]
    assert (LOG, len(host_calls)) == ([], 2)


@pytest.mark.parametrize("is_log", [True, False])
def test_an_error_surfaces_after_the_logs_that_came_before_it(is_log, caplog):
    def fail(i):
        if i == 3:
            raise KeyError("trip three")
        return None if is_log else np.asarray(i)

    def trip(i, c):
        log("before", i)
        answer = io_callback(fail, None if is_log else i, i, ordered=True)
        log("after", i if is_log else answer * 1)

    LOG.clear()
    with pytest.raises(Exception, match="KeyError: 'trip three'"):
        eqsat.jax.jit(lambda: lax.fori_loop(0, 6, trip, None))()
        jax.effects_barrier()
    assert [*[(when, i) for i in range(3) for when in ("before", "after")], ("before", 3)] == LOG
    assert "KeyError: 'trip three'" in caplog.text


def test_a_call_with_both_ordered_effects_keeps_its_place_among_each():
    def function(x):
        slow = ask(jnp.linalg.matrix_power(x, 64)[0, 0], "slow")
        log("both", x[0, 0])
        return slow

    def outer(x):
        log("first", jnp.linalg.matrix_power(x + 0.0, 32)[0, 0])
        result = eqsat.jax.jit(function)(x)
        log("last", x[0, 0])
        return result, ask(x[0, 0], "quick")

    for _ in range(5):
        names = [name for name, _ in observed(jax.jit(outer), np.eye(200, dtype=np.float32))[2]]
        assert (names[:3], sorted(names[3:])) == (["first", "slow", "both"], ["last", "quick"])


@pytest.mark.parametrize(("is_beside", "calls"), [(False, 0), (True, 1)])
def test_a_large_log_leaves_its_branch_only_to_save_a_sure_call(is_beside, calls, host_calls):
    def trip(i, c):
        lax.cond(i > 9, lambda: log("c", c), lambda: None)
        if is_beside:
            log("i", i)
        return c + 1

    agreeing(lambda x: lax.fori_loop(0, 6, trip, x), np.zeros(256, np.int32))
    assert len(host_calls) == calls
