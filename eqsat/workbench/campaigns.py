"""Testing rule files from whose rules no program can be built, on the fuzzer's programs.

Those are files in the placement view, files of facts alone, and files for the passes of 2020.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from eqsat.egraph.rulefiles import RuleFile
from eqsat.egraph.saturation import Statistics
from eqsat.egraph.views import views_of
from eqsat.fuzz.judge import judge
from eqsat.fuzz.shards import draw, programs_for, shrink_failure
from eqsat.fuzz.strategies import PROGRAM
from eqsat.fuzz.target import Failure, Outcome, Partition, Target
from eqsat.ir.core import Module, Operation
from eqsat.ir.diagnostics import Location
from eqsat.ir.types import element_type
from eqsat.ops.table import OpTable
from eqsat.syntax import parse, print_module
from eqsat.targets.tpu.passes.blame import most_of
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.registry import SATURATE
from eqsat.workbench.loading import era_named, passes_named
from eqsat.workbench.op_names import op_names

_DRAWS = 3
"""For each program that should hold a certain op."""


class Tested(NamedTuple):
    """A rule, or a file without any, which fires on the programs that hold an op that it names."""

    name: str
    location: Location
    fired: int
    undecided: int
    failure: Failure | None


def fuzzed_targets(settings: Settings, passes: Sequence[str]) -> dict[Target, list[RuleFile]]:
    """What to run for each such file."""
    options, era = settings.rules, era_named(settings.rules)
    files = [(file, views) for file, views in views_of(options) if file.forms]
    has_rules = {view for file, views in files if file.rules for view in views}
    like = Target(rules=options, ops=settings.ops, limits=settings.limits)
    found: dict[Target, list[RuleFile]] = {}
    for file, views in files:
        if views == ("placement",):
            paths = [each.path for each, its in files if its != ("statement",)]
            rules = options._replace(files=tuple(paths))
            target = like._replace(partition=Partition("free"), rules=rules)
        elif "statement" in views and era:
            target = like._replace(passes=(*(passes or passes_named(options)),), syntax=era)
        elif has_rules.isdisjoint(views):
            beside = passes or passes_named(options) if "statement" in views else [SATURATE]
            target = like._replace(passes=tuple(beside))
        else:
            continue
        found.setdefault(target, []).append(file)
    return found


def fuzz_files(
    target: Target, files: Sequence[RuleFile], examples: int, seconds: float, seed: int
) -> Iterator[Tested]:
    """Testing ends at the first failure."""
    places = {rule.name: file.locate(rule.start) for file in files for rule in file.rules}
    rules = [name for name in places if name not in target.rules.disabled]
    facts = {file.path: Location(file.path) for file in files if not file.rules}
    fired, undecided, deadline = Counter[str](), Counter[str](), time.monotonic() + seconds
    named = {file.path: _ops_named(file) for file in files if not file.rules}
    wanted = sorted(set[str]().union(*named.values()))
    guilty: list[str] = []
    failure = None

    def outcome(program: Module, without: Sequence[str], statistics: Statistics) -> Outcome:
        options = target.rules._replace(disabled=target.rules.disabled | {*without})
        return judge(target._replace(rules=options), [program], True, False, statistics)[0]

    def guilty_of(program: Module) -> list[str]:
        def fails(without: list[str]) -> bool:
            return outcome(program, without, Statistics()).status == "failed"

        innocent = most_of(rules, fails)
        return [name for name in rules if name not in innocent] or [*facts] or rules

    programs = draw(programs_for(target), seed, examples * (_DRAWS if wanted else 1))
    if wanted:
        programs = [_holding(*each, target.ops) for each in zip(programs, cycle(wanted))]
        programs.sort(key=lambda program: _names_in(program).isdisjoint(wanted))
    for program in programs[:examples]:
        result = outcome(program, (), statistics := Statistics())
        if result.status != "refused":
            names = [path for path, ops in named.items() if not ops or ops & _names_in(program)]
            names += [name for name in rules if statistics.matches[name]]
            fired.update(names)
            undecided.update(names if result.status == "undecided" else ())
        if result.status == "failed":
            guilty = guilty_of(program)
            exact = target._replace(syntax=target.syntax or program.syntax)
            failure = shrink_failure(Failure(exact, program.source.text, result))
        if failure or time.monotonic() > deadline:
            break
    for name, place in ({name: places[name] for name in rules} | facts).items():
        yield Tested(name, place, fired[name], undecided[name], failure if name in guilty else None)


def _ops_named(file: RuleFile) -> set[str]:
    """A price is no claim about its op."""
    forms = [form for form in file.forms if "price" not in form.atoms]
    return {name for form in forms for name in op_names(file, form)}


def _names_in(program: Module) -> set[str]:
    return {op.name for op in program.op.walk()}


def _holding(program: Module, name: str, ops: OpTable) -> Module:
    """The program with `name` in place of the ops that take and give the same, if it has any."""
    info = ops[name]

    def is_like(op: Operation) -> bool:
        other, types = ops[op.name], {element_type(value.type) for value in op.operands}
        return (
            (other.signature, other.shape, other.kind) == (info.signature, info.shape, info.kind)
            and bool(info.signature)
            and other.attributes == info.attributes
            and types <= info.host_types
        )

    copy = parse(print_module(program), PROGRAM)
    for op in filter(is_like, copy.op.walk()):
        op.name = name
    return parse(print_module(copy), PROGRAM).replace(syntax=program.syntax)
