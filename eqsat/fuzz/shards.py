"""The units of a campaign's work. Each can be pickled and run anywhere, with the same result."""

from __future__ import annotations

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import hypothesis
from hypothesis import strategies as st

from eqsat.api import parse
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
_CHOICE_BYTES = 1 << 14
_MOST_BARREN_DRAWS = 200
_REPEAT_EVERY = 5
"""One program in so many is also transformed again, which triples its cost."""


class Shard(NamedTuple):
    target: Target
    seed: int
    examples: int
    strategy: Callable[[], Programs] | None = None
    """Makes the caller's own strategy."""
    seconds: float = math.inf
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

    Hypothesis's own search repeats itself, and draws on the constants of whichever modules are
    loaded. So it only decodes random bytes here, as it would for any other fuzzer.
    """
    drawn: dict[str, Module] = {}

    @hypothesis.settings(hypothesis.settings.get_profile("default"), database=None)
    @hypothesis.given(strategy)
    def collect(module: Module) -> None:
        # Messages must name the lines of the program as it will be written out.
        if not isinstance(module, Drawn):
            module = parse(print_module(module), PROGRAM).replace(syntax=module.syntax)
        drawn.setdefault(module.source.text, module)

    decode = collect.hypothesis.fuzz_one_input  # type: ignore[attr-defined]
    choices, barren = random.Random(seed), 0
    while (known := len(drawn)) < count and barren < _MOST_BARREN_DRAWS:
        decode(choices.randbytes(_CHOICE_BYTES))
        barren = barren + 1 if len(drawn) == known else 0
    return list(drawn.values())


def run_shard(shard: Shard) -> Tally:
    target, deadline = shard.target, time.monotonic() + shard.seconds
    strategy = shard.strategy() if shard.strategy else programs_for(target)
    programs = draw(strategy, shard.seed, shard.examples)
    tally, statistics, generated = Tally(), Statistics(), shard.strategy is None
    for index, batch in enumerate([programs] if target.subject else [[p] for p in programs]):
        outcomes = judge(target, batch, generated, index % _REPEAT_EVERY == 1, statistics)
        for program, outcome in zip(batch, outcomes, strict=True):
            tally.outcomes[str(target), outcome.status, outcome.kind] += 1
            if outcome.status == "failed":
                exact = target._replace(syntax=in_era(target, program).syntax)
                tally.keep(Failure(exact, program.source.text, outcome, generated))
        if time.monotonic() > deadline or (shard.fail_fast and tally.failures):
            break
    tally.firings += statistics.matches
    return tally


def shrink_failure(failure: Failure) -> Failure:
    """A program that fails in the same way, from which no edit can take more."""
    target, found = failure.target, {failure.program: failure.outcome}

    def still_fails(programs: Sequence[Module]) -> list[bool]:
        outcomes = judge(target, programs, failure.is_generated, failure.outcome.kind in REPEATS)
        found.update(zip([each.source.text for each in programs], outcomes, strict=True))
        return [each[:2] == failure.outcome[:2] for each in outcomes]

    try:
        module = in_era(target, parse(failure.program, PROGRAM))
    except EqsatError:
        return failure
    text = shrink(module, still_fails, _SHRINK_BATCH if target.subject else 1).source.text
    return failure._replace(program=text, outcome=found[text])
