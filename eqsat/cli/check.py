"""`eqsat check BEFORE AFTER`: look for a difference between two programs."""

from __future__ import annotations

import argparse

from eqsat.cli.numbers import count
from eqsat.cli.op_options import add_op_options, ops_from
from eqsat.files import read_module
from eqsat.semantics import Limits, Verdict, check

_EXIT_STATUS = {Verdict.NO_DIFFERENCE: 0, Verdict.DIFFERENT: 1, Verdict.UNDECIDED: 3}
_LIMITS = {
    "paths": "paths through a function, once every branch has been taken",
    "counted_trips": "trips of a loop with a constant count",
    "open_trips": "trips of any other loop",
    "steps": "ops to run on one path",
    "bytes": "bytes of tensors to compute for one comparison",
}


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.before == options.after == "-":
        parser.error("only one of the two programs can come from standard input")
    result = check(
        read_module(options.before),
        read_module(options.after),
        strict_order=options.strict_order,
        same_side=options.same_side,
        ops=ops_from(options),
        seed=options.seed,
        limits=Limits(**{name: getattr(options, f"max_{name}") for name in _LIMITS}),
    )
    print(result)
    return _EXIT_STATUS[result.verdict]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="eqsat check",
        description="Prove two programs equal, or find an input on which they differ.",
        epilog="Exit status: 0 no difference found, 1 different, 3 undecided.",
    )
    add = parser.add_argument
    add("before", metavar="BEFORE", help="the original program, or - for stdin")
    add("after", metavar="AFTER", help="the rewritten program, or - for stdin")
    add("--strict-order", action="store_true", help="also keep the order of effects across sides")
    add("--same-side", action="store_true", help="let no op move between host and device")
    add_op_options(add)
    add("--seed", type=int, default=0, metavar="N", help="picks the sample tensors")
    limits = parser.add_argument_group("limits")
    for name, default in Limits()._asdict().items():
        flag = f"--max-{name.replace('_', '-')}"
        help = f"{_LIMITS[name]} (default {default:,})"
        limits.add_argument(flag, type=count, default=default, metavar="N", help=help)
    return parser
