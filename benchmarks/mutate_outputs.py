"""Does `check` notice a small change to what `partition` made of a workload?

    python benchmarks/mutate_outputs.py [--count 500] [--first 0] [--max-bytes N]

Each mutant has one constant, attribute or operand changed, or one op dropped. Those that pass are
listed, with the reason why they behave the same if one is plain from the text.
"""

from __future__ import annotations

import argparse
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import eqsat
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.diagnostics import EqsatError
from eqsat.semantics import CheckResult, Limits, Verdict
from eqsat.syntax import print_module

WORKLOADS = sorted((Path(__file__).parents[1] / "examples" / "workloads").glob("*.mlir"))
KINDS = ("constant", "attribute", "operand", "drop")
_LITERAL = re.compile(r'"[^"]*"|\btrue\b|\bfalse\b|(?<![\w.])-?\d+(\.\d+(e[-+]\d+)?)?(?![\w.])')


class Mutant(NamedTuple):
    module: Module
    change: str
    excuse: str
    """Why it behaves as the original does, if the text shows that."""


@cache
def programs(path: Path, placement: str) -> tuple[Module, Module]:
    source = eqsat.parse(path.read_text(), path.name)
    output = eqsat.partition_module(source, placement=placement).module
    return source, eqsat.parse(print_module(output), f"{path.stem}.{placement}.mlir")


def trial(seed: int, source: Module, output: Module, limits: Limits) -> tuple[Mutant, CheckResult]:
    draw = random.Random(seed)
    mutant = None
    while mutant is None:
        mutant = _mutate(output, KINDS[seed % len(KINDS)], draw)
    return mutant, eqsat.check(source, mutant.module, limits=limits)


def _mutate(module: Module, kind: str, draw: random.Random) -> Mutant | None:
    op, visible = draw.choice(_all_sites(module))
    new: Operation | None = None
    forwarded: dict[Value, Value] = {}
    if kind in ("constant", "attribute"):
        if (op.name == "tf.Const") != (kind == "constant") or not op.attributes:
            return None
        name = draw.choice(sorted(op.attributes))
        body, colon, type = op.attributes[name].partition(" : ")
        found = draw.choice([*_LITERAL.finditer(body)] or [None])
        if found is None or op.name == "func.func" or name.startswith("_") or found[0] == '""':
            return None
        text = body[: found.start()] + _other(found[0]) + body[found.end() :] + colon + type
        new = op.replace(attributes={**op.attributes, name: text})
        change = f"{name}: {found[0][:40]} to {_other(found[0])[:40]}"
    elif kind == "operand" and op.operands:
        position = draw.randrange(len(op.operands))
        old = op.operands[position]
        others = [each for each in visible if each.type == old.type and each is not old]
        if not others:
            return None
        value = draw.choice(others)
        new = op.replace(operands=[*op.operands[:position], value, *op.operands[position + 1 :]])
        change = f"operand {position}: {old.name} to {value.name}"
    elif kind == "drop" and op.name.startswith("tf.") and op.name != "tf.Yield":
        for result in op.results:
            alike = [each for each in op.operands if each.type == result.type]
            if not alike:
                return None
            forwarded[result] = draw.choice(alike)
        change = "dropped"
    else:
        return None
    text = print_module(module.replace(op=_rebuilt(module.op, op, new, forwarded)))
    try:
        mutant = eqsat.parse(text, "mutant.mlir")
    except EqsatError:
        return None
    where = module.locate(op)
    excuse = "it only forwards" if new is None and op.name == "tf.Identity" else ""
    return Mutant(mutant, f"{where.file}:{where.line}: {op.name} {change}", excuse)


def _other(literal: str) -> str:
    if literal.startswith('"0x'):
        return f'"0x{int(literal[3], 16) ^ 1:X}{literal[4:]}'
    if literal.startswith('"'):
        return f'{literal[:-1]}x"'
    if literal in ("true", "false"):
        return "true" if literal == "false" else "false"
    return f"{float(literal) * 2 or 1:e}" if "." in literal else str(int(literal) + 1)


@cache
def _all_sites(module: Module) -> list[tuple[Operation, Sequence[Value]]]:
    return list(_sites(module.op, ()))


def _sites(op: Operation, outer: Sequence[Value]) -> Iterator[tuple[Operation, Sequence[Value]]]:
    """Each nested op, with the last values that were defined before it."""
    for block in op.blocks:
        visible = [*outer, *block.arguments]
        for nested in block.operations:
            yield nested, visible[-200:]
            yield from _sites(nested, visible) if nested.regions else ()
            visible += nested.results


def _rebuilt(
    op: Operation, old: Operation, new: Operation | None, forwarded: dict[Value, Value]
) -> Operation:
    def block(each: Block) -> Block:
        kept = (new if nested is old else nested for nested in each.operations)
        return Block(each.arguments, [_rebuilt(n, old, new, forwarded) for n in kept if n])

    regions = [Region([block(each) for each in region.blocks]) for region in op.regions]
    return op.replace(operands=[forwarded.get(v, v) for v in op.operands], regions=regions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first mutant")
    parser.add_argument("--max-bytes", type=int, default=Limits().bytes, help="as for check")
    options = parser.parse_args()
    limits = Limits(bytes=options.max_bytes)
    # The three largest take seconds for each mutant, so they get fewer.
    weights = [1 if path.stat().st_size < 400_000 else 0.15 for path in WORKLOADS]
    verdicts: Counter[str] = Counter()
    for seed in range(options.first, options.first + options.count):
        draw = random.Random(f"program {seed}")
        pair = programs(*draw.choices(WORKLOADS, weights), draw.choice(("keep", "free")))
        mutant, result = trial(seed, *pair, limits)
        verdicts[result.verdict] += 1
        if result.verdict is Verdict.NO_DIFFERENCE:
            print(f"{seed}: {mutant.change} ({mutant.excuse or 'inspect it'})", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))


if __name__ == "__main__":
    main()
