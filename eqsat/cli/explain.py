"""`eqsat explain`: why the output is as it is."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence

from eqsat.cli import numbers, partition
from eqsat.cli import options as shared
from eqsat.egraph.rulefiles import all_files
from eqsat.egraph.selection import unknown_rule_message
from eqsat.files import read_module, write_text
from eqsat.ir.diagnostics import Location, error_at
from eqsat.targets.tpu.passes.registry import SATURATE
from eqsat.workbench import drawing
from eqsat.workbench.explain import Explanation, egraph_of, explanations, select
from eqsat.workbench.loading import rerun
from eqsat.workbench.statistics import as_json
from eqsat.workbench.why_not import WhyNot, why_not

_NOTHING = "No rule changed an op, or offered another form."


def build_parser() -> shared.Parser:
    summary = (
        "Say which rules made each op that the passes change, and what else it could have been.\n"
        f"With no pass, -{SATURATE} runs."
    )
    parser = shared.Parser("explain", summary, with_passes=True)
    shared.add_input_and_output(parser)
    add = parser.add_argument
    add("--line", type=numbers.count, action="append", default=[], help="ops from this source line")
    add("--op", action="append", default=[], metavar="NAME", help="ops of this name")
    add("--why-not", metavar="RULE", help="find the first condition that matched nothing")
    add("--json", action="store_true", help="write JSON")
    add("--draw", metavar="FILE", help="draw the e-graph around the first op, as .dot or .svg")
    add("--depth", type=numbers.count, default=drawing.DEPTH, help="to draw (default %(default)s)")
    add("--egraph", metavar="FILE", help="write the e-graph as JSON, for `eqsat extract`")
    partition.add_job_options(parser, "explain `eqsat partition` instead of passes")
    shared.add_syntax(parser)
    shared.add_rule_options(parser)
    shared.add_statistics(parser)
    return parser


def main(arguments: list[str]) -> int:
    parser = build_parser()
    options = parser.parse(arguments)
    if options.draw is not None and not options.draw.lower().endswith((".dot", ".gv", ".svg")):
        parser.error("--draw needs a file that ends in .dot or .svg")
    if options.why_not is not None and (options.line or options.op or options.draw):
        parser.error("--why-not goes with none of --line, --op and --draw")
    settings = shared.settings_from(parser, options)
    if options.why_not is not None:
        names = [rule.name for file in all_files(settings.rules) for rule in file.rules]
        if options.why_not not in names:
            parser.error(unknown_rule_message(options.why_not, names))
    passes = partition.job_from(parser, options) or [SATURATE]
    named = options.passes or [SATURATE]
    if options.egraph is not None and (options.partition or SATURATE not in named):
        parser.error(f"--egraph writes the e-graph of -{SATURATE}, so it needs that pass")
    module = read_module(options.file)
    shown: Sequence[WhyNot | Explanation]
    if options.why_not is not None:
        key, shown = "rules", why_not(module, passes, options.why_not, settings, options.syntax)
    else:
        found = select(
            explanations(module, passes, settings, options.syntax), options.line, options.op
        )
        here = Location(module.source.name, *options.line[:1])
        if not found and (options.line or options.op):
            message = "no op of the output, and none that was removed, fits the choice"
            help = "--op takes a full name, such as tf.Mul, and --line the line where an op starts"
            raise error_at(here, message, help)
        if options.draw is not None:
            _draw(found, options, here)
        key, shown = "ops", found
    if options.egraph is not None:
        egraph = egraph_of(module, named, rerun(settings, None), options.syntax)
        write_text(options.egraph, json.dumps(egraph, indent=1) + "\n")
    if options.json:
        text = as_json("explanation", **{key: [each.record() for each in shown]})
    else:
        text = "\n\n".join(map(str, shown or [_NOTHING])) + "\n"
    for diagnostic in settings.diagnostics:
        print(diagnostic, file=sys.stderr)
    shared.report_statistics(options, settings.statistics)
    write_text(options.output, text)
    return 1 if any(each.severity == "error" for each in settings.diagnostics) else 0


def _draw(found: list[Explanation], options: argparse.Namespace, here: Location) -> None:
    """Of the ops made for one source op, the last that had a choice stands above the others."""
    if not found:
        raise error_at(here, "there is nothing to draw: no rule has touched an op")
    first = next((each for each in found if each.decisions), found[0])
    siblings = [each for each in found if each.source == first.source and each.decisions]
    chosen = max(reversed(siblings), key=lambda each: each.decisions[-1].total, default=first)
    dot = chosen.dot(options.depth)
    write_text(options.draw, drawing.as_svg(dot) if options.draw.lower().endswith(".svg") else dot)
