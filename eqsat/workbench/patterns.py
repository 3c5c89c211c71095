"""What a program must hold for a rule to match: its ops, their operands and its guards.

A condition on a derived table is traced back, as Prolog would, through a random fact or rule that
fills the table.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random

from eqsat.egraph.forms import Rule, calls, head, is_variable, replaced, rules_in, term_of
from eqsat.egraph.rulefiles import RuleFile
from eqsat.egraph.sexpressions import Call, Term, quoted, text_of
from eqsat.egraph.value_functions import VALUE
from eqsat.egraph.value_rules import Definition, Integers, Op, ValueRule, read_value_rule
from eqsat.egraph.views import View, declared
from eqsat.ir.diagnostics import EqsatError

_DEEPEST_DERIVATION = 5


@dataclass
class Pattern:
    definitions: dict[Term, list[Definition]] = field(default_factory=dict)
    """What each variable for a value must be. One without any may be an argument."""
    guards: list[Term] = field(default_factory=list)
    own: Collection[str] = ()
    """The tables of the rule files."""
    constants: set[Term] = field(default_factory=set)
    """The values whose integers the rule reads."""
    built: Collection[Term] = ()
    """The values that the rule makes."""
    numbers: list[int] = field(default_factory=list)
    """The integers that the guards mention, which may be sizes that they look for."""
    open: set[Term] = field(default_factory=set)
    """In the statement view, the ops that may have more operands than are named."""
    sites: set[Term] = field(default_factory=set)
    """Likewise, those that need no result."""


class Derivations:
    """The facts and rules of some files, by the tables that they fill."""

    def __init__(self, files: Sequence[RuleFile], view: View) -> None:
        self._ways: defaultdict[str, list[tuple[Call, Call]]] = defaultdict(list)
        self._view = view
        tables = self.tables = declared(files)
        facts = [
            term_of(file, form) for file in files for form in file.forms if form.head in tables
        ]
        sources: list[tuple[Call, Call]] = [((), fact) for fact in facts]
        sources += [(rule.conditions, rule.actions) for rule in rules_in(files)]
        for conditions, actions in sources:
            for call in calls(actions):
                if head(call) in tables:
                    self._ways[head(call)].append((call, conditions))

    def pattern(self, rule: Rule, random: Random) -> Pattern | None:
        """None if the ways that were picked do not fit together."""
        solver = _Solver(self._ways, self.tables, random)
        if not all(solver.solve(condition, 0) for condition in rule.conditions):
            return None
        goals = tuple([solver.resolved(goal) for goal in solver.goals])
        if self._view != "value":
            return _of_statements([goal for goal in goals if isinstance(goal, tuple)])
        actions = tuple([solver.resolved(action) for action in rule.actions])
        try:
            read = read_value_rule(rule._replace(conditions=goals, actions=actions), self.tables)
        except EqsatError:
            return None
        return _of_values(read, self.tables)


class _Solver:
    def __init__(
        self, ways: dict[str, list[tuple[Call, Call]]], tables: set[str], random: Random
    ) -> None:
        self.goals: list[Term] = []
        self._ways = ways
        self._tables = tables
        self._random = random
        self._bindings: dict[str, Term] = {}
        self._copies = count()

    def resolved(self, term: Term) -> Term:
        bindings = self._bindings
        return replaced(term, lambda v: self.resolved(bindings[v]) if v in bindings else v)

    def solve(self, goal: Term, depth: int) -> bool:
        self.goals.append(goal)
        if head(goal) != "=":
            return self._derive(goal, depth)
        left, right = goal[1], goal[2]
        if all(head(call) in self._tables for call in calls(((), left, right))):
            self._unify(left, right)
        return self._derive(left, depth) and self._derive(right, depth)

    def _derive(self, goal: Term, depth: int) -> bool:
        ways = self._ways.get(head(goal))
        if not ways:
            return True
        if depth < _DEEPEST_DERIVATION:
            for way in self._random.sample(ways, len(ways)):
                conclusion, conditions = self._renamed(way)
                before = dict(self._bindings)
                if self._unify(goal, conclusion):
                    return all(self.solve(each, depth + 1) for each in conditions)
                self._bindings = before
        return False

    def _renamed(self, way: tuple[Call, Call]) -> Call:
        copy = next(self._copies)
        return tuple([replaced(part, lambda name: f"{name}/{copy}") for part in way])

    def _unify(self, left: Term, right: Term) -> bool:
        left, right = self.resolved(left), self.resolved(right)
        if left == right:
            return True
        for variable, other in ((left, right), (right, left)):
            if isinstance(variable, str) and is_variable(variable):
                if not any(variable in call for call in calls(other)):
                    self._bindings[variable] = other
                return True
        if isinstance(left, str) or isinstance(right, str):
            return isinstance(left, tuple) or isinstance(right, tuple)
        is_alike = (head(left), len(left)) == (head(right), len(right))
        return is_alike and all(map(self._unify, left[1:], right[1:]))


def integer(term: Term) -> int | None:
    return int(term) if isinstance(term, str) and re.fullmatch(r"-?\d{1,18}", term) else None


def _of_values(rule: ValueRule, own: Collection[str]) -> Pattern:
    pattern = Pattern(guards=list(rule.guards), own=own, built={each.value for each in rule.built})
    for definition in rule.matched:
        pattern.definitions.setdefault(definition.value, []).append(definition)
    for guard in rule.guards:
        if head(guard) == "=" and all(rule.sorts.get(str(side)) == VALUE for side in guard[1:]):
            both = [each for side in guard[1:] for each in pattern.definitions.get(side, ())]
            pattern.definitions |= dict.fromkeys(guard[1:] if both else (), both)
    terms: list[Term] = [*rule.guards, *rule.actions]
    for each in (*rule.matched, *rule.built):
        if isinstance(each, Op):
            terms += [term for _, term in each.attributes.values()]
        terms += [each.items] if isinstance(each, Integers) else []
    pattern.constants = {call[1] for call in calls(((), *terms)) if call[0] in ("int", "ints")}
    numbers = (integer(atom) for call in calls(((), *rule.guards)) for atom in call)
    pattern.numbers = [number for number in numbers if number and 4 < number < 5000]
    return pattern


def _word(term: Term) -> str:
    """A string for a variable, which another variable does not get."""
    return re.sub(r"\W", "_", str(term))


def _of_statements(goals: list[Call]) -> Pattern:
    """The ops that the flat facts of the statement view describe."""
    pattern = Pattern()
    names: dict[Term, Term] = {}
    arities: dict[Term, int | None] = {}
    values: dict[Term, Term] = {}
    operands: defaultdict[Term, dict[int, Term]] = defaultdict(dict)
    attributes: defaultdict[Term, dict[str, tuple[str, Term]]] = defaultdict(dict)
    for goal in goals:
        match goal:
            case ("op", site, name, _):
                names[site] = name
            case ("arity", site, number, _, _):
                arities[site] = integer(number)
            case ("operand", site, index, value):
                operands[site][min(max(integer(index) or 0, 0), 8)] = value
            case ("result", site, _, value):
                values[site] = value
            case ("value-type", value, type):
                pattern.guards.append(("=", ("type-of", value), ("Opaque", type)))
            case ("attribute" | "string-attribute" | "integer-attribute" as table, site, key, text):
                literal = text_of(text)
                spelling = {
                    "attribute": literal or "true",
                    "string-attribute": f'"{_word(text) if literal is None else literal}"',
                    "integer-attribute": f"{integer(text) or 0} : i64",
                }[table]
                attributes[site][text_of(key) or "key"] = "text", quoted(spelling)
    for site in dict.fromkeys([*names, *arities, *operands, *values, *attributes]):
        value, arity = str(values.get(site, site)), arities.get(site)
        length = max(operands[site], default=-1) + 1 if arity is None else min(arity, 64)
        listed = tuple([operands[site].get(at, f"{site}/{at}") for at in range(length)])
        name = names.get(site, f"{site}/name")
        pattern.definitions[value] = [Op(value, name, listed, attributes[site], f"{site}/rest")]
        pattern.open |= {value} if arity is None else set()
        pattern.sites |= set() if site in values else {value}
    return pattern
