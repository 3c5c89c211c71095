"""Reading back what `stored.encode` wrote, or what someone made of it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, get_args

from eqsat.egraph.sexpressions import Term, read_expressions, text_of
from eqsat.egraph.stored import FORMAT, TABLES
from eqsat.ir.core import Block, Module, Operation, Region, Syntax, Value
from eqsat.ir.diagnostics import EqsatError, Source, error_at
from eqsat.ir.verifier import verify
from eqsat.syntax import parse, print_module
from eqsat.syntax.reader import MAX_REGION_DEPTH
from eqsat.syntax.terms import TermReader

_Item = TypeVar("_Item")
_MAX_EMPTY_REGIONS = 1000
_INTEGER = re.compile(r"[-+]?[0-9]{1,20}")


class _Fact(NamedTuple):
    offset: int
    fields: tuple[Any, ...]


def decode(text: str, name: str = "<string>") -> Module:
    """The verified module in a program that `encode` wrote. Messages call it `name`."""
    source = Source(name, text.removeprefix("\ufeff"))
    module = _Builder(source, _read_facts(source)).module()
    verify(module)
    try:
        parse(print_module(module))
    except EqsatError as error:
        cause = error.diagnostics[0].message
        raise error_at(source.locate(-1), f"these facts do not make valid MLIR: {cause}") from None
    return module


def _read_facts(source: Source) -> dict[str, list[_Fact]]:
    tables: dict[str, dict[tuple[Any, ...], _Fact]] = {table: {} for table in TABLES}
    try:
        expressions = read_expressions(source)
    except EqsatError as error:
        hint = "`eqsat decode` reads what `eqsat encode` prints"
        raise EqsatError([error.diagnostics[0]._replace(help=hint)]) from None
    for term, start, _, _ in expressions:
        table = term[0] if term and isinstance(term[0], str) else ""
        if table == "relation":
            continue
        fields = list(map(_field, term[1:]))
        if tuple(map(type, fields)) != TABLES.get(table):
            known = f"'{table}' has other fields" if table in TABLES else "it names no table"
            raise error_at(source.locate(start), f"this is not a fact of format {FORMAT}: {known}")
        if table == "eqsat-format" and fields != [FORMAT]:
            message = (
                f"this file has format {fields[0]}, and this eqsat reads up to format {FORMAT}"
            )
            raise error_at(source.locate(start), message, help="upgrade eqsat")
        tables[table].setdefault(tuple(fields), _Fact(start, tuple(fields)))
    return {table: sorted(rows.values(), key=lambda f: f.fields) for table, rows in tables.items()}


def _field(term: Term) -> int | str | None:
    return int(term) if isinstance(term, str) and _INTEGER.fullmatch(term) else text_of(term)


class _Builder:
    def __init__(self, source: Source, tables: dict[str, list[_Fact]]) -> None:
        self._source = source
        self._tables = tables
        self._rows: dict[str, defaultdict[object, list[_Fact]]] = {}
        """The facts that are not used yet, by their first field."""
        for table, facts in tables.items():
            rows = self._rows[table] = defaultdict(list)
            for fact in facts:
                rows[fact.fields[{"op": 2, "block": 1}.get(table, 0)]].append(fact)
        self._values: dict[int, Value] = {}
        self._terms: dict[tuple[object, str], str] = {}

    def module(self) -> Module:
        self._only("eqsat-format")
        count, syntax = self._only("op-count"), self._only("syntax")
        if count.fields != (len(self._tables["op"]),):
            raise self._error(count, f"the file holds {len(self._tables['op'])} ops, not this many")
        if syntax.fields[0] not in get_args(Syntax):
            raise self._error(syntax, "the syntax must be 2020, 2022 or 2024")
        for number, facts in self._rows.pop("value-type").items():
            fact = self._single(facts, facts[0], "value-type")
            loc = self._optional("argument-location", number, fact)
            type = self._term(fact, TermReader.type)
            self._values[fact.fields[0]] = Value(type, f"value {number}", loc)
        top = self._operation(
            self._single(self._rows["op"].pop(-1, []), count, "op in block -1"), 0
        )
        aliases = [fact.fields[1:] for fact in self._tables["alias"]]
        trailer = "\n".join([fact.fields[0] for fact in self._tables["trailer"]])
        for table in self._rows.keys() - {"eqsat-format", "op-count", "syntax", "alias", "trailer"}:
            for facts in self._rows[table].values():
                raise self._error(
                    facts[0], "this fact belongs to no op, block or value of the module"
                )
        return Module(top, self._source, syntax.fields[0], aliases, trailer)

    def _operation(self, fact: _Fact, depth: int) -> Operation:
        site, name, _ = fact.fields
        arity = self._single(self._rows["arity"].pop(site, []), fact, "arity")
        operands = self._listed("operand", site, self._value)
        results = self._listed("result", site, self._value)
        if arity.fields[1:3] != (len(operands), len(results)):
            raise self._error(arity, "the op has other numbers of operands and results")
        attributes: dict[str, str] = {}
        for each in self._rows["attribute"].pop(site, []):
            if each.fields[1] in attributes:
                raise self._error(each, "the op has two attributes with this key")
            attributes[each.fields[1]] = self._term(each, TermReader.attribute)
        return Operation(
            name,
            operands,
            results,
            attributes,
            self._regions(arity, depth + 1),
            fact.offset,
            self._optional("location", site, fact),
            frozenset([each.fields[1] for each in self._rows["property"].pop(site, [])]),
            self._listed("successor", site, lambda each: int(each.fields[2])),
        )

    def _regions(self, arity: _Fact, depth: int) -> tuple[Region, ...]:
        site, _, _, count = arity.fields
        facts = sorted(self._rows["block"].pop(site, []), key=lambda fact: fact.fields[2:])
        if not 0 <= count <= len(facts) + _MAX_EMPTY_REGIONS:
            raise self._error(arity, "the op has another number of regions")
        if count and depth > MAX_REGION_DEPTH:
            raise self._error(arity, f"regions may nest at most {MAX_REGION_DEPTH} deep")
        regions: list[list[Block]] = [[] for _ in range(count)]
        for fact in facts:
            number, _, region, index = fact.fields
            if not 0 <= region < count or index != len(regions[region]):
                raise self._error(fact, "the op has no such region, or the region no such place")
            arguments = self._listed("argument", number, self._value)
            ops = [self._operation(each, depth) for each in self._rows["op"].pop(number, [])]
            regions[region].append(Block(arguments, tuple(ops)))
        for fact in facts:
            blocks = regions[fact.fields[2]]
            for op in blocks[fact.fields[3]].operations:
                if not all(0 <= successor < len(blocks) for successor in op.successors):
                    raise error_at(self._source.locate(op.offset), "a successor names no block")
        return tuple([Region(tuple(blocks)) for blocks in regions])

    def _listed(self, table: str, owner: int, read: Callable[[_Fact], _Item]) -> tuple[_Item, ...]:
        facts = self._rows[table].pop(owner, [])
        for index, fact in enumerate(facts):
            if fact.fields[1] != index:
                raise self._error(fact, f"expected {table} {index} here")
        return tuple(map(read, facts))

    def _value(self, fact: _Fact) -> Value:
        if fact.fields[2] not in self._values:
            raise self._error(fact, f"value {fact.fields[2]} has no value-type")
        return self._values[fact.fields[2]]

    def _term(self, fact: _Fact, read: Callable[[TermReader], str]) -> str:
        """The type or attribute in the fact's last field."""
        key = read, fact.fields[-1]
        if key not in self._terms:
            reader = TermReader(Source(self._source.name, fact.fields[-1]))
            try:
                self._terms[key] = read(reader)
            except EqsatError as error:
                raise self._error(fact, f"in this text: {error.diagnostics[0].message}") from None
            if not reader.at_end():
                raise self._error(fact, "this text goes on after its type or attribute")
        return self._terms[key]

    def _only(self, table: str) -> _Fact:
        facts = self._tables[table]
        if not facts:
            message = (
                f"there is no '{table}' fact: this is not an encoded module, or it was cut short"
            )
            raise error_at(self._source.locate(len(self._source.text.rstrip())), message)
        return self._single(facts, facts[0], table)

    def _optional(self, table: str, owner: object, at: _Fact) -> str:
        facts = self._rows[table].pop(owner, [])
        return str(self._single(facts, at, table).fields[1]) if facts else ""

    def _single(self, facts: list[_Fact], at: _Fact, what: str) -> _Fact:
        if len(facts) != 1:
            raise self._error(at, f"expected one {what}, but found {len(facts)}")
        return facts[0]

    def _error(self, fact: _Fact, message: str) -> EqsatError:
        return error_at(self._source.locate(fact.offset), message)
