"""`eqsat partition`: split host from device with as little traffic as possible."""

from __future__ import annotations

import argparse
import json
import sys

from eqsat.cli import options as shared
from eqsat.files import read_module, write_text
from eqsat.ir.core import Module
from eqsat.partition.cost import CostModel
from eqsat.partition.problem import Options
from eqsat.syntax import print_module
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.planning import partition_with
from eqsat.targets.tpu.result import Partitioned

_DIFFERENT, _UNDECIDED = 1, 3


def build_parser() -> shared.Parser:
    summary = "Split each cluster between host and device, with as little traffic as possible."
    parser = shared.Parser("partition", summary)
    shared.add_input_and_output(parser)
    add_options(parser)
    add = parser.add_argument
    add("--check", action="store_true", help="compare the result with the input, as eqsat check")
    add("--report", metavar="FILE", help="write the figures as JSON, or as a page if FILE.html")
    add("-q", "--quiet", action="store_true", help="do not print the table")
    shared.add_syntax(parser)
    shared.add_rule_options(parser)
    shared.add_statistics(parser)
    return parser


def add_options(parser: shared.Parser) -> None:
    add = parser.add_argument
    add(
        "--placement",
        choices=("keep", "free"),
        default="keep",
        help="keep every op on its side (the default), or let cheap pure ops move",
    )
    add("--no-algebra", action="store_true", help="with free: leave out the algebraic rules")
    add("--no-move-floats", action="store_true", help="with free: float arithmetic keeps its side")
    add("--no-move-gathers", action="store_true", help="with free: host gathers run as written")
    add("--sink-logs", action="store_true", help="with free: a loop's logs may come after it")
    add("--strict-order", action="store_true", help="order conflicting effects across the sides")
    add("--cost-model", metavar="FILE", help="prices, odds and limits, in TOML")


def options_from(flags: argparse.Namespace) -> Options:
    model = CostModel() if flags.cost_model is None else CostModel.from_toml(flags.cost_model)
    return Options(
        placement=flags.placement,
        algebra=not flags.no_algebra,
        strict_order=flags.strict_order,
        move_floats=not flags.no_move_floats,
        move_gathers=not flags.no_move_gathers,
        sink_logs=flags.sink_logs,
        model=model,
    )


def add_job_options(parser: shared.Parser, help: str) -> None:
    """For a tool that looks at passes, or with `--partition` at the optimiser."""
    parser.add_argument("--partition", action="store_true", help=help)
    add_options(parser)


def job_from(parser: shared.Parser, flags: argparse.Namespace) -> list[str] | Options:
    chosen = options_from(flags)
    if flags.passes and flags.partition:
        parser.error("--partition goes with no pass")
    if chosen != Options() and not flags.partition:
        parser.error("the options of `eqsat partition` need --partition")
    return chosen if flags.partition else list(flags.passes)


def main(arguments: list[str]) -> int:
    parser = build_parser()
    flags = parser.parse(arguments)
    settings = shared.settings_from(parser, flags)
    options = options_from(flags)
    source = read_module(flags.file)
    result = partition_with(source, options, settings, flags.syntax)
    for diagnostic in dict.fromkeys([*settings.diagnostics, *result.notes]):
        print(diagnostic, file=sys.stderr)
    shared.report_statistics(flags, settings.statistics)
    status = _check(source, result.module, options, settings) if flags.check else 0
    if status == _DIFFERENT:
        return status
    write_text(flags.output, print_module(result.module))
    if flags.report is not None:
        write_text(flags.report, _report(result, flags.report))
    if not flags.quiet:
        print(result.table(), file=sys.stderr)
    return 1 if any(each.severity == "error" for each in settings.diagnostics) else status


def _report(result: Partitioned, path: str) -> str:
    if path.lower().endswith((".html", ".htm")):
        from eqsat.report.page import html_report

        return html_report(result)
    return json.dumps(result.report(), indent=2) + "\n"


def _check(source: Module, result: Module, options: Options, settings: Settings) -> int:
    from eqsat.semantics import Verdict
    from eqsat.targets.tpu.verdict import check_result

    outcome = check_result(source, result, options, settings)
    print(outcome, file=sys.stderr)
    return {Verdict.DIFFERENT: _DIFFERENT, Verdict.UNDECIDED: _UNDECIDED}.get(outcome.verdict, 0)
