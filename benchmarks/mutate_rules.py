"""Put mistakes into the rule files, one at a time, and see whether the fuzzer notices.

    python benchmarks/mutate_rules.py [--examples N] [--seed N] [NAME...]

The mistakes are in mutants.toml. The exit status is 1 if one survives that has no `survives` note,
or if a failure does not shrink to 12 ops.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

import eqsat
from eqsat.egraph.rulefiles import RuleOptions, all_files, rules_directory
from eqsat.fuzz.campaign import run_campaign
from eqsat.fuzz.target import Partition, Target
from eqsat.ir.structure import TERMINATORS

MOST_OPS = 12


class Mutant(NamedTuple):
    name: str
    rule: str
    old: str
    new: str
    target: str
    """A pass, or `partition` for the optimiser with free placement."""
    syntax: int | None = None
    survives: str = ""
    """Why the mistake does not change what programs mean."""


def load_mutants() -> list[Mutant]:
    listed = tomllib.loads(Path(__file__).with_name("mutants.toml").read_text(encoding="utf-8"))
    return [Mutant(name, **fields) for name, fields in listed.items()]


def mutated(mutant: Mutant) -> tuple[str, str]:
    """The path and the new text of the file that holds the mutant's rule. Spacing is free."""
    pattern = r"\s+".join(map(re.escape, mutant.old.split()))
    for file in all_files(RuleOptions()):
        for form in file.rules:
            if form.name == mutant.rule:
                rule, count = re.subn(
                    pattern, lambda _: mutant.new, file.text[form.start : form.end]
                )
                if count == 1:
                    text = file.text[: form.start] + rule + file.text[form.end :]
                    return os.path.relpath(file.path, rules_directory(RuleOptions())), text
    raise ValueError(f"{mutant.name}: no rule '{mutant.rule}' holds '{mutant.old}' just once")


def size(program: str) -> int:
    """The ops in the clusters, or else in the functions, at any depth and without terminators."""
    ops = list(eqsat.parse(program).op.walk())
    holders = [op for op in ops if op.name == "tf_device.cluster"]
    holders = holders or [op for op in ops if op.name == "func.func"]
    return sum(op.name not in TERMINATORS for each in holders for op in list(each.walk())[:-1])


def try_mutant(mutant: Mutant, examples: int, seed: int) -> tuple[bool, int, str]:
    """Whether it was caught, the size of the shrunk program, and a line about it."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(rules_directory(RuleOptions()), folder, dirs_exist_ok=True)
        name, text = mutated(mutant)
        Path(folder, name).write_text(text, encoding="utf-8")
        target = Target(syntax=mutant.syntax, rules=RuleOptions(directory=folder))
        if mutant.target == "partition":
            target = target._replace(partition=Partition("free"))
        else:
            target = target._replace(passes=(mutant.target,))
        tally = run_campaign(target, examples=examples, seed=seed, fail_fast=True)
    for failure in tally.failures.values():
        ops = size(failure.program)
        return True, ops, f"program {tally.count():>4}, {ops:>2} ops, {failure.outcome.kind}"
    return False, 0, f"SURVIVED {tally.count()} programs. {mutant.survives}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all mutants")
    parser.add_argument("--examples", type=int, default=1000, help="programs for each mutant")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    mutants = {mutant.name: mutant for mutant in load_mutants()}
    for name in sorted({*options.names} - mutants.keys()):
        parser.error(f"no mutant is named '{name}'")
    sizes, unexplained = [], 0
    chosen = [mutants[name] for name in options.names or mutants]
    for mutant in chosen:
        caught, ops, line = try_mutant(mutant, options.examples, options.seed)
        print(f"{mutant.name:<36} {line}", flush=True)
        sizes += [ops] * caught
        unexplained += not caught and not mutant.survives
    largest = max(sizes, default=0)
    print(f"{len(sizes)} of {len(chosen)} caught; the largest shrunk program has {largest} ops")
    return int(unexplained > 0 or largest > MOST_OPS)


if __name__ == "__main__":
    sys.exit(main())
