"""Choosing the cheapest term of each e-class in the statement view."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cached_property
from operator import itemgetter

from eqsat.engine.database import Snapshot
from eqsat.engine.native import bindings
from eqsat.engine.sites import Sites
from eqsat.ir.core import Block, Operation

EClass = bindings.Value
Node = tuple[str, list[bindings.Value]]
"""A constructor's name and its fields."""

# Among terms of equal cost the first in this order wins, so a rewritten op beats its source.
_CONSTRUCTORS = (
    *("Erased", "Edited", "Op", "RegionOp", "Seq", "Body", "Statements", "AtEnd"),
    *("Typed", "NoValues", "Both", "Operands", "Results", "Arguments", "Values", "Distinct"),
    *("NoAttributes", "Attributes", "Put", "PutText", "Drop", "Copy"),
    *("Region", "SourceRegions", "BothRegions", "Regions"),
    *("Plain", "Around", "Serial", "Rank", "Types", "FunctionType", "ModuleText"),
)
LIST_TABLES = {"Statements": "statement-at", "Values": "value-at", "Regions": "region-at"}


class Extraction:
    """The terms that the decoder can spell. A shorthand that was never expanded is not one."""

    def __init__(self, snapshot: Snapshot, sites: Sites) -> None:
        self.snapshot = snapshot
        self._sites = sites
        self._best: dict[EClass, Node] = {}
        self._rivals: dict[EClass, list[Node]] = {}
        """The classes with several terms, until one is chosen."""
        self._costs: dict[EClass | Block, float] = {}
        self._lists: dict[str, dict[EClass, list[EClass]]] = {}
        for name in _CONSTRUCTORS:
            for row in snapshot.tables[name].rows:
                if not row.subsumed:
                    self._add(row.output, (name, row.inputs))

        self.must_lower: dict[Operation, str] = {}
        for site, message, _ in sorted(snapshot.rows("must-lower"), key=itemgetter(0, 1)):
            if 0 <= site < len(sites.ops):
                self.must_lower.setdefault(sites.ops[site], message)
        self.rewritten: dict[Operation, EClass] = {}
        """The class of each op that has another term, or whose `Source` a rule has used."""
        for row in snapshot.tables["Source"].rows:
            fields, eclass = row.inputs, row.output
            site = snapshot.integer(fields[0])
            if 0 <= site < len(sites.ops):
                op = sites.ops[site]
                self.rewritten[op] = eclass
                if not row.subsumed and op not in self.must_lower:
                    self._add(eclass, ("Source", fields))

    def best(self, eclass: EClass) -> Node | None:
        if self._rivals and eclass in self._rivals:
            self._class_cost(eclass)
        return self._best.get(eclass)

    def alternatives(self, eclass: EClass) -> list[tuple[Node, float]]:
        """Each term of a class whose choice is still open, with its cost."""
        nodes = self._rivals.get(eclass) or ([self._best[eclass]] if eclass in self._best else [])
        return [(node, self._node_cost(node)) for node in nodes]

    def items(self, constructor: str, name: EClass) -> list[EClass]:
        """The members of a list, in order."""
        if constructor not in self._lists:
            integer = self.snapshot.integer
            fields = [row.inputs for row in self.snapshot.tables[LIST_TABLES[constructor]].rows]
            fields.sort(key=lambda row: (integer(row[1]), integer(row[2])))
            lists = self._lists[constructor] = defaultdict(list)
            for row in fields:
                lists[row[0]].append(row[3])
        return self._lists[constructor][name]

    @cached_property
    def ranks(self) -> dict[EClass, int]:
        counts: defaultdict[EClass, int] = defaultdict(int)
        ranks = {}
        for name, _, _, eclass in sorted(self.snapshot.rows("Rank"), key=itemgetter(1, 2)):
            ranks[eclass] = counts[name]
            counts[name] += 1
        return ranks

    def _add(self, eclass: EClass, node: Node) -> None:
        first = self._best.setdefault(eclass, node)
        if first is not node:
            self._rivals.setdefault(eclass, [first]).append(node)

    # Costs are worked out only below a class that has a choice to make.

    @cached_property
    def _prices(self) -> dict[str, int]:
        return {name: max(price, 0) for name, price in self.snapshot.rows("price")}

    def _class_cost(self, eclass: EClass) -> float:
        if eclass not in self._costs:
            self._costs[eclass] = math.inf  # A term that holds itself can never be written out.
            options = self.alternatives(eclass)
            self._rivals.pop(eclass, None)
            if options:
                self._best[eclass], self._costs[eclass] = min(options, key=itemgetter(1))
        return self._costs[eclass]

    def _node_cost(self, node: Node) -> float:
        name, fields = node
        table = self.snapshot.tables[name]
        cost = 0.0
        for sort, field in zip(table.input_sorts, fields, strict=True):
            if sort == "List" and name in LIST_TABLES:
                cost += sum(
                    [self._part_cost(table.output_sort, item) for item in self.items(name, field)]
                )
            elif sort not in ("i64", "String", "List"):
                cost += self._part_cost(sort, field)
        if name in ("Op", "RegionOp"):
            return cost + self._prices.get(self.snapshot.string(fields[1]), 1)
        if name in ("Source", "Edited", "SourceRegions", "Body"):
            return cost + self._source_cost(name, self.snapshot.integer(fields[0]))
        return cost

    def _part_cost(self, sort: str, eclass: EClass) -> float:
        is_single_value = sort == "Vals" and eclass not in self._best
        return 0 if is_single_value else self._class_cost(eclass)

    def _source_cost(self, name: str, number: int) -> float:
        numbered = self._sites.blocks if name == "Body" else self._sites.ops
        if not 0 <= number < len(numbered):
            return math.inf
        if name == "Body":
            block = self._sites.blocks[number]
            end = self._sites.terminator(block)
            return sum([self._site_cost(op) for op in block.operations if op is not end])
        op = self._sites.ops[number]
        return self._regions_cost(op) if name == "SourceRegions" else self._written_cost(op)

    def _site_cost(self, op: Operation) -> float:
        if op in self.rewritten:
            return self._class_cost(self.rewritten[op])
        return math.inf if op in self.must_lower else self._written_cost(op)

    def _written_cost(self, op: Operation) -> float:
        return self._prices.get(op.name, 1) + self._regions_cost(op)

    def _regions_cost(self, op: Operation) -> float:
        for block in op.blocks:
            if block not in self._costs:
                self._costs[block] = sum([self._site_cost(inner) for inner in block.operations])
        return sum([self._costs[block] for block in op.blocks])
