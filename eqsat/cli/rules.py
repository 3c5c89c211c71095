"""`eqsat rules` and its actions."""

from __future__ import annotations

import argparse
import os
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from eqsat.cli import numbers
from eqsat.cli import options as shared
from eqsat.egraph.rulefiles import all_files, user_files
from eqsat.files import write_text
from eqsat.ir.diagnostics import Location, error_at
from eqsat.report.markup import counted
from eqsat.workbench.statistics import as_json

if TYPE_CHECKING:
    from eqsat.proof.verdicts import Refutation
    from eqsat.workbench.trials import Counterexample

_REFUTED, _UNDECIDED = 1, 3
_OUT = "also write each counterexample into this folder"
_ACTIONS = {
    "list": "Print the name, place and law of each built-in rule, or of those in FILE.",
    "lint": "Report mistakes in rule files, and patterns that are slow or can never match.",
    "test": "Make each rule fire on generated programs, and look for a counterexample.",
    "prove": "Prove or refute each value rule in FILE, or each built-in one, with z3.",
    "tables": "Print the tables of the last pass that is named, and their rows for a program.",
}


def main(arguments: list[str]) -> int:
    listing = "".join([f"\n  {name:<6}  {summary}" for name, summary in _ACTIONS.items()])
    chooser = shared.Parser("rules", f"Tools for rule files.\n{listing}")
    chooser.add_argument("action", choices=_ACTIONS)
    action = chooser.parse_args(arguments[:1]).action
    parser = shared.Parser(f"rules {action}", _ACTIONS[action], action in ("test", "tables"))
    if action == "tables":
        from eqsat.cli import tables

        return tables.run(parser, arguments[1:])
    parser.add_argument("files", nargs="+" if action in ("lint", "test") else "*", metavar="FILE")
    run = {"list": _list, "lint": _lint, "test": _test, "prove": _prove}[action]
    return run(parser, arguments[1:])


def _with_files(options: argparse.Namespace) -> argparse.Namespace:
    options.rules += options.files
    return options


def _list(parser: shared.Parser, arguments: list[str]) -> int:
    from eqsat.workbench.catalogue import entries

    parser.add_argument("--json", action="store_true", help="write JSON")
    shared.add_rule_options(parser, None)
    options = _with_files(parser.parse(arguments))
    rules = shared.settings_from(parser, options).rules
    found = entries(user_files(rules) if options.files else all_files(rules))
    found = [entry for entry in found if entry.name not in rules.disabled]
    if options.json:
        records = [
            {"name": n, "file": at.file, "line": at.line, "law": law} for n, at, law in found
        ]
        write_text("-", as_json("rules", rules=records))
        return 0
    rows = [
        (name, f"{at.file if at.file in rules.files else os.path.basename(at.file)}:{at.line}", law)
        for name, at, law in found
    ]
    names, places = (max([len(row[column]) for row in rows], default=0) for column in (0, 1))
    for name, place, law in rows:
        print(f"{name:<{names}}  {place:<{places}}  {law}".rstrip())
    return 0


def _lint(parser: shared.Parser, arguments: list[str]) -> int:
    from eqsat.workbench.lint import lint

    shared.add_rule_options(parser, None)
    settings = shared.settings_from(parser, _with_files(parser.parse(arguments)))
    found = lint(settings.rules, settings.ops)
    for diagnostic in found:
        print(diagnostic, file=sys.stderr)
    if any(each.severity == "error" for each in found):
        return 1
    rules = sum([len(file.rules) for file in user_files(settings.rules)])
    print(f"{counted(rules, 'rule')}, no errors, {counted(len(found), 'warning')}")
    return 0


def _test(parser: shared.Parser, arguments: list[str]) -> int:
    from eqsat.workbench import testing

    add, default = parser.add_argument, "(default %(default)s)"
    add("--examples", type=numbers.count, metavar="N", help=f"programs for each rule {default}")
    add("--time", type=numbers.seconds, metavar="SECONDS", help="stop all of them by then")
    add("--seed", type=int, default=0, metavar="N", help=f"picks the programs {default}")
    add("--out", metavar="DIR", help=_OUT)
    shared.add_rule_options(parser, testing.LIMITS)
    parser.set_defaults(examples=testing.EXAMPLES)
    options = _with_files(parser.parse(arguments))
    settings = shared.settings_from(parser, options)
    results = testing.check_rules(
        settings, options.passes, options.examples, options.time, options.seed
    )
    if not results:
        raise error_at(Location(options.files[0]), "there is no rule to test")
    found = dict.fromkeys([each.counterexample for each in results if each.counterexample])
    lines = [_present(x.guilty, x, number, options.out) for number, x in enumerate(found, 1)]
    lines += map(str, results)
    write_text("-", "\n".join(lines) + "\n")
    return _REFUTED if found else 0 if all(e.status == "passed" for e in results) else _UNDECIDED


def _prove(parser: shared.Parser, arguments: list[str]) -> int:
    from eqsat.workbench.proving import prove_rules

    parser.add_argument("--out", metavar="DIR", help=_OUT)
    shared.add_rule_options(parser, None)
    options = _with_files(parser.parse(arguments))
    settings = shared.settings_from(parser, options)
    counts: Counter[str] = Counter()
    for proof in prove_rules(settings.rules, settings.ops):
        counts[proof.status] += 1
        if found := proof.counterexample:
            write_text("-", _present([proof.name], found, counts["refuted"], options.out))
        write_text("-", f"{proof}\n" + "\n" * bool(found))
    summary = ", ".join([f"{count:,} {status}" for status, count in sorted(counts.items())])
    write_text("-", f"{summary or 'no rule makes values equal, so there is nothing to prove'}\n")
    return _REFUTED if counts["refuted"] else _UNDECIDED if counts["undecided"] else 0


def _present(
    guilty: Sequence[str], found: Counterexample | Refutation, number: int, folder: str | None
) -> str:
    from eqsat.workbench.trials import AFTER, BEFORE

    lines = ["Counterexample to " + " with ".join([f"'{name}'" for name in guilty])]
    for name, text in ((BEFORE, found.before), (AFTER, found.after)):
        if text and folder is not None:
            os.makedirs(os.path.join(folder, str(number)), exist_ok=True)
            name = os.path.join(folder, str(number), name)
            write_text(name, text)
        lines += [f"{name}:", textwrap.indent(text.rstrip(), "  ")] if text else []
    return "\n".join([*lines, found.message, ""])
