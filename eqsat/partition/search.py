"""One search over a marked module: saturate, choose, schedule and lower each of its clusters."""

from __future__ import annotations

import math

from eqsat.engine.saturation import Stop
from eqsat.engine.value_graph import ValueGraph
from eqsat.engine.values import saturate_values
from eqsat.ir.core import Module, Operation, Value
from eqsat.ir.diagnostics import Diagnostic, EqsatError
from eqsat.ir.verifier import verify
from eqsat.partition.build import Builder, Draft
from eqsat.partition.chains import explain
from eqsat.partition.choices import COMPUTE, DOWN, RUN, UP, Choices
from eqsat.partition.levels import Levelled, level_pick
from eqsat.partition.mobility import choose_expressions
from eqsat.partition.pacing import paced
from eqsat.partition.placement import Placement
from eqsat.partition.result import Options, RoundTrip
from eqsat.partition.schedule import schedule
from eqsat.partition.skeleton import BOTH, DEVICE, HOST, CannotOptimise, Side, Skeleton
from eqsat.partition.solver import solve
from eqsat.partition.traffic import CLUSTER, Survey
from eqsat.passes.checked import checked_measures
from eqsat.passes.grouping import plain_plan
from eqsat.passes.job import Job, Settings
from eqsat.passes.lowering import lower
from eqsat.passes.ordering import Ordering
from eqsat.passes.plan import Plan, Promise
from eqsat.tf.ops import MARKER, is_marked


def fallback_note(module: Module, op: Operation, reason: str) -> Diagnostic:
    return Diagnostic(module.locate(op), f"using the plain grouping, because {reason}", "note")


class Search:
    """Raises `CannotOptimise` if the chosen plans cannot be built."""

    def __init__(
        self, marked: Module, options: Options, settings: Settings, statements: Settings
    ) -> None:
        """`settings` serve the value view, and `statements` the lowering."""
        self.lower_bound: float | None = 0.0
        self.ran_rules = False
        self.stops: list[Stop] = []
        self.limits: list[str] = []
        self.round_trips: list[RoundTrip] = []
        self.notes: list[Diagnostic] = []
        self.options = options
        self._promise = Promise.STRICT if options.strict_order else Promise.DEFAULT
        self._settings = settings
        self._job = Job(marked, statements)
        self._survey = Survey(marked, options.model, self._job.sites)
        self._wanted = self._find_wanted()
        self._checked_measures = checked_measures(marked, self._job.sites)
        builders = {}
        for cluster in self._clusters():
            try:
                builders[cluster] = self._optimise(cluster)
            except CannotOptimise as obstacle:
                self.notes.append(fallback_note(marked, obstacle.op, str(obstacle)))
                self.lower_bound = None
        draft = Draft()
        module = draft.rebuild(marked, builders)
        try:
            verify(module)
            plain = plain_plan(module, statements, options.strict_order) if self.notes else Plan()
            groups = [*paced(module, draft.groups, draft.trip_counts), *plain.groups]
            plan = Plan(
                groups,
                draft.head,
                draft.tail,
                draft.trip_counts,
                draft.predicates,
                self._promise,
                draft.gated,
            )
            self.module = lower(module, plan, statements)
        except EqsatError as error:
            reason = f"the optimised plan was refused: {error.diagnostics[0].message}"
            raise CannotOptimise(marked.op, reason) from None

    def _clusters(self) -> list[Operation]:
        """The outermost clusters that have host ops, or that a user's rules may rewrite."""
        sites = self._survey.sites
        return [
            op
            for op in sites.named(CLUSTER)
            if sites.block_of[op] not in self._survey.inside
            and (self._settings.rules.files or any(map(is_marked, op.walk())))
        ]

    def _find_wanted(self) -> dict[Value, set[Side]]:
        survey = self._survey
        results = {value for op in survey.sites.named(CLUSTER) for value in op.results}
        users = survey.sites.users_of(results)
        wanted: dict[Value, set[Side]] = {value: set() for op in users for value in op.operands}
        inner = [(v, op) for op in users if survey.on_device(op) for v in op.operands]
        for value, user in (*survey.outer_uses(), *inner):
            if value in results:
                wanted[value].add(DEVICE if survey.on_device(user) else HOST)
        return wanted

    def _optimise(self, cluster: Operation) -> Builder:
        skeleton = Skeleton(cluster, self._survey)
        placement = self._placement(skeleton)
        host, mirrors = ({op for op, at in skeleton.side.items() if at is s} for s in (HOST, BOTH))
        ordering = Ordering(self._job, cluster, host, mirrors, self._promise)
        choices = Choices(skeleton, placement, ordering, self._wanted)
        chosen, bound, limit = solve(choices)
        chosen = _without_idle_twins(choices, chosen)
        order = schedule(choices, chosen)
        if self.lower_bound is not None:
            self.lower_bound += sum([self._survey.runs[block] * n for block, n in bound.items()])
        self.limits += [limit] if limit else []
        self.round_trips += explain(choices, chosen, order)
        return Builder(choices, chosen, order)

    def _placement(self, skeleton: Skeleton) -> Placement:
        options, settings = self.options, self._settings
        is_free = options.placement == "free"
        if not is_free and not settings.rules.files:
            return Placement(skeleton, ValueGraph(), settings.ops, is_free, {})
        everything = not settings.rules.built_in_only
        expressions, tied = choose_expressions(skeleton, settings.ops, options, everything)
        expressions = [op for op in expressions if op not in self._checked_measures]
        files = ["identities", "algebra"][: is_free * (1 + options.algebra)]
        graph = saturate_values(
            self._survey.module,
            expressions,
            files,
            settings.rules,
            # The built-in rules come to an end, and a clock would make runs differ.
            settings.limits if everything else settings.limits._replace(seconds=math.inf),
            settings.statistics,
            ignore=[MARKER] if is_free else [],
            markers=tied,
            ops=settings.ops,
        )
        self.ran_rules = True
        self.stops += [graph.stop] if graph.stop else []
        return Placement(skeleton, graph, settings.ops, is_free, tied)


def _without_idle_twins(choices: Choices, chosen: Levelled) -> Levelled:
    """A branch that has no host work left in it needs no predicate on the host."""
    busy = set()
    for goal, option in chosen.pick.items():
        is_work = option.kind in (RUN, COMPUTE) and choices.goals[goal].side is HOST
        if is_work or option.kind in (UP, DOWN):
            while choices.goals[goal].block is not choices.skeleton.root:
                goal = choices.owner(goal)
                busy.add(goal)
    pick = dict(chosen.pick)
    idle = [goal for goal in choices.predicates if goal not in busy]
    for goal in idle:
        needs = list(pick[goal].needs)
        needs.remove(choices.predicates.pop(goal))
        pick[goal] = pick[goal]._replace(needs=tuple(needs))
    return level_pick(choices, pick) if idle else chosen
