"""Runs eqsat beside TensorFlow, and prints the tables of docs/benchmarks.md.

python benchmarks/run.py [SECTION ...] [--repeats N]
"""

from __future__ import annotations

import argparse
import math
import os
import platform
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path

import shapes
from measure import EQSAT, ORACLE, WarmTensorFlow, by_turns, process, warm_eqsat

import eqsat
from eqsat.targets.tpu.passes.registry import (
    CLUSTER,
    EXPANSION,
    EXTRACT,
    HEAD_TAIL,
    HOIST,
    MARK,
    OUTLINE,
    SIMPLIFY,
    TOKENS,
    WRAP,
)

WORKLOADS = sorted((Path(__file__).parents[1] / "examples/workloads").glob("*.mlir"))
SMALL_BYTES = 100_000

SPLIT = [MARK, HEAD_TAIL, EXTRACT]

Row = list[str]


def flags(passes: Iterable[str]) -> list[str]:
    return [f"-{name}" for name in passes]


def after(text: str, passes: list[str], syntax: int | None = None) -> str:
    return eqsat.print_module(eqsat.run_passes(eqsat.parse(text), passes, syntax=syntax))


def whole_process(repeats: int, _: Path) -> Iterator[Row]:
    """Whole process against whole process. The small workloads are one geometric mean."""
    yield ["Input", "Passes", "eqsat, s", "TensorFlow, s", "Speed-up", "eqsat, MB"]
    small = [path for path in WORKLOADS if path.stat().st_size < SMALL_BYTES]
    inputs = {f"{len(small)} small workloads": small}
    inputs |= {path.stem: [path] for path in WORKLOADS if path not in small}
    for name, paths in inputs.items():
        for label, passes in (("wrap", [WRAP]), ("mark, head-tail, extract", SPLIT)):
            pairs = [
                by_turns([*EQSAT, "opt", p, *flags(passes)], [ORACLE, p, *flags(passes)], repeats)
                for p in paths
            ]
            ours, theirs = zip(*pairs, strict=True)
            own, other = (
                math.prod(run.seconds for run in runs) ** (1 / len(runs)) for runs in (ours, theirs)
            )
            memory = max(run.megabytes for run in ours)
            yield [name, label, f"{own:.2f}", f"{other:.2f}", f"{other / own:.1f}", f"{memory:.0f}"]
    largest = max(WORKLOADS, key=lambda path: path.stat().st_size)
    for placement in ("keep", "free"):
        command = [*EQSAT, "partition", largest, "--placement", placement]
        (own, memory), (other, _) = by_turns(command, [ORACLE, largest, *flags(SPLIT)], repeats)
        times = [f"{own:.2f}", f"{other:.2f}", f"{other / own:.1f}"]
        yield [largest.stem, f"partition, {placement}", *times, f"{memory:.0f}"]


def in_process(repeats: int, _: Path) -> Iterator[Row]:
    """Parse, verify, transform and print, in a warm process."""
    yield ["Passes", "Ops", "eqsat, ms", "TensorFlow, ms", "eqsat / TensorFlow"]
    with closing(WarmTensorFlow()) as tensorflow:
        for size in (1_000, 10_000):
            ordinary = shapes.ordinary(size)
            cases = {
                "wrap": (ordinary, [WRAP]),
                "hoist": (after(ordinary, [WRAP]), [HOIST]),
                "tokens": (shapes.transfers(size), [TOKENS]),
                "2021 clustering": (after(ordinary, [], 2020), [CLUSTER]),
                "mark, head-tail, extract": (ordinary, SPLIT),
            }
            for label, (text, passes) in cases.items():
                pairs = [
                    (warm_eqsat(text, passes), tensorflow.seconds(text, passes))
                    for _ in range(repeats + 1)
                ]
                own, other = map(min, zip(*pairs, strict=True))
                times = [f"{1000 * own:,.0f}", f"{1000 * other:,.0f}"]
                yield [label, f"{size:,}", *times, f"{own / other:.2f}"]


def _commands(shape: str, size: int, folder: Path) -> dict[str, list[object]]:
    """Each command with an input that gives it work to do. Earlier ones make those inputs."""
    names = ("source", "wrapped", "split", "outlined", "tokens")
    source, wrapped, split, outlined, tokens = (folder / f"{n}-{size}.mlir" for n in names)
    source.write_text(shapes.SHAPES[shape](size), encoding="utf-8")
    return {
        "wrap": ["opt", source, f"-{WRAP}", "-o", wrapped],
        "hoist": ["opt", wrapped, f"-{HOIST}"],
        "2021 clustering": ["opt", source, f"-{CLUSTER}"],
        "mark": ["opt", source, f"-{MARK}"],
        "expansion": ["opt", source, f"-{EXPANSION}"],
        "head-tail": ["opt", source, f"-{HEAD_TAIL}"],
        "extract": ["opt", source, f"-{EXTRACT}", "-o", split],
        "outline": ["opt", split, f"-{OUTLINE}", "-o", outlined],
        "tokens": ["opt", outlined, f"-{TOKENS}", "-o", tokens],
        "simplify tokens": ["opt", tokens, f"-{SIMPLIFY}"],
        "partition": ["partition", source],
        "partition, free": ["partition", source, "--placement", "free"],
        "check": ["check", source, split],
    }


def growth(repeats: int, folder: Path) -> Iterator[Row]:
    """Whole processes on the shape `ordinary`."""
    yield ["Command", "1,000 ops, s", "10,000, s", "100,000, s", "100,000 / 10,000", "MB"]
    by_size = [_commands("ordinary", size, folder) for size in (1_000, 10_000, 100_000)]
    for label in by_size[0]:
        small, medium = (process([*EQSAT, *each[label]], repeats) for each in by_size[:2])
        large = process([*EQSAT, *by_size[2][label]], 1)
        times = [f"{run.seconds:.2f}" for run in (small, medium, large)]
        yield [label, *times, f"{large.seconds / medium.seconds:.1f}", f"{large.megabytes:.0f}"]


def hard_shapes(_: int, folder: Path) -> Iterator[Row]:
    """The same commands on awkward shapes, each at its size and at a quarter of it."""
    yield ["Shape", "Ops", "Slowest command", "s", "Worst growth over 4 times the ops", "MB"]
    sizes = {"functions": 35_000, "call_chain": 6_000, "constant": 100_000}
    for shape in [name for name in shapes.SHAPES if name not in ("ordinary", "transfers")]:
        size = sizes.get(shape, 10_000)
        quarter, full = (
            {
                label: process([*EQSAT, *words], 1)
                for label, words in _commands(shape, n, folder).items()
            }
            for n in (size // 4, size)
        )
        slowest = max(full, key=full.__getitem__)
        ratio, worst = max((full[label].seconds / quarter[label].seconds, label) for label in full)
        memory = max(run.megabytes for run in full.values())
        seconds = f"{full[slowest].seconds:.1f}"
        yield [shape, f"{size:,}", slowest, seconds, f"{ratio:.1f} ({worst})", f"{memory:.0f}"]


def repeated_block(repeats: int, _: Path) -> Iterator[Row]:
    """`partition --placement free` on the shape `reductions`, in a warm process."""
    yield ["Blocks", "Cost", "Cost for each", "Against the baseline", "Proven", "ms", "ms for each"]
    for blocks in (1, 16, 256):
        module = eqsat.parse(shapes.reductions(10 * blocks))
        run = partial(eqsat.partition_module, module, placement="free")
        result, ms = run(), 1000 * min(timeit.repeat(run, repeat=repeats, number=1))
        cost, proven = result.traffic.cost, "yes" if result.proven_optimal else "no"
        costs = [f"{cost:,.1f}", f"{cost / blocks:,.2f}", f"{cost / result.baseline.cost:.4f}"]
        yield [str(blocks), *costs, proven, f"{ms:,.0f}", f"{ms / blocks:.1f}"]


SECTIONS = whole_process, in_process, growth, hard_shapes, repeated_block
TABLES = {table.__name__: table for table in SECTIONS}


def main() -> None:
    sections = [*TABLES, "traffic"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--repeats", type=int, default=3, help="the least time of so many runs")
    options = parser.parse_args()
    for unknown in set(options.sections) - set(sections):
        parser.error(f"unknown section '{unknown}'")
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, ",
        end="",
    )
    print(f"egglog {version('egglog')}")
    for name in options.sections or sections:
        print(f"\n## {name}\n", flush=True)
        if name == "traffic":
            subprocess.run([sys.executable, Path(__file__).with_name("traffic.py")], check=True)
            continue
        with tempfile.TemporaryDirectory() as folder:
            for index, row in enumerate(TABLES[name](options.repeats, Path(folder))):
                print(f"| {' | '.join(row)} |", flush=True)
                if index == 0:
                    print("|" + " --- |" * len(row))


if __name__ == "__main__":
    main()
