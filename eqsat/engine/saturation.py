"""Running rulesets in order, each until nothing changes, and keeping count of what they did."""

from __future__ import annotations

import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.engine.database import Database, Progress, Step
from eqsat.engine.native import seconds_of
from eqsat.engine.rulefiles import OWN
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location, error_at

_BATCH = 256
"""Iterations of a built-in ruleset between two looks at signals, which egglog ignores."""
_LARGE = 100_000
_TYPE_WATCH = f"{OWN}types"
_FREE_RULESET = "types"
"""It adds a few rows for each node and no more, so the limit on nodes leaves them out."""
_FLAGS = {"nodes": "nodes", "iterations": "iterations", "time": "seconds", "memory": "megabytes"}


class Limits(NamedTuple):
    """Bounds on rules that need not come to an end."""

    nodes: int = 100_000
    """Rows that the rules may add. A large e-graph gets this for each 100,000 rows that it has."""
    iterations: int = 100
    seconds: float = 30.0
    megabytes: int = 512
    """Memory that a user's rules may add."""


class Stop(NamedTuple):
    """Which limit ended a run, and which rule had added most."""

    limit: str
    rule: str
    location: Location | None = None
    """Where the rule stands, if it is a user's."""

    def __str__(self) -> str:
        return f"the rules stopped at the limit on {self.limit}; '{self.rule}' grew most"

    def warning(self, fallback: Location) -> Diagnostic:
        help = f"what they found until then is used; --max-{_FLAGS[self.limit]} sets the limit"
        return Diagnostic(self.location or fallback, str(self), "warning", help=help)


class Iteration(NamedTuple):
    ruleset: str
    """Rulesets that run by turns are joined with `+`."""
    number: int
    rows: int


class Statistics:
    """What the rules did, summed over any number of runs."""

    def __init__(self, with_sizes: bool = False) -> None:
        self.matches: Counter[str] = Counter()
        self.seconds: defaultdict[str, float] = defaultdict(float)
        """The time that each rule took to search and apply. Kept only `with_sizes`."""
        self.with_sizes = with_sizes
        """Whether to fill `iterations`, which slows the rules down."""
        self.iterations: list[Iteration] = []
        self.stops: list[Stop] = []
        self.user_rules: set[str] = set()

    def record(self, progress: Progress, rule: str = "") -> None:
        """Add a step. `rule` is its only rule, for which egglog has names of its own."""
        for name, count in progress.report.num_matches_per_rule.items():
            self.matches[rule or name] += count
        if rule:
            self.user_rules.add(rule)
        if self.with_sizes:
            for name, span in progress.report.search_and_apply_time_per_rule.items():
                self.seconds[rule or name] += seconds_of(span)

    def measure(self, database: Database, rulesets: Sequence[str], number: int) -> None:
        if self.with_sizes:
            name = "+".join([each or "default" for each in rulesets])
            self.iterations.append(Iteration(name, number, database.rows()))

    def finish(self, database: Database) -> None:
        """Called when rulesets have run by turns, while the e-graph is still there to be read."""


def saturate(database: Database, ruleset: str, statistics: Statistics | None = None) -> None:
    """Run a ruleset that is known to come to an end."""
    batch = 1 if statistics is not None and statistics.with_sizes else _BATCH
    number = 0
    while True:
        progress = database.run(ruleset, batch)
        number += 1
        if statistics is not None:
            statistics.record(progress)
            statistics.measure(database, [ruleset], number)
        if progress.saturated:
            return


def saturate_within(
    database: Database,
    rulesets: Sequence[str],
    limits: Limits,
    statistics: Statistics | None = None,
) -> Stop | None:
    """Run rulesets by turns until none changes anything, or a limit is reached.

    Each rule of a user's takes a turn of its own. A turn that would break a limit is not taken.
    """
    statistics = statistics or Statistics()
    rulesets = [name for name in rulesets if name != _TYPE_WATCH]
    stop = _Run(database, rulesets, limits, statistics).run()
    if stop is not None:
        statistics.stops.append(stop)
        if database.has_user_rules and _FREE_RULESET in rulesets:
            saturate(database, _FREE_RULESET)
    statistics.finish(database)
    return stop


class _Run:
    def __init__(
        self, database: Database, rulesets: list[str], limits: Limits, statistics: Statistics
    ) -> None:
        self._database = database
        self._rulesets = rulesets
        self._limits = limits
        self._statistics = statistics
        self._steps = [step for ruleset in rulesets for step in database.steps(ruleset)]
        self._rows = database.rows()
        self._most_rows = self._rows + limits.nodes * max(self._rows // _LARGE, 1)
        self._deadline = time.monotonic() + limits.seconds
        self._growth: Counter[Step] = Counter()
        self._matches: Counter[str] = Counter()
        self._changed = False
        self._clashes: int | None = None
        """Pairs of types that share a class, or None if a built-in rule may have added some."""

    def run(self) -> Stop | None:
        for number in range(1, self._limits.iterations + 1):
            self._changed = False
            limit = next(filter(None, map(self._take, self._steps)), "")
            self._statistics.measure(self._database, self._rulesets, number)
            if limit:
                return self._stop(limit)
            if not self._changed:
                return None
        return self._stop("iterations")

    def _take(self, step: Step) -> str:
        """Run one step. The result is the limit that has been reached, or ""."""
        database, is_free = self._database, step.ruleset == _FREE_RULESET
        if database.is_guarded and not is_free and (limit := self._rehearse(step)):
            return limit
        if step.rule and self._clashes is None:
            self._clashes = self._count_clashes()
        progress = database.run(step.ruleset, 1)
        self._statistics.record(progress, step.rule)
        if not progress.saturated:
            self._changed = True
            rows, self._rows = self._rows, database.rows()
            if is_free:
                self._most_rows += self._rows - rows
            else:
                self._growth[step] += max(self._rows - rows, 1)
                self._check_types(step, progress)
        if self._rows > self._most_rows:
            return "nodes"
        return "time" if time.monotonic() > self._deadline else ""

    def _rehearse(self, step: Step) -> str:
        if os.name != "posix":
            return ""
        from eqsat.engine.rehearsal import rehearse

        left = self._deadline - time.monotonic()
        limits = self._most_rows, left, self._limits.megabytes
        limit, rows = rehearse(self._database, step.ruleset, *limits)
        if limit == "nodes":
            self._growth[step] += rows - self._rows
        elif limit == "memory" or (limit == "time" and left > self._limits.seconds / 4):
            self._growth[step] += self._growth.total() + 1
        return limit

    def _stop(self, limit: str) -> Stop:
        """The built-in rules end by themselves, so a user's rule that grew is the one to name."""
        users = [step for step in self._growth if step.rule]
        if users:
            step = max(users, key=self._growth.__getitem__)
            return Stop(limit, step.rule, step.location)
        names = [name for name, count in self._matches.most_common(1) if count]
        return Stop(limit, [*names, *[step.rule for step in self._steps if step.rule], ""][0])

    def _check_types(self, step: Step, progress: Progress) -> None:
        if not step.rule:
            self._matches.update(progress.report.num_matches_per_rule)
            self._clashes = None
        elif self._count_clashes() > (self._clashes or 0):
            raise _clash(self._database, step)

    def _count_clashes(self) -> int:
        if _TYPE_WATCH not in self._database.rulesets:
            return 0
        self._database.command(f"(run-schedule (saturate (run {_TYPE_WATCH})))")
        size: int = self._database.command(f"(print-size {OWN}clash)")[0].size
        return size


def _clash(database: Database, step: Step) -> EqsatError:
    snapshot = database.snapshot()
    *types, _ = snapshot.rows(f"{OWN}clash")[-1]
    if "Tensor" in snapshot.tables and not isinstance(types[0], str):
        from eqsat.engine.value_graph import type_texts

        types = [type_texts(snapshot)[type] for type in types]
    first, second = sorted(types)
    return error_at(
        step.location or Location(step.rule),
        f"the rule '{step.rule}' made a value of type {first} equal to one of type {second}",
        help="add a condition that both sides have the same type",
    )
