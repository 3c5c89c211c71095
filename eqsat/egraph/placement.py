"""Saturating the placement view of rules/schema/placement.egg."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from eqsat.egraph.database import Snapshot
from eqsat.egraph.facts import Facts
from eqsat.egraph.lateness import late_rules
from eqsat.egraph.rulefiles import RuleFile, RuleOptions, built_in_files
from eqsat.egraph.running import saturated
from eqsat.egraph.saturation import Limits, Stage, Statistics
from eqsat.egraph.views import SCHEMAS, files_in
from eqsat.ir.diagnostics import EqsatError, Location, error_at


def placement_files(names: Sequence[str], options: RuleOptions) -> list[RuleFile]:
    """What the database holds: the schema, these built-in files, and the user's."""
    built_in = built_in_files([*SCHEMAS["placement"], *names], options)
    return built_in + files_in("placement", options)


@contextmanager
def saturated_placement(
    facts: Facts,
    names: Sequence[str],
    options: RuleOptions,
    limits: Limits,
    statistics: Statistics | None,
) -> Iterator[Snapshot]:
    """A limit or a late rule is an error, since a guard that has not run lets a wrong move by."""
    files = placement_files(names, options)
    for table in facts.names():
        if not any(table in file.words for file in files):
            facts[table].clear()
    phases = [name for file in files if not file.is_users for name in file.rulesets]
    own = ["", *[name for file in files if file.is_users for name in file.rulesets]]
    size = sum([len(facts[table]) for table in facts.names()])
    stages = [Stage([phase]) for phase in phases]
    if not options.built_in_only:
        stages = [Stage([phase, *own], limits.widened(size), must_finish=True) for phase in phases]
    with saturated(files, options.disabled, facts, stages, statistics) as (snapshot, stops):
        for stage, stop in stops:
            where = stop.location or Location(files[0].path)
            raise error_at(where, f"in the ruleset '{stage.rulesets[0]}', {stop}")
        yield snapshot
        for late in late_rules(files, options.disabled, stages, snapshot.changes):
            raise EqsatError([late.warning._replace(severity="error")])
