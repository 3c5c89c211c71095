"""`eqsat fuzz`: check passes, a user's rules or another command on random programs."""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import shlex
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext

from tqdm import tqdm

from eqsat.batch.workers import open_workers
from eqsat.cli import numbers
from eqsat.cli import options as shared
from eqsat.egraph.rulefiles import RuleOptions, all_files
from eqsat.egraph.saturation import Statistics
from eqsat.files import read_module, write_text
from eqsat.fuzz.campaign import every_target, run_campaign
from eqsat.fuzz.judge import OUTPUT, judge
from eqsat.fuzz.shards import Tally
from eqsat.fuzz.strategies import PROGRAM
from eqsat.fuzz.target import LIMITS, Failure, Partition, Target
from eqsat.ir.diagnostics import EqsatError, Location, error_at

_STATUSES = ("passed", "refused", "undecided", "failed")
_EXAMPLES = 1000


def build_parser() -> shared.Parser:
    summary = (
        "Check passes on random programs, and shrink what fails. With no pass, check them all."
    )
    parser = shared.Parser("fuzz", summary, with_passes=True)
    add = parser.add_argument
    add("--subject", metavar="COMMAND", help="test this tf-opt-like command instead of eqsat")
    add("--examples", type=numbers.count, metavar="N", help=f"programs (default {_EXAMPLES:,})")
    add("--time", type=numbers.seconds, metavar="SECONDS", help="start no program after this long")
    add("--seed", type=int, default=0, metavar="N", help="picks the programs (default 0)")
    add("--out", default="fuzz-failures", metavar="DIR", help="for failures (default %(default)s)")
    shared.add_workers(parser, "1")
    add("--fail-fast", action="store_true", help="stop soon after the first failure")
    add("--replay", metavar="FILE", help="check this one program")
    add("--strict-order", action="store_true", help="keep the order of effects across the sides")
    shared.add_syntax(parser)
    add = parser.add_argument_group("the optimiser").add_argument
    add("--partition", action="store_true", help="test `eqsat partition` instead of passes")
    add("--placement", choices=("keep", "free"), help="as for `eqsat partition`")
    add("--no-algebra", action="store_true", help="as for `eqsat partition`")
    shared.add_rule_options(parser, LIMITS)
    shared.add_statistics(parser)
    return parser


def main(arguments: list[str]) -> int:
    parser = build_parser()
    options = parser.parse(arguments)
    target = _target(parser, options)
    if options.replay is not None:
        return _replay(target, options.replay)
    targets = [target] if target.passes or target.partition else every_target(target)
    examples = options.examples or (None if options.time else _EXAMPLES)
    tally = Tally()

    def progress(so_far: Tally) -> None:
        nonlocal tally
        tally = so_far
        bar.set_postfix(failed=tally.count("failed"), refresh=False)
        bar.update(tally.count() - bar.n)

    is_shared = options.jobs not in (None, 1) or options.scheduler is not None
    try:
        with (
            open_workers(options.jobs, options.scheduler) if is_shared else nullcontext() as pool,
            tqdm(total=examples, unit=" programs", disable=None, leave=False) as bar,
        ):
            tally = run_campaign(
                targets,
                examples=examples,
                seconds=options.time,
                seed=options.seed,
                fail_fast=options.fail_fast,
                executor=pool,
                workers=pool.size if pool else 1,
                progress=progress,
            )
    except BrokenExecutor as error:
        raise error_at(Location("eqsat fuzz"), str(error)) from None
    except KeyboardInterrupt:
        # The failures are not shrunk yet, but a long campaign must not be lost.
        _summarise(target, tally, options)
        raise
    _summarise(target, tally, options)
    return 1 if tally.failures else 0 if tally.count("passed") else 3


def _summarise(target: Target, tally: Tally, options: argparse.Namespace) -> None:
    if target.subject is None:
        _print_firings(target.rules, tally)
    _print_outcomes(tally)
    statistics = Statistics()
    statistics.matches = tally.firings
    shared.report_statistics(options, statistics)
    for failure in tally.failures.values():
        _write_failure(failure, options)
    counts = ", ".join(f"{tally.count(status):,} {status}" for status in _STATUSES)
    print(f"{tally.count():,} programs from seed {options.seed}: {counts}")


def _target(parser: shared.Parser, options: argparse.Namespace) -> Target:
    settings = shared.settings_from(parser, options)
    has_rules = not settings.rules.built_in_only or settings.rules.disabled or settings.host_mesh
    if options.partition and (options.passes or options.subject is not None):
        parser.error("--partition goes with neither passes nor --subject")
    if not options.partition and (options.placement or options.no_algebra):
        parser.error("--placement and --no-algebra need --partition")
    if options.subject is not None and (has_rules or not options.subject.strip()):
        parser.error("--subject needs a command, and any rule options must be part of it")
    if not (options.passes or options.partition) and (options.subject or options.replay):
        parser.error("--subject and --replay need the passes to run")
    partition = Partition(options.placement or "keep", not options.no_algebra)
    return Target(
        tuple(options.passes),
        partition if options.partition else None,
        options.subject,
        options.syntax,
        options.strict_order,
        settings.rules,
        settings.ops,
        settings.limits,
        settings.host_mesh,
    )


def _replay(target: Target, path: str) -> int:
    (outcome,) = judge(target, [read_module(path)])
    if outcome.output:
        print(f"// {OUTPUT}\n{outcome.output}")
    if outcome.message:
        print(outcome.message)
    print(outcome.status + (f" ({outcome.kind})" if outcome.kind else ""))
    return {"failed": 1, "passed": 0}.get(outcome.status, 3)


def _print_firings(rules: RuleOptions, tally: Tally) -> None:
    """Every rule of the user's files, and of the built-in files that took part."""
    print("rule firings")
    for file in all_files(rules):
        names = dict.fromkeys(rule.name for rule in file.rules)
        if file.path in rules.files or not tally.firings.keys().isdisjoint(names):
            for name in names:
                print(f"{tally.firings[name]:>12,}  {os.path.basename(file.path)}: {name}")


def _print_outcomes(tally: Tally) -> None:
    for target in dict.fromkeys(target for target, _, _ in tally.outcomes):
        print(f"\n{target}")
        rows = [(key[1:], count) for key, count in tally.outcomes.items() if key[0] == target]
        for (status, kind), count in sorted(rows, key=lambda r: (_STATUSES.index(r[0][0]), r[0])):
            print(f"{count:>12,}  {status}" + (f": {kind}" if kind else ""))
    print()


def _write_failure(failure: Failure, options: argparse.Namespace) -> None:
    """The comments follow the program, so that its lines keep their numbers."""
    target, program, outcome, _ = failure
    digest = hashlib.sha256(f"{target.flags()}\n{program}".encode(errors="replace")).hexdigest()
    stem = os.path.join(options.out, f"{re.split(r'[^a-z-]', outcome.kind)[0]}-{digest[:8]}")
    extra = [f"--{name}={path}" for name in ("ops", "kernels") if (path := vars(options)[name])]
    replay = f"eqsat fuzz {target.flags()} {shlex.join([*extra, f'--replay={stem}.mlir'])}"
    message = outcome.message.replace(PROGRAM, f"{stem}.mlir").replace(OUTPUT, f"{stem}.out")
    comments = "".join(f"// {line}\n" for line in f"{message}\nReplay: {replay}".splitlines())
    try:
        os.makedirs(options.out, exist_ok=True)
        write_text(f"{stem}.mlir", f"{program}\n{comments}")
    except (OSError, EqsatError):
        # It may have taken hours to find.
        print(f"{program}\n{comments}")
        raise
    if outcome.output:
        write_text(f"{stem}.out", outcome.output)
    print(f"{stem}.mlir: failed ({outcome.kind})\n{message}\nreplay: {replay}\n")
