"""What a rule file may hold beyond egglog's language, turned into commands that egglog takes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import Any

from eqsat.egraph.facts import Facts
from eqsat.egraph.forms import (
    CALLED,
    Rule,
    calls,
    head,
    is_named_op,
    locator,
    may_be_short,
    rules_of,
    spell,
    term_of,
)
from eqsat.egraph.questions import Question
from eqsat.egraph.rulefiles import OWN, RULE_HEADS, Form, RuleFile
from eqsat.egraph.sexpressions import Call, Term, quoted, text_of
from eqsat.egraph.tables import Declaration, tables_in
from eqsat.egraph.value_drops import DROPPABLE, drop_guards
from eqsat.egraph.value_expansion import MAYBE_INTEGERS, expand
from eqsat.egraph.value_nodes import MOST_OPERANDS, canonical
from eqsat.egraph.value_rules import Op, Result, read_value_rule
from eqsat.egraph.views import declared
from eqsat.ir.diagnostics import EqsatError, Location

_Places = dict[str, Location]

_NODE_TABLE = re.compile(rf"({OWN}Op|Op|cost)(0|[1-9][0-9]{{0,2}})")
_WIDE = """\
(constructor Op{n} (String {sorts} String Type) Val)
(function cost{n} (String {sorts} String Type) i64 :merge (max old new))
(relation given-op{n} (i64 String {numbers} String i64))
(rule ((given-op{n} v f {xs} attrs type) (= t (numbered-type type))) \
((union (Value v) (Op{n} f {values} attrs t))) :ruleset load :name "%load-op{n}")
(rule ((= v (Op{n} f {xs} attrs t))) ((set (type-of v) t)) :ruleset types :name "%type-of-op{n}")"""
"""What the schema has for up to four operands."""
_ON_DEMAND = {
    MAYBE_INTEGERS: """\
(relation %maybe-integers (Val Dims))
(rule ((= t (type-of v))) ((%maybe-integers v (vec-empty))) :ruleset types :name "%no-integers")
(rule ((%integers v items)) ((%maybe-integers v items)) :ruleset types :name "%some-integers")""",
    DROPPABLE: """\
(relation %droppable (Val))
(rule ((given-droppable n) (= v (Value n))) ((%droppable v)) :ruleset types :name "%drop-value")
(rule ((%integers v _)) ((%droppable v)) :ruleset types :name "%drop-integers")
(rule ((given-droppable -1) (type-of v)) ((%droppable v)) :ruleset types :name "%drop-any")""",
}
"""Tables that only expanded rules read, with the rules that fill them."""


class Shorthand:
    """Serves one database of the value view."""

    def __init__(self, files: Sequence[RuleFile]) -> None:
        self._files = files
        self._numbers = count()
        self._questions: defaultdict[str, list[Question]] = defaultdict(list)
        self._seen: defaultdict[str, set[str]] = defaultdict(set)

    @cached_property
    def _tables(self) -> set[str]:
        return declared(self._files)

    @cached_property
    def _sorts(self) -> dict[str, Declaration]:
        return {table.name: table for table in tables_in(self._files)}

    def commands(self, file: RuleFile, form: Form, ruleset: str) -> list[str] | None:
        """What stands for a form whose rules go in `ruleset`. None if it can stay as it is."""
        is_users = file.is_users and form.head in RULE_HEADS
        if not (is_users or may_be_short(file, form)):
            return None
        written = term_of(file, form)
        term = _with_canonical_attributes(written)
        if _is_short(file, form, self._tables):
            terms = list(self._rules(file, form, ruleset))
        elif is_users and (guarded := self._guarded(file, form, ruleset)):
            terms = guarded
        elif term == written and "[" not in form.atoms and not _wide(term):
            return None
        else:
            terms = [(*term, ":ruleset", ruleset) if ruleset and form.head in RULE_HEADS else term]
        return [*self._declarations(tuple(terms)), *map(spell, terms)]

    def _rules(self, file: RuleFile, form: Form, ruleset: str) -> Iterator[Term]:
        locate, asking = locator(file, form), _asking(ruleset)
        for number, rule in enumerate(rules_of(file, form)):
            read = read_value_rule(rule, self._tables, locate)
            also = drop_guards(read, self._sorts)
            conditions, actions, questions = expand(read, also, self._tables, self._numbers, locate)
            for question, sorts, known in questions:
                if not self._questions[ruleset]:
                    yield "ruleset", asking
                self._questions[ruleset].append(question)
                yield "relation", question.asked, tuple(sorts)
                yield "relation", question.answered, (*sorts, *question.outputs.values())
                ask = (question.asked, *question.inputs)
                yield _with_canonical_attributes(("rule", known, (ask,), ":ruleset", asking))
            yield _command(rule._replace(conditions=conditions, actions=actions), number, ruleset)

    def _guarded(self, file: RuleFile, form: Form, ruleset: str) -> list[Term]:
        """A rule in plain terms, kept from dropping a failure. Empty if it drops no value."""
        try:
            rules = rules_of(file, form)
            guards = [drop_guards(read_value_rule(x, self._tables), self._sorts) for x in rules]
        except EqsatError:
            return []  # egglog refuses it too, at the very term.
        return [
            _command(rule._replace(conditions=(*rule.conditions, *guards[number])), number, ruleset)
            for number, rule in enumerate(rules if any(guards) else ())
        ]

    def _declarations(self, terms: Call) -> Iterator[str]:
        """The declarations that only these terms need."""
        for table in sorted((_ON_DEMAND.keys() - self._tables) & {*map(head, calls(terms))}):
            self._tables.add(table)
            yield from _ON_DEMAND[table].splitlines()
        for table, n in _wide(terms):
            xs = [f"{OWN}x{i}" for i in range(n)]
            if f"Op{n}" not in self._tables:
                self._tables |= {f"Op{n}", f"cost{n}"}
                values = " ".join([f"(Value {x})" for x in xs])
                fields = {"sorts": "Val " * n, "numbers": "i64 " * n, "xs": " ".join(xs)}
                yield from _WIDE.format(n=n, values=values, **fields).splitlines()
            if table not in self._tables:
                self._tables.add(table)
                yield f"(constructor {table} (String {'Val ' * n}String Type) {OWN}Key)"

    def forget(self) -> None:
        """The answers are gone, with the scope that they were given in."""
        self._seen.clear()

    def answer(self, ruleset: str, facts: Facts, run: Callable[[str], list[Any]]) -> None:
        """Give a ruleset's rules what they need of Python."""
        while self._questions[ruleset]:
            run(f"(run-schedule (run {_asking(ruleset)}))")
            sizes, commands = dict(run("(print-size)")[0].sizes), list[str]()
            for question in self._questions[ruleset]:
                size, seen = sizes[question.asked], self._seen[question.asked]
                if size > len(seen):
                    (table,) = run(f"(print-function {question.asked} {size})")
                    commands += question.answers(table, seen, facts)
            for command in commands:
                run(command)
            if not commands:
                break


def reach(file: RuleFile, form: Form, tables: set[str]) -> Iterator[tuple[set[int], bool, _Places]]:
    """The numbers of operands that a rule matches, whether it picks results, and its ops' names."""
    if not (_is_short(file, form, tables) or _wide(term_of(file, form))):
        return
    locate = locator(file, form)
    for rule in rules_of(file, form):
        read = read_value_rule(rule, tables, locate)
        every = [*read.matched, *read.built]
        ops = [each for each in every if isinstance(each, Op) and each.spelled is None]
        yield (
            {len(each.operands) for each in read.matched if isinstance(each, Op)},
            any(isinstance(each, Result) for each in every),
            {name: locate(name) for name in map(text_of, [op.name for op in ops]) if name},
        )


def _command(rule: Rule, number: int, ruleset: str) -> Call:
    """One of the rules of a form, as egglog takes it."""
    name = quoted(f"{rule.name} {OWN}{number}" if number else rule.name)
    options = (*rule.options, *(":ruleset", ruleset) * bool(ruleset), ":name", name)
    return *_with_canonical_attributes(("rule", rule.conditions, rule.actions)), *options


def _is_short(file: RuleFile, form: Form, tables: set[str]) -> bool:
    used = {head(call) for call in calls(term_of(file, form))} - tables
    is_called = any(is_named_op(name) or name in CALLED for name in used)
    return form.head in RULE_HEADS and (is_called or not {"[", "..."}.isdisjoint(form.atoms))


def _wide(term: Term) -> list[tuple[str, int]]:
    """The tables that a term names for more operands than the schema has, with their number."""
    found = [_NODE_TABLE.fullmatch(head(call)) for call in calls(term)]
    return [(each[0], int(each[2])) for each in found if each and int(each[2]) > MOST_OPERANDS]


def _asking(ruleset: str) -> str:
    return f"{OWN}ask-{ruleset}"


def _with_canonical_attributes(term: Call) -> Call:
    """Nodes hold no attribute that has its default, so a rule's text must not either."""
    name = text_of(term[1]) if _NODE_TABLE.fullmatch(head(term)) and term[1:] else None
    parts: list[Term] = []
    for previous, part in zip(("", *term), term, strict=False):
        if isinstance(part, tuple):
            part = _with_canonical_attributes(part)
        elif part.startswith('"{') and previous != ":name":
            part = quoted(canonical(name, text_of(part) or ""))
        parts.append(part)
    return tuple(parts)
