"""The arguments that several subcommands share."""

from __future__ import annotations

import argparse
import re
import sys
from itertools import takewhile
from typing import NoReturn

from eqsat.cli import paths
from eqsat.cli.numbers import count, seconds
from eqsat.cli.op_options import add_op_options, ops_from
from eqsat.egraph.rulefiles import RuleOptions
from eqsat.egraph.saturation import Limits, Statistics
from eqsat.egraph.selection import UnknownRule, with_approximate, with_disabled
from eqsat.files import write_text
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.registry import PASSES, pass_name, unknown_pass_message

_DEFAULT_LIMITS = Limits()
_LIMITS = {
    "nodes": "rows that they may add to the e-graph",
    "iterations": "turns that each rule may take",
    "seconds": "time that they may run",
    "megabytes": "memory that they may add",
}


class Parser(argparse.ArgumentParser):
    """Wrong usage gets one line, and status 2."""

    def __init__(self, command: str, description: str, with_passes: bool = False) -> None:
        listing = "".join([f"\n  -{name}\n      {e.summary}" for name, e in PASSES.items()])
        super().__init__(
            prog=f"eqsat {command}",
            description=description,
            epilog=f"passes, which run in the order given:{listing}" if with_passes else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self._with_passes = with_passes

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        """Parse flags and files in any order. The flags that name passes become `passes`."""
        named = {a: pass_name(a) for a in arguments if self._with_passes and a.startswith("-")}
        passes = [named[argument] for argument in arguments if named.get(argument)]
        arguments = [argument for argument in arguments if not named.get(argument)]
        for argument in takewhile("--".__ne__, arguments):
            flag = argument.partition("=")[0]
            if re.fullmatch(r"--?[a-z][a-z-]+", flag) and flag not in self._option_string_actions:
                self.error(self._unknown_flag_message(argument, flag))
        # `parse_intermixed_args` loses a '--' that no file stands before.
        parse = self.parse_args if "--" in arguments else self.parse_intermixed_args
        options = parse(arguments, argparse.Namespace(passes=passes))
        if mistake := paths.mistake(options):
            self.error(mistake)
        return options

    def _unknown_flag_message(self, argument: str, flag: str) -> str:
        from difflib import get_close_matches

        if close := get_close_matches(flag, self._option_string_actions, n=1, cutoff=0.75):
            return f"unknown option '{flag}'; did you mean '{close[0]}'?"
        if self._with_passes:
            return unknown_pass_message(argument)
        if pass_name(flag):
            return f"'{flag}' is a pass, which `eqsat opt` runs"
        return f"unknown option '{flag}'"


def add_input_and_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="default: stdin")
    parser.add_argument("-o", dest="output", default="-", metavar="FILE", help="default: stdout")


def add_syntax(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--syntax",
        type=int,
        choices=(2020, 2022, 2024),
        help="the era of TensorFlow to print and behave as (default: judged by the input)",
    )


def add_rule_options(
    parser: argparse.ArgumentParser, limits: Limits | None = _DEFAULT_LIMITS
) -> None:
    add = parser.add_argument_group("rules").add_argument
    add("--rules", action="append", default=[], metavar="FILE", help="add the rules of a file")
    add("--library", action="store_true", help="add the built-in library of tensor laws")
    add("--fast-math", action="store_true", help="allow value rules that hold only over the reals")
    add("--rules-dir", metavar="DIR", help="use this folder in place of the built-in rules")
    leave_out = "leave out a rule, the rules of a file, or those that a glob such as 'guard-*' fits"
    add("--disable-rule", action="append", default=[], metavar="NAME", help=leave_out)
    inexact = "run these value rules, named likewise, even if they are refuted"
    add("--approximate", action="append", default=[], metavar="NAME", help=inexact)
    add_op_options(add)
    add("--host-mesh", metavar="MESH", help="the CPU mesh that hosts DTensor's TPU mesh")
    add = parser.add_argument_group("limits on rules that need not end").add_argument
    for field, what in _LIMITS.items() if limits else ():
        add(
            f"--max-{field}",
            type=seconds if field == "seconds" else count,
            default=getattr(limits, field),
            metavar="N",
            help=f"{what} (default %(default)s)",
        )


def add_statistics(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("statistics").add_argument
    add("--stats", action="store_true", help="print each rule's matches and time, and the sizes")
    add("--stats-json", metavar="FILE", help="write the same as JSON")


def report_statistics(options: argparse.Namespace, statistics: Statistics | None) -> None:
    """Do what the flags of `add_statistics` ask for."""
    if statistics is None or not (options.stats or options.stats_json):
        return
    from eqsat.workbench.statistics import statistics_json, statistics_text

    if options.stats:
        print(statistics_text(statistics), end="", file=sys.stderr)
    if options.stats_json is not None:
        write_text(options.stats_json, statistics_json(statistics))


def settings_from(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Settings:
    """What the flags of `add_rule_options` ask for."""
    if "-" in options.rules:
        parser.error("rules cannot come from '-'; for a pipe, name /dev/stdin")
    try:
        rules = RuleOptions(tuple(options.rules), options.rules_dir)
        rules = rules._replace(library=options.library, fast_math=options.fast_math)
        rules = with_approximate(with_disabled(rules, options.disable_rule), options.approximate)
    except UnknownRule as error:
        parser.error(str(error))
    ops = ops_from(options)
    host_mesh = None
    if options.host_mesh is not None:
        from eqsat.ops.meshes import parse_host_mesh

        try:
            host_mesh = parse_host_mesh(options.host_mesh)
        except ValueError as error:
            parser.error(f"argument --host-mesh: {error}")
    limits = Limits(**{key[4:]: n for key, n in vars(options).items() if key[4:] in _LIMITS})
    is_counted = getattr(options, "stats", False) or getattr(options, "stats_json", None)
    return Settings(rules, ops, limits, Statistics(True) if is_counted else None, host_mesh)


def add_workers(parser: argparse.ArgumentParser, default: str) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("-j", "--jobs", type=count, metavar="N", help=f"processes (default: {default})")
    add("--scheduler", metavar="ADDRESS", help="use the workers of this Dask scheduler")
