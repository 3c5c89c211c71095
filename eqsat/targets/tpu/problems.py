"""A marked module as a problem for each of its clusters."""

from __future__ import annotations

import math

from eqsat.egraph.placement import placement_files
from eqsat.egraph.rulefiles import RuleOptions, library_names
from eqsat.egraph.value_graph import Node, ValueGraph
from eqsat.egraph.values import saturate_values
from eqsat.ir import types
from eqsat.ir.core import Operation, Value
from eqsat.ir.structure import TERMINATORS
from eqsat.ops.table import CONSTANT, MAP_MARKER, MARKER, is_marked
from eqsat.partition.offers import rule_files
from eqsat.partition.problem import (
    BOTH,
    DEVICE,
    HOST,
    CannotOptimise,
    ClusterShape,
    Effects,
    Options,
    Problem,
    Side,
    Traits,
)
from eqsat.targets.tpu.checks import guarded_values, is_acknowledgement
from eqsat.targets.tpu.loops import WHILE
from eqsat.targets.tpu.mobility import choose_expressions
from eqsat.targets.tpu.passes.checked import checked_measures, checked_values
from eqsat.targets.tpu.passes.context import PassContext, Settings
from eqsat.targets.tpu.passes.grouping import MIRRORED, is_transferable
from eqsat.targets.tpu.passes.ordering import Ordering
from eqsat.targets.tpu.passes.plan import Promise
from eqsat.targets.tpu.traffic import CLUSTER, Survey, is_data
from eqsat.targets.tpu.traits import Classifier


def value_rules(options: Options, rules: RuleOptions) -> list[str]:
    """The library's costs stay out, since the optimiser prices traffic."""
    laws = [name for name in library_names(rules) if name != "work"] if rules.library else []
    return ["identities", "algebra"][: (options.placement == "free") * (1 + options.algebra)] + laws


class Problems:
    def __init__(self, context: PassContext, options: Options, settings: Settings) -> None:
        """`settings` serve the value view."""
        self._context, self._options, self._settings = context, options, settings
        self.survey = Survey(context.module, options.model, context.sites)
        self.promise = Promise.STRICT if options.strict_order else Promise.DEFAULT
        self._users_sides = self._find_users_sides()
        rules = settings.rules
        files = placement_files(rule_files(options, rules), rules) if rules.directory else []
        is_changed = bool(rules.files) or rules.library or any(file.is_edited for file in files)
        self._has_view = options.placement == "free" or is_changed
        self._checked = checked_measures(context.module, context.sites) if self._has_view else set()
        self.found: list[Problem] = []
        self.obstacles: list[CannotOptimise] = []
        for cluster in context.clusters:
            is_outermost = context.sites.block_of[cluster] not in self.survey.inside
            if is_outermost and (rules.files or any(map(is_marked, cluster.walk()))):
                try:
                    self.found.append(self._problem(cluster))
                except CannotOptimise as obstacle:
                    self.obstacles.append(obstacle)

    def _find_users_sides(self) -> dict[Value, set[Side]]:
        survey = self.survey
        results = {value for op in self._context.clusters for value in op.results}
        users = survey.sites.users_of(results)
        sides: dict[Value, set[Side]] = {value: set() for op in users for value in op.operands}
        inner = [(v, op) for op in users if survey.on_device(op) for v in op.operands]
        for value, user in (*survey.outer_uses(), *inner):
            if value in results:
                sides[value].add(DEVICE if survey.on_device(user) else HOST)
        return sides

    def _problem(self, cluster: Operation) -> Problem:
        survey, producer = self.survey, self._context.sites.producer
        shape = ClusterShape(cluster, self._host_ops(cluster))
        host, mirrors = shape.on(HOST), shape.on(BOTH)
        for op in mirrors:
            if op.name not in MIRRORED:
                raise CannotOptimise(op, f"a host op is nested in {op.name}")
        order = Ordering(self._context, cluster, set(host), set(mirrors), self.promise)
        # The device must receive an acknowledgement, so it cannot be in the head.
        waiting = order.waits_for_entry.union(filter(is_acknowledgement, host))
        makers = [*shape.side, *[producer[v] for v in shape.outer_values if v in producer]]
        constants = {op.results[0]: op for op in makers if _is_constant(op)}
        outer = [v for v in shape.outer_values if is_data(v.type) and not survey.is_constant(v)]
        guarded, wanted, from_device = guarded_values(shape), {}, set()
        for result, value in zip(cluster.results, shape.root.operations[-1].operands, strict=True):
            if result in self._users_sides:
                on_both = value in constants or value in shape.outer_values
                stays = not (on_both or is_transferable(value.type))
                for_host = self._users_sides[result] == {HOST} and value not in guarded
                wanted[result] = HOST if for_host or stays else DEVICE
                from_device.update([result] * (value in guarded))
        loops = [op for op in mirrors if op.name == WHILE]
        measures = [op for op in shape.on(DEVICE) if self._settings.ops[op.name].kind == "measure"]
        graph, traits, fixed = self._view(shape, guarded)
        return Problem(
            shape,
            {block: survey.runs[block] for block in shape.owner},
            Effects(order.follows, order.awaits, waiting, order.holds_up_exit),
            {value: DEVICE if survey.lives_on_device(value) else HOST for value in outer},
            wanted,
            graph,
            traits,
            constants,
            from_device,
            # The device's compiler may need these as constants, and what it receives is not one.
            made_on_device=[value for op in measures for value in op.results],
            tested={op for op in mirrors if op.name != WHILE},
            announced={op.body for op in loops if survey.trips[op] is None},
            work={op: survey.work_inside(op) for op in host if op.regions},
            fixed=fixed,
        )

    def _host_ops(self, cluster: Operation) -> set[Operation]:
        producer, found = self._context.sites.producer, set()
        for op in list(cluster.walk())[:-1]:
            if op.name == CLUSTER:
                raise CannotOptimise(op, "it holds another cluster")
            if MAP_MARKER in op.attributes:
                raise CannotOptimise(op, "an op runs once for each core")
            strings = [v for v in op.operands if types.STRING in v.type] * (op.name == "tf.Assert")
            on_host = is_marked(op) or any(producer.get(value) in found for value in strings)
            if on_host and op.name not in TERMINATORS:
                found.add(op)
        return found

    def _view(
        self, shape: ClusterShape, guarded: set[Value]
    ) -> tuple[ValueGraph, dict[Node, Traits], dict[Operation, str]]:
        if not self._has_view:
            return ValueGraph(), {}, dict.fromkeys(shape.side, "the placement is `keep`")
        options, settings = self._options, self._settings
        is_free, everything = options.placement == "free", settings.rules.has_own
        awaited = self._checked.union([self._context.sites.producer[value] for value in guarded])
        chosen = choose_expressions(shape, self._context, options, awaited, everything)
        module, sites = self._context.module, self._context.sites
        needed = checked_values(module, sites, chosen.tied) if everything else set()
        graph = saturate_values(
            module,
            chosen.expressions,
            value_rules(options, settings.rules),
            settings.rules,
            # The built-in rules come to an end, and a clock would make runs differ.
            settings.limits if everything else settings.limits._replace(seconds=math.inf),
            settings.statistics,
            ignore=[MARKER] if is_free else [],
            markers=chosen.tied,
            ops=settings.ops,
            needed=needed,
        )
        classifier = Classifier(shape, graph, settings.ops, is_free, chosen.tied)
        return graph, classifier.traits(), chosen.fixed


def _is_constant(op: Operation) -> bool:
    return op.name == CONSTANT and len(op.results) == 1 and not op.operands
