"""Building a module from the chosen terms. Ops that nothing touched are shared with the source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NoReturn, TypeVar

from eqsat.egraph.extract import EClass, Extraction, Node
from eqsat.egraph.invalid import InvalidOutput, verified
from eqsat.egraph.scope import Name, Scope
from eqsat.egraph.sites import Sites
from eqsat.ir.attributes import quote
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.dominance import dominator_tree
from eqsat.ir.types import function_type
from eqsat.syntax import print_with_locations

_Item = TypeVar("_Item")
_Typed = tuple[Name, str | None]
"""A value, and the type that a rule gave it."""


def decode(module: Module, sites: Sites, extraction: Extraction) -> Module:
    return Decoder(module, sites, extraction).module()


class Decoder:
    def __init__(self, module: Module, sites: Sites, extraction: Extraction) -> None:
        self._module = module
        self._sites = sites
        self._extraction = extraction
        self._best = extraction.best
        self._integer = extraction.snapshot.integer
        self._string = extraction.snapshot.string
        self._special = extraction.rewritten.keys() | extraction.must_lower.keys()
        self.at = module.op
        """The source op being rewritten, where errors go."""
        self._serials: dict[str, int] = {}
        self._at_end: list[Operation] = []
        """What goes to the end of the innermost module that is being written."""

        numbered = list(sites.values)
        classes: dict[EClass, list[int]] = {}
        for row in extraction.snapshot.tables["Val"].rows:
            classes.setdefault(row.output, []).append(self._integer(row.inputs[0]))
        self._source_value = {c: self._pick(numbered, min(ns)) for c, ns in classes.items()}
        united = [sorted(numbers) for numbers in classes.values() if len(numbers) > 1]
        self._scope = Scope([[self._pick(numbered, n) for n in numbers] for numbers in united])

    def module(self) -> Module:
        if not self._special and not self._scope.renamed:
            return self._module
        ops: list[Operation] = []
        try:
            self._sequence([self._module.op], ops)
        except RecursionError:
            self._fail("a term that holds itself, or is nested too deeply")
        if len(ops) != 1 or not ops[0].blocks:
            self._fail("something other than one module")
        top = ops[0]
        if self._at_end:
            body = Block(top.body.arguments, (*top.body.operations, *self._at_end))
            top = top.replace(regions=(Region((body,)),))
        return self._module.replace(op=top)

    def _fail(self, what: str) -> NoReturn:
        message = f"'{self.at.name}' op is rewritten to {what}"
        raise InvalidOutput([self._module.diagnose(self.at, message)])

    def _pick(self, numbered: Sequence[_Item], number: int) -> _Item:
        if not 0 <= number < len(numbered):
            self._fail(f"a term with the unknown site, block or value {number}")
        return numbered[number]

    def op_at(self, site: EClass) -> Operation:
        return self._pick(self._sites.ops, self._integer(site))

    def node(self, eclass: EClass) -> Node:
        node = self._best(eclass)
        if node is None:
            self._refuse(self.at)
        return node

    def _refuse(self, op: Operation) -> NoReturn:
        if op not in self._extraction.must_lower:
            self.at = op
            self._fail("a term that no rule spells out")
        raise self._module.error(op, f"'{op.name}' op {self._extraction.must_lower[op]}")

    # Ops as they were written

    def _sequence(self, ops: Sequence[Operation], out: list[Operation]) -> None:
        """Whatever stands at the sites of `ops`."""
        special, taken, renamed = self._special, self._scope.taken, self._scope.renamed
        for op in ops:
            if op in special:
                self._rewritten(op, out)
                continue
            claims = op.results or (op,)
            if not op.regions and taken.isdisjoint(claims) and renamed.isdisjoint(op.operands):
                taken.update(claims)
                out.append(op)
            else:
                out.append(self.as_written(op, op.attributes))

    def _rewritten(self, op: Operation, out: list[Operation]) -> None:
        if op not in self._extraction.rewritten:
            self._refuse(op)
        outer, self.at = self.at, op
        self.write(self._extraction.rewritten[op], out)
        self.at = outer

    def as_written(self, op: Operation, attributes: Mapping[str, str]) -> Operation:
        scope = self._scope
        operands = tuple([scope.find(value) or value for value in op.operands])
        results = tuple([scope.make(value, None) or value for value in op.results])
        regions = self._source_regions(op) if op.regions else op.regions
        for name, value in zip(op.results, results, strict=True):
            scope.bind(name, value)
        if (
            attributes is op.attributes
            and op not in scope.taken
            and (operands, results) == (tuple(op.operands), tuple(op.results))
            and (not regions or _same_regions(regions, op.regions))
        ):
            scope.taken.add(op)
            return op
        return op.replace(
            operands=operands, results=results, attributes=attributes, regions=regions
        )

    def _source_regions(self, op: Operation) -> list[Region]:
        regions = []
        outer_end, is_module = self._at_end, op.name == "builtin.module"
        if is_module:
            self._at_end = []
        for region in op.regions:
            mark = self._scope.mark()
            blocks = list(region.blocks)
            for index in _definitions_first(region):
                source = blocks[index]
                ops: list[Operation] = []
                arguments = self._define([(value, None) for value in source.arguments])
                self._sequence(source.operations, ops)
                blocks[index] = Block(arguments, (*ops, *self._at_end) if is_module else tuple(ops))
            self._scope.leave(mark)
            regions.append(Region(tuple(blocks)))
        self._at_end = outer_end
        return regions

    # Terms

    def write(self, eclass: EClass, out: list[Operation]) -> None:
        node = self._best(eclass)
        if node is None:
            written = (op for op, other in self._extraction.rewritten.items() if other == eclass)
            self._refuse(next(written, self.at))
        name, fields = node
        if name == "Seq":
            self.write(fields[0], out)
            self.write(fields[1], out)
        elif name in ("Op", "RegionOp"):
            out.append(self._new_op(fields))
        elif name == "Edited":
            out.append(self.as_written(self.op_at(fields[0]), self._attributes(fields[1])))
        elif name == "Source":
            op = self.op_at(fields[0])
            out.append(self.as_written(op, op.attributes))
        elif name == "Body":
            block = self._pick(self._sites.blocks, self._integer(fields[0]))
            ops = block.operations
            self._sequence(ops[:-1] if self._sites.terminator(block) else ops, out)
        elif name == "Statements":
            for item in self._extraction.items(name, fields[0]):
                self.write(item, out)
        elif name == "AtEnd":
            self.write(fields[0], self._at_end)
        elif name == "Rebind":
            names, meanings = self._values(fields[0], []), self._values(fields[1], [])
            if len(names) != len(meanings):
                self._fail("a Rebind of lists that differ in length")
            values = [self._use(each) for each, _ in meanings]
            for (each, _), value in zip(names, values, strict=True):
                self._scope.bind(each, value)

    def _new_op(self, fields: list[EClass]) -> Operation:
        source, name = self.op_at(fields[0]), self._string(fields[1])
        if not name:
            self._fail("an op without a name")
        operands = tuple([self._use(value) for value, _ in self._values(fields[2], [])])
        names = self._values(fields[3], [])
        results = self._make(names)
        attributes = self._attributes(fields[4])
        regions = tuple(self._regions(fields[5], [])) if len(fields) > 5 else ()
        for (value_name, _), value in zip(names, results, strict=True):
            self._scope.bind(value_name, value)
        op = Operation(name, operands, results, attributes, regions, source.offset, source.loc)
        if name == source.name:
            op.properties, op.successors = source.properties, source.successors
        return op

    def _regions(self, eclass: EClass, out: list[Region]) -> list[Region]:
        name, fields = self.node(eclass)
        if name == "Region":
            mark = self._scope.mark()
            ops: list[Operation] = []
            arguments = self._define(self._values(fields[0], []))
            self.write(fields[1], ops)
            self._scope.leave(mark)
            out.append(Region((Block(arguments, tuple(ops)),)))
        elif name == "SourceRegions":
            out += self._source_regions(self.op_at(fields[0]))
        else:
            for part in self._extraction.items(name, fields[0]) if name == "Regions" else fields:
                self._regions(part, out)
        return out

    def _values(self, eclass: EClass, out: list[_Typed]) -> list[_Typed]:
        node = self._best(eclass)
        if node is None:
            out.append((self._source_value.get(eclass, eclass), None))
            return out
        name, fields = node
        if name == "Results":
            out += [(value, None) for value in self.op_at(fields[0]).results]
        elif name == "Operands":
            out += [(value, None) for value in self.op_at(fields[0]).operands]
        elif name == "Arguments":
            block = self._pick(self._sites.blocks, self._integer(fields[0]))
            out += [(value, None) for value in block.arguments]
        elif name == "Typed":
            type = self._text(fields[1])
            out += [(value, type) for value, _ in self._values(fields[0], [])]
        elif name == "Distinct":
            distinct: dict[Name, _Typed] = {}
            for typed in self._values(fields[0], []):
                distinct.setdefault(self._scope.identity(typed[0]), typed)
            out += distinct.values()
        else:
            for part in self._extraction.items(name, fields[0]) if name == "Values" else fields:
                self._values(part, out)
        return out

    def _attributes(self, eclass: EClass) -> dict[str, str]:
        name, fields = self.node(eclass)
        if name == "NoAttributes":
            return {}
        if name == "Attributes":
            return dict(self.op_at(fields[0]).attributes)
        attributes, key = self._attributes(fields[0]), self._string(fields[1])
        if name == "Put":
            attributes[key] = self._string(fields[2])
        elif name == "PutText":
            attributes[key] = self._text(fields[2])
        elif name == "Drop":
            attributes.pop(key, None)
        elif (text := self.op_at(fields[2]).attributes.get(self._string(fields[3]))) is not None:
            attributes[key] = text
        return attributes

    def _text(self, eclass: EClass) -> str:
        name, fields = self.node(eclass)
        if name == "Plain":
            return self._string(fields[0])
        if name == "Around":
            return self._string(fields[0]) + self._text(fields[1]) + self._string(fields[2])
        if name == "Serial":
            series = self._string(fields[0])
            count = self._serials[series] = self._serials.get(series, -1) + 1
            return str(self._integer(fields[1]) + count)
        if name == "Rank":
            return str(self._extraction.ranks[eclass])
        if name == "Types":
            return ", ".join(self._types(fields[0]))
        if name == "FunctionType":
            return function_type(self._types(fields[0]), self._types(fields[1]))
        ops: list[Operation] = []
        self.write(fields[0], ops)
        body = (Region((Block((), tuple(ops)),)),)
        top = Operation("builtin.module", regions=body, offset=self.at.offset)
        inner = Module(top, self._module.source, self._module.syntax, self._module.aliases)
        return quote(print_with_locations(verified(inner)))

    # Values

    def _use(self, name: Name) -> Value:
        return self._scope.find(name) or self._fail("an op that uses a value which nothing defines")

    def _make(self, names: list[_Typed]) -> tuple[Value, ...]:
        untyped = "an op that defines a new value without a type"
        return tuple([self._scope.make(name, type) or self._fail(untyped) for name, type in names])

    def _define(self, names: list[_Typed]) -> tuple[Value, ...]:
        values = self._make(names)
        for (name, _), value in zip(names, values, strict=True):
            self._scope.bind(name, value)
        return values

    def _types(self, eclass: EClass) -> list[str]:
        return [type or self._use(name).type for name, type in self._values(eclass, [])]


def _same_regions(new: Sequence[Region], old: Sequence[Region]) -> bool:
    return all(
        a.arguments == tuple(b.arguments) and a.operations == tuple(b.operations)
        for region, source in zip(new, old, strict=True)
        for a, b in zip(region.blocks, source.blocks, strict=True)
    )


def _definitions_first(region: Region) -> Sequence[int]:
    """The indices of the region's blocks, each after the blocks that dominate it."""
    if len(region.blocks) < 2:
        return range(len(region.blocks))
    tree = dominator_tree(
        [b.operations[-1].successors if b.operations else () for b in region.blocks]
    )
    order = [0]
    for index in order:
        order += tree.get(index, ())
    return list(dict.fromkeys([*order, *range(len(region.blocks))]))
