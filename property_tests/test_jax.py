"""`eqsat.jax.jit` against `jax.jit`. `pytest -s` shows how the programs ended, and the rules."""

import logging
import os
from collections import Counter
from itertools import count

import pytest
from hypothesis import given, note, settings

from eqsat.egraph.database import Database
from property_tests.firing import matched
from property_tests.jax_programs import programs
from property_tests.profile import IS_LONG, examples

jax = pytest.importorskip("jax")
from eqsat.report.callbacks import REWRITES  # noqa: E402
from property_tests.jax_judge import judge  # noqa: E402

PROGRAMS = int(os.environ.get("JAX_PROGRAMS", 2000 if IS_LONG else 20))
"""So many must agree, besides those that both refuse and those in which no callback runs."""
RULES = [name for name in REWRITES if name != "pack-scalars"]
"""Packing matches wherever it is offered, and not only where it is chosen."""


@pytest.fixture
def fired(monkeypatch):
    names, command = set(), Database.command

    def noting(*arguments, **options):
        outputs = command(*arguments, **options)
        names.update(matched(outputs))
        return outputs

    monkeypatch.setattr(Database, "command", noting)
    return names


def test_both_jits_do_the_same(fired, caplog):
    caplog.set_level(logging.CRITICAL, "jax")
    drawn, verdicts, tally, rules = count(1), {}, Counter(), Counter()

    @settings(examples(1), max_examples=PROGRAMS * 10)
    @given(programs())
    def agree(text):
        # Hypothesis follows each program with some close variants, which would teach little.
        is_wanted = next(drawn) % 4 == 0 and tally["agreed"] < PROGRAMS
        if text in verdicts or not (is_wanted or tally["failed"]):
            return
        note(text)
        fired.clear()
        try:
            verdicts[text] = judge(text)
        except Exception:
            tally["failed"] += 1
            raise
        tally[verdicts[text]] += 1
        rules.update(fired)
        if len(verdicts) % 50 == 0:
            jax.clear_caches()

    agree()
    print(f"\nDistinct programs: {dict(tally)}")
    print("".join([f"{rules[name]:6} matched {name}\n" for name in RULES]))
    assert tally["agreed"] == PROGRAMS
    assert [name for name in RULES if PROGRAMS >= 500 and not rules[name]] == []
