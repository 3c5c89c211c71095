"""`eqsat rules tables`."""

from __future__ import annotations

import os
import sys
from itertools import groupby

from eqsat.cli import options as shared
from eqsat.cli import partition
from eqsat.egraph.rulefiles import user_files
from eqsat.files import read_module, write_text
from eqsat.ir.diagnostics import Location, error_at
from eqsat.targets.tpu.passes.registry import SATURATE
from eqsat.workbench.statistics import as_json
from eqsat.workbench.tables import tables


def run(parser: shared.Parser, arguments: list[str]) -> int:
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="a program, or - for stdin; it gives the rows")
    add("-o", dest="output", default="-", metavar="FILE", help="default: stdout")
    add("--table", action="append", default=[], metavar="NAME", help="a name or a glob")
    add("--json", action="store_true", help="write JSON")
    partition.add_job_options(parser, "list the tables of `eqsat partition` instead")
    shared.add_syntax(parser)
    shared.add_rule_options(parser)
    options = parser.parse(arguments)
    if (options.file or "").endswith(".egg"):
        parser.error("FILE is a program; a file of rules goes after --rules")
    settings = shared.settings_from(parser, options)
    module = None if options.file is None else read_module(options.file)
    job = partition.job_from(parser, options) or [SATURATE]
    found = tables(job, settings, module, options.syntax, options.table)
    if not found:
        message = f"no table here is named '{options.table[0]}'"
        raise error_at(Location("--table"), message, "name its pass, or leave --table out")
    paragraphs, own = [], [file.path for file in user_files(settings.rules)]
    for (path, view), group in groupby(found, lambda each: (each.location.file, each.view)):
        name = path if path in own else os.path.basename(path)
        paragraphs.append("\n".join([f";; {name}, in the {view} view", *map(str, group)]))
    for diagnostic in settings.diagnostics:
        print(diagnostic, file=sys.stderr)
    if options.json:
        write_text(options.output, as_json("tables", tables=[each.record() for each in found]))
    else:
        write_text(options.output, "\n\n".join(paragraphs) + "\n")
    return 1 if any(each.severity == "error" for each in settings.diagnostics) else 0
