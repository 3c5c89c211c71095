"""Partitioning a module: the searches to run, and the choice of one or of the plain pipeline."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from eqsat.engine.sites import Sites
from eqsat.engine.views import require_value_view
from eqsat.ir.core import Module, Syntax
from eqsat.ir.diagnostics import Diagnostic
from eqsat.ir.verifier import verify_cluster_results
from eqsat.partition.checks import read_past_checks
from eqsat.partition.cost import CostModel
from eqsat.partition.loops import IF, WHILE, priced_trips
from eqsat.partition.packing import pack_scalars
from eqsat.partition.result import NO_CLUSTER, Options, Partitioned
from eqsat.partition.search import Search, fallback_note
from eqsat.partition.skeleton import CannotOptimise, is_acknowledgement
from eqsat.partition.traffic import CLUSTER, Traffic, count_traffic
from eqsat.passes.grouping import plain_plan
from eqsat.passes.job import Settings
from eqsat.passes.lowering import lower
from eqsat.passes.pipeline import (
    EXTRACT,
    HEAD_TAIL,
    MARK,
    deep_recursion,
    run_pipeline,
    with_inlining,
)

_FEW_BYTES = 8192
"""So many bytes may cross in any plan, however few the plain pipeline sends."""
_SURCHARGES = (1 / 32, 1 / 4, 2)
"""For a plan that sends too much: what its extra bytes are made to cost, as shares of its gain."""
_NO_CLUSTER = "this module has no tf_device.cluster, so there is nothing to split"
_FORM_CLUSTERS = (
    "trace the step under tf.compat.v1.tpu.replicate and run TensorFlow's "
    "-tf-tpu-cluster-formation, as examples/export_from_tensorflow.py does"
)


class _Candidate(NamedTuple):
    module: Module
    traffic: Traffic
    search: Search | None = None


def optimise(
    module: Module, options: Options, settings: Settings, syntax: Syntax | None = None
) -> Partitioned:
    """Refuses just what the plain pipeline refuses, and never does worse than it."""
    require_value_view(settings.rules, options.placement, options.algebra)
    verify_cluster_results(module)
    with deep_recursion():
        return _Optimiser(module, options, settings, syntax or module.syntax).run()


class _Optimiser:
    def __init__(
        self, module: Module, options: Options, settings: Settings, syntax: Syntax | None
    ) -> None:
        self._options = options
        self._settings = settings
        self._statements = _statement_settings(settings)
        marking = with_inlining([MARK, EXTRACT], module, settings)[:-1]
        self._marked = run_pipeline(module, marking, self._statements, syntax)
        trimmed = run_pipeline(self._marked, [HEAD_TAIL], self._statements, self._marked.syntax)
        plan = plain_plan(trimmed, self._statements, options.strict_order)
        plain = lower(trimmed, plan, self._statements)
        self._plain = _Candidate(plain, count_traffic(plain, options.model))
        self._obstacles: list[Diagnostic] = []

    def run(self) -> Partitioned:
        options = self._options
        if all(op.name != CLUSTER for op in self._marked.op.walk()):
            return self._without_cluster()
        found = self._search_within_bytes(options)
        is_settled = any(self._is_acceptable(each) and _is_proven(each) for each in found)
        if options.placement == "free" and not is_settled:
            found += self._search_within_bytes(options._replace(placement="keep"))
        allowed = [each for each in found if self._is_acceptable(each)]
        best = min([*allowed, self._plain], key=self._rank)
        bargains = [each for each in found if self._is_no_worse(each) and _is_bargain(each, best)]
        best = min([best, *bargains], key=self._rank)
        searches = [each.search for each in found if each.search]
        bounds = [search.lower_bound for search in searches if search.lower_bound is not None]
        stop = next((stop for search in searches for stop in search.stops), None)
        ran_rules = any(search.ran_rules for search in searches)
        solver = self._solver_status(best, found)
        return Partitioned(
            best.module,
            best.traffic,
            self._plain.module,
            self._plain.traffic,
            options,
            round(min(bounds), 6) if bounds and best.search else None,
            solver == "solved" and stop is None,
            str(stop) if stop else "saturated" if ran_rules else "none to run",
            solver,
            tuple(best.search.round_trips if best.search else ()),
            tuple(self._notes(best, found)),
        )

    def _without_cluster(self) -> Partitioned:
        module, traffic, _ = self._plain
        warning = Diagnostic(module.locate(module.op), _NO_CLUSTER, "warning", help=_FORM_CLUSTERS)
        outcome = None, False, "none to run", NO_CLUSTER, (), (warning,)
        return Partitioned(module, traffic, module, traffic, self._options, *outcome)

    def _search_within_bytes(self, options: Options) -> list[_Candidate]:
        """If the cheapest plan sends too much, searches again with ever dearer bytes."""
        found = list(self._searches(options))
        plain = self._plain.traffic
        best = min([*found, self._plain], key=self._rank)
        if not self._sends_too_much(best) or best.traffic.cost >= plain.cost:
            return found
        gain_per_byte = (plain.cost - best.traffic.cost) / (best.traffic.bytes - plain.bytes)
        for share in _SURCHARGES:
            price = options.model.link_byte + share * gain_per_byte
            dearer = options._replace(model=options.model._replace(link_byte=price))
            retried = list(self._searches(dearer))
            found += retried
            if any(map(self._is_acceptable, retried)):
                break
        return found

    def _searches(self, options: Options) -> Iterator[_Candidate]:
        modules = [self._marked]
        if options.placement == "free":
            modules = [read_past_checks(self._marked, self._statements)]
            # An acknowledgement takes a round trip of its own, which may not pay.
            if any(map(is_acknowledgement, modules[0].op.walk())):
                modules.insert(0, self._marked)
        for module in dict.fromkeys(modules):
            try:
                search = Search(module, options, self._settings, self._statements)
            except CannotOptimise as obstacle:
                self._obstacles.append(fallback_note(module, obstacle.op, str(obstacle)))
                continue
            self._obstacles += search.notes
            traffic = count_traffic(search.module, self._options.model)
            yield _Candidate(search.module, traffic, search)
            if options.placement == "free" and options.algebra:
                packed = pack_scalars(search.module, self._statements)
                if packed is not search.module:
                    counts = count_traffic(packed, self._options.model)
                    yield _Candidate(packed, counts._replace(held_bytes=traffic.held_bytes), search)

    def _is_over_cap(self, candidate: _Candidate) -> bool:
        cap = self._options.model.max_held_bytes
        return cap is not None and candidate.traffic.held_bytes > cap

    def _sends_too_much(self, candidate: _Candidate) -> bool:
        limit = self._plain.traffic.bytes * (1 + self._options.model.extra_bytes)
        return candidate.traffic.bytes > max(limit, _FEW_BYTES)

    def _is_acceptable(self, candidate: _Candidate) -> bool:
        """Only a cap that the plain pipeline breaks can justify doing worse than it."""
        is_needed = self._is_over_cap(self._plain) and not self._is_over_cap(candidate)
        return is_needed or (self._is_no_worse(candidate) and not self._sends_too_much(candidate))

    def _is_no_worse(self, candidate: _Candidate) -> bool:
        ours, plain = candidate.traffic, self._plain.traffic
        is_no_dearer = ours.cost <= plain.cost and ours.round_trips <= plain.round_trips
        return is_no_dearer and ours.dynamic_tensors <= plain.dynamic_tensors

    def _rank(self, candidate: _Candidate) -> tuple[bool, bool, float]:
        return self._is_over_cap(candidate), candidate.search is None, candidate.traffic.cost

    def _solver_status(self, best: _Candidate, found: list[_Candidate]) -> str:
        if best.search is None or best.search.notes:
            return "the plain grouping is in use"
        if any(self._sends_too_much(c) and c.traffic.cost < best.traffic.cost for c in found):
            return "a cheaper plan sends more bytes than extra_bytes allows"
        limits = (limit for each in found if each.search for limit in each.search.limits)
        limit = next(limits, None)
        if limit is None and best.search.options.placement != self._options.placement:
            return "moving ops gave more round trips or a higher cost than the plain grouping"
        return limit or "solved"

    def _objection(self, found: list[_Candidate]) -> str:
        """Why the plain pipeline's plan won."""
        plain = self._plain.traffic
        best = min([self._plain, *found], key=lambda each: each.traffic.cost)
        faults = {
            "has more round trips": best.traffic.round_trips > plain.round_trips,
            "sends more tensors of unknown size": best.traffic.dynamic_tensors
            > plain.dynamic_tensors,
            "sends more bytes than extra_bytes allows": self._sends_too_much(best),
            "holds more than max_held_bytes": self._is_over_cap(best) and best is not self._plain,
        }
        causes = (f"the cheapest plan {fault}" for fault, holds in faults.items() if holds)
        return next(causes, "the search found nothing better")

    def _notes(self, best: _Candidate, found: list[_Candidate]) -> Iterator[Diagnostic]:
        module = self._marked
        if best.search is not None:
            yield from best.search.notes
        elif self._obstacles:
            yield self._obstacles[0]
        else:
            yield fallback_note(module, module.op, self._objection(found))
        if best.traffic.cost > self._plain.traffic.cost:
            message = "meeting max_held_bytes costs more than the plain grouping, which exceeds it"
            yield Diagnostic(module.locate(module.op), message, "note")
        if self._is_over_cap(best):
            message = f"max_held_bytes is not met: {best.traffic.held_bytes:,.0f} bytes are held"
            yield Diagnostic(module.locate(module.op), message, "warning")
        yield from _unused_lines(module, self._options.model)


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


def _is_bargain(candidate: _Candidate, other: _Candidate) -> bool:
    """Whether it is worth any extra bytes. A write-back only puts a round trip off."""
    ours, theirs = candidate.traffic, other.traffic
    waits_more = ours.round_trips > theirs.round_trips or ours.write_backs > theirs.write_backs
    return not waits_more and ours.cost <= theirs.cost * 2 / 3


def _is_proven(candidate: _Candidate) -> bool:
    return candidate.search is not None and not candidate.search.limits


def _statement_settings(settings: Settings) -> Settings:
    """The settings for the passes. A user's rule files are in the value view, and not theirs."""
    statements = copy(settings)
    statements.rules = settings.rules._replace(files=())
    return statements
