"""The traffic of `eqsat partition` on examples/workloads, one step of the optimiser at a time.

python benchmarks/traffic.py [--check] [--cost-model FILE] [--out DIR]
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean

import eqsat
from eqsat.targets.tpu.result import Partitioned

WORKLOADS = Path(__file__).parents[1] / "examples" / "workloads"
MODES = {
    "keep": {"placement": "keep"},
    "free --no-algebra": {"placement": "free", "algebra": False},
    "free": {"placement": "free"},
}


def measure(path: Path, flags: argparse.Namespace) -> list[Partitioned]:
    module = eqsat.parse_file(path)
    model = eqsat.CostModel.from_toml(flags.cost_model) if flags.cost_model else None
    results = []
    for mode, options in MODES.items():
        result = eqsat.partition_module(module, cost_model=model, **options)
        text = eqsat.print_module(result.module)
        if flags.out:
            flags.out.mkdir(parents=True, exist_ok=True)
            (flags.out / f"{path.stem}.{mode.replace(' --', '-')}.mlir").write_text(text)
        if flags.check:
            found = eqsat.check(module, eqsat.parse(text), same_side=mode == "keep")
            if found.findings or found.undecided:
                sys.exit(f"{path.stem}, {mode}:\n{found}")
        results.append(result)
    return results


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def table(folder: Path, flags: argparse.Namespace) -> None:
    """Each cell is the cost, and then the round trips. A star means more than the lower bound."""
    row("Program", "TensorFlow", *[f"`{mode}`" for mode in MODES])
    row("---", *["--:"] * (1 + len(MODES)))
    found = []
    for path in sorted(folder.glob("*.mlir")):
        results = measure(path, flags)
        found.append(results)
        stars = ["", *["" if r.traffic.round_trips == r.lower_bound else "*" for r in results]]
        counts = [results[0].baseline, *[result.traffic for result in results]]
        cells = [
            f"{c.cost:,.1f} ({c.round_trips:g}{s})" for c, s in zip(counts, stars, strict=True)
        ]
        row(f"`{path.stem}`", *cells)
    columns = [[results[0].baseline for results in found]]
    columns += [[result.traffic for result in column] for column in zip(*found, strict=True)]
    ratios = [[a.cost / b.cost for a, b in zip(c, columns[0], strict=True)] for c in columns]
    row("Cost against TensorFlow, geometric mean", *[f"{geometric_mean(r):.3f}" for r in ratios])
    for total in ("round_trips", "one_way", "tensors", "bytes", "host_work"):
        sums = [sum(getattr(traffic, total) for traffic in column) for column in columns]
        row(f"{total.replace('_', ' ').capitalize()}, in all", *[f"{n:,.0f}" for n in sums])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="run the checker on each result")
    parser.add_argument("--cost-model", metavar="FILE")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the split modules here")
    flags = parser.parse_args()
    table(WORKLOADS, flags)
    print()
    table(WORKLOADS / "algebra", flags)


if __name__ == "__main__":
    main()
