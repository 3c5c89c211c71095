"""Running the placement rules, and adding what they offer to a graph as nodes with prices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from eqsat.egraph.database import Snapshot
from eqsat.egraph.placement import saturated_placement
from eqsat.egraph.rulefiles import RuleOptions
from eqsat.egraph.saturation import Limits, Statistics
from eqsat.egraph.value_graph import Node
from eqsat.ir import types
from eqsat.ir.core import Block, Operation, Value
from eqsat.ir.diagnostics import Location, error_at
from eqsat.partition.facts import PlacementFacts
from eqsat.partition.graph import EClass, ENode, Kind, PlacementGraph
from eqsat.partition.problem import AFTER, DEVICE, HOST, Options, Side

_SIDES = {"host": HOST, "device": DEVICE}
_TERMS = ("Inherit", "Given", "Compute", "Transfer", "InVector", "Converted", "Return", "WriteBack")
"""Of two nodes that are as good, the first in this order is taken."""
_CHANGE = 1e-3
"""What any change to the source costs, so that one which gains nothing is not made."""


class _Offer(NamedTuple):
    constructor: str
    fields: Sequence[Any]
    """With each `On` as an `EClass`."""
    rules: tuple[str, ...]


_Offers = defaultdict[EClass | Value, list[_Offer]]
"""For each value on a side, and for each result of a cluster."""


def rule_files(options: Options, rules: RuleOptions) -> list[str]:
    """`keep` and `free` are two sets of rules. Under either, a user's may make an op movable."""
    is_free = options.placement == "free"
    names = ["keep", "transfers"] + ["guards"] * (is_free or rules.has_own)
    return names + ["free"] * is_free + ["packing"] * (is_free and options.algebra)


def add_offers(
    graphs: Sequence[PlacementGraph],
    options: Options,
    rules: RuleOptions,
    limits: Limits,
    statistics: Statistics | None,
) -> None:
    view, files = PlacementFacts(graphs), rule_files(options, rules)
    with saturated_placement(view.facts, files, rules, limits, statistics) as snapshot:
        try:
            offers = _read(view, snapshot, statistics)
            for graph in graphs:
                _Pricer(graph, view).fill(offers)
        except (KeyError, _Mistake) as error:
            what = f"names {error}, which is no side, block or node"
            where = Location([*rules.files, rules.directory or "--disable-rule"][0])
            raise error_at(
                where, f"a placement rule {what if isinstance(error, KeyError) else error}"
            ) from None


def _read(view: PlacementFacts, snapshot: Snapshot, statistics: Statistics | None) -> _Offers:
    makers = statistics.makers if statistics else None
    classes: dict[Hashable, EClass | Value] = {
        c: view.results[r] for r, c in snapshot.rows("Result")
    }
    for side, number, value, eclass in snapshot.rows("On"):
        _, block, shift = view.blocks[number]
        here = EClass(_SIDES[side], block, value - shift)
        if classes.setdefault(eclass, here) != here:
            raise _Mistake("unites two `On` classes")
    offers: _Offers = defaultdict(list)
    for name in _TERMS:
        terms = (row.inputs for row in snapshot.tables[name].rows if not row.subsumed)
        found = [
            (row, makers((name, *next(terms))) if makers else ()) for row in snapshot.rows(name)
        ]
        for (first, *rest, eclass), rules in sorted(found, key=lambda each: each[0][1:-1]):
            if eclass in classes:
                fields = rest if isinstance(first, str) else [classes[first], *rest]
                offers[classes[eclass]].append(_Offer(name, fields, rules))
    for _, side, _ in snapshot.rows("pinned"):
        if side not in _SIDES:
            raise KeyError(side)
    for _, side, reason, _ in snapshot.rows("barred-too-late"):
        raise _Mistake(
            f"bars the {side} ({reason}) from a table that is filled after the guards run"
        )
    reasons = [row[:-1] for row in snapshot.rows("barred")]
    fixed = view.nodes.keys() - {n for n, _ in snapshot.rows("movable")} if makers else ()
    for n, side, reason in reasons + [
        (n, s, "no rule makes it movable") for n in fixed for s in _SIDES
    ]:
        graph, node, _ = view.nodes[n]
        graph.barred.setdefault((node, _SIDES[side]), []).append(reason)
    return offers


class _Mistake(Exception):
    """What a rule does that cannot be right."""


class _Pricer:
    def __init__(self, graph: PlacementGraph, view: PlacementFacts) -> None:
        self._graph, self._view, self._model = graph, view, graph.model
        self._given: defaultdict[EClass, list[ENode]] = defaultdict(list)
        for value, (side, block, run) in graph.home.items():
            if (number := graph.values.class_of.get(value)) is not None:
                node = ENode(Kind.TAKE, () if run is None else (run,), 0, value)
                self._given[EClass(side, block, number)].append(node)
        for value in graph.shape.outer_values:
            for side in (HOST, DEVICE):
                node = ENode(Kind.TAKE, (), 0, value)
                if graph.problem.outer.get(value, side) is not side:
                    node = self._crossing(node, value.type, 1)
                self._given[EClass(side, graph.shape.root, graph.number(value))].append(node)

    def fill(self, offers: _Offers) -> None:
        """Each node asks for its children, so the graph grows only as far as the roots reach."""
        graph = self._graph
        results: dict[int, EClass | Value] = {c: result for result, c in graph.results.items()}
        for eclass, here in enumerate(graph.classes):
            if here.value in graph.constants and eclass not in results:
                graph.nodes[eclass].append(ENode(Kind.CONSTANT))
            for offer in offers.get(results.get(eclass, here), ()):
                nodes = self._nodes(here, offer.constructor, offer.fields)
                graph.nodes[eclass] += [node._replace(rules=offer.rules) for node in nodes]

    def _nodes(self, here: EClass, name: str, fields: Sequence[Any]) -> Iterator[ENode]:
        graph, model, runs = self._graph, self._model, self._graph.runs(here.block)
        if name == "Given":
            yield from self._given[here]
            return
        assert here.value is not None
        if name == "Compute":
            owner, node, value = self._view.nodes[fields[1]]
            if owner is not graph or value != here.value:
                raise _Mistake(f"has a node of {node.name} compute a value that is not its own")
            yield self._compute(here, node, graph.problem.traits[node].work)
            return
        source, type = fields[0], graph.values.types[here.value]
        if not _fits(here, name, source, graph.shape.parent(here.block)):
            raise _Mistake(f"gives `{name}` an `On` with the wrong side, block or value")
        children = (graph.class_of(source),)
        if name in ("Inherit", "Return"):
            yield ENode(Kind[name.upper()], children)
        elif name == "WriteBack":
            together, each = model.write_back_prices()
            # All write-backs share one transfer, which wins a tie with a round trip.
            fee = self._fee(name, here.block, together * 0.999)
            yield self._crossing(ENode(Kind.RETURN, (*children, fee), each), type, 1)
        elif name == "Converted":
            yield self._converted(here, type, *fields)
        else:
            crossing = ENode(Kind.UP if here.side is HOST else Kind.DOWN, children)
            if name == "InVector":
                if not graph.machine.can_pack(type):
                    raise _Mistake(f"puts a {type} into a vector, though it is not `packable`")
                # The vector is paid for once in a block, though each exchange has its own.
                fee = self._fee((here.side, type), here.block, (model.tensor + _CHANGE) * runs)
                saved = model.tensor - model.packed - 2 * model.priced_bytes(type) * model.host_byte
                crossing = ENode(crossing.kind, (*children, fee), -saved * runs, is_new=True)
            yield self._crossing(crossing, type, runs)

    def _compute(self, here: EClass, node: Node, work: int) -> ENode:
        graph, (side, block, _) = self._graph, here
        children = tuple([graph.class_of(EClass(side, block, each)) for each in node.operands])
        cost = graph.values.costs.get(node, 0) + (side is HOST) * work * self._model.host_byte
        is_new = (node, side, block) not in graph.written
        return ENode(
            Kind.COMPUTE, children, cost * graph.runs(block) + _CHANGE * is_new, node, 0, is_new
        )

    def _converted(self, here: EClass, type: str, source: EClass, name: str, element: str) -> ENode:
        assert here.value is not None
        graph, narrow = self._graph, type.replace(f"{types.element_type(type)}>", f"{element}>")
        number = graph.values.add_class(narrow)
        ops = [Operation(name, [Value(a)], [Value(b)]) for a, b in ((type, narrow), (narrow, type))]
        if not all(map(graph.machine.has_kernels, ops)):
            raise _Mistake(
                f"converts {type} to {narrow} with {name}, for which a side has no kernel"
            )
        work = graph.machine.host_work(ops[0])
        sent, got = source._replace(value=number), here._replace(value=number)
        encode = self._compute(sent, Node(name, (here.value,), "{}", narrow), work)
        graph.index[sent] = graph.add(sent, encode)
        graph.index[got] = graph.add(got, *self._nodes(got, "Transfer", [sent]))
        return self._compute(here, Node(name, (number,), "{}", type), work)

    def _crossing(self, node: ENode, type: str, runs: float) -> ENode:
        cost = max(node.cost + self._model.crossing(type) * runs, 0)
        return node._replace(cost=cost, bytes=self._model.priced_bytes(type) * runs)

    def _fee(self, key: object, block: Block, price: float) -> int:
        return self._graph.shared((key, block), EClass(AFTER, block), ENode(Kind.FEE, (), price))


def _fits(here: EClass, name: str, source: EClass, outside: Block | None) -> bool:
    """Whether a node of this constructor can take its class's value from `source`."""
    if name in ("Return", "WriteBack") or here.side is AFTER:
        return name in ("Return", "WriteBack") and source._replace(side=AFTER) == here
    if name == "Inherit":
        return source == (here.side, outside, here.value)
    return source == here._replace(side=Side(1 - here.side))
