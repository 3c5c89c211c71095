"""Running rulesets in order, each until nothing changes, and keeping count of what they did."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from eqsat.egraph.database import Database, Progress, Snapshot, Step
from eqsat.egraph.native import seconds_of
from eqsat.egraph.rulefiles import OWN, may_not_end
from eqsat.extract.graph import Rooted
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

    def widened(self, size: int) -> Limits:
        """For an analysis, which takes iterations and rows in proportion to its program's size."""
        nodes, iterations, seconds, megabytes = map(max, self, Limits())
        nodes = 10 * int(nodes) + 50 * size
        return Limits(nodes, int(iterations) + 4 * size, seconds + size / 1000, int(megabytes))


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


class Stage(NamedTuple):
    """Rulesets that run by turns. Without limits, it is one that is known to come to an end."""

    rulesets: Sequence[str]
    limits: Limits | None = None
    is_optional: bool = False
    """It is left out once a limit has been reached."""
    must_finish: bool = False
    """Nothing runs after it if it reaches a limit."""


Stops = list[tuple[Stage, Stop]]


class Cut(NamedTuple):
    """A step that is known to break a limit."""

    stage: int
    step: int
    limit: str
    rows: int = 0
    """How many it would add, if it came to an end."""


class Overrun(Exception):
    """A step broke a limit and cannot be undone. The argument is its `Cut`."""


class Guard(NamedTuple):
    """What a process that can be sacrificed does about rules that need not end."""

    cuts: Sequence[Cut]
    limited: Callable[[int], AbstractContextManager[None]]
    """Caps the megabytes that a stage adds."""
    timed: Callable[[int, int, float], None]
    """Announces a stage's step, and the seconds that it may take."""


class Iteration(NamedTuple):
    ruleset: str
    """Rulesets that run by turns are joined with `+`."""
    number: int
    rows: int


class Outcome(NamedTuple):
    """Of one extraction from the value view."""

    cost: int
    proven_optimal: bool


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
        self.extractions: list[Outcome] = []
        self.graphs: list[Rooted] | None = None
        """If a list, it receives what the extractor is given for each block."""
        self.user_rules: set[str] = set()
        self.remarks: dict[str, str] = {}
        """For a rule of a user's, why some of its matches had no effect."""
        self.makers: Callable[[tuple[Hashable, ...]], tuple[str, ...]] | None = None
        """While rules are traced, which of them built a term of the last e-graph."""

    def record(self, progress: Progress, rule: str = "") -> None:
        """Add a step. `rule` is its only rule, for which egglog has names of its own."""
        for name, count in progress.report.num_matches_per_rule.items():
            self.matches[rule or name.partition(f" {OWN}")[0]] += count
        if rule:
            self.user_rules.add(rule)
        if self.with_sizes:
            for name, span in progress.report.search_and_apply_time_per_rule.items():
                self.seconds[rule or name.partition(f" {OWN}")[0]] += seconds_of(span)

    def measure(self, database: Database, rulesets: Sequence[str], number: int) -> None:
        if self.with_sizes:
            name = "+".join([each or "default" for each in rulesets])
            self.iterations.append(Iteration(name, number, database.rows()))

    def add(self, other: Statistics) -> None:
        self.matches.update(other.matches)
        for name, seconds in other.seconds.items():
            self.seconds[name] += seconds
        self.iterations += other.iterations
        self.stops += other.stops
        self.extractions += other.extractions
        self.user_rules |= other.user_rules
        self.remarks |= other.remarks

    def finish(self, snapshot: Snapshot) -> None:
        """Called when the rules have run, while the e-graph is still there to be read."""


def run_stages(
    database: Database,
    stages: Sequence[Stage],
    statistics: Statistics | None,
    guard: Guard | None = None,
) -> Stops:
    stops: Stops = []
    guard = guard if may_not_end(database.files, database.disabled) else None
    for number, stage in enumerate(stages):
        if stage.is_optional and stops:
            continue
        if stage.limits is None:
            saturate(database, stage.rulesets[0], statistics)
            continue
        run = _Run(database, stage.rulesets, stage.limits, statistics or Statistics())
        if stop := run.run(number, guard):
            stops.append((stage, stop))
            if stage.must_finish:
                break
    return stops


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


class _Run:
    """Runs rulesets by turns until none changes anything, or a limit is reached.

    Each rule of a user's takes a turn of its own. Under a guard, one that would break a limit is
    not taken.
    """

    def __init__(
        self, database: Database, rulesets: Sequence[str], limits: Limits, statistics: Statistics
    ) -> None:
        rulesets = [name for name in rulesets if name != _TYPE_WATCH]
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

    def run(self, stage: int, guard: Guard | None) -> Stop | None:
        self._stage, self._taken = stage, 0
        self._cut = next((cut for cut in guard.cuts if cut.stage == stage), None) if guard else None
        self._guard = None if self._cut else guard
        with self._guard.limited(self._limits.megabytes) if self._guard else nullcontext():
            try:
                stop = self._iterate()
            except MemoryError:
                if not self._guard:
                    raise
                raise Overrun(Cut(stage, self._taken, "memory")) from None
        if stop is not None:
            self._statistics.stops.append(stop)
            if self._database.has_user_rules and _FREE_RULESET in self._rulesets:
                saturate(self._database, _FREE_RULESET)
        return stop

    def _iterate(self) -> Stop | None:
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
        self._taken += 1
        if self._cut and self._cut.step == self._taken:
            self._growth[step] += self._cut.rows or self._growth.total() + 1
            return self._cut.limit
        if self._guard:
            # With some grace, most runs stop between two steps and need not be repeated.
            left = self._deadline - time.monotonic()
            self._guard.timed(self._stage, self._taken, left + self._limits.seconds / 4)
        if step.rule and self._clashes is None:
            self._clashes = self._count_clashes()
        progress = database.run(step.ruleset, 1)
        self._statistics.record(progress, step.rule)
        if not progress.saturated:
            self._changed = True
            if step.rule:
                database.changes.add((step.rule, self._stage))
            rows, self._rows = self._rows, database.rows()
            if is_free:
                self._most_rows += self._rows - rows
            elif self._guard and self._rows > self._most_rows:
                raise Overrun(Cut(self._stage, self._taken, "nodes", self._rows - rows))
            else:
                self._growth[step] += max(self._rows - rows, 1)
                self._check_types(step, progress)
        if self._rows > self._most_rows:
            return "nodes"
        return "time" if not self._cut and time.monotonic() > self._deadline else ""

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
        types = [snapshot.type_texts()[type] for type in types]
    first, second = sorted(types)
    return error_at(
        step.location or Location(step.rule),
        f"the rule '{step.rule}' made a value of type {first} equal to one of type {second}",
        help="add a condition that both sides have the same type",
    )
