"""What a program must hold for a rule to match: its ops, their operands and their types.

A condition on a derived table is traced back, as Prolog would, through a random fact or rule that
fills the table. Conditions on primitives are ignored, and left to chance.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random

from eqsat.egraph.forms import Rule, calls, head, is_variable, replaced, rules_in, term_of
from eqsat.egraph.rulefiles import RuleFile
from eqsat.egraph.sexpressions import Call, Term, text_of
from eqsat.egraph.views import declared

_DEEPEST_DERIVATION = 5
_NODE = re.compile("Op[0-4]")


@dataclass
class OpPattern:
    name: Term
    operands: dict[int, Term] = field(default_factory=dict)
    arity: int | None = None
    attributes: Term = "_"
    """In the value view, the whole dictionary."""
    entries: dict[str, str] = field(default_factory=dict)
    """In the statement view, single attributes."""
    needs_result: bool = True


@dataclass
class Pattern:
    """A value is known by its term, with all that is known of its variables put in."""

    ops: dict[Term, OpPattern] = field(default_factory=dict)
    types: dict[Term, Term] = field(default_factory=dict)
    scalars: set[Term] = field(default_factory=set)
    splats: dict[Term, Term] = field(default_factory=dict)
    numbers: list[int] = field(default_factory=list)
    """The integers that the rule mentions, which may be sizes that it looks for."""


class Derivations:
    """The facts and rules of some files, by the tables that they fill."""

    def __init__(self, files: Sequence[RuleFile]) -> None:
        self._ways: defaultdict[str, list[tuple[Call, Call]]] = defaultdict(list)
        tables = declared(files)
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
        solver = _Solver(self._ways, random)
        if not all(solver.solve(condition, 0) for condition in rule.conditions):
            return None
        return _pattern(tuple([solver.resolved(goal) for goal in solver.goals]))


class _Solver:
    def __init__(self, ways: dict[str, list[tuple[Call, Call]]], random: Random) -> None:
        self.goals: list[Term] = []
        self._ways = ways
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
        if not any(head(side) == "type-of" for side in goal[1:]):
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


def _pattern(goals: Call) -> Pattern:
    pattern = Pattern()
    for call in calls(goals):
        name = head(call)
        pattern.numbers += [n for n in map(integer, call) if n is not None and 4 < n < 5000]
        if _NODE.fullmatch(name):
            _, op, *operands, attributes, pattern.types[call] = call
            pattern.ops[call] = OpPattern(op, dict(enumerate(operands)), len(operands), attributes)
        elif name == "scalar":
            pattern.scalars.add(call[1])
        elif name == "splat":
            pattern.splats[call[1]] = call[2]
        elif name == "value-type":
            pattern.types[call[1]] = ("Opaque", call[2])
    for goal in (goal for goal in goals if head(goal) == "="):
        for side, other in ((goal[1], goal[2]), (goal[2], goal[1])):
            if head(side) == "type-of" and head(other) in ("Tensor", "Opaque"):
                pattern.types[side[1]] = other
    _add_sites(pattern, [goal for goal in goals if isinstance(goal, tuple)])
    return pattern


def _add_sites(pattern: Pattern, goals: list[Call]) -> None:
    """The ops that the flat facts of the statement view describe."""
    sites: defaultdict[Term, OpPattern] = defaultdict(lambda: OpPattern("_", needs_result=False))
    values: dict[Term, Term] = {}
    for goal in goals:
        match goal:
            case ("op", site, name, _):
                sites[site].name = name
            case ("arity", site, operands, _, _):
                sites[site].arity = integer(operands)
            case ("operand", site, index, value):
                sites[site].operands[min(max(integer(index) or 0, 0), 8)] = value
            case ("result", site, _, value):
                sites[site].needs_result = True
                values[site] = value
            case ("attribute" | "string-attribute" | "integer-attribute" as table, site, key, text):
                literal = text_of(text)
                sites[site].entries[text_of(key) or "key"] = {
                    "attribute": literal or "true",
                    "string-attribute": f'"{"a" if literal is None else literal}"',
                    "integer-attribute": f"{integer(text) or 0} : i64",
                }[table]
    pattern.ops.update({values.get(site, site): op for site, op in sites.items()})
