"""A module as the facts of rules/schema/module.egg and rules/schema/statements.egg."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from itertools import pairwise

from eqsat.egraph.facts import INTEGER_RANGE, Facts, Row
from eqsat.egraph.sites import Sites
from eqsat.ir import types
from eqsat.ir.attributes import as_int, is_string
from eqsat.ir.core import Operation


def encode(
    sites: Sites,
    facts: Facts,
    focus: Iterable[Operation] | None = None,
    words: Container[str] | None = None,
) -> None:
    """Add the facts about the ops in `focus`, or about all ops.

    `words` are those that the rules use. Tables and attribute keys that they never name are left
    out. `first` and `next` skip the ops that are not in focus.
    """
    ops = sites.ops if focus is None else _with_context(sites, focus)
    for table, rows in _tables(sites, ops, words).items():
        if words is None or table in words:
            facts[table].extend(rows())
    wanted = [table for table in _TYPE_TABLES if words is None or table in words]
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


def _tables(
    sites: Sites, chosen: list[Operation], words: Container[str] | None
) -> dict[str, Callable[[], Iterable[Row]]]:
    """What makes the rows of each table.

    Values are numbered as they are met, so definitions come before uses, and both before types.
    """
    value, number, block_of = sites.value, sites.block_number, sites.block_of
    ops = [(sites.site[op], op) for op in chosen]
    blocks = [(number[block], block) for op in chosen if op.regions for block in op.blocks]
    keys = {key for op in chosen for key in op.attributes}
    keys = {key for key in keys if words is None or f'"{key}"' in words}
    having = [(s, op.attributes) for s, op in ops if not keys.isdisjoint(op.attributes)]
    attributes = [(s, key, text) for s, each in having for key, text in each.items() if key in keys]

    def by_block() -> dict[int, list[int]]:
        members = defaultdict(list)
        for site, op in ops:
            if op in block_of:
                members[number[block_of[op]]].append(site)
        return members

    return {
        "op": lambda: [
            (s, op.name, number[block_of[op]] if op in block_of else -1) for s, op in ops
        ],
        "arity": lambda: [(s, len(o.operands), len(o.results), len(o.regions)) for s, o in ops],
        "argument": lambda: [
            (b, i, value(v)) for b, block in blocks for i, v in enumerate(block.arguments)
        ],
        "result": lambda: [(s, i, value(v)) for s, op in ops for i, v in enumerate(op.results)],
        "operand": lambda: [(s, i, value(v)) for s, op in ops for i, v in enumerate(op.operands)],
        "attribute": lambda: attributes,
        "block": lambda: [
            (number[block], s, region_index, index)
            for s, op in ops
            for region_index, region in enumerate(op.regions)
            for index, block in enumerate(region.blocks)
        ],
        "value-type": lambda: [(n, v.type) for v, n in sites.values.items()],
        "first": lambda: [(b, members[0]) for b, members in by_block().items()],
        "next": lambda: [pair for members in by_block().values() for pair in pairwise(members)],
        "terminator": lambda: [
            (b, sites.site[end] if (end := sites.terminator(block)) else -1) for b, block in blocks
        ],
        "argument-count": lambda: [(b, len(block.arguments)) for b, block in blocks],
        "value-name": lambda: [(n, v.name or "a value") for v, n in sites.values.items()],
        "string-attribute": lambda: [(s, key, t[1:-1]) for s, key, t in attributes if is_string(t)],
        "integer-attribute": lambda: [
            (s, key, n)
            for s, key, text in attributes
            if (n := as_int(text)) is not None and n in INTEGER_RANGE
        ],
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
