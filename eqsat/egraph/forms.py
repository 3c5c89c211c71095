"""Rule files as terms, for the tools that look inside rules."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple

from eqsat.egraph.rulefiles import OWN, RULE_HEADS, Form, RuleFile, parse_rules
from eqsat.egraph.sexpressions import Call, Term, quoted, read_expressions
from eqsat.egraph.value_functions import FUNCTIONS
from eqsat.ir.diagnostics import Location, Source, error_at

ROOT = f"{OWN}root"
"""The variable for a rewrite's left-hand side."""
CALLED = (*FUNCTIONS, "cost", "apply", "nth")
"""What value rules may call, though no file declares it."""

_REWRITE = "LEFT RIGHT :when ((GUARD) ...)"
_BLANK = f"{OWN}_"
_OP_NAME = re.compile(r"[A-Za-z_]\w*\.[\w.]+")
_MAY_BE_SHORT = re.compile(
    rf'\[|\.\.\.|"\{{(?!\}}")|\(\s*(\w+\.|(Op|cost)([5-9]|\d\d)|({"|".join(CALLED)})[\s()])'
)
_REPEATS = range(2, 9)
_LITERAL = re.compile(r'[":].*|[-+]?\d.*|true|false|NaN|-?inf', re.DOTALL)


class Rule(NamedTuple):
    """A `rule`, a `rewrite` or one direction of a `birewrite`. Each `_` has a name of its own."""

    name: str
    location: Location
    conditions: Call
    actions: Call
    options: Call
    """`:ruleset` and the like."""

    @property
    def term(self) -> Call:
        return ("rule", self.conditions, self.actions, *self.options, ":name", quoted(self.name))

    def names_ops(self, own: Collection[str]) -> bool:
        """Whether it has a term such as `(tf.Neg x)`. `own` are the tables that files declare."""
        return any(is_named_op(head(call), own) for call in calls((self.conditions, self.actions)))


@lru_cache(maxsize=4096)
def _read(text: str) -> Call:
    return read_expressions(Source("", text))[0].term


def term_of(file: RuleFile, form: Form) -> Call:
    return _read(file.text[form.start : form.end])


def rules_of(file: RuleFile, form: Form) -> list[Rule]:
    """The rules of a form: two for a birewrite, and one for each number of repeats of `...`."""
    if form.head not in RULE_HEADS:
        return []
    term = term_of(file, form)
    if "..." not in form.atoms:
        return _rules_of(file, form, term)
    shared = _outside_repeats(term)
    return [rule for n in _REPEATS for rule in _rules_of(file, form, _repeated(term, n, shared))]


def _outside_repeats(term: Term) -> set[str]:
    if isinstance(term, str):
        return {term}
    single = [part for part, after in pairwise((*term, "")) if after != "..."]
    return set[str]().union(*map(_outside_repeats, single))


def _repeated(term: Call, times: int, shared: set[str]) -> Call:
    """Each copy of what stands before `...` has variables of its own, but for those `shared`."""

    def copy(part: Term, number: int) -> Term:
        return replaced(part, lambda x: x if x in shared or x == "_" else f"{x}#{number}")

    parts: list[Term] = []
    for part in term:
        if part == "..." and parts:
            parts[-1:] = [copy(parts[-1], number) for number in range(1, times + 1)]
        else:
            parts.append(part if isinstance(part, str) else _repeated(part, times, shared))
    return tuple(parts)


def _rules_of(file: RuleFile, form: Form, term: Call) -> list[Rule]:
    _, left, right, *rest = (*term, "", "")[: max(len(term), 3)]
    given = dict(pairwise(rest))
    lists = [left, right] if form.head == "rule" else [given.get(":when", ())]
    if right == "" or not all(isinstance(each, tuple) and not head(each) for each in lists):
        shape = "((CONDITION) ...) ((ACTION) ...)" if form.head == "rule" else _REWRITE
        raise error_at(file.locate(form.start), f"expected ({form.head} {shape})")
    options: Call = (":ruleset", form.ruleset) if form.ruleset else ()
    blanks = count()

    def named(term: Term) -> Term:
        return replaced(term, lambda atom: f"{_BLANK}{next(blanks)}" if atom == "_" else atom)

    def rule(conditions: Iterable[Term], actions: Iterable[Term]) -> Rule:
        return Rule(form.name, file.locate(form.start), (*conditions,), (*actions,), options)

    if form.head == "rule":
        flags = [word for word in rest if head(word) == "" and word[0] == ":"]
        options += tuple([flag for flag in flags if flag not in (":name", ":ruleset")])
        return [rule(named(left), right)]
    found = []
    for old, new in [(left, right), (right, left)][: 1 + (form.head == "birewrite")]:
        pattern = named(old)
        subsumed = [("subsume", pattern)] if ":subsume" in rest else []
        conditions = [("=", ROOT, pattern), *named(given.get(":when", ()))]
        found.append(rule(conditions, [("union", ROOT, new), *subsumed]))
    return found


def locator(file: RuleFile, form: Form) -> Callable[[str], Location]:
    """Finds where an atom first stands in a form."""

    def locate(atom: str) -> Location:
        (read,) = read_expressions(Source(file.path, file.text[form.start : form.end]))
        return file.locate(form.start + read.atoms.get(atom, 0))

    return locate


def require_pattern(file: RuleFile, form: Form) -> None:
    """Refuse a rewrite of a variable that no guard binds."""
    term = term_of(file, form)
    guards = variables(dict(pairwise(term)).get(":when", ()))
    for side in term[1 : 1 + RULE_HEADS.index(form.head)]:
        if isinstance(side, str) and is_variable(side) and side not in guards:
            message = f"a pattern cannot be a bare variable, as '{side}' is"
            help = "start it with an op; a birewrite has a pattern on each side"
            raise error_at(locator(file, form)(side), message, help)


def rules_in(files: Iterable[RuleFile]) -> list[Rule]:
    return [rule for file in files for form in file.rules for rule in rules_of(file, form)]


def rewritten(file: RuleFile, change: Callable[[Form], list[Term] | None]) -> RuleFile:
    """The file with some forms replaced by others. Every form stays on its line."""
    pieces, position = [], 0
    for form in file.forms:
        if (terms := change(form)) is not None:
            lines = "\n" * file.text.count("\n", form.start, form.end)
            text = " ".join(map(spell, terms))
            pieces += [file.text[position : form.start], text, lines[text.count("\n") :]]
            position = form.end
    text = "".join([*pieces, file.text[position:]])
    changed = parse_rules(file.path, text.encode(errors="replace"))
    return changed._replace(is_users=file.is_users, written=file.written or file.text)


def head(term: Term) -> str:
    """What a call calls, or "" for anything else."""
    return term[0] if isinstance(term, tuple) and term and isinstance(term[0], str) else ""


def may_be_short(file: RuleFile, form: Form) -> bool:
    """A quick look for what `shorthand` spells out, which spares most runs loading it."""
    return _MAY_BE_SHORT.search(file.text, form.start, form.end) is not None


def is_named_op(name: str, own: Collection[str] = ()) -> bool:
    """Whether a call of this name is a term in the spelling that names ops."""
    return name not in own and (name in ("apply", "nth") or bool(_OP_NAME.fullmatch(name)))


def is_variable(term: Term) -> bool:
    return isinstance(term, str) and term[0] != "$" and not _LITERAL.fullmatch(term)


def calls(term: Term) -> Iterator[Call]:
    """Every call in a term or in a list of them, outermost first."""
    if isinstance(term, tuple):
        if head(term):
            yield term
        for part in term:
            yield from calls(part)


def variables(term: Term) -> set[str]:
    if isinstance(term, str):
        return {term} if is_variable(term) else set()
    return {name for part in term[bool(head(term)) :] for name in variables(part)}


def replaced(term: Term, change: Callable[[str], Term]) -> Term:
    """The term with `change` applied to each variable."""
    if isinstance(term, str):
        return change(term) if is_variable(term) else term
    start = bool(head(term))
    return (*term[:start], *[replaced(part, change) for part in term[start:]])


def spell(term: Term) -> str:
    return term if isinstance(term, str) else f"({' '.join(map(spell, term))})"


def show(term: Term) -> str:
    """A term as its author wrote it."""
    if head(term) == "=" and term[1] == ROOT:
        term = term[2]
    return spell(replaced(term, lambda name: "_" if name.startswith(_BLANK) else name))
