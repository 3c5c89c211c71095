"""Putting the definitions of a file's own relations and shorthands into the rules that use them.

A relation holds only if a fact or a rule has put the row there. So a rule with such a condition
becomes one rule for each way to fill the table, as in Prolog, and all of those must be true.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count, islice

from eqsat.egraph.forms import (
    ROOT,
    Rule,
    calls,
    head,
    is_variable,
    replaced,
    rules_of,
    term_of,
    variables,
)
from eqsat.egraph.rulefiles import OWN, RuleFile
from eqsat.egraph.sexpressions import Call, Term, text_of
from eqsat.egraph.views import declared
from eqsat.ir.diagnostics import Location
from eqsat.ops.table import OpInfo, OpTable

TRAITS = ("elementwise", "total")
"""Tables that the op table fills. They mean what rules/values/algebra.egg says."""

_FACTS = ("type-of", "scalar", "static", "splat")
_DEEPEST = 6
_MOST_WAYS = 400
Bindings = dict[str, Term]


class Definitions:
    """What some files say of the tables that they declare."""

    def __init__(self, files: Sequence[RuleFile], disabled: Collection[str]) -> None:
        terms = [(file, form, term_of(file, form)) for file in files for form in file.forms]
        self._globals: Bindings = {}
        self._relations = {form.name for _, form, _ in terms if form.head == "relation"}
        self._variants = {head(each) for _, f, t in terms if f.head == "datatype" for each in t[2:]}
        self.shorthands = {
            form.name
            for _, form, term in terms
            if form.head == "constructor" and "Val" in term[3:4]
        }
        self.rules: list[Rule] = []
        """Those of the files, and one without conditions for each fact."""
        for file, form, term in terms:
            if form.head == "let":
                self._globals[form.name] = self._with_globals(term[2])
            elif form.head in (*self._relations, "union", "set", *_FACTS):
                place = file.locate(form.start)
                self.rules.append(Rule(f"{place.file}:{place.line}", place, (), (term,), ()))
            elif form.name not in disabled:
                self.rules += rules_of(file, form)
        self.rules = [self._without_names(rule) for rule in self.rules]
        self._ways: defaultdict[str, list[tuple[Call, Call]]] = defaultdict(list)
        self._spellings: list[tuple[Term, Term]] = []
        self.defining: set[Rule] = set()
        """The rewrites that say what a shorthand stands for."""
        for rule in self.rules:
            self._note(rule)
        self.declared = frozenset(declared(files))
        self.own = self.declared | self.filled().intersection(_FACTS)
        """The tables whose rows have no fixed meaning."""

    def laws(self, file: RuleFile, reading: Collection[str] | None = None) -> list[list[Rule]]:
        """The rules of a file that make values equal, or those of them that read these tables.

        All that one form stands for, such as the two directions of a birewrite, are one law.
        """
        found: dict[Location, list[Rule]] = {}
        for rule in self.rules:
            tables = {head(each) for each in rule.conditions}.intersection(self._ways) - {*TRAITS}
            is_wanted = reading is None or not tables.isdisjoint(reading)
            is_law = any(head(each) == "union" for each in rule.actions)
            if rule.location.file == file.path and is_law and is_wanted:
                found.setdefault(rule.location, []).append(rule)
        return list(found.values())

    def trait_laws(self, file: RuleFile, ops: OpTable) -> Iterator[list[Rule]]:
        """What a fact such as `(total "tf.Div")` claims of a known op, beyond the op table."""
        for rule in self.rules:
            match rule.actions:
                case [(str(trait), name)] if trait in TRAITS and rule.location.file == file.path:
                    info = ops[text_of(name) or ""]
                    letters = info.signature.partition(">")[0].rstrip("*")
                    if letters and not has_trait(info, trait):
                        yield [
                            _trait_law(rule, trait, name, at, len(letters))
                            for at in range(len(letters))
                        ]

    def _with_globals(self, term: Term) -> Term:
        if isinstance(term, str):
            return self._globals.get(term, term)
        return (*term[: bool(head(term))], *map(self._with_globals, term[bool(head(term)) :]))

    def _without_names(self, rule: Rule) -> Rule:
        conditions, actions = (tuple(map(self._with_globals, x)) for x in rule[2:4])
        return rule._replace(conditions=conditions, actions=actions)

    def _note(self, rule: Rule) -> None:
        named = {each[1] for each in rule.actions if head(each) == "let"}
        for action in calls(rule.actions):
            if head(action) in ("union", "set"):
                # Terms of a datatype that are made equal can no longer be told apart by their form.
                self._variants -= {head(side) for side in action[1:]} - {""}
            if head(action) in self._relations:
                is_plain = all(map(self._is_form, action[1:]))
                if not is_plain or named & variables(action):
                    self._relations.remove(head(action))
                self._ways[head(action)].append((action, rule.conditions))
        match rule.conditions, rule.actions:
            case [("=", root, left)], [("union", same, right)] if root == same:
                is_form = all(map(self._is_form, left[1:]))
                is_new = not any(self._overlap(left, old) for old, _ in self._spellings)
                is_closed = not any(head(each) in self.shorthands for each in calls(right))
                if head(left) in self.shorthands and is_form and is_new and is_closed:
                    self._spellings.append((left, right))
                    self.defining.add(rule)

    def _is_form(self, term: Term) -> bool:
        """Whether two such terms are equal only if they are spelled alike."""
        return all(head(each) in self._variants for each in calls(term))

    def _overlap(self, new: Term, old: Term) -> bool:
        pairs = zip(self._renamed(new, 0)[1:], old[1:], strict=False)
        return head(new) == head(old) and all(self._unify(x, y, {}) for x, y in pairs)

    def filled(self, paths: Collection[str] | None = None) -> set[str]:
        """The tables to which the files add rows, or those with these paths do."""
        rules = [rule for rule in self.rules if paths is None or rule.location.file in paths]
        actions = [each for rule in rules for each in rule.actions]
        return {head(each[1] if head(each) == "set" else each) for each in actions}

    def unfolded(self, rule: Rule) -> list[Rule]:
        """Rules that fire, between them, wherever this one does."""
        self._copies = count(1)
        goals = [(each, 0) for each in rule.conditions]
        found = list(islice(self._solve(goals, (), {}), _MOST_WAYS + 1))
        if len(found) > _MOST_WAYS:
            found = [(rule.conditions, {})]
        return list(
            dict.fromkeys(
                rule._replace(
                    conditions=tuple([self._spelled(resolved(x, known)) for x in conditions]),
                    actions=tuple([self._spelled(resolved(x, known)) for x in rule.actions]),
                )
                for conditions, known in found
            )
        )

    def _solve(
        self, goals: Sequence[tuple[Term, int]], kept: Call, known: Bindings
    ) -> Iterator[tuple[Call, Bindings]]:
        if not goals:
            yield kept, known
            return
        (goal, depth), rest = goals[0], goals[1:]
        name = head(goal)
        if name == "=" and len(goal) == 3:
            if found := self._unify(goal[1], goal[2], known):
                yield from self._solve(rest, (*kept, *found[1]), found[0])
        elif name in self._relations and name not in TRAITS and depth < _DEEPEST:
            for way in self._ways[name]:
                copy = next(self._copies)
                row, conditions = (self._renamed(each, copy) for each in way)
                pairs = [("=", x, y) for x, y in zip(row[1:], goal[1:], strict=True)]
                more = [(each, depth + 1) for each in (*pairs, *conditions)]
                yield from self._solve([*more, *rest], kept, known)
        else:
            yield from self._solve(rest, (*kept, goal), known)

    @staticmethod
    def _renamed(term: Term, copy: int) -> Term:
        return replaced(term, lambda name: f"{OWN}{copy}/{name}")

    def _unify(self, x: Term, y: Term, known: Bindings) -> tuple[Bindings, Call] | None:
        """The bindings that make the two equal, and the equations left. None at a clash."""
        x, y = resolved(x, known), resolved(y, known)
        if x == y and isinstance(x, str):
            return known, ()
        for name, other in ((x, y), (y, x)):
            is_form = self._is_form(other)
            is_free = isinstance(name, str) and is_variable(name) and name not in variables(other)
            if is_free and is_form and (head(other) or is_variable(other) or other[0] == '"'):
                return known | {str(name): other}, ()
        if x[:1] == y[:1] == '"':
            return None
        if not {head(x), head(y)} <= self._variants:
            return known, (("=", x, y),)
        left: Call = ()
        for pair in zip(x[1:], y[1:], strict=False) if head(x) == head(y) else ():
            if (found := self._unify(*pair, known)) is None:
                return None
            known, left = found[0], (*left, *found[1])
        return (known, left) if head(x) == head(y) else None

    def _spelled(self, term: Term) -> Term:
        if isinstance(term, str):
            return term
        term = tuple(map(self._spelled, term))
        for left, right in self._spellings if head(term) in self.shorthands else ():
            values: Bindings = {}
            if _is_instance(term, left, values):
                return replaced(right, lambda name: values.get(name, name))  # noqa: B023
        return term


def has_trait(info: OpInfo, trait: str) -> bool:
    return info.is_elementwise and (trait != "total" or info.fails == "never")


def _trait_law(fact: Rule, trait: str, name: Term, hole: int, count: int) -> Rule:
    """Beside scalars, a total op commutes with a slice, and an elementwise one with a tile."""
    scalars = [f"k{at}" for at in range(count - 1)]

    def mapped(x: Term) -> Term:
        return ("apply", name, *scalars[:hole], x, *scalars[hole:])

    def picked(x: Term) -> Term:
        return ("tf.Slice", x, "begin", "size") if trait == "total" else ("tf.Tile", x, "times")

    conditions = [
        ("=", ROOT, picked(mapped("x"))),
        ("static", "x"),
        *[("scalar", k) for k in scalars],
    ]
    return fact._replace(conditions=(*conditions,), actions=(("union", ROOT, mapped(picked("x"))),))


def _is_instance(term: Term, pattern: Term, values: Bindings) -> bool:
    if isinstance(pattern, str):
        return term == (values.setdefault(pattern, term) if is_variable(pattern) else pattern)
    is_alike = (head(term), len(term)) == (head(pattern), len(pattern))
    return is_alike and all(
        _is_instance(*pair, values) for pair in zip(term[1:], pattern[1:], strict=True)
    )


def resolved(term: Term, known: Bindings) -> Term:
    return replaced(term, lambda name: resolved(known[name], known) if name in known else name)
