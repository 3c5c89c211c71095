"""A module as the facts of rules/schema/module.egg and rules/schema/statements.egg."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from itertools import pairwise

from eqsat.egraph.facts import INTEGER_RANGE, Facts, Row
from eqsat.egraph.sites import Sites
from eqsat.ir import types
from eqsat.ir.attributes import as_int, is_string
from eqsat.ir.core import Block, Operation


class _Everything:
    def __contains__(self, word: object) -> bool:
        return True


EVERYTHING = _Everything()


def encode(
    sites: Sites,
    facts: Facts,
    focus: Iterable[Operation] | None = None,
    words: Container[str] = EVERYTHING,
) -> None:
    """Add the facts about the ops in `focus`, or about all ops.

    `words` are those that the rules use. Tables and attribute keys that they never name are left
    out. `first` and `next` skip the ops that are not in focus.
    """
    encoder = _Encoder(sites, sites.ops if focus is None else _with_context(sites, focus), words)
    for table, rows in _TABLES.items():
        if table in words:
            facts[table].extend(rows(encoder))
    wanted = [table for table in _TYPE_TABLES if table in words]
    for type in dict.fromkeys([value.type for value in sites.values]) if wanted else ():
        for table in wanted:
            facts[table].extend([(type, *row) for row in _TYPE_TABLES[table](type)])


def _with_context(sites: Sites, focus: Iterable[Operation]) -> list[Operation]:
    """`focus` with the ops that hold it and the terminators of all their blocks, in site order."""
    chosen = set(focus)
    level = chosen
    while level:
        blocks = {sites.block_of[op] for op in level if op in sites.block_of}
        level = {sites.owner[block] for block in blocks} - chosen
        chosen |= level
    ends = [sites.terminator(block) for op in chosen if op.regions for block in op.blocks]
    chosen.update([op for op in ends if op is not None])
    return sorted(chosen, key=sites.site.__getitem__)


class _Encoder:
    """One method for each table."""

    def __init__(self, sites: Sites, ops: list[Operation], words: Container[str]) -> None:
        self._sites = sites
        self._ops = [(sites.site[op], op) for op in ops]
        self._blocks = [
            (sites.block_number[block], block) for op in ops if op.regions for block in op.blocks
        ]
        keys = {key for op in ops for key in op.attributes}
        keys = {key for key in keys if f'"{key}"' in words}
        self._attributes = [
            (site, key, text)
            for site, op in self._ops
            if not keys.isdisjoint(op.attributes)
            for key, text in op.attributes.items()
            if key in keys
        ]

    def op(self) -> list[Row]:
        block_of, number = self._sites.block_of, self._sites.block_number
        return [(s, op.name, number[block_of[op]] if op in block_of else -1) for s, op in self._ops]

    def arity(self) -> list[Row]:
        return [(s, len(op.operands), len(op.results), len(op.regions)) for s, op in self._ops]

    def operand(self) -> list[Row]:
        value = self._sites.value
        return [(s, i, value(v)) for s, op in self._ops for i, v in enumerate(op.operands)]

    def result(self) -> list[Row]:
        value = self._sites.value
        return [(s, i, value(v)) for s, op in self._ops for i, v in enumerate(op.results)]

    def argument(self) -> list[Row]:
        value = self._sites.value
        return [
            (b, i, value(v)) for b, block in self._blocks for i, v in enumerate(block.arguments)
        ]

    def argument_count(self) -> list[Row]:
        return [(b, len(block.arguments)) for b, block in self._blocks]

    def attribute(self) -> list[Row]:
        return [*self._attributes]

    def string_attribute(self) -> list[Row]:
        return [(s, key, text[1:-1]) for s, key, text in self._attributes if is_string(text)]

    def integer_attribute(self) -> list[Row]:
        numbers = [(s, key, as_int(text)) for s, key, text in self._attributes]
        return [(s, key, n) for s, key, n in numbers if n is not None and n in INTEGER_RANGE]

    def block(self) -> list[Row]:
        return [
            (self._sites.block_number[block], s, region_index, index)
            for s, op in self._ops
            for region_index, region in enumerate(op.regions)
            for index, block in enumerate(region.blocks)
        ]

    def terminator(self) -> list[Row]:
        ends = [(b, self._sites.terminator(block)) for b, block in self._blocks]
        return [(b, -1 if op is None else self._sites.site[op]) for b, op in ends]

    def first(self) -> list[Row]:
        return [(self._sites.block_number[b], sites[0]) for b, sites in self._by_block().items()]

    def next(self) -> list[Row]:
        return [pair for sites in self._by_block().values() for pair in pairwise(sites)]

    def value_type(self) -> list[Row]:
        return [(number, value.type) for value, number in self._sites.values.items()]

    def value_name(self) -> list[Row]:
        return [(number, value.name or "a value") for value, number in self._sites.values.items()]

    def _by_block(self) -> dict[Block, list[int]]:
        by_block: dict[Block, list[int]] = {}
        for site, op in self._ops:
            if (block := self._sites.block_of.get(op)) is not None:
                by_block.setdefault(block, []).append(site)
        return by_block


# Values are numbered as they are met, so definitions come before uses, and both before types.
_TABLES: dict[str, Callable[[_Encoder], list[Row]]] = {
    "op": _Encoder.op,
    "arity": _Encoder.arity,
    "argument": _Encoder.argument,
    "result": _Encoder.result,
    "operand": _Encoder.operand,
    "attribute": _Encoder.attribute,
    "block": _Encoder.block,
    "value-type": _Encoder.value_type,
    "first": _Encoder.first,
    "next": _Encoder.next,
    "terminator": _Encoder.terminator,
    "argument-count": _Encoder.argument_count,
    "value-name": _Encoder.value_name,
    "string-attribute": _Encoder.string_attribute,
    "integer-attribute": _Encoder.integer_attribute,
}


def _shape(type: str) -> types.Shape | None:
    tensor = types.as_tensor(type)
    return None if tensor is None else tensor.shape


def _length(items: types.Shape | list[str] | None) -> list[Row]:
    return [(-1 if items is None else len(items),)]


def _dimensions(type: str) -> list[Row]:
    sizes = [-1 if size is None else size for size in _shape(type) or ()]
    return [(axis, size) for axis, size in enumerate(sizes) if size in INTEGER_RANGE]


_TYPE_TABLES: dict[str, Callable[[str], Iterable[Row]]] = {
    "element-kind": lambda type: [(types.element_kind(type),)],
    "subtype-kind": lambda type: [(types.element_kind(held),) for held in types.subtypes(type)],
    "static-type": lambda type: [] if types.is_dynamic(type) else [()],
    "dynamic-type": lambda type: [()] if types.is_dynamic(type) else [],
    "rank": lambda type: _length(_shape(type)),
    "dimension": _dimensions,
    "tuple-size": lambda type: _length(types.as_tuple(type)),
    "tuple-element": lambda type: enumerate(types.as_tuple(type) or ()),
}
