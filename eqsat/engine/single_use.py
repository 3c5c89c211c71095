"""A database for one program, which compiles only the rules that could match in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import cast

from eqsat.engine.database import Database, Progress, Snapshot
from eqsat.engine.facts import Facts
from eqsat.engine.native import bindings
from eqsat.engine.rulefiles import RULE_HEADS, TOKEN, Form, RuleFile

_TABLE_HEADS = ("relation", "function", "constructor")
_Pending = tuple[RuleFile, Form, str]


class _EmptyTable:
    """Stands in a snapshot for a table that was never declared."""

    rows = input_sorts = ()
    output_sort = ""


class SingleUseDatabase(Database):
    """On a small program most of the time goes into compiling, and many rules never match.

    A rule cannot match while a table in its query is empty. So it is compiled only when its
    ruleset runs, and then only if those tables have rows, or get them from another such rule.
    A table is declared when something first names it.
    """

    def __init__(self, files: Sequence[RuleFile], disabled: frozenset[str]) -> None:
        self._waiting: defaultdict[str, list[_Pending]] = defaultdict(list)
        self._undeclared: dict[str, _Pending] = {}
        super().__init__(files, disabled)

    def declare(self, file: RuleFile, form: Form, label: str) -> None:
        if form.head in RULE_HEADS:
            self._waiting[form.ruleset].append((file, form, label))
        elif form.head in _TABLE_HEADS:
            self._undeclared[form.name] = file, form, label
        else:
            self._declare_tables(TOKEN.findall(file.text, form.start, form.end))
            super().declare(file, form, label)

    def load(self, facts: Facts) -> None:
        self._declare_tables(facts.names())
        super().load(facts)

    def run(self, ruleset: str, iterations: int) -> Progress:
        rules = self._waiting[ruleset]
        empty = {table for table, rows in self.sizes().items() if not rows} | {*self._undeclared}
        tokens = [TOKEN.findall(file.text, form.start, form.end) for file, form, _ in rules]
        idle = {index: _query(each) for index, each in enumerate(tokens)}
        while ready := [index for index, query in idle.items() if empty.isdisjoint(query)]:
            for index in ready:
                empty.difference_update(tokens[index])
                del idle[index]
        for index, rule in enumerate(rules):
            if index not in idle:
                self._declare_tables(tokens[index])
                super().declare(*rule)
        self._waiting[ruleset] = [rules[index] for index in idle]
        return super().run(ruleset, iterations)

    def snapshot(self) -> Snapshot:
        snapshot = super().snapshot()
        empty = cast("bindings.FrozenFunction", _EmptyTable())
        snapshot.tables = dict.fromkeys(self._undeclared, empty) | snapshot.tables
        return snapshot

    def _declare_tables(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._undeclared:
                super().declare(*self._undeclared.pop(name))


def _query(tokens: list[str]) -> list[str]:
    """The tokens of a rule's query, or of a rewrite's left side. A birewrite has two, so none."""
    depth = 0
    for index, token in enumerate(tokens if tokens[1] != "birewrite" else ()):
        depth += (token == "(") - (token == ")")
        if token == ")" and depth == 1:
            return tokens[:index]
    return []
