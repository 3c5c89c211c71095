"""`eqsat rules list`: each rule's name, place and law."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from eqsat.engine.rulefiles import OWN, RULE_HEADS, RuleFile
from eqsat.ir.diagnostics import Location

_LAW = re.compile(r"^Law:\s*(.*?)(?=^[A-Z][a-z]+:|^$|\Z)", re.MULTILINE | re.DOTALL)
_COMMENT = re.compile(r"^[ \t]*;+[ \t]*(.*?)[ \t\r]*$", re.MULTILINE)


class Entry(NamedTuple):
    name: str
    location: Location
    law: str
    """From the `;; Law:` comment above the rule, or above the rules that it directly follows."""


def entries(files: Iterable[RuleFile]) -> list[Entry]:
    found = []
    for file in files:
        law, position = "", 0
        for form in file.forms:
            gap = file.text[position : form.start]
            position = form.end
            if stated := _LAW.findall("\n".join(_COMMENT.findall(gap))):
                law = " ".join(stated[-1].split())
            elif re.search(r"\n\s*\n", gap):
                law = ""
            if form.head in RULE_HEADS and not form.name.startswith(OWN):
                found.append(Entry(form.name, file.locate(form.start), law))
    return found
