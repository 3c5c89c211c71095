"""The statement view as a plain graph, and the cheapest term of each of its e-classes.

A statement is written out wherever it is used, so the greedy extractor's tree cost is exact. Only
the classes with several terms, and what stands below them, are translated.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from eqsat.egraph.database import Snapshot
from eqsat.egraph.native import bindings
from eqsat.egraph.sites import Sites
from eqsat.extract.greedy import greedy
from eqsat.ir.core import Block, Operation

EClass = bindings.Value
Node = tuple[str, list[bindings.Value]]
"""A constructor's name and its fields."""

# Among terms of equal rank the first in this order wins.
_CONSTRUCTORS = (
    *("Erased", "Edited", "Op", "RegionOp", "Seq", "Body", "Statements", "AtEnd", "Rebind"),
    *("Typed", "NoValues", "Both", "Operands", "Results", "Arguments", "Values", "Distinct"),
    *("NoAttributes", "Attributes", "Put", "PutText", "Drop", "Copy"),
    *("Region", "SourceRegions", "BothRegions", "Regions"),
    *("Plain", "Around", "Serial", "Rank", "Types", "FunctionType", "ModuleText"),
)
LIST_TABLES = {"Statements": "statement-at", "Values": "value-at", "Regions": "region-at"}

_Part = EClass | Block | Operation
"""A class of the plain graph: an e-class, a block, or an op that no rule has touched."""
_NO_TERM: Node = ("", [])
_Rank = tuple[float, int, int]
"""At equal cost a rewritten op beats its source, and then a small term a large one."""


class _Option(NamedTuple):
    children: list[int]
    cost: float
    term: Node
    is_unchanged: bool


class Extraction:
    """The terms that the decoder can spell. A shorthand that was never expanded is not one."""

    def __init__(self, snapshot: Snapshot, sites: Sites, surcharge: int = 0) -> None:
        """An op that is left as it was written costs `surcharge` more."""
        self.snapshot = snapshot
        self._sites = sites
        self._surcharge = surcharge
        self._prices = {name: max(price, 0) for name, price in snapshot.rows("price")}
        self._sorts = {name: table.input_sorts for name, table in snapshot.tables.items()}
        self._best: dict[EClass, Node] = {}
        self._rivals: dict[EClass, list[Node]] = {}
        """The classes with several terms."""
        self._lists: dict[str, dict[EClass, list[EClass]]] = {}
        for name in _CONSTRUCTORS:
            for row in snapshot.tables[name].rows if name in snapshot.tables else ():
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
        if self._rivals:
            terms = self._extract(self._rivals)[0]
            self._best.update({eclass: terms[eclass] for eclass in self._rivals if eclass in terms})
        self.best = self._best.get
        """A class without a finite term keeps its first, of which the decoder names the fault."""

    def alternatives(self, eclass: EClass) -> list[tuple[Node, float]]:
        """Each term of a class, with its cost."""
        return [
            (term, cost + sum([self._costs.get(part, math.inf) for part in parts]))
            for term, cost, parts in self._ways(eclass)
        ]

    def cost(self, eclass: EClass) -> float:
        return self._costs.get(eclass, math.inf)

    def written(self, root: EClass | Operation) -> set[Operation]:
        """The ops of `rewritten` at whose sites a term writes, if each takes its cheapest term."""
        parts = self._at([root]) if isinstance(root, Operation) else [root]
        seen = {*parts}
        for part in parts:
            if isinstance(part, Block):
                below: Sequence[_Part] = self._at(part.operations)
            elif isinstance(part, Operation):
                below = part.blocks
            elif part in self._best:
                below = self._term(*self._best[part])[1]
            else:
                below = [block for op in self._ops_of.get(part, ()) for block in op.blocks]
            parts += [each for each in dict.fromkeys(below) if each not in seen]
            seen.update(below)
        return {op for part in parts for op in self._ops_of.get(part, ())}

    @cached_property
    def _ops_of(self) -> dict[_Part, list[Operation]]:
        ops: dict[_Part, list[Operation]] = {}
        for op, eclass in self.rewritten.items():
            ops.setdefault(eclass, []).append(op)
        return ops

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

    def _extract(self, roots: Iterable[EClass]) -> tuple[dict[_Part, Node], dict[_Part, float]]:
        """The best term and the cost of each part below `roots` that can be written out."""
        parts: list[_Part] = [*roots]
        numbers = {part: number for number, part in enumerate(parts)}

        def number(part: _Part) -> int:
            if part not in numbers:
                numbers[part] = len(parts)
                parts.append(part)
            return numbers[part]

        graph = [
            [
                _Option([*map(number, below)], cost, term, term[0] == "Source" and len(ways) > 1)
                for term, cost, below in ways
            ]
            for ways in map(self._ways, parts)
        ]
        choices, ranks = greedy(graph, _rank)
        terms = {parts[n]: option.term for n, option in choices.items()}
        return terms, {parts[n]: rank[0] for n, rank in ranks.items()}

    @cached_property
    def _costs(self) -> dict[_Part, float]:
        return self._extract(self._best)[1]

    def _ways(self, part: _Part) -> list[tuple[Node, float, Sequence[_Part]]]:
        """The ways to write a part, each with its own cost and the parts that it holds."""
        if isinstance(part, Block):
            return [(_NO_TERM, 0, self._at(part.operations))]
        if isinstance(part, Operation):
            price = self._prices.get(part.name, 1)
            return [] if part in self.must_lower else [(_NO_TERM, price, part.blocks)]
        terms = self._rivals.get(part) or ([self._best[part]] if part in self._best else [])
        return [(term, *self._term(*term)) for term in terms]

    def _at(self, ops: Iterable[Operation]) -> list[_Part]:
        return [self.rewritten.get(op, op) for op in ops]

    def _term(self, name: str, fields: list[EClass]) -> tuple[float, Sequence[_Part]]:
        sorts = self._sorts[name]
        if name in LIST_TABLES:
            fields = self.items(name, fields[0])
            sorts = ["Vals" if name == "Values" else ""] * len(fields)
        parts: list[_Part] = [
            field
            for sort, field in zip(sorts, fields, strict=True)
            if sort not in ("i64", "String", "List") and (sort != "Vals" or field in self._best)
        ]
        if name in ("Op", "RegionOp"):
            return self._prices.get(self.snapshot.string(fields[1]), 1), parts
        if name not in ("Source", "Edited", "SourceRegions", "Body"):
            return 0, parts
        sites, number = self._sites, self.snapshot.integer(fields[0])
        if not 0 <= number < len(sites.blocks if name == "Body" else sites.ops):
            return math.inf, []
        if name == "Body":
            ops = sites.blocks[number].operations
            return 0, self._at(ops[:-1] if sites.terminator(sites.blocks[number]) else ops)
        op = sites.ops[number]
        price = 0 if name == "SourceRegions" else self._prices.get(op.name, 1)
        return price + self._surcharge * (name == "Source"), [*parts, *op.blocks]


def _rank(_: int, option: _Option, ranks: Mapping[int, _Rank]) -> _Rank:
    cost, unchanged, size = option.cost, int(option.is_unchanged), 1
    for child in option.children:
        below = ranks[child]
        cost, unchanged, size = cost + below[0], unchanged + below[1], size + below[2]
    return cost, unchanged, size
