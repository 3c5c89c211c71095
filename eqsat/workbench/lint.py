"""`eqsat rules lint`: a file's errors, and the patterns that are slow or can never match."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import permutations

from eqsat.egraph.forms import (
    Rule,
    calls,
    head,
    is_named_op,
    is_variable,
    rules_in,
    show,
    term_of,
    variables,
)
from eqsat.egraph.lateness import late_rules
from eqsat.egraph.rulefiles import (
    RuleFile,
    RuleOptions,
    built_in_files,
    rules_directory,
    user_files,
)
from eqsat.egraph.saturation import Stage
from eqsat.egraph.sexpressions import Call, Term, text_of
from eqsat.egraph.values import is_expression
from eqsat.egraph.views import View, declared
from eqsat.ir.core import Operation, Value
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location
from eqsat.ops.table import OpTable
from eqsat.workbench.loading import clashes, compiled, compiled_in_place
from eqsat.workbench.op_names import unknown_op_names

_MOST_ERRORS = 20

_Advice = tuple[str, str]
"""What is wrong, and the way out."""


def lint(options: RuleOptions, ops: OpTable) -> list[Diagnostic]:
    """The errors in the files, or else all the warnings. A built-in file is read in its place."""
    folder = os.path.join(os.path.realpath(rules_directory(options)), "")
    inside = [path for path in options.files if os.path.realpath(path).startswith(folder)]
    built_in = [path for path in inside if path.endswith(".egg")]
    options = options._replace(files=tuple([p for p in options.files if p not in built_in]))
    found = _lint(options, ops, None)
    for path in built_in:
        found += _lint(options._replace(files=()), ops, os.path.basename(path).removesuffix(".egg"))
    return list(dict.fromkeys(found))


def _lint(options: RuleOptions, ops: OpTable, built_in: str | None) -> list[Diagnostic]:
    """A rule with an error is left out, to find the next. A bad declaration would mislead."""
    errors: list[Diagnostic] = []
    own: list[RuleFile] = []
    while len(errors) < _MOST_ERRORS:
        try:
            if built_in is None:
                own = user_files(options)
                views = compiled(options)
                files = [file for each in views.values() for file in each]
                others = [*_late(views, options), *_clashes(views.get("statement", []), options)]
            else:
                own = built_in_files([built_in], options)
                files, others = compiled_in_place(own[0], options), []
            return errors or _warnings(own, _Linter(files, ops), ops) + others
        except EqsatError as error:
            errors += error.diagnostics
            faulty = {*_rules_at(errors[-1].location, own)} - options.disabled
            if not faulty:
                break
            options = options._replace(disabled=options.disabled | faulty)
    return errors


def _rules_at(place: Location, files: Sequence[RuleFile]) -> Iterator[str]:
    for file in files:
        for rule in file.rules:
            if file.locate(rule.start)[:3] <= place[:3] < file.locate(rule.end)[:3]:
                yield rule.name


def _warnings(files: Sequence[RuleFile], linter: _Linter, ops: OpTable) -> list[Diagnostic]:
    found = []
    for file in files:
        advice = [(file.locate(f.start), a) for f in file.forms for a in _lists(term_of(file, f))]
        advice += [(rule.location, a) for rule in rules_in([file]) for a in linter.advise(rule)]
        own = [Diagnostic(at, message, "warning", help=help) for at, (message, help) in advice]
        found += sorted([*own, *unknown_op_names(file, ops)], key=lambda each: each.location)
    return found


def _late(views: dict[View, list[RuleFile]], options: RuleOptions) -> Iterator[Diagnostic]:
    """Without a program, this is known only of a rule that names a built-in ruleset."""
    for files in [files for view, files in views.items() if view != "value"]:
        names = [name for file in files if not file.is_users for name in file.rulesets]
        names.sort(key=lambda name: name == "expand")
        rules = [rule for file in files if file.is_users for rule in file.rules]
        changes = [
            (rule.name, names.index(rule.ruleset)) for rule in rules if rule.ruleset in names
        ]
        for late in late_rules(files, options.disabled, [Stage([n]) for n in names], changes):
            yield late.warning


def _clashes(files: Sequence[RuleFile], options: RuleOptions) -> Iterator[Diagnostic]:
    own = [(file, form) for file in files if file.is_users for form in file.forms]
    for name, passes in clashes(options).items():
        place = next(file.locate(form.start) for file, form in own if name in form.atoms)
        message = f"-{passes[0]} declares '{name}' too, so this file cannot run beside it"
        yield Diagnostic(place, message, "warning", help="choose another name")


def _lists(form: Call) -> Iterator[_Advice]:
    """A sort with an empty variant and one that holds a single other member is a cons list."""
    if head(form) != "datatype":
        return
    variants = [each for each in form[2:] if isinstance(each, tuple)]
    links = [each for each in variants if form[1] in each[1:]]
    if len(variants) == 2 and len(links) == 1 and links[0][1:].count(form[1]) == 1:
        yield (
            f"'{form[1]}' is a cons list, and walking or appending to one takes quadratic time",
            "keep the items as rows of a relation, with their indices",
        )


def _holding_itself(rule: Rule) -> Iterator[_Advice]:
    for action in rule.actions:
        for site, other in permutations(action[1:]) if head(action) == "union" else ():
            if head(site) == "Source" and site in [*calls(other)]:
                yield (
                    f"{show(site)} is made equal to a term that holds it, which is never chosen",
                    f"inside, write (Edited {show(site[1])} (Attributes {show(site[1])}))",
                )


class _Linter:
    def __init__(self, files: Sequence[RuleFile], ops: OpTable) -> None:
        self._ops = ops
        self._known_ops = ops.names()
        self._tables = declared(files)
        self._first_named = {
            form.name: file.locate(form.start) for file in files[::-1] for form in file.rules[::-1]
        }
        self._extremes = {
            form.name
            for file in files
            for form in file.forms
            if form.head == "function" and {"max", "min"} & {*map(head, term_of(file, form))}
        }

    def advise(self, rule: Rule) -> Iterator[_Advice]:
        if (first := self._first_named[rule.name]) != rule.location:
            yield (
                f"the rule at {first} is named '{rule.name}' too",
                "rename it, or --stats and --disable-rule will take the two for one",
            )
        yield from self._cross_product(rule)
        yield from () if rule.names_ops(self._tables) else self._vectors(rule)
        yield from self._creeping_merge(rule)
        yield from self._impure_ops(rule)
        yield from _holding_itself(rule)

    def _is_table(self, name: str) -> bool:
        return name in self._tables or is_named_op(name)

    def _keys(self, term: Term) -> set[str]:
        """The variables by which a term can be looked up: those outside any primitive."""
        if isinstance(term, str):
            return variables(term)
        is_open = self._is_table(head(term)) or head(term) == "="
        return {name for part in term[1:] for name in self._keys(part)} if is_open else set()

    def _cross_product(self, rule: Rule) -> Iterator[_Advice]:
        groups: list[tuple[set[str], list[Term]]] = []
        for condition in rule.conditions:
            keys = self._keys(condition)
            is_scan = keys and any(self._is_table(head(call)) for call in calls(condition))
            joined = [group for group in groups if group[0] & keys]
            groups = [group for group in groups if not group[0] & keys]
            scans = [scan for group in joined for scan in group[1]] + [condition] * bool(is_scan)
            groups.append((keys.union(*[group[0] for group in joined]), scans))
        groups = [group for group in groups if group[1]]
        if len(groups) < 2:
            return
        (left, (first, *_)), (right, (second, *_)) = groups[:2]
        pair = f"{show(first)} and {show(second)}"
        if any(variables(each) & left and variables(each) & right for each in rule.conditions):
            yield (
                f"{pair} are joined only through a primitive, so every pair of rows is tried",
                "store the primitive's result with one rule, and join on it with another",
            )
        else:
            yield (
                f"{pair} share no variable, so the rule matches every pair of rows",
                "join them on a variable, unless one of the tables is tiny",
            )

    def _vectors(self, rule: Rule) -> Iterator[_Advice]:
        for call in calls((rule.conditions, rule.actions)):
            if head(call) == "vec-get" and is_variable(call[2]):
                yield (
                    f"{show(call)} copies the vector, so a walk along one takes quadratic time",
                    "keep a long list as rows of a relation, with their indices",
                )

    def _creeping_merge(self, rule: Rule) -> Iterator[_Advice]:
        read = [head(call) for call in calls(rule.conditions)]
        for action in rule.actions:
            table = head(action[1]) if head(action) == "set" else ""
            if table in self._extremes and read.count(table) == 1 and head(action[2]) in ("+", "-"):
                yield (
                    f"'{table}' is improved edge by edge, which can take quadratic time",
                    "set it once, in a rule that reads it for all the operands",
                )

    def _impure_ops(self, rule: Rule) -> Iterator[_Advice]:
        for call in calls((rule.conditions, rule.actions)):
            name = text_of(call[1]) if re.fullmatch("Op[0-4]", head(call)) else None
            if not name or (name.startswith("tf.") and name not in self._known_ops):
                continue
            if not is_expression(Operation(name, (), [Value("")]), self._ops):
                yield (
                    f"'{name}' is not a pure op, so the value view never has a node for it",
                    "match it in the statement view, or declare it pure with --ops",
                )
