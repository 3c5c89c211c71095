"""The placement view of rules/schema/placement.egg: facts go in, and offers come out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from eqsat.egraph.database import Snapshot
from eqsat.egraph.facts import Facts
from eqsat.egraph.rulefiles import RuleOptions
from eqsat.egraph.value_graph import Node
from eqsat.ir import types
from eqsat.ir.core import Block, Value
from eqsat.ir.diagnostics import Location, error_at
from eqsat.partition.cost import static_bytes
from eqsat.partition.graph import EClass, Offer, PlacementGraph
from eqsat.partition.problem import DEVICE, HOST, Options, Side

_SIDES = {"host": HOST, "device": DEVICE}
_TERMS = ("Inherit", "Given", "Compute", "Transfer", "InVector", "Converted", "Return", "WriteBack")
"""Of two nodes that are as good, the first in this order is taken."""

Makers = Callable[[tuple[Hashable, ...]], tuple[str, ...]]
"""The rules that built a term, given as its constructor and then its fields."""


def rule_files(options: Options, rules: RuleOptions) -> list[str]:
    """`keep` and `free` are two sets of rules. Under either, a user's may make an op movable."""
    is_free = options.placement == "free"
    names = ["keep", "transfers"] + ["guards"] * (is_free or rules.has_own)
    return names + ["free"] * is_free + ["packing"] * (is_free and options.algebra)


class PlacementView:
    """All the clusters of a program share one e-graph, in which they have no number in common."""

    def __init__(self, graphs: Sequence[PlacementGraph]) -> None:
        self.facts = Facts()
        self._graphs = graphs
        self._blocks: dict[int, tuple[PlacementGraph, Block, int]] = {}
        """Each with its graph, and what is added to the numbers of that graph's values."""
        self._nodes: dict[int, tuple[PlacementGraph, Node]] = {}
        self._results: dict[int, Value] = {}
        shift = 0
        for graph in graphs:
            blocks = {block: len(self._blocks) + i for i, block in enumerate(graph.shape.owner)}
            self._blocks.update({number: (graph, b, shift) for b, number in blocks.items()})
            self._add_program(graph, blocks, shift)
            self._add_nodes(graph, blocks, shift)
            shift += len(graph.values.types)

    def _add_program(self, graph: PlacementGraph, blocks: dict[Block, int], shift: int) -> None:
        facts, problem, shape, machine = self.facts, graph.problem, graph.shape, graph.machine
        root, class_of = blocks[shape.root], graph.values.class_of
        for block, number in blocks.items():
            if (outer := shape.parent(block)) is not None:
                facts["inside"].append((number, blocks[outer]))
                sides = ("device", "host") if machine.has_host_program else ("device",)
                facts["keeps-values"].extend([(side, number) for side in sides])
        for result, eclass in graph.results.items():
            number, value = len(self._results), graph.classes[eclass].value or 0
            self._results[number] = result
            facts["returned-to"].append((number, str(problem.wanted[result]), root, shift + value))
            if machine.has_host_program and result not in problem.from_device:
                facts["may-write-back"].append((number,))
        outer_values = {graph.number(value): value for value in shape.outer_values}
        for side, block, each in graph.index:
            if each is not None and each not in graph.constants:
                facts["needed-on"].append((str(side), blocks[block], shift + each))
        homes = [(class_of[v], home[:2]) for v, home in graph.home.items() if v in class_of]
        homes += [(n, (side, shape.root)) for n in outer_values for side in (HOST, DEVICE)]
        for number, (side, block) in homes:
            if number not in graph.constants:
                facts["given-on"].append((str(side), blocks[block], shift + number))
                facts["defined-in"].append((shift + number, blocks[block]))
                lives = problem.outer.get(outer_values[number]) if number in outer_values else side
                if lives is HOST:
                    facts["from-host"].append((shift + number,))
        closed = {class_of.get(value) for value in problem.made_on_device}
        for number, type in enumerate(graph.values.types):
            if number in graph.constants:
                continue
            facts["value-element"].append((shift + number, types.element_type(type)))
            if (size := static_bytes(type)) is not None:
                facts["value-bytes"].append((shift + number, size))
            if number not in outer_values and machine.can_cross(type):
                facts["may-enter"].append(("host", shift + number))
                if number not in closed:
                    facts["may-enter"].append(("device", shift + number))
                if machine.can_pack(type):
                    facts["packable"].append((shift + number,))
        near = [op for op, side in shape.side.items() if side is not DEVICE and problem.traits]
        touched = [class_of.get(v) for op in near for v in (*shape.operands(op), *op.results)]
        touched = [n for n in dict.fromkeys(touched) if n not in graph.constants]
        facts["at-host-op"].extend([(shift + n,) for n in touched if n is not None])

    def _add_nodes(self, graph: PlacementGraph, blocks: dict[Block, int], shift: int) -> None:
        facts, shape, limit = self.facts, graph.shape, graph.model.max_moved_bytes
        nests = len(blocks) > 1
        given = {*graph.constants, *map(graph.number, shape.outer_values)}
        own_work: defaultdict[str, int] = defaultdict(lambda: -1)
        for node, side, _ in graph.written if limit is not None else ():
            if side is HOST and node in graph.problem.traits:
                own_work[node.name] = max(own_work[node.name], graph.problem.traits[node].work)
        for value, nodes in enumerate(graph.values.nodes):
            for node in () if value in given else nodes:
                places = [
                    (shape.side[op], shape.block_of[op]) for op in graph.origins.get(node, ())
                ]
                facts["defined-in"].extend([(shift + value, blocks[b]) for _, b in places if nests])
                if value in node.operands:
                    continue
                n, traits = len(self._nodes), graph.problem.traits[node]
                self._nodes[n] = graph, node
                facts["computes"].append((n, node.name, shift + value))
                operands = [x for x in node.operands if x not in graph.constants]
                facts["op-operand"].extend([(n, shift + x) for x in operands])
                facts["written-on"].extend([(n, str(side), blocks[b]) for side, b in places])
                facts["op-work"].append((n, min(traits.work, 2**62)))
                facts["lacks-kernel"].extend([(n, str(side)) for side in traits.lacks_kernel])
                sides = {side for side, _ in places}
                # A form of the host's own op that takes no more work than that has not moved.
                allowed = own_work[node.name] if sides != {DEVICE} else -1
                for table, holds, row in (
                    ("from-host", HOST in sides, (shift + value,)),
                    ("op-kind", traits.kind, (n, traits.kind)),
                    ("sides-differ", traits.sides_differ, (n,)),
                    ("can-fail", traits.can_fail, (n,)),
                    ("tied-to", traits.tied_to, (n, blocks[traits.tied_to or shape.root])),
                    ("belongs-on", traits.belongs_on is not None, (n, str(traits.belongs_on))),
                    (
                        "over-work-limit",
                        limit is not None and traits.work > max(limit, allowed),
                        (n,),
                    ),
                ):
                    if holds:
                        facts[table].append(row)

    def read(self, snapshot: Snapshot, makers: Makers | None) -> None:
        """Fill the graphs with what the rules have offered."""
        try:
            offers = self._offers(snapshot, makers)
            for _, side, *_ in (*snapshot.rows("pinned"), *snapshot.rows("barred")):
                if side not in _SIDES:
                    raise KeyError(side)
            for n, side, reason, _ in snapshot.rows("barred") if makers else ():
                graph, node = self._nodes[n]
                graph.barred.setdefault((node, _SIDES[side]), []).append(reason)
            movable = {n for n, _ in snapshot.rows("movable")} if makers else self._nodes.keys()
            for graph, node in [self._nodes[n] for n in self._nodes.keys() - movable]:
                graph.barred[node, HOST] = graph.barred[node, DEVICE] = ["no rule makes it movable"]
        except LookupError as error:
            message = f"a placement rule names {error}, which is no side, block, value or node"
            raise error_at(Location("--rules"), message) from None
        for graph in self._graphs:
            graph.fill(offers)

    def _offers(
        self, snapshot: Snapshot, makers: Makers | None
    ) -> dict[EClass | Value, list[Offer]]:
        classes: dict[Hashable, EClass] = {}
        for side, number, value, eclass in snapshot.rows("On"):
            _, block, shift = self._blocks[number]
            if (
                classes.setdefault(eclass, here := EClass(_SIDES[side], block, value - shift))
                != here
            ):
                raise error_at(Location("--rules"), "a placement rule unites two `On` classes")
        keys: dict[Hashable, EClass | Value] = {**classes}
        keys.update({eclass: self._results[r] for r, eclass in snapshot.rows("Result")})
        offers: defaultdict[EClass | Value, list[Offer]] = defaultdict(list)
        for name in _TERMS:
            found = []
            terms = [
                row.inputs for row in snapshot.tables[name].rows if makers and not row.subsumed
            ]
            for index, (*fields, eclass) in enumerate(snapshot.rows(name)):
                if eclass in keys:
                    rules = makers((name, *terms[index])) if makers else ()
                    if name == "Compute":
                        offer = Offer(name, self._nodes[fields[2]][1], (), rules)
                    elif name == "Given":
                        offer = Offer(name, None, (), rules)
                    else:
                        offer = Offer(
                            name,
                            classes[fields[0]],
                            tuple(fields[1:]) * (name == "Converted"),
                            rules,
                        )
                    found.append(
                        (fields[2] if name == "Compute" else 0, offer.texts, keys[eclass], offer)
                    )
            for *_, key, offer in sorted(found, key=lambda each: each[:2]):
                _require_fit(key, offer)
                offers[key].append(offer)
        return offers


def _require_fit(key: EClass | Value, offer: Offer) -> None:
    """A transfer that changed the value, the block or nothing would make a wrong program."""
    crosses = offer.name in ("Transfer", "InVector", "Converted")
    if crosses and (
        isinstance(key, Value) or offer.subject != key._replace(side=Side(1 - key.side))
    ):
        message = f"a placement rule gives `{offer.name}` no `On` of the other side"
        raise error_at(Location("--rules"), message, "keep the block and the value")
