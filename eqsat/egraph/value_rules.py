"""A value rule as data: the ops that it matches, its guards, the ops it builds, and its claims.

`(tf.MatMul a b :transpose_a true)` and `(Op2 "tf.MatMul" a b "{transpose_a = true}" t)` read alike.
The engine, the prover and the tester all start from this reading.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count, takewhile
from typing import NamedTuple

from eqsat.egraph.forms import (
    Rule,
    calls,
    head,
    is_named_op,
    is_variable,
    locator,
    replaced,
    rules_of,
    show,
    variables,
)
from eqsat.egraph.rulefiles import OWN, RuleFile
from eqsat.egraph.sexpressions import Call, Term, quoted, text_of
from eqsat.egraph.value_functions import (
    BOOL,
    FLOAT,
    FUNCTIONS,
    INTEGER,
    LIST,
    PRIMITIVES,
    STRING,
    TYPE,
    VALUE,
)
from eqsat.ir.attributes import as_dictionary
from eqsat.ir.diagnostics import EqsatError, Location, error_at
from eqsat.ops.attributes import IGNORED, Attribute, attribute_type, read_attribute
from eqsat.ops.forms import operand_roles
from eqsat.ops.shapes import RULES
from eqsat.ops.table import built_in

FAST_MATH = ("fast-math",)
NODE = re.compile(r"Op(0|[1-9][0-9]{0,2})")
"""The constructors of the schema, by their number of operands."""
SORTS = {"bool": BOOL, "int": INTEGER, "float": FLOAT, "ints": LIST, "string": STRING}
"""The sort of each type of attribute. That of any other is a string with its MLIR text."""

_RANKS = {"s": 0, "v": 1, "m": 2}
_OPTIONS = ("attrs", "type", "element", "results")


class Op(NamedTuple):
    """`value` is the result of a pure op, or all its results if a `Result` picks from it."""

    value: str
    name: Term
    """A string literal, or a variable."""
    operands: tuple[Term, ...]
    """Variables, unless a rule's own function or shorthand gives the value."""
    attributes: Mapping[str, tuple[str, Term]]
    """For each one that is named, its type as in `eqsat.ops.attributes`, and its value."""
    rest: Term | None = None
    """The text of a dictionary with the other attributes. None if they have their defaults."""
    type: Term | None = None
    """None stands for any type in a match, and for the inferred one in a new op."""
    element: Term | None = None
    results: Term | None = None
    spelled: Term | None = None
    """Of a plain term, the text that `attributes` and `rest` are read from."""


class Result(NamedTuple):
    """`value` is one of the results of `op`."""

    value: str
    op: Term
    position: Term


class Integers(NamedTuple):
    """`value` is a constant with this list of integers. One of rank 2 has rows of two."""

    value: str
    items: Term
    rank: int | None
    """None if `type` tells, or if 0 and 1 both match."""
    type: Term | None


class Splat(NamedTuple):
    """`value` is a constant whose elements are all this number, rounded to its element type.

    An integer or a boolean type must hold the number exactly. 0 is not -0.0.
    """

    value: str
    number: Term
    type: Term | None


Definition = Op | Result | Integers | Splat


class ValueRule(NamedTuple):
    """Wherever `matched` is found and `guards` hold, the two values of each of `equal` are equal.

    Operands come before their users. A variable that nothing defines is any value. A new op without
    a `type` is a guard too: the rule fires only if `eqsat.ops.inference` finds a type for it.
    """

    name: str
    location: Location
    matched: Sequence[Definition]
    guards: Sequence[Term]
    """Calls of `value_functions`, of the schema's facts and of the rule file's own tables. Where
    a rule names its ops, the two values of each of `equal` must have one `type-of`."""
    built: Sequence[Definition]
    equal: Sequence[tuple[Term, Term]]
    actions: Sequence[Term]
    """All others, such as costs and facts."""
    fast_math: bool
    """It has the guard `(fast-math)`, which `guards` leaves out."""
    sorts: Mapping[str, str]
    """The sort of each variable, where it is known."""


def value_rules(file: RuleFile, own: Collection[str] = ()) -> list[ValueRule]:
    """The rules of a file of the value view. A birewrite gives two."""
    return [
        read_value_rule(rule, own, locator(file, form))
        for form in file.rules
        for rule in rules_of(file, form)
    ]


def read_value_rule(
    rule: Rule, own: Collection[str] = (), locate: Callable[[str], Location] | None = None
) -> ValueRule:
    """`own` are the tables that users declare, which hide the functions of the same names."""
    return _Reader(rule, own, locate or (lambda _: rule.location)).read()


def literal(value: Attribute) -> Term:
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, Sequence):
        return ("vec-of", *map(str, value)) if value else ("vec-empty",)
    return {"nan": "NaN"}.get(text := repr(value).lower(), text)


def sort_of(term: Term, sorts: Mapping[str, str]) -> str:
    """Empty if it is not known."""
    if isinstance(term, tuple):
        function = FUNCTIONS.get(head(term)) or PRIMITIVES.get(head(term))
        if function and function.result == INTEGER and head(term) in PRIMITIVES:
            inner = {sort_of(part, sorts) for part in term[1:]} & {FLOAT, STRING}
            return min(inner, default=INTEGER)
        return function.result if function else ""
    if is_variable(term) or term[0] == "$":
        return sorts.get(term, "")
    if term[0] == '"' or term in ("true", "false"):
        return STRING if term[0] == '"' else BOOL
    return INTEGER if term.lstrip("+-").isdigit() else FLOAT


class _Reader:
    def __init__(self, rule: Rule, own: Collection[str], locate: Callable[[str], Location]) -> None:
        self._rule, self._own, self._locate = rule, own, locate
        self._matched: list[Definition] = []
        self._built: list[Definition] = []
        self._defined = self._matched
        self._seen: dict[Term, str] = {}
        self._numbers = count(1)
        self._sorts: dict[str, str] = {}

    def read(self) -> ValueRule:
        rule = self._rule
        for call in calls(rule.conditions):
            if self._is_node(call):
                operands = [x for x in self._parts(call)[1] if isinstance(x, str)]
                self._sorts |= dict.fromkeys(filter(is_variable, operands), VALUE)
        guards = [guard for each in rule.conditions for guard in self._condition(each)]
        self._defined = self._built
        equal, actions = [], list[Term]()
        names: dict[str, Term] = {}
        inlined = []
        for written in rule.actions:
            inlined.append(replaced(written, lambda name: names.get(name, name)))
            match inlined[-1]:
                case ("let", str(name), term):
                    names[name] = self._term(term)
                case ("union", left, right):
                    equal.append(self._sides(left, right))
                case action:
                    actions.append(self._term(action))
        if rule.names_ops(self._own):
            pairs = [pair for pair in equal if VALUE in map(self._sort, pair)]
            guards += [("=", ("type-of", left), ("type-of", right)) for left, right in pairs]
            self._require_complete([("let", a[-1]) if head(a) == "let" else a for a in inlined])
        return ValueRule(
            rule.name,
            rule.location,
            self._matched,
            [guard for guard in guards if guard != FAST_MATH],
            self._built,
            equal,
            actions,
            FAST_MATH in guards,
            self._sorts,
        )

    def _error(self, at: Term, message: str, help: str = "") -> EqsatError:
        return error_at(self._locate(at if isinstance(at, str) else head(at)), message, help)

    def _sort(self, term: Term) -> str:
        return "" if head(term) in self._own else sort_of(term, self._sorts)

    def _is_node(self, term: Term) -> bool:
        name = head(term)
        return name == "Integers" or bool(NODE.fullmatch(name)) or is_named_op(name, self._own)

    def _note(self, term: Term | None, sort: str) -> None:
        if isinstance(term, str) and is_variable(term) and sort:
            self._sorts.setdefault(term, sort)

    def _condition(self, term: Term) -> list[Term]:
        match term:
            case ("=", str(name), node) | ("=", node, str(name)) if self._is_node(node):
                self._node(tuple(node), name)
            case ("=", left, right):
                left, right = self._term(left), self._term(right)
                self._note(left, self._sort(right))
                self._note(right, self._sort(left))
                return [("=", *self._alike(left, right))]
            case _ if self._is_node(term):
                self._term(term)
            case _:
                return [self._term(term)]
        return []

    def _alike(self, left: Term, right: Term) -> Call:
        return self._as(self._sort(right), left), self._as(self._sort(left), right)

    def _as(self, sort: str, term: Term) -> Term:
        """A value that stands where a number or a list belongs means its constant's elements."""
        if self._sort(term) == VALUE and sort in (INTEGER, LIST):
            return "int" if sort == INTEGER else "ints", term
        return term

    def _term(self, term: Term) -> Term:
        """The term, with a variable in place of each op."""
        if isinstance(term, str):
            return term
        if self._is_node(term):
            return self._seen.get(term) or self._node(term, self._fresh())
        name, parts = head(term), [self._term(part) for part in term[1:]]
        if name == "!=" and len(parts) == 2:
            return name, *self._alike(*parts)
        function = None if name in self._own else FUNCTIONS.get(name) or PRIMITIVES.get(name)
        if function:
            wanted = function.parameters
            if name in FUNCTIONS and len(parts) != len(wanted):
                raise self._error(term, f"'{name}' takes {len(wanted)}, not {len(parts)} arguments")
            parts = [self._as(wanted[min(i, len(wanted) - 1)], x) for i, x in enumerate(parts)]
        while name in ("+", "*", "min", "max") and len(parts) > 2:
            parts[:2] = [(name, *parts[:2])]
        if name == "vec-of" and parts and all(head(part) == "vec-of" for part in parts):
            parts = [item for part in parts for item in part[1:]]
        fields = {"Tensor": [LIST, STRING], "vec-of": [INTEGER] * len(parts)}.get(name, [])
        for part, sort in zip(parts, fields, strict=False):
            self._note(part, sort)
        return (*term[:1], *parts)

    def _fresh(self) -> str:
        name = f"{OWN}v{next(self._numbers)}"
        self._sorts[name] = VALUE
        return name

    def _sides(self, left: Term, right: Term) -> tuple[Term, Term]:
        """A number or a list that is made equal to a value is a constant of that value's type."""
        left, right = self._term(left), self._term(right)
        if self._sort(right) == VALUE and self._sort(left) not in (VALUE, ""):
            left, right = right, left
        if self._sort(left) == VALUE and (sort := self._sort(right)) not in (VALUE, "", STRING):
            value, type = self._fresh(), ("type-of", left)
            is_list = sort == LIST
            self._built.append(
                Integers(value, right, None, type) if is_list else Splat(value, right, type)
            )
            return left, value
        # What the op table cannot tell of a new op's type is that of the value it replaces.
        for at, op in enumerate(self._built):
            if isinstance(op, Op) and op.value == right and (lack := _lack(op)):
                given = {"type": ("type-of", left), "element": ("element", left)}[lack]
                self._built[at] = op._replace(**{lack: given})  # type: ignore[arg-type]
        return left, right

    def _require_complete(self, actions: Sequence[Term]) -> None:
        """Refuse a right side that could never be built."""
        known = variables(self._rule.conditions) | {*self._own}
        for name in sorted(variables(tuple(actions)) - known):
            if name[0] != OWN:
                raise self._error(name, f"'{name}' is not bound by the rule's left side or guards")
        for op in self._built:
            if isinstance(op, Op) and (lack := _lack(op)):
                name = text_of(op.name) or ""
                message = f"the op table cannot infer the type of a new {name}"
                raise self._error(name, message, f"give it with :{lack}")

    def _parts(self, term: Call) -> tuple[Term, Call, Call]:
        """An op's name, its operands, and what follows them."""
        kind = head(term)
        if kind in ("Integers", "nth"):
            if len(term) != 3:
                raise self._error(term, f"'{kind}' takes 2, not {len(term) - 1} arguments")
            return kind, term[2:] * (kind == "nth"), ()
        if arity := NODE.fullmatch(kind):
            if len(term) != int(arity[1]) + 4:
                message = f"'{kind}' takes a name, {arity[1]} operands, attributes and a type"
                raise self._error(term, message)
            return term[1], term[2:-2], term[-2:]
        if term == ("apply",):
            raise self._error(term, "'apply' takes an op's name, and then its operands")
        name, *rest = term[1:] if kind == "apply" else (quoted(kind), *term[1:])
        operands = tuple(takewhile(lambda part: part[:1] != ":", rest))
        return name, operands, tuple(rest[len(operands) :])

    def _node(self, term: Call, value: str) -> str:
        kind = head(term)
        name, operands, rest = self._parts(term)
        definition: Definition
        if kind == "Integers":
            self._note(term[1], LIST)
            definition = Integers(value, self._term(term[1]), None, self._term(term[2]))
        elif kind == "nth":
            self._note(term[1], INTEGER)
            definition = Result(value, self._term(term[2]), self._term(term[1]))
        elif NODE.fullmatch(kind):
            operands, type = tuple(map(self._term, operands)), self._term(rest[1])
            text = self._term(rest[0])
            definition = Op(value, name, operands, *_spelled(name, text), type, spelled=text)
        else:
            definition = self._op(term, value)
        if isinstance(definition, Op):
            texts = [definition.name, definition.rest, definition.element]
            for field, sort in (*[(text, STRING) for text in texts], (definition.results, INTEGER)):
                self._note(field, sort)
            self._note(definition.type, TYPE)
        self._defined.append(definition)
        self._sorts[value] = VALUE
        self._seen.setdefault(term, value)
        return value

    def _op(self, term: Call, value: str) -> Op:
        name, written, rest = self._parts(term)
        op = text_of(name) or ""
        roles = operand_roles(built_in(op).signature, len(written))
        if roles is None:
            letters = built_in(op).signature.partition(">")[0]
            least = "at least " * ("*" in letters) + str(len(letters.replace("*", "")))
            raise self._error(term, f"{op} takes {least} operands, not {len(written)}")
        parts = [self._term(part) for part in written]
        pairs = list(zip(roles, parts, strict=True))
        operands = tuple([self._operand(term, role, part, pairs) for role, part in pairs])
        options: dict[str, Term] = {}
        attributes: dict[str, tuple[str, Term]] = {}
        for at in range(0, len(rest), 2):
            word = rest[at]
            if not isinstance(word, str) or word[0] != ":" or at + 1 == len(rest):
                message = f"expected :name and a value after the operands, but found {show(word)}"
                raise self._error(word, message)
            if word[1:] in options or word[1:] in attributes:
                raise self._error(word, f"'{word}' is given twice")
            if word[1:] in _OPTIONS:
                options[word[1:]] = self._term(rest[at + 1])
            else:
                attributes[word[1:]] = self._attribute(op, word, self._term(rest[at + 1]))
        given, type, element, results = map(options.get, _OPTIONS)
        return Op(value, name, operands, attributes, given, type, element, results)

    def _attribute(self, op: str, word: str, term: Term) -> tuple[str, Term]:
        key, known = word[1:], built_in(op).attributes
        type, sort = attribute_type(op, key), self._sort(term)
        if type == IGNORED or (known and not type and key[:1] != "_"):
            names = [f":{each}" for each in known if known[each] != IGNORED]
            help = f"it has {', '.join(names) or 'none'}"
            raise self._error(word, f"{op} has no attribute '{key}' that a rule can name", help)
        type = type or next((each for each in SORTS if SORTS[each] == sort), "text")
        wanted = SORTS.get(type, STRING)
        if (wanted, sort) == (FLOAT, INTEGER):
            is_literal = isinstance(term, str) and not is_variable(term)
            return type, f"{term}.0" if is_literal else ("to-f64", term)
        term = self._as(wanted, term)
        if self._sort(term) not in (wanted, ""):
            raise self._error(word, f"'{key}' of {op} is of type {type}, but got {show(term)}")
        self._note(term, wanted)
        return type, term

    def _operand(self, op: Call, role: str, term: Term, all: Sequence[tuple[str, Term]]) -> Term:
        """A number or a list stands for a constant, whose element type is that of its like."""
        sort = self._sort(term)
        if sort in (VALUE, ""):
            return term
        is_index, is_new = role in "isvam", self._defined is self._built
        if sort not in (INTEGER, LIST) and (is_index or sort not in (FLOAT, BOOL)):
            raise self._error(op, f"{show(term)} cannot be this operand of {head(op)}")
        likes = [x for each, x in all if each == role and self._sort(x) in (VALUE, "")]
        usual = '"i1"' if sort == BOOL else '"f32"' if sort == FLOAT else '"i32"'
        is_alike = likes and (sort != LIST or role != "U")
        element = ("element", likes[0]) if is_alike else usual
        value = self._fresh()
        if sort != LIST and not is_index:
            type = ("Tensor", ("vec-empty",), element) if is_new else None
            self._defined.append(Splat(value, term, type))
            return value
        items = term if sort == LIST else ("vec-of", term)
        rank = _RANKS.get(role, int(sort == LIST))
        length = ("vec-length", items)
        sizes = [("vec-empty",), ("vec-of", length), ("vec-of", ("/", length, "2"), "2")][rank]
        if is_new:
            self._built.append(Integers(value, items, rank, ("Tensor", sizes, element)))
        else:
            self._matched.append(Integers(value, items, None if role == "a" else rank, None))
        return value


def _lack(op: Op) -> str:
    """What a new op must be told, since the op table cannot infer it: `type` or `element`."""
    info = built_in(text_of(op.name) or "")
    if op.type is not None or info.effect_class != "pure":
        return ""
    if info.shape not in RULES and not info.is_elementwise:
        return "type"
    return "element" * (op.element is None and info.signature[-1:] in ("U", "_"))


def _spelled(name: Term, text: Term) -> tuple[dict[str, tuple[str, Term]], Term | None]:
    """The attributes in the text of a dictionary, or else the term as the rest."""
    entries = as_dictionary(text_of(text))
    if entries is None:
        return {}, text
    found = {}
    for key, spelling in entries.items():
        type = attribute_type(text_of(name) or "", key)
        value = read_attribute(type, spelling) if type in SORTS else None
        if type != IGNORED:
            found[key] = ("text", quoted(spelling)) if value is None else (type, literal(value))
    return found, None
