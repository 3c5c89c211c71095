"""Mutate the library's laws, and see what the prover says of those that a test finds wrong.

python benchmarks/wrong_laws.py [--count 100] [--seed 0] [--jobs 2]

The judge is `eqsat rules test`, which runs the engine and the interpreter and shares no code with
the prover. The prover stands alone here: `eqsat rules prove` would also test what is undecided.
"""

import argparse
import multiprocessing
import re
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from random import Random

import eqsat
from eqsat.egraph.forms import head, spell, term_of
from eqsat.egraph.rulefiles import RuleOptions, built_in_files, library_names, parse_rules
from eqsat.ops.table import BUILT_IN_OPS
from eqsat.proof.prover import Prover
from eqsat.proof.unfolding import Definitions

KINDS = ["guard dropped", "operands swapped", "constant changed"]


def mutations(term, is_guards=False):
    """Each term that differs from this one in one place, with the kind of change."""
    if isinstance(term, str):
        if term in ("true", "false"):
            yield KINDS[2], str(term == "false").lower()
        elif re.fullmatch(r"-?\d+", term):
            yield from ((KINDS[2], str(int(term) + step)) for step in (-1, 1))
        return
    if head(term).startswith("tf.") or head(term) == "apply":
        first = 1 + (head(term) == "apply")
        operands = term[first : first + 2]
        if len(set(operands)) == 2 and not any(each[:1] == ":" for each in operands):
            yield KINDS[1], (*term[:first], *operands[::-1], *term[first + 2 :])
    for at, part in enumerate(term):
        if is_guards:
            yield KINDS[0], (*term[:at], *term[at + 1 :])
        holds_guards = term[at - 1] == ":when" or (head(term), at) == ("rule", 1)
        for kind, changed in mutations(part, holds_guards):
            yield kind, (*term[:at], changed, *term[at + 1 :])


def mutants(count, seed):
    """As many of each kind. One that does not load is passed over."""
    families, *files = built_in_files(library_names(RuleOptions()), RuleOptions())
    laws = [term_of(file, form) for file in files for form in file.rules]
    every = [each for law in laws if "(set " not in spell(law) for each in mutations(law)]
    Random(seed).shuffle(every)
    texts = [[f"{families.text}\n{spell(t)}\n" for k, t in every if k == kind] for kind in KINDS]
    for number in range(count):
        while not loads(text := texts[number % len(KINDS)].pop()):
            pass
        yield KINDS[number % len(KINDS)], text


def loads(text):
    return all(each.severity != "error" for each in eqsat.lint_rules(text))


def fires(text, program):
    statistics = eqsat.Statistics()
    options = {"rules": text, "approximate": "*", "fast_math": True, "statistics": statistics}
    eqsat.run_passes(eqsat.parse(program), "eqsat-saturate", diagnostics=[], **options)
    return statistics.matches[eqsat.list_rules(text)[-1].name] > 0


def judge(text):
    """What the test says, what the prover says, and how long the latter took."""
    file = parse_rules("mutant.egg", text.encode())
    definitions = Definitions([file], frozenset())
    start = time.process_time()
    proof = Prover(definitions, BUILT_IN_OPS).prove(*definitions.laws(file), in_full=False)
    verdict, seconds = proof.status, time.process_time() - start
    if proof.counterexample and not fires(text, proof.counterexample.before):
        verdict = "refuted on a program where it does not fire"
    (tested,) = eqsat.check_rules(text)
    return tested.status, verdict, proof.detail, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    table, slowest = Counter(), 0.0
    chosen = list(mutants(options.count, options.seed))
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        results = pool.map(judge, [text for _, text in chosen])
        for (kind, text), (tested, verdict, detail, seconds) in zip(chosen, results, strict=True):
            table[tested, verdict] += 1
            slowest = max(slowest, seconds)
            print(f"{kind}: {text.splitlines()[-1]}")
            print(f"  test: {tested}; prover: {verdict}{detail}", flush=True)
    print("\n| Test | Prover | Mutants |\n| --- | --- | --: |")
    for (tested, verdict), count in sorted(table.items()):
        print(f"| {tested} | {verdict} | {count} |")
    print(f"\nThe slowest proof took {slowest:.1f} s of processor time.")
    wrong = sum(count for (tested, _), count in table.items() if tested == "refuted")
    return bool(table["refuted", "proved"]) or table["refuted", "refuted"] < 0.9 * wrong


if __name__ == "__main__":
    raise SystemExit(main())
