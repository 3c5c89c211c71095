"""The tables that rule files declare, what their comments say of them, and which rules use them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from eqsat.egraph.forms import head, term_of
from eqsat.egraph.rulefiles import Form, RuleFile
from eqsat.egraph.sexpressions import Term
from eqsat.ir.diagnostics import Location

_AFTER = re.compile(r"[^\n;]*;+(.*)")
_ABOVE = re.compile(r"(?:^[ \t]*;.*\n)+(?=.*\Z)", re.MULTILINE)


class Declaration(NamedTuple):
    name: str
    kind: str
    """`relation`, `function` or `constructor`."""
    columns: tuple[str, ...]
    """Their sorts."""
    output: str
    """The sort of a function's value or a constructor's term."""
    location: Location
    meaning: str
    """The comment at the end of its line, or else the one above it."""


def tables_in(files: Iterable[RuleFile]) -> list[Declaration]:
    """The files must be ones that egglog has accepted."""
    return [table for file in files for table in _tables(file)]


@lru_cache(maxsize=256)
def _tables(file: RuleFile) -> list[Declaration]:
    return [
        Declaration(name, kind, tuple(map(str, columns)), output, *_place(file, form))
        for form in file.forms
        if form.head in ("relation", "function", "constructor", "datatype", "datatype*")
        for name, kind, columns, output in _declared(term_of(file, form))
    ]


def _declared(term: Term) -> Iterator[tuple[str, str, Iterable[Term], str]]:
    kind = head(term)
    if kind == "datatype*":
        for each in term[1:]:
            yield from _declared(("datatype", *each)) if head(each) != "sort" else ()
    elif kind == "datatype":
        for variant in filter(head, term[2:]):
            end = next((i for i, each in enumerate(variant) if str(each)[0] == ":"), None)
            yield head(variant), "constructor", variant[1:end], str(term[1])
    else:
        yield str(term[1]), kind, term[2], "" if kind == "relation" else str(term[3])


def _place(file: RuleFile, form: Form) -> tuple[Location, str]:
    paragraph = file.text[max(form.start - 2000, 0) : form.start].replace("\r", "")
    after, above = _AFTER.match(file.text, form.end), _ABOVE.search(paragraph)
    comment = after[1] if after else re.sub(r"(?m)^\s*;+", "", above[0]) if above else ""
    return file.locate(form.start), " ".join(comment.split())


def written_by(file: RuleFile, rule: Form) -> list[str]:
    """The relations and functions among these are those to which a rule adds rows."""
    actions = term_of(file, rule)[2] if rule.head == "rule" else ()
    return [head(each[1] if head(each) in ("set", "delete") else each) for each in actions]
