"""The names of ops in a rule file that the op table does not know."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches

from eqsat.egraph.forms import calls, head, term_of
from eqsat.egraph.rulefiles import Form, RuleFile
from eqsat.egraph.sexpressions import text_of
from eqsat.ir.diagnostics import Diagnostic
from eqsat.ops.table import OpTable

_NAME_COLUMNS = {
    **dict.fromkeys(["pinned", "price", "op-trait", "trivial-name"], 1),
    **dict.fromkeys([f"Op{count}" for count in range(5)], 1),
    **dict.fromkeys(["op", "Op", "RegionOp", "computes", "Converted"], 2),
}
_KEY_TABLES = re.compile(r".*attribute|Put|PutText|Drop|Copy|\+")
"""Their strings may look like names, as the attribute `tf.device` does."""
_TENSORFLOWS = re.compile(r"tf\._?[A-Z]\w*")
_OF_ANOTHER_DIALECT = re.compile(r"(?!tf\.)[a-z_][a-z0-9_]*\.[\w.$]+")


def op_names(file: RuleFile, form: Form) -> dict[str, str]:
    """The strings that are spelled as TensorFlow's ops, or stand where a name must, as written."""
    found = {}
    for call in calls(term_of(file, form)):
        for index, part in enumerate(() if _KEY_TABLES.fullmatch(head(call)) else call):
            name = text_of(part)
            is_name = name is not None and _NAME_COLUMNS.get(head(call)) == index
            if name is not None and (is_name or _TENSORFLOWS.fullmatch(name)):
                found[name] = str(part)
    return found


def unknown_op_names(
    file: RuleFile, ops: OpTable, present: Collection[str] = ()
) -> Iterator[Diagnostic]:
    """`present` are those of the program at hand."""
    known = {name.lower(): name for name in sorted(ops.names())}
    names = {*ops.names(), *present}
    for form in file.forms:
        for name, literal in op_names(file, form).items():
            if name in names or _OF_ANOTHER_DIALECT.fullmatch(name):
                continue
            spelled = "tf." + name.lower().removeprefix("tf.")
            close = get_close_matches(spelled, known, n=5, cutoff=0.7)
            close.sort(key=lambda other: sorted(other) != sorted(spelled))
            help = f"did you mean '{known[close[0]]}'?" if close else "declare it with --ops"
            place = file.locate(file.text.find(literal, form.start))
            yield Diagnostic(place, f"TensorFlow has no op '{name}'", "warning", help=help)
