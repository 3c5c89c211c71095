"""The value view of rules/schema/values.egg: pure ops go in, and classes of equals come out."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from eqsat.egraph.facts import INTEGER_RANGE, Facts
from eqsat.egraph.forms import may_be_short
from eqsat.egraph.rulefiles import RuleFile, RuleOptions, built_in_files
from eqsat.egraph.running import saturated
from eqsat.egraph.saturation import Limits, Stage, Statistics
from eqsat.egraph.value_graph import ValueGraph, read_graph
from eqsat.egraph.value_nodes import MOST_OPERANDS, canonical
from eqsat.egraph.views import ALGEBRA, SCHEMAS, declared, files_in
from eqsat.ir import types
from eqsat.ir.attributes import as_integers, dictionary
from eqsat.ir.core import Module, Operation, Value
from eqsat.ir.diagnostics import Location, error_at
from eqsat.ops.calls import callees
from eqsat.ops.table import BUILT_IN_OPS, CONSTANT, MARKER, OpTable

_LONGEST_LIST = 16
_SPLAT = re.compile(r"dense<([-+.\w]{1,40})> : ")
_PAIRS = re.compile(r"dense<([][\d, -]{1,400})> : tensor<(\d)x2x(i\d+)>")
_TAKES_SCALARS = ("broadcast", "clip", "")
"""The shape rules under which a scalar may stand beside a tensor of any shape."""


def is_expression(op: Operation, ops: OpTable, wide: Collection[int] = ()) -> bool:
    """Whether `op` can be an e-node: one that may be merged with its like, copied or dropped.

    `wide` has the numbers of operands, past the schema's, that some rule matches.
    """
    is_narrow = len(op.operands) <= MOST_OPERANDS or len(op.operands) in wide
    return len(op.results) == 1 and is_narrow and is_pure(op, ops)


def is_pure(op: Operation, ops: OpTable) -> bool:
    return (
        not op.regions
        and ops[op.name].effect_class == "pure"
        and not ops.has(op.name, "placed")
        and not callees(op)
    )


class Reach(NamedTuple):
    """What rules match or build beyond the schema's own terms."""

    wide: frozenset[int]
    has_tuples: bool
    names: Mapping[str, Location]
    """The ops that they call by name."""


@lru_cache(maxsize=32)
def reach_of(files: tuple[RuleFile, ...], disabled: frozenset[str]) -> Reach:
    wide, has_tuples, names = set[int](), False, dict[str, Location]()
    for file in files:
        for form in file.rules:
            if form.name not in disabled and may_be_short(file, form):
                from eqsat.egraph.shorthand import reach

                for widths, picks, called in reach(file, form, declared(files)):
                    wide, has_tuples, names = wide | widths, has_tuples or picks, called | names
    return Reach(frozenset(wide), has_tuples, names)


def require_known(names: Mapping[str, Location], ops: OpTable) -> None:
    for name, location in names.items():
        if not is_pure(Operation(name), ops):
            from difflib import get_close_matches

            close = [each for each in get_close_matches(name, ops.names(), n=1) if each != name]
            help = f"did you mean '{close[0]}'?" if close else "declare it with --ops, if it is"
            raise error_at(location, f"'{name}' is not known to be a pure op", help)


def saturate_values(
    module: Module,
    expressions: Sequence[Operation],
    rules: Sequence[str],
    options: RuleOptions,
    limits: Limits,
    statistics: Statistics | None = None,
    ignore: Collection[str] = (),
    markers: Mapping[Operation, str] = {},
    ops: OpTable = BUILT_IN_OPS,
    has_tuples: bool = False,
    needed: Collection[Value] = (),
) -> ValueGraph:
    """What the built-in files `rules`, and the user's, find equal among `expressions`.

    An operand that none of them defines is an opaque leaf. Attributes named in `ignore` are left
    out of the nodes, and so is an empty `device`. An op in `markers` has that marker instead.
    Without `has_tuples`, the ops with several results that rules build are left out. No rule
    of the user's or of the library drops a value that is `needed`.
    """
    encoder = _Encoder(ignore)
    for op in expressions:
        encoder.add(op, {MARKER: markers[op]} if op in markers else {})
    for name in ops.of_kind("elementwise") if ALGEBRA in rules else ():
        if ops[name].shape in _TAKES_SCALARS:
            encoder.facts["total" if ops[name].fails == "never" else "elementwise"].append((name,))
    files = [*built_in_files([*SCHEMAS["value"], *rules], options), *files_in("value", options)]
    require_known(reach_of(tuple(files), options.disabled).names, ops)
    droppable = (
        [n for value, n in encoder.values.items() if value not in needed] if needed else [-1]
    )
    encoder.facts["given-droppable"].extend([(number,) for number in droppable])
    encoder.facts.ops = OpTable(ops.declared)
    encoder.facts["given-fast-math"].extend([(0,)] * options.fast_math)
    rulesets = [name for file in files for name in file.rulesets if name != "load"]
    stages = Stage(["load"]), Stage([*rulesets, ""], limits)
    with saturated(files, options.disabled, encoder.facts, stages, statistics) as (snapshot, stops):
        stop = stops[0][1] if stops else None
        values = list(encoder.values)
        return read_graph(module, snapshot, values, encoder.attributes, stop, has_tuples)


class _Encoder:
    def __init__(self, ignore: Collection[str]) -> None:
        self.facts = Facts()
        self.values: dict[Value, int] = {}
        self.attributes: dict[Operation, tuple[str, str]] = {}
        self._ignore = ignore
        self._types: dict[str, int] = {}
        self._lists: dict[tuple[int, ...], int] = {}

    def add(self, op: Operation, added: dict[str, str]) -> None:
        kept = {
            key: text
            for key, text in op.attributes.items()
            if key not in self._ignore and (key, text) != ("device", '""')
        }
        written = dictionary(kept | added)
        attributes = written if op.name == CONSTANT else canonical(op.name, written)
        self.attributes[op] = attributes, written
        operands = [self._value(value) for value in op.operands]
        result, type = self._value(op.results[0]), self._type(op.results[0].type)
        self.facts[f"given-op{len(operands)}"].append(
            (result, op.name, *operands, attributes, type)
        )
        if op.name == CONSTANT:
            literal = op.attributes.get("value", "")
            if splat := _SPLAT.match(literal):
                self.facts["given-splat"].append((result, splat[1]))
            if (items := _short_integers(literal, op.results[0].type)) is not None:
                self.facts["given-integers"].append((result, self._list(items), type))
            elif pairs := _short_pairs(literal):
                self.facts["given-pairs"].append((result, self._list(pairs)))

    def _value(self, value: Value) -> int:
        if value not in self.values:
            self.values[value] = len(self.values)
            self.facts["given-value"].append((self.values[value], self._type(value.type)))
        return self.values[value]

    def _type(self, type: str) -> int:
        if type not in self._types:
            number = self._types[type] = len(self._types)
            tensor = types.as_tensor(type)
            sizes = [-1 if size is None else size for size in (tensor and tensor.shape) or ()]
            if tensor and tensor.shape is not None and str(tensor) == type and _fit(sizes):
                self.facts["given-tensor"].append((number, self._list(sizes), tensor.element))
            else:
                self.facts["given-opaque"].append((number, type))
        return self._types[type]

    def _list(self, items: Iterable[int]) -> int:
        key = tuple(items)
        if key not in self._lists:
            number = self._lists[key] = len(self._lists)
            self.facts["given-list"].append((number, len(key)))
            self.facts["given-item"].extend((number, i, i + 1, x) for i, x in enumerate(key))
        return self._lists[key]


def _fit(numbers: Iterable[int]) -> bool:
    return all(number in INTEGER_RANGE for number in numbers)


def _short_integers(literal: str, type: str) -> list[int] | None:
    """The elements of a constant that is an integer or a short vector of them."""
    if len(literal) > 25 * _LONGEST_LIST or not literal.endswith(type):
        return None
    items = as_integers(re.sub(r"tensor<(i[0-9]+)>$", r"tensor<1x\1>", literal))
    return items if items is not None and len(items) <= _LONGEST_LIST and _fit(items) else None


def _short_pairs(literal: str) -> list[int] | None:
    """The elements of a constant that is a few rows of two integers, as paddings are."""
    found = _PAIRS.fullmatch(literal)
    if found is None:
        return None
    type = f"tensor<{2 * int(found[2])}x{found[3]}>"
    return _short_integers(f"dense<{re.sub(r'[][]', '', found[1])}> : {type}", type)
