"""A rule that names ops, spelled out in the terms of rules/schema/values.egg.

egglog matches the shape of the graph. Attributes, constants and new types are text to it, so those
conditions become `questions` to Python.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from eqsat.egraph import value_nodes as nodes
from eqsat.egraph.conditions import INTEGERS, Conditions
from eqsat.egraph.forms import head
from eqsat.egraph.questions import OPS, Question
from eqsat.egraph.rulefiles import OWN
from eqsat.egraph.sexpressions import Call, Term, quoted, text_of
from eqsat.egraph.value_functions import (
    FUNCTIONS,
    INTEGER,
    LIST,
    STRING,
    TYPE,
)
from eqsat.egraph.value_results import PICK, pick_attributes
from eqsat.egraph.value_rules import (
    FAST_MATH,
    SORTS,
    Definition,
    Integers,
    Op,
    Result,
    Splat,
    ValueRule,
    sort_of,
)
from eqsat.ir.attributes import as_dictionary, as_int
from eqsat.ir.diagnostics import Location, error_at
from eqsat.ir.types import as_tuple
from eqsat.ops.attributes import default_of, read_attribute, write_attribute
from eqsat.ops.forms import CONSTANT_RANKS, operand_roles
from eqsat.ops.inference import result_type
from eqsat.ops.table import CONSTANT, OpTable, built_in

NODE_OF = f"{OWN}node"
"""`(%node v)` in an action is the node that the rule matched or built as `v`, with `%` before its
constructor's name."""
MAYBE_INTEGERS = f"{OWN}maybe-integers"

_PLACED = f"{OWN}placed"


class Expansion(NamedTuple):
    conditions: Call
    actions: Call
    questions: Sequence[tuple[Question, Sequence[str], Call]]
    """Each with the sorts of its inputs, and the conditions that bind them."""


def expand(
    rule: ValueRule,
    also: Sequence[Call],
    tables: Collection[str],
    numbers: Iterator[int],
    at: Callable[[str], Location],
) -> Expansion:
    """`also` are further conditions, `tables` the declared names, and `numbers` fresh ones."""
    return _Expander(rule, tables, at).expansion(also, numbers)


class _Expander(Conditions):
    def __init__(
        self, rule: ValueRule, tables: Collection[str], locate: Callable[[str], Location]
    ) -> None:
        super().__init__(tables, locate)
        self._rule = rule
        self._nodes: dict[Term, Call] = {}
        self._sized_like: dict[Term, Term] = {}
        self._placed = '"{}"'
        self._several = {d.op for d in (*rule.matched, *rule.built) if isinstance(d, Result)}

    def expansion(self, also: Sequence[Call], numbers: Iterator[int]) -> Expansion:
        rule = self._rule
        for definition in rule.matched:
            self._match(definition)
            self._note_sizes(definition)
        self._is_building = True
        actions = [action for definition in rule.built for action in self._build(definition)]
        actions += [("union", *map(self._action, pair)) for pair in rule.equal]
        actions += map(self._action, rule.actions)
        self._is_building = False
        for guard in (*rule.guards, *[FAST_MATH] * rule.fast_math):
            self._guard(guard)
        self._table(*also)
        conditions, questions = self._in_order(numbers)
        return Expansion(conditions, tuple(actions), questions)

    def _match(self, definition: Definition) -> None:
        value, text = definition.value, next(self._fresh)
        type = self._types.setdefault(value, next(self._fresh))
        node: Call = ("Op0", quoted(CONSTANT), text, type)
        match definition:
            case Integers(_, items, rank, None):
                self._equal(self._items(value), self._atom(items))
                self._table((INTEGERS, value, self._items(value)), ("=", type, ("type-of", value)))
                if rank is not None:
                    self._guard(("=", str(rank), ("rank", value)))
                return
            case Integers(_, items):
                node = "Integers", self._atom(items), type
            case Splat(_, number):
                self._splat(number, type, text)
            case Result(_, op, position):
                node = "Op1", quoted(PICK), self._atom(op), text, type
                self._call(_position, INTEGER, (text, STRING), into=position)
            case Op():
                text = self._atom(definition.spelled or text)
                operands = [*map(self._atom, definition.operands)]
                node = f"Op{len(operands)}", self._atom(definition.name), *operands, text, type
                self._read(definition, text, type)
        if not isinstance(definition, Result) and definition.type is not None:
            self._equal(type, self._atom(definition.type))
        self._nodes.setdefault(value, node)
        self._table(("=", value, node))

    def _splat(self, number: Term, type: str, into: str | None = None) -> str:
        given = number, sort_of(number, self._rule.sorts)
        if into is None:
            return self._call(nodes.splat_text, STRING, given, (type, TYPE))
        return self._call(_is_splat, "", given, (type, TYPE), (into, STRING), into="true")

    def _read(self, op: Op, text: str, type: str) -> None:
        if op.spelled is not None:
            return
        name, given, keys = (op.name, STRING), (text, STRING), [*op.attributes]
        for key, (kind, term) in op.attributes.items():
            read = partial(_attribute, key, kind)
            self._call(read, SORTS.get(kind, STRING), (OPS, ""), name, given, into=term)
        rest = partial(nodes.other_attributes, named=keys)
        self._call(rest, STRING, name, given, into=op.rest or '"{}"')
        if op.operands:
            place = partial(nodes.placement, named=keys)
            self._placed = self._call(place, STRING, given, into=_PLACED)
        if op.element is not None:
            self._guard(("=", op.element, ("element", op.value)))
        if op.results is not None:
            self._call(lambda t: len(as_tuple(t) or [t]), INTEGER, (type, TYPE), into=op.results)

    def _build(self, definition: Definition) -> Iterator[Term]:
        value = definition.value
        node: Call
        also: list[Term] = []
        match definition:
            case Integers(_, items, rank, given):
                type, self._lists[value] = self._atom(given or ""), self._atom(items)
                listed = self._lists[value]
                text = self._call(nodes.integers_text, STRING, (listed, LIST), (type, TYPE))
                node = "Op0", quoted(CONSTANT), text, type
                also = [(INTEGERS, value, listed)]
                also += [("union", value, ("Integers", listed, type))] * (rank != 2)
            case Splat(_, number, given):
                type = self._atom(given or "")
                node = "Op0", quoted(CONSTANT), self._splat(number, type), type
            case Result(_, op, position):
                index = self._atom(position), INTEGER
                type = self._call(_part, TYPE, (self._type_of(op), TYPE), index)
                text = self._call(pick_attributes, STRING, index)
                node = "Op1", quoted(PICK), op, text, type
            case Op(_, name, operands):
                text = self._atom(definition.spelled or self._attributes(definition))
                type = self._atom(definition.type or self._infer(definition, text))
                node = f"Op{len(operands)}", name, *map(self._action, operands), text, type
        self._types[value], self._nodes[value] = type, node
        self._note_sizes(definition)
        yield from [("let", value, node), *also]

    def _attributes(self, op: Op) -> str:
        kinds = {key: kind for key, (kind, _) in op.attributes.items()}

        def compute(name: str, rest: str, placed: str, *values: Any) -> str | None:
            texts = map(write_attribute, kinds.values(), values)
            return nodes.merged(name, [placed, rest], dict(zip(kinds, texts, strict=True)))

        texts = [op.name, op.rest or '"{}"', self._placed if op.operands else '"{}"']
        named = [(term, SORTS.get(kind, STRING)) for kind, term in op.attributes.values()]
        return self._call(compute, STRING, *[(text, STRING) for text in texts], *named)

    def _infer(self, op: Op, text: str) -> str:
        arity = len(op.operands)
        signature = built_in(text_of(op.name) or "").signature
        roles = operand_roles(signature, arity) or ""
        fixed = {
            at: self._items(op.operands[at]) for at, r in enumerate(roles) if r in CONSTANT_RANKS
        }
        if not signature:
            fixed = dict(enumerate(map(self._items_or_none, op.operands)))
        is_tuple = op.value in self._several
        alike = [self._sized_like.get(x) or x for x in op.operands]

        def compute(ops: OpTable, name: str, text: str, element: str, count: int, *xs: Any) -> Any:
            named, lists = as_dictionary(text) or {}, zip(fixed, xs[arity:], strict=True)
            results = count if is_tuple else None
            return result_type(ops[name], named, xs[:arity], dict(lists), element, results, alike)

        given = [(OPS, ""), (op.name, STRING), (text, STRING), (op.element or '""', STRING)]
        given += [(op.results or "0", INTEGER), *[(self._type_of(x), TYPE) for x in op.operands]]
        return self._call(compute, TYPE, *given, *[(items, LIST) for items in fixed.values()])

    def _note_sizes(self, definition: Definition) -> None:
        """An elementwise op on values of one shape, and on new scalars, has that shape too."""
        if isinstance(definition, Splat) and self._is_building:
            self._sized_like[definition.value] = ""
        if isinstance(definition, Op) and built_in(text_of(definition.name) or "").is_elementwise:
            sources = {self._sized_like.get(x, x) for x in definition.operands} - {""}
            if len(sources) == 1:
                self._sized_like[definition.value] = sources.pop()

    def _items_or_none(self, value: Term) -> str:
        """For an op that is not known until the rule fires, any operand may have to be constant."""
        if value in self._lists or any(each.value == value for each in self._rule.built):
            return self._lists.get(value) or self._atom(("vec-empty",))
        self._table((MAYBE_INTEGERS, self._atom(value), items := next(self._fresh)))
        return items

    def _action(self, term: Term) -> Term:
        name = head(term)
        if isinstance(term, str):
            return term
        if (name not in self._tables and (name in FUNCTIONS or name == "cost")) or name == NODE_OF:
            if name in FUNCTIONS:
                return self._atom(term)
            node = self._nodes.get(term[-1], ("",))
            if name == NODE_OF:
                return OWN + head(node), *node[1:]
            if len(term) != 2 or not head(node).startswith("Op"):
                message = "'cost' takes an op that the rule matches or builds"
                raise error_at(self._locate(name), message, "name it: (= v (tf.Exp x)), (cost v)")
            return f"cost{head(node)[2:]}", *node[1:]
        if name == "type-of" and term[-1] in self._types:
            return self._types[term[-1]]
        if name in ("subsume", "delete") and term[-1] in self._nodes:
            return name, self._nodes[term[-1]]
        return (*term[:1], *map(self._action, term[1:]))


def _attribute(key: str, kind: str, ops: OpTable, name: str, text: str) -> Any:
    absent = default_of(name, key) or ops[name].defaults.get(key)
    return read_attribute(kind, (as_dictionary(text) or {}).get(key, absent))


def _is_splat(number: float, type: str, text: str) -> bool:
    wanted = as_dictionary(nodes.splat_text(number, type))
    return wanted is not None and wanted.items() <= (as_dictionary(text) or {}).items()


def _position(text: str) -> int | None:
    return as_int((as_dictionary(text) or {}).get("index"))


def _part(type: str, position: int) -> str | None:
    return dict(enumerate(as_tuple(type) or ())).get(position)
