"""The decisions of a pass in the statement view."""

from __future__ import annotations

import heapq
import math
from collections.abc import Hashable, Iterator, Mapping
from itertools import islice

from eqsat.egraph.decode import Decoder
from eqsat.egraph.extract import LIST_TABLES, EClass, Extraction, Node
from eqsat.egraph.sites import Sites
from eqsat.ir.core import Module, Operation
from eqsat.workbench.decisions import (
    MOST_ALTERNATIVES,
    Alternative,
    Decision,
    EGraph,
    ENode,
    Traced,
)
from eqsat.workbench.trace import Notes

_SKETCHED_OPS = 6
_SKETCHED_TERMS = 200


def trace_statements(module: Module, sites: Sites, extraction: Extraction) -> Traced:
    decoder = _TracingDecoder(module, sites, extraction)
    result = decoder.module()
    story = _Story(sites, extraction)
    origins, decisions = {}, {}
    for op in result.op.walk():
        origins[op] = decoder.origins.get(op, op if op in sites.site else module.op)
        if op in decoder.terms:
            decisions[op] = story.decision(*decoder.terms[op])
    kept = {origin for op, origin in origins.items() if op.name == origin.name}
    removals = {op: story.removal(op) for op in extraction.rewritten if op not in kept}
    return Traced(result, origins, decisions, removals)


class _TracingDecoder(Decoder):
    def __init__(self, module: Module, sites: Sites, extraction: Extraction) -> None:
        super().__init__(module, sites, extraction)
        self.origins: dict[Operation, Operation] = {}
        self.terms: dict[Operation, tuple[Operation, EClass, Node]] = {}
        """The site at which each op was written, and its term."""

    def as_written(self, op: Operation, attributes: Mapping[str, str]) -> Operation:
        copy = super().as_written(op, attributes)
        self.origins[copy] = op
        return copy

    def write(self, eclass: EClass, out: list[Operation]) -> None:
        super().write(eclass, out)
        name, fields = node = self.node(eclass)
        if name in ("Op", "RegionOp", "Edited", "Source"):
            self.origins[out[-1]] = self.op_at(fields[0])
            self.terms[out[-1]] = self.at, eclass, node


class _Story:
    def __init__(self, sites: Sites, extraction: Extraction) -> None:
        self._snapshot = snapshot = extraction.snapshot
        self._sites = sites
        self._extraction = extraction
        self._notes = Notes(snapshot)
        self._sources = {
            sites.ops[site]: ("Source", row.inputs)
            for row in snapshot.tables["Source"].rows
            if 0 <= (site := snapshot.integer(row.inputs[0])) < len(sites.ops)
        }
        self._weighed: dict[EClass, tuple[list[Alternative], int]] = {}
        self._egraph = self._drawing()

    def decision(self, site: Operation, eclass: EClass, node: Node) -> Decision:
        """The choice that matters is the one at the site, unless the op's own class has one."""
        if len(self._egraph.classes.get(eclass, ())) < 2:
            eclass = self._extraction.rewritten.get(site, eclass)
        if eclass not in self._weighed:
            self._weighed[eclass] = self._weigh(site, eclass)
        return Decision(self._makers(node), *self._weighed[eclass], self._egraph, eclass)

    def removal(self, op: Operation) -> Decision:
        eclass, (name, fields) = self._extraction.rewritten[op], self._sources[op]
        best, _ = self._extraction.best(eclass) or ("", [])
        if best in ("Source", "Edited"):
            return Decision((), (), 0, self._egraph, eclass)
        rules = self._notes.replacers((name, *fields))
        return Decision(rules, *self._weigh(op, eclass), self._egraph, eclass)

    def _weigh(self, op: Operation, eclass: EClass) -> tuple[list[Alternative], int]:
        best = self._extraction.best(eclass)
        priced = self._extraction.alternatives(eclass)
        if op in self._extraction.must_lower and self._extraction.rewritten.get(op) == eclass:
            priced.append((self._sources[op], math.inf))
        shown = heapq.nsmallest(MOST_ALTERNATIVES, priced, key=lambda p: (p[0] != best, p[1]))
        return [
            Alternative(self._sketch(node), cost, self._rules_of_term(node), node == best)
            for node, cost in shown
        ], len(priced)

    def _makers(self, node: Node) -> tuple[str, ...]:
        return self._notes.makers((node[0], *node[1]))

    def _rules_of_term(self, node: Node) -> tuple[str, ...]:
        return () if node[0] == "Source" else self._makers(node)

    def _children(self, node: Node) -> list[EClass]:
        name, fields = node
        if name in LIST_TABLES:
            return self._extraction.items(name, fields[0])
        sorts = self._snapshot.tables[name].input_sorts
        return [f for f, sort in zip(fields, sorts, strict=True) if sort in ("Stmts", "Regs")]

    def _op_name(self, node: Node) -> str:
        name, fields = node
        if name in ("Op", "RegionOp"):
            return self._snapshot.string(fields[1])
        if name not in ("Source", "Edited"):
            return ""
        site = self._snapshot.integer(fields[0])
        return self._sites.ops[site].name if 0 <= site < len(self._sites.ops) else "?"

    def _sketch(self, node: Node) -> str:
        names = list(islice(self._op_names(node), _SKETCHED_OPS + 1))
        return (
            ", ".join([*names[:_SKETCHED_OPS], *["..."] * (len(names) > _SKETCHED_OPS)])
            or "nothing"
        )

    def _op_names(self, root: Node) -> Iterator[str]:
        """The ops that a term writes, in the order of the text."""
        stack = [root]
        for _ in range(_SKETCHED_TERMS):
            if not stack:
                return
            node = stack.pop()
            if name := self._op_name(node):
                yield f"{name} (edited)" if node[0] == "Edited" else name
            elif node[0] == "Body":
                yield "the ops of its block"
            parts = self._children(node)[:_SKETCHED_TERMS]
            stack += filter(None, map(self._extraction.best, reversed(parts)))
        yield "..."

    def _drawing(self) -> EGraph:
        classes: dict[Hashable, list[ENode]] = {}
        for name, table in self._snapshot.tables.items():
            for row in table.rows if table.output_sort in ("Stmts", "Regs") else ():
                node = name, row.inputs
                label = f"{name}\n{self._op_name(node)}".strip()
                is_chosen = self._extraction.best(row.output) == node
                enode = ENode(label, (*self._children(node),), self._makers(node), is_chosen)
                classes.setdefault(row.output, []).append(enode)
        return EGraph(classes, "operands, results and attributes")
