"""`eqsat.jax.jit` in the place of `jax.jit`."""

import copy
import functools
import gc
import inspect
import logging
import os
import subprocess
import sys
import weakref
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback

import eqsat
import eqsat.jax
from tests.jax.running import LOG, agreeing, ask, log, observed, square

X = np.arange(4, dtype=np.float32)


def test_pytrees_keywords_and_static_arguments():
    def function(tree, mode, *, scale=2, times=1):
        for _ in range(times):
            log(mode, tree["a"][0] * scale)
        return {"out": (square(tree["b"]), None, 1.5)}

    static = {"static_argnums": 1, "static_argnames": "times"}
    args, kwargs = ({"a": [X], "b": X}, "train"), {"scale": 3, "times": 2}
    ours, theirs = eqsat.jax.jit(**static)(function), jax.jit(function, **static)
    assert observed(ours, *args, **kwargs) == observed(theirs, *args, **kwargs)
    assert (ours.__name__, inspect.signature(ours)) == ("function", inspect.signature(function))
    assert ours.report(*args, **kwargs).before.calls == 3


def test_it_traces_once_for_each_shape_even_if_jitted_again():
    traced = []

    def function(x):
        traced.append(x.shape)
        return square(x)

    for x in (X, X + 1, X[:2], X):
        eqsat.jax.jit(function)(x)
    assert traced == [(4,), (2,)]
    reference = weakref.ref(function)
    del function
    gc.collect()
    assert reference() is None


def test_a_callback_is_freed_with_its_function():
    def note(x):
        pass

    reference = weakref.ref(note)
    observed(eqsat.jax.jit(lambda x, note=note: jax.debug.callback(note, x)), X)
    del note
    for _ in range(2):
        gc.collect()
    assert reference() is None


def test_it_stands_for_the_function_in_attributes_errors_and_copies():
    def function(x: jax.Array, mode):
        return square(x) * len(mode)

    function.label = "mine"
    fast = eqsat.jax.jit(function, static_argnums=iter([-1]))
    assert (fast.label, fast.__annotations__) == ("mine", {"x": jax.Array})
    with pytest.raises(TypeError, match=r"argument to <function .*function at"):
        fast("text", "ab")
    fast = copy.deepcopy(fast)
    del function
    gc.collect()
    assert fast(X, "ab").tolist() == [0, 2, 8, 18]


@pytest.mark.parametrize("check", [jax.checking_leaks, lambda: jax.transfer_guard("disallow")])
def test_jaxs_own_checks_find_nothing_to_blame(check):
    def function(x):
        return lax.map(lambda each: jax.pure_callback(lambda v: v, each, each), x)

    x = jnp.asarray(X)
    with check():
        found = eqsat.jax.jit(function)(x).block_until_ready()
    assert found.tolist() == X.tolist()


def test_a_method_donation_and_ahead_of_time_compilation():
    class Model:
        @functools.partial(eqsat.jax.jit, static_argnums=0, donate_argnames="x")
        def step(self, x):
            return square(x) + x

        def plain(self, x):
            return square(x)

    x = jnp.asarray(X) + 0
    assert (Model().step(x).tolist(), x.is_deleted()) == ([0, 2, 6, 12], True)
    fast = eqsat.jax.jit(Model().plain)
    gc.collect()
    assert fast.lower(X).compile()(X).tolist() == [0, 1, 4, 9]
    assert fast.eval_shape(X).shape == (4,)


@jax.custom_vjp
def doubled_gradient(x):
    return square(x, vmap_method="sequential")


doubled_gradient.defvjp(
    lambda x: (doubled_gradient(x), x), lambda x, g: (log("g", g) or 4 * g * x,)
)


def differentiable(x):
    log("x", x)
    cell = jax.checkpoint(lambda c, t: (log("c", c) or c * t, c))
    return doubled_gradient(lax.scan(cell, x[1], x + 1)[0]) + x[0]


def logged(x):
    return log("a", x) or log("b", x * x) or (x * x * x).sum()


@pytest.mark.parametrize(
    ("transform", "function", "x"),
    [
        (jax.jit, differentiable, X),
        (jax.grad, differentiable, X),
        (jax.vmap, differentiable, np.stack([X, X + 1])),
        (lambda f: jax.jit(jax.vmap(jax.grad(f))), differentiable, np.stack([X, X + 1])),
        (lambda f: jax.grad(jax.checkpoint(f)), logged, X),
        (jax.hessian, logged, X),
        (lambda f: lambda x: jax.jvp(f, (x,), (x,)), logged, X),
        (lambda f: lambda x: lax.map(f, x), logged, np.stack([X, X])),
        (lambda f: eqsat.jax.jit(lambda x: f(x) + f(x)), logged, X),
    ],
)
def test_a_transformation_means_the_same_and_its_outcome_is_planned(
    transform, function, x, host_calls
):
    ours = observed(transform(eqsat.jax.jit(function)), x)
    assert 0 < len(host_calls) < len(ours[2])
    assert ours == observed(transform(jax.jit(function)), x)


def test_an_unused_result_sends_no_zero_gradient_into_an_infinite_one():
    def gradient(jit):
        pair = jit(lambda a, b: log("a", a) or (a * 2, b * 3))
        return jax.grad(lambda x: pair(jnp.sqrt(x), x)[1])(0.0)

    assert gradient(eqsat.jax.jit) == gradient(jax.jit) == 3


@pytest.mark.parametrize(("transform", "error"), [(jax.vmap, "ordered IO"), (jax.grad, "JVP")])
def test_what_jax_refuses_is_refused(transform, error):
    with pytest.raises(ValueError, match=error):
        transform(eqsat.jax.jit(lambda x: ask(x).sum()))(X)


def test_errors_of_tracing_name_the_users_function_and_argument():
    def branchy(flag):
        return 1 if flag else 2

    with pytest.raises(jax.errors.TracerBoolConversionError, match=r"(?s)branchy.*argument flag"):
        eqsat.jax.jit(branchy)(True)
    with jax.disable_jit():
        assert eqsat.jax.jit(branchy)(False) == 2
    with pytest.raises(eqsat.EqsatError, match="sink-log"):
        eqsat.jax.jit(branchy, disable_rules="sink-log")


def test_debug_nans_finds_the_op():
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match="nan"):
        eqsat.jax.jit(lambda x: jnp.log(-square(x) - 1))(X)


@pytest.mark.parametrize(("numpy", "kind"), [(False, jax.Array), (True, np.ndarray)])
def test_the_type_of_a_callbacks_arguments(numpy, kind):
    seen = []

    def note(x):
        seen.append(x)
        return x

    def function(x):
        lax.map(lambda each: jax.debug.callback(note, each), x)
        return jax.pure_callback(note, x, jax.pure_callback(note, x, x))

    observed(eqsat.jax.jit(function, numpy_arguments=numpy), X)
    observed(eqsat.jax.jit(function, numpy_arguments=numpy), X + 9)
    assert [isinstance(each, kind) for each in seen] == [True] * 12
    assert sorted(float(x) for x in seen if not x.shape) == [0, 1, 2, 3, 9, 10, 11, 12]


def test_a_callback_cannot_change_what_another_returned_or_gets():
    state = np.zeros(4, np.float32)

    def advance(x):
        state[:] += x
        x.delete()
        return state

    def function(x):
        return [io_callback(advance, x, x, ordered=True) for _ in range(3)]

    assert [each[1] for each in eqsat.jax.jit(function)(X)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (np.zeros(3, np.float32), "output shape"),
        (np.zeros(4, np.int32), "output dtype"),
        ((X, X), "number of outputs"),
    ],
)
@pytest.mark.parametrize("jit", [jax.jit, eqsat.jax.jit])
def test_a_result_that_does_not_fit(answer, error, jit):
    with pytest.raises(Exception, match=error):
        jit(lambda xs: lax.map(lambda x: jax.pure_callback(lambda _: answer, x, x), xs))(
            np.stack([X, X])
        ).block_until_ready()


def test_a_result_of_64_bits_is_narrowed_unless_they_are_enabled():
    def function(x):
        return lax.map(lambda x: jax.pure_callback(lambda x: np.float64(x) / 3, x, x), x)

    agreeing(function, X)
    with jax.enable_x64(True):
        agreeing(lambda x: log("x", x) or function(x), X.astype(np.float64))


def test_a_function_may_enable_64_bits_for_a_part_of_itself():
    def trip(c, t):
        jax.debug.print("{} {}", c, t, ordered=True)
        lax.cond(t > 0.5, lambda: log("c", c * 2), lambda: None)
        return c + t, c

    def function(x):
        with jax.enable_x64(True):
            thirds = x.astype(jnp.float64) / 3
            log("packed", thirds[1], thirds[2], thirds[3])
            sums = lax.scan(trip, thirds[1], thirds)[1]
            return (sums - sums.astype(jnp.float32)).astype(jnp.float32)

    agreeing(function, X, cost_model=eqsat.jax.CPU._replace(tensor=50, packed=0))


def test_prints_give_the_same_text(caplog):
    def trip(x):
        show = functools.partial(jax.debug.print, ordered=True)
        show("{} {:.2f} {b} {c}", x[1] / 3, x[2], b=x > 1, c="text")
        show("{} {} {}", x[1].astype(jnp.bfloat16) / 3, x[1] * 1j, x[1] > 0)
        show("{!r} {a.shape} {a[1]} {t}", x, a=x, t={"k": [x, 3]})
        show("no fields", x / 7, x[0] / 7, skip_format_check=True)
        with np.printoptions(precision=1):
            show("{}", x / 7)
        jax.debug.log("logged {}", x)

    with caplog.at_level(logging.INFO, "jax"):
        agreeing(lambda xs: lax.map(trip, xs), np.stack([X, X + 1]))
    assert [each for each in caplog.messages if "logged" in each] == [
        "logged [0. 1. 2. 3.]",
        "logged [1. 2. 3. 4.]",
    ] * 2


def test_a_breakpoint_never_moves():
    def trip(i, c):
        log("before", i)
        jax.debug.breakpoint(backend="cli", stdin=Continue(), ordered=True, num_frames=1)
        log("after", i)

    class Continue:
        def readline(self):
            LOG.append("stopped")
            return "c\n"

    fast = agreeing(lambda: lax.fori_loop(0, 2, trip, None))
    assert LOG == [("before", 0), "stopped", ("after", 0), ("before", 1), "stopped", ("after", 1)]
    assert [each.reason for each in fast.report().left] == ["a breakpoint never moves"]


def test_what_is_not_understood_stays_and_the_rest_is_planned(host_calls):
    def function(x):
        log("a", x)
        log("b", x)
        y = lax.custom_linear_solve(lambda v: v * 2, x, lambda _, b: square(b))
        jax.debug.inspect_array_sharding(x, callback=lambda _: None)
        return y

    left = agreeing(function, X).report(X).left
    assert len(host_calls) == 1
    assert {each.op: each.reason for each in left} == {
        "custom_linear_solve": "eqsat does not look into it",
        "inspect_sharding": "eqsat does not know its effect",
    }


def test_refs_and_checks():
    def counting(x):
        total = jax.new_ref(0.0)
        lax.map(lambda each: log("t", total[...]) or total.__setitem__(..., total[...] + each), x)
        return total[...]

    def checking(x):
        return checkify.check(square(x).sum() < 0, "positive") or log("x", x)

    assert "refs" in str(agreeing(counting, X).report(X))
    assert "positive" in checkify.checkify(eqsat.jax.jit(checking))(X)[0].get()
    assert "positive" in eqsat.jax.jit(checkify.checkify(checking))(X)[0].get()


def test_calibration_gives_a_model_to_plan_with():
    model = eqsat.jax.calibrate()
    assert model != eqsat.jax.CPU
    assert agreeing(logged, X, cost_model=model).report(X).after.calls == 1


def run_script(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
    )
    assert done.returncode == 0, done.stderr


def test_several_devices():
    run_script("-m", "tests.jax.sharded", XLA_FLAGS="--xla_force_host_platform_device_count=2")


def test_jax_is_imported_only_on_request_and_only_by_its_public_modules():
    run_script("-c", "import eqsat, eqsat.cli, sys; assert 'jax' not in sys.modules")
    sources = Path(eqsat.__file__).parent.rglob("*.py")
    assert [path for path in sources if "jax._src" in path.read_text(encoding="utf-8")] == []
