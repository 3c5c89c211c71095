"""The optimiser knows no target: a toy one is planned by the same code."""

import random
import re
from pathlib import Path

import pytest

import eqsat
from eqsat.partition.optimiser import optimise
from eqsat.partition.problem import Options
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.planning import plan
from tests.partition.programs import workload
from tests.partition.toy import Toy

TWO_QUESTIONS = "a = multiply x x; b = ask a; c = multiply a x; d = ask c; e = multiply b d"
A_CHAIN = "a = multiply x x; b = ask a; c = negate b; d = ask c; e = multiply d d"


def planned(text, placement, has_host_program):
    options = Options(placement)
    toy = Toy(text, options.model, has_host_program)
    outcome = optimise(toy, options)
    assert toy.run(outcome.result.program, 5) == toy.run(outcome.baseline.program, 5)
    return outcome


@pytest.mark.parametrize("has_host_program", [True, False])
@pytest.mark.parametrize(
    ("text", "placement", "round_trips"),
    [(TWO_QUESTIONS, "keep", 1), (A_CHAIN, "keep", 2), (A_CHAIN, "free", 1)],
)
def test_round_trips_fall_to_the_bound(text, placement, round_trips, has_host_program):
    outcome = planned(text, placement, has_host_program)
    assert outcome.baseline.traffic.round_trips == 2
    assert outcome.result.traffic.round_trips == outcome.lower_bound == round_trips
    assert not outcome.shortfall


def test_scalars_share_a_tensor():
    assert planned(TWO_QUESTIONS, "keep", False).result.traffic.tensors == 4
    assert planned(TWO_QUESTIONS, "free", False).result.traffic.tensors == 2


@pytest.mark.parametrize(("has_host_program", "messages"), [(True, (0, 0)), (False, (1, 1))])
def test_only_a_host_with_a_program_has_a_head_and_a_tail(has_host_program, messages):
    text = "a = ask x; b = multiply a a; c = log b; d = multiply b b"
    assert planned(text, "keep", has_host_program).result.traffic[:2] == messages


@pytest.mark.parametrize("has_host_program", [True, False])
@pytest.mark.parametrize("seed", range(25))
def test_random_programs_keep_their_result_and_their_log(seed, has_host_program):
    rng, names, lines = random.Random(seed), ["x"], []
    for number in range(12):
        op, arity = rng.choice([("add", 2), ("negate", 1), ("multiply", 2), ("ask", 1), ("log", 1)])
        lines.append(f"v{number} = {op} {' '.join(rng.choices(names[-4:], k=arity))}")
        names.append(f"v{number}")
    outcome = planned(";".join(lines), "free", has_host_program)
    assert outcome.plans
    assert outcome.result.traffic.cost <= outcome.baseline.traffic.cost


@pytest.mark.parametrize("placement", ["keep", "free"])
@pytest.mark.parametrize(
    "name",
    ["cond_loss_spike_report", "decode_host_constraints", "eval_numpy_metrics", "mlp_print_loss"],
)
def test_a_schedule_is_priced_as_its_lowering_is_counted(name, placement):
    target, outcome = plan(workload(name), Options(placement), Settings(), None)
    (variant,) = target.variants(Options(placement))
    (only,) = outcome.plans
    assert only.schedule.traffic.cost + variant.rest.cost == pytest.approx(
        outcome.result.traffic.cost, rel=1e-4
    )


@pytest.mark.parametrize("folder", ["eqsat/extract", "eqsat/partition", "rules/partition"])
def test_no_tensorflow_op_is_named(folder):
    files = [*(Path(eqsat.__file__).parents[1] / folder).glob("*.*")]
    assert files
    assert [f.name for f in files if re.search(r"\btf(_\w+)?\.[A-Za-z_]", f.read_text())] == []
