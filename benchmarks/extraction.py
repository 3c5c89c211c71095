"""`eqsat extract` on folders of e-graphs, such as `data/` of egraphs-good/extraction-gym.

    python benchmarks/extraction.py DATA [--skip SUITE] [--every N]

Each result is validated by code that shares nothing with eqsat. The table goes to standard output,
and a line for each file to standard error. The exit status is 1 if any result is wrong.
"""

from __future__ import annotations

import argparse
import json
import math
import resource
import subprocess
import sys
import time
from graphlib import TopologicalSorter
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

QUICK = 10
"""Seconds of CPU time, which on an idle machine is the wall time too."""


class Run(NamedTuple):
    cost: float
    greedy: float
    is_proven: bool
    cpu: float
    wall: float


def validate(egraph: dict[str, Any], result: dict[str, Any]) -> None:
    """Raises `ValueError` unless the choices are closed, needed, acyclic and rightly priced."""
    nodes, choices = egraph["nodes"], result["choices"]
    children, stack = {}, list(egraph["root_eclasses"])
    while stack:
        if (eclass := stack.pop()) not in children:
            node = nodes.get(choices.get(eclass), {})
            if node.get("eclass") != eclass or node.get("subsumed"):
                raise ValueError(f"class {eclass} has no node of its own")
            children[eclass] = [nodes[child]["eclass"] for child in node.get("children", ())]
            stack += children[eclass]
    TopologicalSorter(children).prepare()
    cost = math.fsum(nodes[id].get("cost", 1) for id in choices.values())
    if len(children) != len(choices) or not math.isclose(cost, result["cost"], rel_tol=1e-12):
        raise ValueError(f"the cost is {cost}, or a class is not needed")


def extract(path: Path, *options: str) -> tuple[dict[str, Any], float, float]:
    """The result, and the whole process's CPU time and wall time."""

    def clocks() -> tuple[float, float]:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()

    before = clocks()
    command = [sys.executable, "-m", "eqsat", "extract", str(path), *options]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    cpu, wall = (now - then for now, then in zip(clocks(), before, strict=True))
    if done.returncode:
        raise ValueError(done.stderr.partition("\n")[0])
    result = json.loads(done.stdout)
    validate(json.loads(path.read_bytes()), result)
    return result, cpu, wall


def measure(path: Path) -> Run:
    greedy = extract(path, "--extractor", "greedy")[0]["cost"]
    result, cpu, wall = extract(path)
    if result["cost"] > greedy:
        raise ValueError(f"{result['cost']} is more than the greedy {greedy}")
    return Run(result["cost"], greedy, result["proven_optimal"], cpu, wall)


def row(name: str, runs: list[Run]) -> str:
    saved = [(run.greedy - run.cost) / (abs(run.greedy) or 1) for run in runs]
    cells = [
        name,
        len(runs),
        sum(run.is_proven for run in runs),
        sum(run.is_proven and run.cpu <= QUICK for run in runs),
        sum(run.cost < run.greedy for run in runs),
        f"{sum(saved) / len(saved):.1%}",
        f"{median(run.cpu for run in runs):.1f}",
        f"{max(run.cpu for run in runs):.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="a folder with a folder for each suite")
    parser.add_argument("--skip", action="append", default=[], metavar="SUITE")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take a sample")
    options = parser.parse_args()
    suites: dict[str, list[Run]] = {}
    status = 0
    for folder in sorted(options.data.iterdir()):
        paths = [] if folder.name in options.skip else sorted(folder.rglob("*.json"))
        for path in paths[:: options.every]:
            try:
                run = measure(path)
            except ValueError as error:
                print(f"{path}: FAILED: {error}", file=sys.stderr)
                status = 1
            else:
                print(f"{path}: {run}", file=sys.stderr)
                suites.setdefault(folder.name, []).append(run)
    if not suites:
        parser.error("no e-graph gave a result")
    print(
        f"| Suite | E-graphs | Proven | Within {QUICK} s | Below greedy | Mean saving "
        "| Median, s | Longest, s |"
    )
    print("| --- |" + " --: |" * 7)
    for name, runs in suites.items():
        print(row(name, runs))
    print(row("All", [run for runs in suites.values() for run in runs]))
    return status


if __name__ == "__main__":
    sys.exit(main())
