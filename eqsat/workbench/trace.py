"""Rules that note what they build, and reading those notes back.

A note must name one node and not its class, so each constructor `C` of statements or of values gets
a second, `%C`, with the same fields, whose terms are never united. These are the nodes' keys.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

from eqsat.egraph.database import Snapshot
from eqsat.egraph.forms import Rule, calls, head, rewritten, rules_of, term_of
from eqsat.egraph.rulefiles import OWN, Form, RuleFile, RuleOptions, all_files, user_files
from eqsat.egraph.sexpressions import Call, Term, quoted
from eqsat.egraph.value_expansion import NODE_OF
from eqsat.egraph.value_rules import read_value_rule
from eqsat.egraph.views import SCHEMAS, declared, names_in

_KEY, _MADE, _REPLACED, _SPELLED = (OWN + name for name in ("Key", "made", "replaced", "spelled"))
_NOTES: list[Term] = [
    ("sort", _KEY),
    ("relation", _MADE, ("String", _KEY)),
    ("relation", _REPLACED, ("String", _KEY)),
    ("relation", _SPELLED, (_KEY, _KEY)),
]
_FIRST_FILES = [f"{names[0]}.egg" for names in SCHEMAS.values()]
_IS_AN_OP = re.compile(r"Op[0-4]?|RegionOp|Integers|Source|Edited|On")
"""Any other constructor of these sorts is a shorthand, or holds ops."""


def node_constructors(options: RuleOptions) -> set[str]:
    """The names that stand for a statement, a region or a value wherever they are declared."""
    nodes, others = set(), set()
    for file in all_files(options):
        forms = [term_of(file, form) for form in file.forms if form.head == "constructor"]
        own = {str(form[1]) for form in forms if form[3] in ("Stmts", "Regs", "Val", "Placed")}
        nodes |= own
        others |= names_in(file).declared.keys() - own
    return nodes - others


class Tracer:
    """An `edit` for `RuleOptions`."""

    def __init__(self, options: RuleOptions) -> None:
        self._nodes = node_constructors(options)
        self._tables = declared(user_files(options))
        self._edited: dict[tuple[str, bool], RuleFile] = {}

    def __call__(self, file: RuleFile) -> RuleFile:
        key = file.path, file.is_users
        if key not in self._edited:
            self._edited[key] = rewritten(file, lambda form: self._change(file, form))
        return self._edited[key]

    def _change(self, file: RuleFile, form: Form) -> list[Term] | None:
        term = term_of(file, form)
        terms: list[Term] = [term]
        if form.head == "constructor" and form.name in self._nodes:
            terms.append(("constructor", OWN + form.name, term[2], _KEY))
        elif form.ruleset != "load" and (rules := rules_of(file, form)):
            noted = [rule._replace(actions=(*rule.actions, *self._notes(rule))) for rule in rules]
            if noted != rules and (file.is_users or len(rules) == 1):
                terms = [rule.term for rule in noted]
        is_first = not file.is_users and os.path.basename(file.path) in _FIRST_FILES
        if is_first and form == file.forms[0]:
            terms = _NOTES + terms
        return None if terms == [term] else terms

    def _notes(self, rule: Rule) -> Iterator[Term]:
        name = quoted(rule.name)
        if rule.names_ops(self._tables):
            read = read_value_rule(rule, self._tables)
            equal = {side for pair in read.equal for side in pair}
            ops = [each for each in read.matched if each.value in equal]
            yield from ((_REPLACED, name, (NODE_OF, each.value)) for each in ops)
            yield from ((_MADE, name, (NODE_OF, each.value)) for each in read.built)
            return
        matched: dict[Term, Term] = {
            side: other
            for fact in rule.conditions
            if head(fact) == "="
            for side, other in ((fact[1], fact[2]), (fact[2], fact[1]))
            if isinstance(side, str) and head(other) in self._nodes
        }
        sides = [side for each in rule.actions if head(each) == "union" for side in each[1:]]
        old = [
            matched.get(side, side) for side in sides if side in matched or head(side) == "Source"
        ]
        building = tuple([each for each in rule.actions if head(each) not in ("subsume", "delete")])
        built = [call for call in calls(building) if head(call) in self._nodes]
        for side in sides:
            if head(side) == "Source":
                built.remove(tuple(side))
        yield from ((_REPLACED, name, _key(term)) for term in old if head(term) in self._nodes)
        shorthands = [term for term in old if not _IS_AN_OP.fullmatch(head(term))]
        for term in built:
            yield _MADE, name, _key(term)
            yield from ((_SPELLED, _key(shorthand), _key(term)) for shorthand in shorthands)


def _key(term: Term) -> Call:
    return OWN + head(term), *term[1:]


class Notes:
    """What traced rules did. A node is given as its constructor and then its fields."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._keys = {
            (name[1:], *row.inputs): row.output
            for name, table in snapshot.tables.items()
            if table.output_sort == _KEY
            for row in table.rows
        }
        self._notes: defaultdict[tuple[str, Hashable], list[Any]] = defaultdict(list)
        for table in (_MADE, _REPLACED, _SPELLED):
            for item, key, _ in snapshot.rows(table):
                self._notes[table, key].append(item)

    def makers(self, node: tuple[Hashable, ...]) -> tuple[str, ...]:
        """The rules that built a node, after those that built the shorthands it spells out."""
        keys: list[Hashable] = [self._keys.get(node)]
        for key in keys:
            keys += [each for each in self._notes[_SPELLED, key] if each not in keys]
        names = [name for key in reversed(keys) for name in sorted(self._notes[_MADE, key])]
        return tuple(dict.fromkeys(names))

    def replacers(self, node: tuple[Hashable, ...]) -> tuple[str, ...]:
        """The rules that matched a node and made it equal to something else."""
        return tuple(sorted(self._notes[_REPLACED, self._keys.get(node)]))
