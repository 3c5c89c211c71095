"""`eqsat rules list`: each rule's name, place and law."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from eqsat.egraph.rulefiles import OWN, RULE_HEADS, RuleFile
from eqsat.ir.diagnostics import Location

_LAW = re.compile(r"(?:^Law:|\A(?!Law:))\s*(.+?)(?=^[A-Z][a-z]+:|^$|\Z)", re.MULTILINE | re.DOTALL)
_COMMENT = re.compile(r"^[ \t]*;+[ \t]*(.*?)[ \t\r]*$", re.MULTILINE)


class Entry(NamedTuple):
    name: str
    location: Location
    law: str
    """The `;; Law:` of an equality, or else the comment that says what the rule does.

    It stands above the rule, or above the rules that this one directly follows.
    """


def entries(files: Iterable[RuleFile]) -> list[Entry]:
    found = []
    for file in files:
        law, position = "", 0
        for form in file.forms:
            gap = file.text[position : form.start]
            position = form.end
            near, whole = (_COMMENT.findall(text) for text in (re.split(r"\n\s*\n", gap)[-1], gap))
            comment = "\n".join(whole if any(line.startswith("Law:") for line in whole) else near)
            if stated := _LAW.findall(comment):
                law = " ".join(stated[-1].split())
            elif re.search(r"\n\s*\n", gap):
                law = ""
            if form.head in RULE_HEADS and not form.name.startswith(OWN):
                found.append(Entry(form.name, file.locate(form.start), law))
    return found
