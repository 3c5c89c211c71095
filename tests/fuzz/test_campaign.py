"""Campaigns: what they catch, and that where they run changes nothing."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import strategies as st

import eqsat
from benchmarks import mutate_rules
from eqsat.egraph.rulefiles import RuleOptions, all_files, rules_directory
from eqsat.fuzz import strategies
from eqsat.fuzz.campaign import plan, run_campaign
from eqsat.fuzz.contracts import CONTRACTS
from eqsat.fuzz.shards import draw, programs_for, run_shard
from eqsat.fuzz.shrink import shrink
from eqsat.fuzz.survey import Survey
from eqsat.fuzz.target import Target
from eqsat.ops.table import BUILT_IN_OPS, MARKER
from eqsat.targets.tpu.passes.registry import EXPANSION, HEAD_TAIL, HOIST, INLINE, SATURATE, WRAP

MUTANTS = {mutant.name: mutant for mutant in mutate_rules.load_mutants()}


@pytest.mark.parametrize("name", sorted(CONTRACTS.keys() - {SATURATE}))
def test_a_pass_that_does_nothing_breaks_its_contract(name):
    contract, rare = CONTRACTS[name], (EXPANSION, INLINE)
    surveys = [
        Survey(each, BUILT_IN_OPS)
        for each in draw(programs_for(Target((name,))), 0, 200 if name in rare else 15)
    ]
    assert any(
        list(postcondition(s, s))
        for s in surveys
        for postcondition in (contract.illegal, contract.missed)
    )


def test_every_mutant_still_fits_its_rule():
    originals = {file.text for file in all_files(RuleOptions())}
    assert len(MUTANTS) >= 30
    assert originals.isdisjoint(mutate_rules.mutated(each)[1] for each in MUTANTS.values())


@pytest.mark.parametrize(
    ("name", "kind"), [("head-ignores-effects", "order"), ("hoist-wrong-result", "")]
)
def test_a_mutant_is_caught_and_shrunk(name, kind):
    caught, ops, line = mutate_rules.try_mutant(MUTANTS[name], 200, 0)
    assert caught
    assert kind in line
    assert ops <= 5


def test_an_op_left_unlowered_is_a_failure_even_for_a_callers_strategy():
    target = Target((WRAP,), rules=RuleOptions(disabled=frozenset({"wrap"})))
    tally = run_campaign(target, examples=10, strategy=strategies.clusters)
    (failure,) = tally.failures.values()
    assert "no rule wraps it" in failure.outcome.message
    assert mutate_rules.size(failure.program) == 1


def test_a_callers_program_may_be_refused_and_a_strategy_may_run_out():
    module = eqsat.parse(
        'func.func @f() {\n "tf_device.cluster"() ({\n tf_device.return\n }) : () -> ()\n return\n}'
    )
    tally = run_campaign(Target((WRAP,)), examples=20, strategy=lambda: st.just(module))
    assert (tally.count(), tally.count("refused"), tally.failures) == (1, 1, {})


def test_shards_share_out_the_examples():
    shards = list(plan([Target((WRAP,)), Target((HOIST,))], 251, seed=1))
    assert [shard.examples for shard in shards] == [100, 100, 26, 25]
    assert len({shard.seed for shard in shards}) == 4


def test_an_executor_changes_nothing():
    targets = [Target((WRAP,)), Target((HOIST,))]
    alone = run_campaign(targets, examples=12, seed=3)
    with ThreadPoolExecutor(1) as executor:
        shared = run_campaign(targets, examples=12, seed=3, executor=executor, workers=2)
    assert vars(shared) == vars(alone)
    assert vars(run_campaign(targets, examples=12, seed=4)) != vars(alone)


def test_a_seed_gives_the_same_programs_in_any_process_and_leaves_no_file(tmp_path):
    (tmp_path / "constants.py").write_text(f"ALL = {[bytes([n] * 23) for n in range(256)]}")
    script = (
        "import constants; from eqsat.fuzz import shards, strategies;"
        "print(shards.draw(strategies.modules(), 5, 20), end='')"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-B", "-c", script]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert printed == str(draw(strategies.modules(), 5, 20))
    assert os.listdir(tmp_path) == ["constants.py"]


def test_a_shard_carries_its_rule_files(tmp_path):
    shutil.copytree(rules_directory(RuleOptions()), tmp_path / "rules")
    (tmp_path / "mine.egg").write_text(
        '(relation seen (i64))\n(rule ((op s _ _)) ((seen s)) :name "mine")'
    )
    rules = RuleOptions((str(tmp_path / "mine.egg"),), str(tmp_path / "rules"))
    (shard,) = plan([Target((HEAD_TAIL,), rules=rules)], 4, seed=0)
    here = run_shard(shard)
    shutil.rmtree(tmp_path)
    assert vars(run_shard(pickle.loads(pickle.dumps(shard)))) == vars(here)
    assert here.firings["mine"] > 0


def test_the_time_budget_ends_an_endless_campaign():
    assert run_campaign(Target((WRAP,)), examples=None, seconds=0).count() == 0


@pytest.mark.parametrize("batch", [1, 8])
def test_shrinking_takes_an_op_out_of_loops_calls_and_replicas(batch):
    def has_host_write(module):
        return any(
            op.name == "tf.AssignAddVariableOp" and MARKER in op.attributes
            for op in module.op.walk()
        )

    programs = [
        each for each in draw(strategies.clusters(nested=True), 0, 40) if has_host_write(each)
    ]
    largest = max(programs, key=lambda each: len(list(each.op.walk())))
    smallest = shrink(largest, lambda modules: list(map(has_host_write, modules)), batch)
    assert [op.name for op in smallest.op.walk()] == [
        "tf.AssignAddVariableOp",
        "func.return",
        "func.func",
        "builtin.module",
    ]
