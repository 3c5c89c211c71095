"""The units of a campaign's work. Each can be pickled and run anywhere, with the same result."""

from __future__ import annotations

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import hypothesis
from hypothesis import strategies as st

from eqsat.api import parse
from eqsat.batch.rule_copies import RuleTexts, local_rules
from eqsat.egraph.saturation import Statistics
from eqsat.fuzz.contracts import Programs
from eqsat.fuzz.judge import REPEATS, contracts_of, in_era, judge
from eqsat.fuzz.shrink import shrink
from eqsat.fuzz.strategies import PROGRAM, Drawn
from eqsat.fuzz.target import Failure, Target
from eqsat.ir.core import Module
from eqsat.ir.diagnostics import EqsatError
from eqsat.syntax import print_module

_SHRINK_BATCH = 24
_MOST_BARREN_RUNS = 5
_REPEAT_EVERY = 5
"""One program in so many is also transformed again, which triples its cost."""


class Shard(NamedTuple):
    target: Target
    seed: int
    examples: int
    strategy: Callable[[], Programs] | None = None
    """Makes the caller's own strategy."""
    seconds: float = math.inf
    rule_texts: RuleTexts = ()
    fail_fast: bool = False


class Tally:
    """What some programs came to. Tallies add up."""

    def __init__(self) -> None:
        self.outcomes: Counter[tuple[str, str, str]] = Counter()
        """How many programs had each target, status and kind."""
        self.firings: Counter[str] = Counter()
        """How often each rule matched."""
        self.failures: dict[tuple[str, str], Failure] = {}
        """The shortest program for each target and kind of failure."""

    def count(self, status: str | None = None) -> int:
        return sum(n for (_, found, _), n in self.outcomes.items() if status in (None, found))

    def add(self, other: Tally) -> None:
        self.outcomes += other.outcomes
        self.firings += other.firings
        for failure in other.failures.values():
            self.keep(failure)

    def keep(self, failure: Failure) -> None:
        key = str(failure.target), failure.outcome.kind
        if len(failure.program) < len(self.failures.setdefault(key, failure).program):
            self.failures[key] = failure


def programs_for(target: Target) -> Programs:
    """The strategy that suits the target's first pass."""
    contracts = contracts_of(target)
    eras = [era for era in contracts[0].eras if all(era in each.eras for each in contracts)]
    chosen = [target.syntax] if target.syntax else eras[:1] if target.subject else eras
    return st.one_of([contracts[0].programs(era) for era in chosen])


def draw(strategy: Programs, seed: int, count: int) -> list[Module]:
    """Different programs from a seed: `count` of them, unless the strategy runs out.

    After its tenth example, Hypothesis spends four in five on near copies of earlier ones. Many
    short runs give more variety.
    """
    drawn: dict[str, Module] = {}

    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=9,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(module: Module) -> None:
        if len(drawn) >= count:
            return
        # Messages must name the lines of the program as it will be written out.
        if not isinstance(module, Drawn):
            module = parse(print_module(module), PROGRAM).replace(syntax=module.syntax)
        drawn.setdefault(module.source.text, module)

    seeds, barren_runs = random.Random(seed), 0
    with _without_local_constants():
        while len(drawn) < count and barren_runs < _MOST_BARREN_RUNS:
            known = len(drawn)
            hypothesis.seed(seeds.getrandbits(64))(collect)()
            barren_runs = barren_runs + 1 if len(drawn) == known else 0
    return list(drawn.values())


@contextmanager
def _without_local_constants() -> Iterator[None]:
    """Hypothesis draws on constants in the modules that happen to be loaded, which differ from one
    process to the next, and caches them in the current folder. It has no setting against that."""
    providers = getattr(hypothesis.internal.conjecture, "providers", None)
    with mock.patch.object(
        providers or mock.Mock(), "is_local_module_file", lambda _: False, create=True
    ):
        yield


def run_shard(shard: Shard) -> Tally:
    deadline = time.monotonic() + shard.seconds
    strategy = shard.strategy() if shard.strategy else programs_for(shard.target)
    programs = draw(strategy, shard.seed, shard.examples)
    tally, statistics, generated = Tally(), Statistics(), shard.strategy is None
    with local_rules(shard.target.rules, shard.rule_texts) as (rules, originals):
        target = shard.target._replace(rules=rules)
        for index, batch in enumerate([programs] if target.subject else [[p] for p in programs]):
            repeat = index % _REPEAT_EVERY == 1
            outcomes = judge(target, batch, generated, repeat, statistics)
            for program, outcome in zip(batch, outcomes, strict=True):
                tally.outcomes[str(target), outcome.status, outcome.kind] += 1
                if outcome.status == "failed":
                    exact = shard.target._replace(syntax=in_era(target, program).syntax)
                    tally.keep(Failure(exact, program.source.text, outcome, generated))
            if time.monotonic() > deadline or (shard.fail_fast and tally.failures):
                break
    for name, count in (+statistics.matches).items():
        # A rule without a name goes by its file and line.
        path, colon, line = name.partition(":")
        tally.firings[originals.get(path, path) + colon + line] = count
    return tally


def shrink_failure(failure: Failure, rule_texts: RuleTexts = ()) -> Failure:
    """A program that fails in the same way, from which no edit can take more."""
    with local_rules(failure.target.rules, rule_texts) as (rules, _):
        target, smallest = failure.target._replace(rules=rules), [failure]

        def still_fails(programs: Sequence[Module]) -> list[bool]:
            outcomes = judge(
                target, programs, failure.is_generated, failure.outcome.kind in REPEATS
            )
            same = [each[:2] == failure.outcome[:2] for each in outcomes]
            smallest.extend(
                failure._replace(program=program.source.text, outcome=outcome)
                for program, outcome, fails in zip(programs, outcomes, same, strict=True)
                if fails
            )
            return same

        try:
            module = in_era(target, parse(failure.program, PROGRAM))
        except EqsatError:
            return failure
        text = shrink(module, still_fails, _SHRINK_BATCH if target.subject else 1).source.text
    return next(each for each in smallest if each.program == text)
