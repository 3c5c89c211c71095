"""Timing eqsat and TensorFlow, as whole processes and inside a warm one."""

from __future__ import annotations

import gc
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import eqsat

ORACLE = str(Path(__file__).parent / "oracle" / "tf-opt")
EQSAT = [sys.executable, "-m", "eqsat"]

# An installed package has its bytecode compiled, so a fair start-up time needs that too.
_ENVIRONMENT = {key: text for key, text in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
# A child's peak memory starts at its parent's, so a small process must start it.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def process(command: Sequence[object], repeats: int) -> Usage:
    """The least wall time of a command that must succeed, and its own peak memory."""
    words = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    runs = []
    for _ in range(repeats):
        figures = subprocess.check_output(words, env=_ENVIRONMENT).split()
        runs.append(Usage(float(figures[0]), int(figures[1]) / 1024))
    return min(runs)


def by_turns(ours: Sequence[object], theirs: Sequence[object], repeats: int) -> tuple[Usage, Usage]:
    """The best run of each command. They alternate, since a shared machine's speed drifts."""
    pairs = [(process(ours, 1), process(theirs, 1)) for _ in range(repeats)]
    return min(own for own, _ in pairs), min(other for _, other in pairs)


def warm_eqsat(text: str, passes: Sequence[str]) -> float:
    """The time to parse, verify, transform and print. The first call also compiles the rules."""
    gc.collect()
    start = time.perf_counter()
    eqsat.print_module(eqsat.run_passes(eqsat.parse(text), passes))
    return time.perf_counter() - start


class WarmTensorFlow:
    """TensorFlow's own time for the same four steps, as `tf-opt --serve` reports it."""

    def __init__(self) -> None:
        self._server = subprocess.Popen(
            [ORACLE, "--serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def seconds(self, text: str, passes: Sequence[str]) -> float:
        request = json.dumps({"text": text, "pipeline": ",".join(passes), "diagnostics": False})
        print(request, file=self._server.stdin, flush=True)
        reply = json.loads(self._server.stdout.readline())
        if "output" not in reply:
            raise RuntimeError(f"TensorFlow refused the benchmark: {reply}"[:1000])
        return reply["seconds"]

    def close(self) -> None:
        self._server.communicate()
