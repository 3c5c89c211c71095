"""Running rule files on facts: in this process, or in a worker if that would not be safe."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from eqsat.egraph.database import Snapshot, warm_database
from eqsat.egraph.facts import Facts
from eqsat.egraph.forking import can_free_egraphs
from eqsat.egraph.rulefiles import RuleFile, may_not_end
from eqsat.egraph.saturation import Stage, Statistics, Stops, run_stages


@contextmanager
def saturated(
    files: Sequence[RuleFile],
    disabled: frozenset[str],
    facts: Facts,
    stages: Sequence[Stage],
    statistics: Statistics | None = None,
) -> Iterator[tuple[Snapshot, Stops]]:
    """The e-graph after the stages, which is valid inside the block, and where limits fell."""
    with ExitStack() as scope:
        if os.name == "posix" and (may_not_end(files, disabled) or not can_free_egraphs()):
            from eqsat.egraph.worker import saturate_apart

            with_sizes = statistics is not None and statistics.with_sizes
            snapshot, stops, counted = saturate_apart(files, disabled, facts, stages, with_sizes)
            if statistics is not None:
                statistics.add(counted)
        else:
            # Only shipped passes run without limits, and their rules are known to compile.
            is_shipped = bool(stages) and all(stage.limits is None for stage in stages)
            database = warm_database(files, disabled, lazy=is_shipped)
            scope.enter_context(database.scope())
            database.load(facts)
            stops = run_stages(database, stages, statistics)
            snapshot = database.snapshot()
        if statistics is not None:
            statistics.finish(snapshot)
        yield snapshot, stops


def require_compiling(files: Sequence[RuleFile], disabled: frozenset[str]) -> None:
    """Raise at a mistake in the files."""
    if can_free_egraphs():
        warm_database(files, disabled)
    else:
        with saturated(files, disabled, Facts(), ()):
            pass
