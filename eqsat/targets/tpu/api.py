"""The optimiser, from Python."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Literal

from eqsat.api import Path, deliver, rule_options
from eqsat.engine.saturation import Limits, Statistics
from eqsat.engine.sites import Sites
from eqsat.engine.views import require_value_view
from eqsat.ir.core import Module, Operation, Syntax
from eqsat.ir.diagnostics import Diagnostic
from eqsat.ir.verifier import verify_cluster_results
from eqsat.partition.chains import Chain
from eqsat.partition.cost import CostModel
from eqsat.partition.offers import rule_files
from eqsat.partition.optimiser import Outcome, optimise
from eqsat.partition.problem import HOST, Options
from eqsat.passes.job import Settings
from eqsat.passes.pipeline import deep_recursion
from eqsat.targets.tpu.loops import IF, WHILE, priced_trips
from eqsat.targets.tpu.problems import value_rules
from eqsat.targets.tpu.result import NO_CLUSTER, Link, Partitioned, RoundTrip
from eqsat.targets.tpu.target import Tpu
from eqsat.targets.tpu.traffic import CLUSTER
from eqsat.tf.ops import BUILT_IN_OPS, OpTable

_NO_CLUSTER = "this module has no tf_device.cluster, so there is nothing to split"
_FORM_CLUSTERS = (
    "trace the step under tf.compat.v1.tpu.replicate and run TensorFlow's "
    "-tf-tpu-cluster-formation, as examples/export_from_tensorflow.py does"
)


def partition_module(
    module: Module,
    *,
    placement: Literal["keep", "free"] = "keep",
    algebra: bool = True,
    strict_order: bool = False,
    move_floats: bool = True,
    move_gathers: bool = True,
    cost_model: CostModel | None = None,
    syntax: Syntax | None = None,
    rules: Path | Iterable[Path] = (),
    rules_dir: Path | None = None,
    disable_rules: str | Iterable[str] = (),
    ops: OpTable = BUILT_IN_OPS,
    limits: Limits | None = None,
    statistics: Statistics | None = None,
    diagnostics: list[Diagnostic] | None = None,
) -> Partitioned:
    """Split the clusters of `module` between host and device, as `eqsat partition` does.

    The result holds the new module, its traffic, and the same for the TensorFlow-compatible
    pipeline. The arguments from `rules` on are those of `run_passes`.
    """
    model = cost_model or CostModel()
    options = Options(placement, algebra, strict_order, move_floats, model, move_gathers)
    options.validate()
    settings = Settings(rule_options(rules, rules_dir, disable_rules), ops, limits, statistics)
    result = partition_with(module, options, settings, syntax)
    deliver(settings.diagnostics, diagnostics)
    return result


def plan(
    module: Module, options: Options, settings: Settings, syntax: Syntax | None
) -> tuple[Tpu, Outcome[Module]]:
    """Refuses just what the baseline refuses, and never does worse than it."""
    require_value_view(settings.rules, options.placement, options.algebra)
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
    names = [*value_rules(options), *rule_files(options, settings.rules)]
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
        (
            *[f"{os.path.basename(name)}.egg" for name in names],
            *map(os.path.basename, settings.rules.files),
        ),
    )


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
            where, trips = module.locate(loop), priced_trips(loop, sites.producer)
            if trips is not None and model.trips.get(where.line, trips) != trips:
                message = f"this loop makes {trips:,} trips, so the cost model's number is not used"
                yield Diagnostic(where, message, "warning")
