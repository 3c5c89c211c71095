"""`eqsat rules test`: make each of a user's rules fire, and check what it does."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple

from eqsat.egraph.forms import Rule, head, rules_in
from eqsat.egraph.rulefiles import OWN, RuleFile
from eqsat.egraph.saturation import Limits, Statistics
from eqsat.egraph.views import ALGEBRA, View
from eqsat.fuzz.shards import draw, programs_for
from eqsat.fuzz.shrink import shrink
from eqsat.fuzz.target import Target
from eqsat.ir.core import Module
from eqsat.ir.diagnostics import Location
from eqsat.targets.tpu.passes.blame import most_of
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.registry import SATURATE
from eqsat.workbench.campaigns import Tested, fuzz_files, fuzzed_targets
from eqsat.workbench.instances import instance
from eqsat.workbench.loading import compiled, passes_named, rerun
from eqsat.workbench.patterns import Derivations
from eqsat.workbench.signatures import open_indices
from eqsat.workbench.trials import Counterexample, Trial, try_statements, try_values

EXAMPLES = 60
SECONDS = 20.0
LIMITS = Limits(nodes=2_000, iterations=12, seconds=5.0, megabytes=256)
"""The programs are small, and a wrong rule shows in its first steps."""

_DRAWS = 30
"""Attempts to fill in a pattern, for one program."""
_GENERAL_EVERY = 4
"""One program in so many comes from the fuzzer's own strategies."""

Status = Literal["passed", "refuted", "never fired", "undecided"]


class RuleResult(NamedTuple):
    name: str
    location: Location
    fired: int
    """On how many programs."""
    undecided: int
    counterexample: Counterexample | None

    @property
    def status(self) -> Status:
        if self.counterexample is not None:
            return "refuted"
        if not self.fired:
            return "never fired"
        return "undecided" if self.undecided == self.fired else "passed"


def check_rules(
    settings: Settings,
    passes: Sequence[str] = (),
    examples: int = EXAMPLES,
    seconds: float = SECONDS,
    seed: int = 0,
) -> list[RuleResult]:
    """Try `examples` programs for each rule of the user's, by turns, for at most `seconds`.

    Rules in the statement view run beside `passes`, or else beside those whose tables they read.
    """
    loaded = compiled(settings.rules)
    results: dict[Location, RuleResult] = {}
    for target, files in fuzzed_targets(settings, passes).items():
        results |= {
            each.location: _result(each)
            for each in fuzz_files(target, files, examples, seconds, seed)
        }
        if target.partition or target.syntax:
            del loaded["placement" if target.partition else "statement"]
    for view, files in loaded.items():
        beside = [SATURATE] if view == "value" else list(passes) or passes_named(settings.rules)
        tester = _Tester(view, files, beside, settings, Random(seed))
        for result in tester.run(examples, time.monotonic() + seconds / len(loaded)):
            if result.location not in results or result.counterexample is not None:
                results[result.location] = result
    return list(results.values())


def _result(tested: Tested) -> RuleResult:
    name, location, fired, undecided, failure = tested
    if failure is None:
        return RuleResult(name, location, fired, undecided, None)
    found = Counterexample(
        (name,), failure.program, failure.outcome.output, failure.outcome.message
    )
    return RuleResult(name, location, fired, undecided, found)


@dataclass
class _Tester:
    _view: View
    _files: list[RuleFile]
    _passes: list[str]
    _settings: Settings
    _random: Random

    def __post_init__(self) -> None:
        own = rules_in([file for file in self._files if file.is_users])
        self._rules = [rule for rule in own if rule.name not in self._settings.rules.disabled]
        self._derivations = Derivations(
            [file for file in self._files if file.is_users or file.path.endswith(f"{ALGEBRA}.egg")]
        )
        self._general = self._general_programs()
        self._fired: Counter[str] = Counter()
        self._undecided: Counter[str] = Counter()
        self._refuted: dict[str, Counterexample] = {}

    def run(self, examples: int, deadline: float) -> list[RuleResult]:
        seen = set()
        for turn, rule in ((turn, rule) for turn in range(examples) for rule in self._rules):
            if turn and time.monotonic() > deadline:
                break
            if rule.name not in self._refuted:
                program = self._program(rule, turn)
                if program.source.text not in seen:
                    seen.add(program.source.text)
                    self._test(program)
        return [
            RuleResult(
                name, location, self._fired[name], self._undecided[name], self._refuted.get(name)
            )
            for name, location in dict.fromkeys([rule[:2] for rule in self._rules])
        ]

    def _program(self, rule: Rule, turn: int) -> Module:
        random = self._random
        in_cluster = self._view == "statement" and (self._passes != [SATURATE] or turn % 2 == 1)
        for _ in range(_DRAWS if (turn + 1) % _GENERAL_EVERY else 0):
            pattern = self._derivations.pattern(rule, random)
            if pattern and (program := instance(pattern, random, self._settings.ops, in_cluster)):
                return program
        return next(self._general)

    def _general_programs(self) -> Iterator[Module]:
        strategy = programs_for(Target(tuple(self._passes)))
        while True:
            yield from draw(strategy, self._random.getrandbits(64), 9)

    def _try(self, program: Module, without: Sequence[str] = ()) -> tuple[Trial, list[str]]:
        """The trial, and the user's rules that fired. Those already refuted are left out."""
        disabled, statistics = (
            self._settings.rules.disabled.union(self._refuted, without),
            Statistics(),
        )
        settings = rerun(self._settings, statistics, disabled=disabled)
        if self._view == "value":
            trial = try_values(program, settings)
        else:
            trial = try_statements(program, self._passes, settings)
        names = dict.fromkeys([rule.name for rule in self._rules if rule.name[0] != OWN])
        return trial, [name for name in names if statistics.matches[name]]

    def _test(self, program: Module) -> None:
        trial, fired = self._try(program)
        if trial.fault is not None and self._try(program, [r.name for r in self._rules])[0].fault:
            return  # The passes refuse this program by themselves.
        self._fired.update(fired)
        self._undecided.update(() if trial.is_decided else fired)
        if trial.fault is not None:
            found = self._counterexample(program, trial.fault)
            self._refuted.update(dict.fromkeys(found.guilty, found))

    def _counterexample(self, program: Module, fault: Counterexample) -> Counterexample:
        def fails(candidate: Module, without: Sequence[str]) -> bool:
            found = self._try(candidate, without)[0].fault
            return found is not None and bool(found.after) == bool(fault.after)

        def still_fails(candidate: Module) -> bool:
            is_fair = open_indices(candidate) <= open_indices(program)
            return is_fair and fails(candidate, innocent) and not fails(candidate, names)

        names = list(dict.fromkeys([rule.name for rule in self._rules]))
        innocent = most_of(names, lambda without: fails(program, without))
        needed = [rule for rule in self._rules if rule.name not in (*innocent, *self._refuted)]
        guilty = [rule for rule in needed if "union" in map(head, rule.actions)] or needed
        # Deleting ops leaves their types as they are, so first look among fresh programs.
        fresh = [self._program(rule, 0) for rule in guilty[:1] for _ in range(_DRAWS)]
        smaller = sorted([each for each in fresh if _size(each) < _size(program)], key=_size)
        start = next(filter(still_fails, smaller), program)
        smallest = shrink(start, lambda candidates: list(map(still_fails, candidates)))
        shrunk = self._try(smallest, innocent)[0].fault or fault
        return shrunk._replace(guilty=tuple(dict.fromkeys([rule.name for rule in guilty])))


def _size(program: Module) -> int:
    return len(program.source.text)
