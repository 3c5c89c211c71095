"""`eqsat opt`, which stands in for tf-opt."""

from __future__ import annotations

import argparse
import sys

from eqsat.cli import options as shared
from eqsat.files import display_name, read_text, write_text
from eqsat.targets.tpu.passes.lit import optimise_text
from eqsat.targets.tpu.passes.pipeline import require_readers


def build_parser() -> shared.Parser:
    summary = "Run passes on a module. With no pass, parse, verify and print it."
    parser = shared.Parser("opt", summary, with_passes=True)
    shared.add_input_and_output(parser)
    shared.add_syntax(parser)
    _add_switch(parser, "split-input-file", "treat the parts between '// -----' lines separately")
    _add_switch(parser, "verify-diagnostics", "expect the errors that comments announce")
    _add_switch(parser, "print-invalid", "print output that fails the verifier, to standard error")
    _add_switch(parser, "allow-unregistered-dialect", argparse.SUPPRESS)
    shared.add_rule_options(parser)
    shared.add_statistics(parser)
    return parser


def _add_switch(parser: argparse.ArgumentParser, name: str, help: str) -> None:
    parser.add_argument(f"-{name}", f"--{name}", action="store_true", help=help)


def main(arguments: list[str]) -> int:
    parser = build_parser()
    options = parser.parse(arguments)
    settings = shared.settings_from(parser, options)
    require_readers(options.passes, settings.rules)
    outcome = optimise_text(
        read_text(options.file),
        display_name(options.file),
        options.passes,
        settings,
        syntax=options.syntax,
        split=options.split_input_file,
        verify_diagnostics=options.verify_diagnostics,
    )
    for diagnostic in outcome.diagnostics:
        print(diagnostic, file=sys.stderr)
    for text in outcome.invalid if options.print_invalid else ():
        print(f"// The invalid output:\n{text}", end="", file=sys.stderr)
    shared.report_statistics(options, settings.statistics)
    # A file is written only if it is whole. A pipe gets the parts that succeeded, as from tf-opt.
    if outcome.complete or (options.output == "-" and options.split_input_file):
        write_text(options.output, outcome.text)
    return 1 if outcome.failed else 0
