"""The facts of rules/schema/placement.egg."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from eqsat.egraph.facts import Facts
from eqsat.egraph.value_graph import Node
from eqsat.ir import types
from eqsat.ir.core import Block, Value
from eqsat.partition.cost import static_bytes
from eqsat.partition.graph import PlacementGraph
from eqsat.partition.problem import DEVICE, HOST


class PlacementFacts:
    """All the clusters of a program share one e-graph, in which they have no number in common."""

    def __init__(self, graphs: Sequence[PlacementGraph]) -> None:
        self.facts = Facts()
        self.graphs = graphs
        self.blocks: dict[int, tuple[PlacementGraph, Block, int]] = {}
        """Each with its graph, and what is added to the numbers of that graph's values."""
        self.nodes: dict[int, tuple[PlacementGraph, Node, int]] = {}
        self.results: dict[int, Value] = {}
        shift = 0
        for graph in graphs:
            blocks = {block: len(self.blocks) + i for i, block in enumerate(graph.shape.owner)}
            self.blocks.update({number: (graph, b, shift) for b, number in blocks.items()})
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
            number, value = len(self.results), graph.classes[eclass].value or 0
            self.results[number] = result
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
                origins = graph.origins.get(node, ())
                places = [(shape.side[op], shape.block_of[op]) for op in origins]
                facts["defined-in"].extend([(shift + value, blocks[b]) for _, b in places if nests])
                if value in node.operands:
                    continue
                n, traits = len(self.nodes), graph.problem.traits[node]
                self.nodes[n] = graph, node, value
                facts["computes"].append((n, node.name, shift + value))
                operands = [x for x in node.operands if x not in graph.constants]
                facts["op-operand"].extend([(n, shift + x) for x in operands])
                facts["written-on"].extend([(n, str(side), blocks[b]) for side, b in places])
                facts["op-work"].append((n, min(traits.work, 2**62)))
                facts["lacks-kernel"].extend([(n, str(side)) for side in traits.lacks_kernel])
                sides = {side for side, _ in places}
                # A form of the host's own op that takes no more work than that has not moved.
                allowed = own_work[node.name] if sides != {DEVICE} else -1
                flags = {
                    "sides-differ": traits.sides_differ,
                    "can-fail": traits.can_fail,
                    "over-work-limit": limit is not None and traits.work > max(limit, allowed),
                }
                for table in filter(flags.__getitem__, flags):
                    facts[table].append((n,))
                if HOST in sides:
                    facts["from-host"].append((shift + value,))
                if traits.kind:
                    facts["op-kind"].append((n, traits.kind))
                if traits.tied_to is not None:
                    facts["tied-to"].append((n, blocks[traits.tied_to]))
                if traits.belongs_on is not None:
                    facts["belongs-on"].append((n, str(traits.belongs_on)))
