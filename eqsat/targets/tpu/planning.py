"""Running the optimiser on a module, and putting its outcome into words."""

from __future__ import annotations

import os
from collections.abc import Iterator

from eqsat.egraph import admission
from eqsat.egraph.rulefiles import RuleOptions, built_in_files, user_files
from eqsat.egraph.sites import Sites
from eqsat.egraph.views import require_value_view
from eqsat.ir.core import Module, Operation, Syntax
from eqsat.ir.diagnostics import Diagnostic
from eqsat.ir.memory import deep_recursion
from eqsat.ir.verifier import verify_cluster_results
from eqsat.partition.chains import Chain
from eqsat.partition.cost import CostModel
from eqsat.partition.offers import rule_files
from eqsat.partition.optimiser import Outcome, optimise
from eqsat.partition.problem import HOST, Options
from eqsat.targets.tpu.analysis.trips import trip_count
from eqsat.targets.tpu.loops import IF, WHILE
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.problems import value_rules
from eqsat.targets.tpu.result import NO_CLUSTER, Link, Partitioned, RoundTrip
from eqsat.targets.tpu.target import Tpu
from eqsat.targets.tpu.traffic import CLUSTER

_NO_CLUSTER = "this module has no tf_device.cluster, so there is nothing to split"
_FORM_CLUSTERS = "use eqsat.tensorflow.export, or run TensorFlow's -tf-tpu-cluster-formation"


def plan(
    module: Module, options: Options, settings: Settings, syntax: Syntax | None
) -> tuple[Tpu, Outcome[Module]]:
    """Refuses just what the baseline refuses, and never does worse than it."""
    require_value_view(settings.rules, options.placement, options.algebra)
    if settings.rules.need_proof:
        admission.admit(module, settings)
    verify_cluster_results(module)
    with deep_recursion():
        target = Tpu(module, options, settings, syntax)
        return target, optimise(
            target, options, settings.rules, settings.limits, settings.statistics
        )


def partition_with(
    module: Module, options: Options, settings: Settings, syntax: Syntax | None = None
) -> Partitioned:
    target, outcome = plan(module, options, settings, syntax)
    marked, stop = target.marked, next(iter(target.stops), None)
    modules = *outcome.result, *outcome.baseline
    if all(op.name != CLUSTER for op in marked.op.walk()):
        warning = Diagnostic(marked.locate(marked.op), _NO_CLUSTER, "warning", help=_FORM_CLUSTERS)
        return Partitioned(
            *modules, options, None, False, "none to run", NO_CLUSTER, (), (warning,)
        )
    chains = [chain for each in outcome.plans for chain in each.schedule.chains]
    return Partitioned(
        *modules,
        options,
        outcome.lower_bound,
        not outcome.shortfall and stop is None,
        str(stop or "saturated"),
        outcome.shortfall or "solved",
        tuple([_round_trip(chain, marked) for chain in chains]),
        tuple(_notes(outcome, marked, options.model)),
        tuple(_among(options, settings.rules)),
    )


def _among(options: Options, rules: RuleOptions) -> Iterator[str]:
    names = [*value_rules(options, rules), *rule_files(options, rules)]
    for file in built_in_files(names, rules) + user_files(rules):
        dropped = [rule.name for rule in file.rules if rule.name in rules.disabled]
        changes = " as edited" * file.is_edited + f" without {' and '.join(dropped)}" * bool(
            dropped
        )
        yield os.path.basename(file.path) + changes


def _round_trip(chain: Chain, module: Module) -> RoundTrip:
    links = [
        Link("host" if side is HOST else "device", name, module.locate(op))
        for side, name, op in chain.links
    ]
    return RoundTrip(chain.runs, tuple(links))


def _notes(outcome: Outcome[Module], module: Module, model: CostModel) -> Iterator[Diagnostic]:
    def note(op: Operation, message: str) -> Diagnostic:
        return Diagnostic(module.locate(op), message, "note")

    reasons = [(obstacle.op, str(obstacle)) for obstacle in outcome.obstacles]
    for op, reason in reasons or [(module.op, outcome.objection)] * bool(outcome.objection):
        yield note(op, f"using the baseline's grouping, because {reason}")
    traffic = outcome.result.traffic
    if traffic.cost > outcome.baseline.traffic.cost:
        yield note(
            module.op, "meeting max_held_bytes costs more than the baseline, which exceeds it"
        )
    if model.max_held_bytes is not None and traffic.held_bytes > model.max_held_bytes:
        message = f"max_held_bytes is not met: {traffic.held_bytes:,.0f} bytes are held"
        yield note(module.op, message)._replace(severity="warning")
    yield from _unused_lines(module, model)


def _unused_lines(module: Module, model: CostModel) -> Iterator[Diagnostic]:
    """The entries of the cost model that name no op, or a loop that gives its own count."""
    for key, name, lines in (("trips", WHILE, model.trips), ("odds", IF, model.odds)):
        ops = module.op.walk() if lines else ()
        known = {module.locate(op).line for op in ops if op.name == name}
        for line in sorted(lines.keys() - known):
            message = f"the cost model gives {key} for line {line}, which has no {name}"
            yield Diagnostic(module.locate(module.op), message, "warning")
    if model.trips:
        sites = Sites(module)
        for loop in sites.named(WHILE):
            where, trips = module.locate(loop), trip_count(loop, sites.producer)
            if trips is not None and model.trips.get(where.line, trips) != trips:
                message = f"this loop makes {trips:,} trips, so the cost model's number is not used"
                yield Diagnostic(where, message, "warning")
