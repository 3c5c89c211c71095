"""Partitioning a program: the searches to run, and the choice of one or of the baseline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, NamedTuple

from eqsat.egraph.rulefiles import RuleOptions
from eqsat.egraph.saturation import Limits, Statistics
from eqsat.extract.graph import Cycles
from eqsat.ir.memory import collector_paused
from eqsat.partition.cost import Traffic, total
from eqsat.partition.graph import PlacementGraph
from eqsat.partition.offers import add_offers
from eqsat.partition.problem import CannotOptimise, Options
from eqsat.partition.schedule import Schedule, schedule
from eqsat.partition.solver import Solution, Solver, Usage
from eqsat.partition.target import Emitted, P, Target, Variant

_FEW_BYTES = 8192
"""So many bytes may cross in any plan, however few the baseline sends."""


class Plan(NamedTuple):
    """For one problem."""

    solver: Solver
    solution: Solution
    schedule: Schedule


class Candidate(Generic[P]):
    def __init__(
        self,
        options: Options,
        variant: Variant[P],
        plans: Sequence[Plan],
        obstacles: Sequence[CannotOptimise],
    ) -> None:
        self.options, self.variant, self.plans, self.obstacles = options, variant, plans, obstacles
        self.traffic = total([variant.rest, *[plan.schedule.traffic for plan in plans]])
        """As the schedules are priced, and once they are emitted, as the target counts."""
        self.emitted: Emitted[P] | None = None
        self.limit = next(filter(None, [plan.solution.limit for plan in plans]), "")


class Outcome(NamedTuple, Generic[P]):
    result: Emitted[P]
    baseline: Emitted[P]
    plans: Sequence[Plan]
    """Those of the result. There are none if the baseline won."""
    lower_bound: float | None
    """The fewest round trips of any plan that the rules offer. None after a fallback."""
    shortfall: str
    """Why the result is not proven to be the cheapest of those plans, if it is not."""
    obstacles: Sequence[CannotOptimise]
    """Why the baseline's plan stands, for some clusters or for all."""
    objection: str = ""
    """Why the baseline won, if no obstacle did it."""


@collector_paused()
def optimise(
    target: Target[P],
    options: Options,
    rules: RuleOptions | None = None,
    limits: Limits | None = None,
    statistics: Statistics | None = None,
) -> Outcome[P]:
    """The cheapest split of the target's program. It is never worse than the baseline."""
    return _Optimiser(target, options, rules or RuleOptions(), limits or Limits(), statistics).run()


class _Optimiser(Generic[P]):
    def __init__(
        self,
        target: Target[P],
        options: Options,
        rules: RuleOptions,
        limits: Limits,
        statistics: Statistics | None,
    ) -> None:
        self._target, self._options = target, options
        self._rules, self._limits, self._statistics = rules, limits, statistics
        self._baseline = target.baseline()
        self._plain = self._baseline.traffic
        self._most_bytes = max(self._plain.bytes * (1 + options.model.extra_bytes), _FEW_BYTES)
        self._found: list[Candidate[P]] = []
        self._obstacles: list[CannotOptimise] = []

    def run(self) -> Outcome[P]:
        best = self._search(self._options)
        is_settled = any(self._is_acceptable(c.traffic) and not c.limit for c in self._found)
        if self._options.placement == "free" and not (best and is_settled):
            best = self._search(self._options._replace(placement="keep"))
        if best is None or best.emitted is None:
            plain, why = self._baseline, "the baseline is in use"
            return Outcome(plain, plain, (), None, why, self._obstacles[:1], self._objection())
        bounds = [_lower_bound(each) for each in self._found if not each.obstacles]
        bound = round(min(bounds), 6) if bounds else None
        shortfall = self._shortfall(best)
        return Outcome(best.emitted, self._baseline, best.plans, bound, shortfall, best.obstacles)

    def _search(self, options: Options) -> Candidate[P] | None:
        """The best candidate so far. One that exceeds the baseline is solved again under caps."""
        new = [self._candidate(options, variant) for variant in self._target.variants(options)]
        self._found += new
        best = self._settle()
        heavy = [
            c for c in new if c in self._found and c is not best and self._is_tempting(c, best)
        ]
        self._found += filter(None, map(self._capped, heavy))
        return self._settle()

    def _candidate(self, options: Options, variant: Variant[P]) -> Candidate[P]:
        graphs = [PlacementGraph(each, self._target, options.model) for each in variant.problems]
        add_offers(graphs, options, self._rules, self._limits, self._statistics)
        plans, obstacles = [], list(variant.obstacles)
        for graph in graphs:
            try:
                solver = Solver(graph)
                if solution := solver.solve():
                    plans.append(Plan(solver, solution, schedule(graph, solution.best)))
            except CannotOptimise as obstacle:
                obstacles.append(obstacle)
        self._obstacles += obstacles
        return Candidate(options, variant, plans, obstacles)

    def _capped(self, candidate: Candidate[P]) -> Candidate[P] | None:
        """Each cluster in turn sheds all that exceeds the baseline, or else all that it added."""
        ours, plans = candidate.traffic, list(candidate.plans)
        excess = [ours.bytes - self._most_bytes, ours.round_trips - self._plain.round_trips]
        for index, (solver, solution, _) in enumerate(plans):
            runs = solver.graph.problem.runs[solver.graph.shape.root]
            if max(excess) <= 0 or not runs:
                continue
            used = solver.usage(solution.best)
            try:
                better = solver.solve(
                    Usage(*[u - e / runs for u, e in zip(used, excess, strict=True)])
                )
                if not better and len(plans) > 1:
                    better = solver.solve(solver.usage())
                if better:
                    plans[index] = Plan(solver, better, schedule(solver.graph, better.best))
                    now = solver.usage(better.best)
                    excess = [e + (n - u) * runs for e, n, u in zip(excess, now, used, strict=True)]
            except (CannotOptimise, Cycles):
                return None
        is_shed = Usage(*excess).is_within(Usage(0, 0))
        return (
            Candidate(candidate.options, candidate.variant, plans, candidate.obstacles)
            if is_shed
            else None
        )

    def _settle(self) -> Candidate[P] | None:
        """Emit only the candidate that wins by its price, unless the target's count says no.

        Before the baseline wins, each is counted, since a price is not exact.
        """
        while True:
            best = self._choose() or next((c for c in self._found if not c.emitted), None)
            if best is None or best.emitted is not None:
                return best
            try:
                best.emitted = best.variant.emit([plan.schedule for plan in best.plans])
                best.traffic = best.emitted.traffic
            except CannotOptimise as obstacle:
                self._obstacles.append(obstacle)
                self._found.remove(best)

    def _choose(self) -> Candidate[P] | None:
        def rank(candidate: Candidate[P]) -> tuple[bool, float]:
            return self._is_over_cap(candidate.traffic), candidate.traffic.cost

        allowed = [each for each in self._found if self._is_acceptable(each.traffic)]
        best = min(allowed, key=rank, default=None)
        if best and self._is_over_cap(best.traffic) and not self._is_over_cap(self._plain):
            best = None
        rival = best.traffic if best else self._plain
        bargains = [each for each in self._found if self._is_bargain(each.traffic, rival)]
        return min(bargains, key=rank, default=best)

    def _is_over_cap(self, traffic: Traffic) -> bool:
        cap = self._options.model.max_held_bytes
        return cap is not None and traffic.held_bytes > cap

    def _is_acceptable(self, traffic: Traffic) -> bool:
        """Only a cap that the baseline breaks can justify doing worse than it."""
        is_needed = self._is_over_cap(self._plain) and not self._is_over_cap(traffic)
        return is_needed or (self._is_no_worse(traffic) and traffic.bytes <= self._most_bytes)

    def _is_no_worse(self, ours: Traffic) -> bool:
        plain = self._plain
        is_no_dearer = ours.cost <= plain.cost and ours.round_trips <= plain.round_trips
        return is_no_dearer and ours.dynamic_tensors <= plain.dynamic_tensors

    def _is_bargain(self, ours: Traffic, theirs: Traffic) -> bool:
        """Whether it is worth any extra bytes. A write-back only puts a round trip off."""
        waits_more = ours.round_trips > theirs.round_trips or ours.write_backs > theirs.write_backs
        is_fit = self._is_no_worse(ours) and self._is_over_cap(ours) <= self._is_over_cap(theirs)
        return is_fit and not waits_more and ours.cost < theirs.cost * 2 / 3

    def _is_tempting(self, candidate: Candidate[P], best: Candidate[P] | None) -> bool:
        """Whether it would win, were it not for its bytes or its round trips."""
        ours, rival = candidate.traffic, best.traffic if best else self._plain
        is_over = ours.bytes > self._most_bytes or ours.round_trips > self._plain.round_trips
        return is_over and ours.cost < rival.cost

    def _shortfall(self, best: Candidate[P]) -> str:
        if best.obstacles:
            return "the baseline is in use"
        for each in self._found:
            if self._is_tempting(each, best) and each.traffic.bytes > self._most_bytes:
                return "a cheaper plan sends more bytes than extra_bytes allows"
            if self._is_tempting(each, best):
                return "a cheaper plan has more round trips than the baseline"
        limit = next((each.limit for each in self._found if each.limit), "")
        if not limit and best.options.placement != self._options.placement:
            return "no plan that moves ops could be used"
        return limit

    def _objection(self) -> str:
        plain = self._plain
        best = min([plain, *[each.traffic for each in self._found]], key=lambda each: each.cost)
        faults = {
            "has more round trips": best.round_trips > plain.round_trips,
            "sends more tensors of unknown size": best.dynamic_tensors > plain.dynamic_tensors,
            "sends more bytes than extra_bytes allows": best.bytes > self._most_bytes,
            "holds more than max_held_bytes": self._is_over_cap(best) and best is not plain,
        }
        causes = (f"the cheapest plan {fault}" for fault, holds in faults.items() if holds)
        return next(causes, "the search found nothing better")


def _lower_bound(candidate: Candidate[P]) -> float:
    blocks = [(plan, *each) for plan in candidate.plans for each in plan.solution.bound.items()]
    return sum([plan.schedule.problem.runs[block] * count for plan, block, count in blocks])
