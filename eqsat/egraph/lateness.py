"""Finding a user's rule that fills a table after the rules that read it have run."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from eqsat.egraph.rulefiles import Form, RuleFile
from eqsat.egraph.saturation import Stage
from eqsat.egraph.tables import tables_in, written_by
from eqsat.ir.diagnostics import Diagnostic


class Late(NamedTuple):
    rule: str
    remark: str
    warning: Diagnostic


def late_rules(
    files: Sequence[RuleFile],
    disabled: frozenset[str],
    stages: Sequence[Stage],
    changes: Iterable[tuple[str, int]],
) -> list[Late]:
    """`changes` has the name of each rule that added a row, with the number of the stage."""
    if not (latest := dict(sorted(changes))):
        return []
    last = {name: number for number, stage in enumerate(stages) for name in stage.rulesets}
    rules = [(f, r) for f in files for r in f.rules if r.ruleset in last and r.name not in disabled]
    # A list is read when the output is written, whatever rules may have looked at it.
    tables = {
        t.name for t in tables_in(files) if t.kind != "constructor" and "List" not in t.columns
    }
    # A table that built-in rules go on filling is meant to be read before it is complete.
    filled: dict[str, int] = {}
    for file, rule in rules:
        for table in () if file.is_users else written_by(file, rule):
            filled[table] = max(filled.get(table, -1), last[rule.ruleset])
    found = []
    for file, rule in rules:
        now = latest.get(rule.name, -1) if file.is_users else -1
        for table in filter(tables.__contains__, written_by(file, rule) if now >= 0 else ()):
            readers = [
                reader
                for other, reader in rules
                if table in reader.query
                and last[reader.ruleset] < now + _needs_false(other, reader, table)
                and filled.get(table, -1) < now
            ]
            if readers:
                found.append(_late(file, rule, table, min(readers, key=lambda r: last[r.ruleset])))
                break
    return found


def _needs_false(file: RuleFile, reader: Form, table: str) -> bool:
    """Such a built-in rule acts on a default before a user's in the same ruleset can change it."""
    text = "" if file.is_users else file.text[reader.start : reader.end]
    return re.search(rf"\(= false \({re.escape(table)}\s", text) is not None


def _late(file: RuleFile, rule: Form, table: str, reader: Form) -> Late:
    remark = (
        f"the table '{table}' was read before the rule ran, by '{reader.name}' in the ruleset "
        f"'{reader.ruleset}'"
    )
    help = (
        f"rest it on tables that are filled before '{reader.ruleset}'"
        + ", and drop its :ruleset" * bool(rule.ruleset)
        + "; `eqsat rules tables` says when each is"
    )
    message = f"the rule '{rule.name}' runs too late: {remark}"
    warning = Diagnostic(file.locate(rule.start), message, "warning", help=help)
    return Late(rule.name, f"too late: {remark}", warning)
