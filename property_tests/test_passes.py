"""Every pass keeps the meaning, and its contract in eqsat/fuzz/contracts.py."""

import re
from contextlib import suppress

import pytest
from hypothesis import event, given
from hypothesis import strategies as st

import eqsat
from eqsat.fuzz import strategies
from eqsat.fuzz.campaign import every_target, run_campaign
from eqsat.fuzz.contracts import CONTRACTS
from eqsat.fuzz.judge import judge
from eqsat.fuzz.shards import programs_for
from eqsat.fuzz.target import Partition, Target
from eqsat.targets.tpu.passes.registry import PASSES, TOKENS
from property_tests.profile import SEED, examples, scaled

OPTIMISERS = [
    Target(partition=Partition("keep"), strict_order=True),
    Target(partition=Partition("free")),
]


def test_every_pass_has_a_contract():
    assert CONTRACTS.keys() == PASSES.keys()


@pytest.mark.parametrize("target", [*every_target(Target()), *OPTIMISERS], ids=Target.flags)
def test_a_campaign_finds_nothing(target):
    """The output verifies, means the same and holds nothing illegal. Groups leave no cycle."""
    tally = run_campaign(target, examples=scaled(30), seed=SEED)
    for failure in tally.failures.values():
        pytest.fail(f"{failure.outcome.message}\n\n{failure.program}", pytrace=False)
    assert tally.count("passed") >= scaled(21), tally.outcomes


@pytest.mark.parametrize("name", PASSES)
@examples(9)
@given(data=st.data())
def test_a_pass_is_repeatable(name, data):
    """It gives the same again, with every op in the database, and most change nothing more."""
    target = Target((name,))
    (outcome,) = judge(target, [data.draw(programs_for(target))], repeat=True)
    event(outcome.status)
    assert outcome.status != "failed", outcome.message


@pytest.mark.parametrize("name", PASSES)
@examples(6)
@given(data=st.data())
def test_a_pass_leaves_its_input_alone(name, data):
    module = data.draw(programs_for(Target((name,))))
    before = eqsat.print_module(module)
    with suppress(eqsat.EqsatError):
        eqsat.run_passes(module, name, syntax=module.syntax)
    assert eqsat.print_module(module) == before


@examples(30)
@given(strategies.token_programs() | strategies.token_programs(syntax=2020))
def test_channel_ids_count_up_from_one(module):
    text = eqsat.print_module(eqsat.run_passes(module, TOKENS))
    handles = sorted(map(int, re.findall(r"[<{]handle = (\d+)", text)))
    assert handles == list(range(1, len(re.findall(r"mhlo\.(send|recv)\b", text)) + 1))
