"""Running rulesets in order, each until nothing changes, and keeping count of what they did."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.engine.database import Database

_BATCH = 256
"""Iterations of a built-in ruleset between two looks at signals, which egglog ignores."""


class Limits(NamedTuple):
    """Bounds on rules that need not come to an end."""

    nodes: int = 500_000
    """Rows that the rules may add."""
    iterations: int = 100
    seconds: float = 30.0


class Stop(NamedTuple):
    """Which limit ended a run, and which rule had matched most."""

    limit: str
    rule: str

    def __str__(self) -> str:
        return f"the rules stopped at the limit on {self.limit}; '{self.rule}' grew most"


class Statistics:
    """What the rules did, summed over any number of runs."""

    def __init__(self) -> None:
        self.matches: Counter[str] = Counter()


def saturate(database: Database, ruleset: str, statistics: Statistics | None = None) -> None:
    """Run a ruleset that is known to come to an end."""
    while True:
        progress = database.run(ruleset, _BATCH)
        if statistics is not None:
            statistics.matches.update(progress.report.num_matches_per_rule)
        if progress.saturated:
            return


def saturate_within(
    database: Database,
    rulesets: Sequence[str],
    limits: Limits,
    statistics: Statistics | None = None,
) -> Stop | None:
    """Run rulesets by turns until none changes anything, or a limit is reached."""
    most_rows = sum(database.sizes().values()) + limits.nodes
    deadline = time.monotonic() + limits.seconds
    matches: Counter[str] = Counter()
    limit = "iterations"
    for _ in range(limits.iterations):
        steps = [database.run(ruleset, 1) for ruleset in rulesets]
        for step in steps:
            matches.update(step.report.num_matches_per_rule)
        if all(step.saturated for step in steps):
            limit = ""
        elif sum(database.sizes().values()) > most_rows:
            limit = "nodes"
        elif time.monotonic() > deadline:
            limit = "time"
        else:
            continue
        break
    if statistics is not None:
        statistics.matches.update(matches)
    return Stop(limit, max(matches, key=matches.__getitem__, default="")) if limit else None
