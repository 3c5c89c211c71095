"""`eqsat extract`: the cheapest terms of an e-graph, from eqsat or from any other tool."""

from __future__ import annotations

import json
import sys

from eqsat.cli import numbers
from eqsat.cli import options as shared
from eqsat.files import display_name, read_text, write_text
from eqsat.ir.diagnostics import Diagnostic, Location, Source
from eqsat.workbench.egraphs import WORK, WORK_FOR_A_NODE, extracted


def main(arguments: list[str]) -> int:
    summary = "Choose a node for each class of an e-graph in the JSON of egraph-serialize."
    parser = shared.Parser("extract", summary)
    shared.add_input_and_output(parser)
    add = parser.add_argument
    add("--extractor", choices=("greedy", "exact"), default="exact", help="default: exact")
    add("--root", action="append", default=[], metavar="CLASS", help="in place of the file's roots")
    limit = f"the limit on the search (default: {WORK}, or {WORK_FOR_A_NODE} for each node if more)"
    add("--max-work", type=numbers.count, metavar="N", help=limit)
    options = parser.parse(arguments)
    source = Source(display_name(options.file), read_text(options.file))
    found = extracted(source, options.extractor, options.root, options.max_work)
    write_text(options.output, json.dumps(found._asdict(), indent=1) + "\n")
    if options.extractor == "exact" and not found.proven_optimal:
        message = "the result is not proven cheapest: extraction stopped at the limit on work"
        note = Diagnostic(Location(source.name), message, "note", help="--max-work sets the limit")
        print(note, file=sys.stderr)
    return 0
