import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from jax import lax

import eqsat.jax
from tests.jax.running import LOG, ask, log, square

SPEC = jax.ShapeDtypeStruct((8,), np.float32)


def step(x):
    y = jax.pure_callback(np.sqrt, x, x + 1)
    z = jax.pure_callback(np.exp, x, y * 2)
    return lax.fori_loop(0, 10, lambda i, c: log("i", i) or c + 1, z)


def lines(links):
    return [(side, op, location.text.split(" = ")[0].strip()) for side, op, location in links]


def test_calls_and_bytes_before_and_after():
    LOG.clear()
    report = eqsat.jax.jit(step).report(SPEC)
    assert (report.before[:2], report.after[:2], LOG) == ((12, 168), (3, 172), [])
    assert report.after.cost < report.before.cost / 3
    assert str(report).startswith("step: from 12 host calls with 168 B to 3 with 172 B\n")


def test_a_round_trip_has_its_chain_in_the_users_lines():
    _, second, last = eqsat.jax.jit(step).report(SPEC).calls
    assert lines(second.chain)[:2] == [("device", "mul", "z"), ("host", "pure_callback", "z")]
    assert (second.chain[-1].op, second.chain[0].location.file, last.chain) == (
        "loop",
        __file__,
        (),
    )


def test_a_callback_that_vmap_put_in_a_loop_keeps_its_line():
    def each(x):
        return jax.pure_callback(np.exp, x, x, vmap_method="sequential")

    (call,) = eqsat.jax.jit(jax.vmap(each)).report(SPEC).calls
    assert call.callbacks[0].location.line == each.__code__.co_firstlineno + 1


def test_a_loop_of_unknown_trips_is_counted_by_the_model():
    def function(n):
        return lax.fori_loop(0, n, lambda i, c: log("i", i), None)

    for trips, calls in [(10, 1), (3000, 3)]:
        model = eqsat.jax.CPU._replace(unknown_trips=trips)
        report = eqsat.jax.jit(function, cost_model=model).report(5)
        assert (report.before.calls, report.after.calls) == (trips, calls)


def test_callbacks_that_are_left_count_with_their_trips_and_real_sizes():
    def function(key):
        total = jax.new_ref(0)
        lax.fori_loop(0, 50, lambda i, c: jax.debug.print("{} {}", key, total[...]), None)

    report = eqsat.jax.jit(function).report(jax.random.key(0))
    assert report.before[:2] == report.after[:2] == (50, 50 * (8 + 4))
    assert "jax.debug.print" in report.left[0].location.text


def test_symbolic_shapes_are_left():
    def function(x):
        return lax.map(lambda row: log("row", row @ x.T), x)

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("m, n"), np.float32)
    (left,) = eqsat.jax.jit(function).report(spec).left
    assert left.reason == "the function has symbolic shapes"


def test_the_logs_of_the_last_trip_count_as_a_whole_call():
    def function(x):
        return lax.fori_loop(0, 6, lambda i, c: log("answer", ask(c) * 2) or c + 1, x)

    assert [call.runs for call in eqsat.jax.jit(function).report(SPEC).calls] == [6, 1]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: lax.while_loop(lambda c: square(c) < 9, lambda c: c + 1, x), "condition"),
        (lambda x: lax.fori_loop(0, x, lambda i, c: c + square(x), x), "may take no trip"),
        (lambda x: lax.fori_loop(0, 3, lambda i, c: lax.cond(c, square, abs, i), x), "branch"),
    ],
)
def test_a_round_trip_in_a_loop_has_a_chain_and_its_own_reason(function, reason):
    (call,) = eqsat.jax.jit(function).report(2).calls
    assert reason in call.reason and "pure_callback" in [link.op for link in call.chain]


def test_the_page_has_a_timeline_and_keeps_text_as_text():
    def function(x):
        return step(x)

    function.__name__ = "<script>"
    report = eqsat.jax.jit(function).report(SPEC)
    assert "<svg" in report._repr_html_() and "round trip" in report._repr_html_()
    assert "<script>" not in report.html() and "&lt;script&gt;" in report.html()


def test_explanations_name_the_rules():
    found = eqsat.jax.jit(step).report(SPEC).explain()
    rules = {rule for each in found for decision in each.decisions for rule in decision.rules}
    assert {"sink-logs", "share-host-call", "transfer-value"} <= rules
    assert {Path(each.source.file).name for each in found} == {"test_report.py", "running.py"}


def test_a_function_without_callbacks():
    report = eqsat.jax.jit(lambda x: x + 1).report(SPEC)
    assert (report.before.calls, report.calls, report.left, report.rules) == (0, [], [], [])


def test_the_manual_shows_what_the_example_prints(capsys):
    root = Path(__file__).parents[2]
    runpy.run_path(str(root / "examples/callbacks.py"))
    printed, report = capsys.readouterr().out.replace(f"{root}/", "").split("fit: ")
    assert [line.split()[1] for line in printed.splitlines()] == list("01234")
    assert report in (root / "docs/jax.md").read_text(encoding="utf-8")
