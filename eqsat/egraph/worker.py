"""Running rules in another process, under a cap on memory and a timer.

egglog cannot be stopped inside an iteration, and a single one can square the e-graph. If the
worker dies in a step, another runs the rules again and stops short of that step.
"""

from __future__ import annotations

import os
import pickle
import re
import signal
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from eqsat.egraph.database import Snapshot, same, warm_database
from eqsat.egraph.facts import Facts
from eqsat.egraph.rulefiles import RuleFile
from eqsat.egraph.saturation import Cut, Guard, Overrun, Stage, Statistics, Stops, run_stages
from eqsat.ir.diagnostics import Location, error_at
from eqsat.process import Process, WorkerLost, leave_note, unpack
from eqsat.signals import unwinding_on_termination

_ROWS_WORTH_A_RESTART = 100_000
_VECTOR_SORT = re.compile(r"\(sort\s+(\S+)\s+\(Vec\s+i64\s*\)")
_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1", "RUST_BACKTRACE": "0"}
"""A thread's own arena would take 64 MB of the cap without using it."""
_local = threading.local()


def saturate_apart(
    files: Sequence[RuleFile],
    disabled: frozenset[str],
    facts: Facts,
    stages: Sequence[Stage],
    with_sizes: bool,
) -> tuple[Snapshot, Stops, Statistics]:
    """Each stage is cut at most once, since what comes before the cut is known to be safe."""
    process, cuts = _own_process(), list[Cut]()
    request = partial(_saturate, files, disabled, facts, stages, with_sizes, cuts)
    while True:
        try:
            with unwinding_on_termination():
                snapshot, stops, statistics = unpack(process.call(pickle.dumps(request), None))
            return snapshot, stops, statistics
        except Overrun as overrun:
            cuts.append(overrun.args[0])
            if cuts[-1].rows > _ROWS_WORTH_A_RESTART:
                process.close()
        except WorkerLost as lost:
            if lost.note is None:
                raise error_at(Location("eqsat"), f"cannot run the rules: {lost}") from None
            stage, step = lost.note
            cuts.append(Cut(stage, step, "time" if lost.status == -signal.SIGALRM else "memory"))


def _own_process() -> Process:
    """One for each thread. A fork has only a copy of its parent's."""
    if getattr(_local, "owner", None) != os.getpid():
        _local.owner, _local.process = os.getpid(), Process(_ENVIRONMENT, is_quiet=True)
        weakref.finalize(threading.current_thread(), _close, _local.process, _local.owner)
    process: Process = _local.process
    return process


def _close(process: Process, owner: int) -> None:
    if owner == os.getpid():
        process.close()


def _saturate(
    files: Sequence[RuleFile],
    disabled: frozenset[str],
    facts: Facts,
    stages: Sequence[Stage],
    with_sizes: bool,
    cuts: Sequence[Cut],
) -> tuple[Snapshot, Stops, Statistics]:
    database, statistics = warm_database(files, disabled), Statistics(with_sizes)
    with database.scope():
        database.load(facts)
        stops = run_stages(database, stages, statistics, Guard(cuts, _limited, _timed))
        return _Copy(database.snapshot(), files), stops, statistics


@contextmanager
def _limited(megabytes: int) -> Iterator[None]:
    """Allow so much more address space than is in use. Only Linux says how much that is."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    with ExitStack() as restore:
        restore.callback(leave_note, None)
        restore.callback(signal.setitimer, signal.ITIMER_REAL, 0)
        restore.callback(resource.setrlimit, resource.RLIMIT_AS, (soft, hard))
        with suppress(OSError, OverflowError), open("/proc/self/statm") as file:
            cap = int(file.read().split()[0]) * resource.getpagesize() + (megabytes << 20)
            if soft == resource.RLIM_INFINITY or cap < soft:
                resource.setrlimit(resource.RLIMIT_AS, (cap, hard))
        yield


def _timed(stage: int, step: int, seconds: float) -> None:
    leave_note((stage, step))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, min(max(seconds, 0.001), 1e8))


class _Copy(Snapshot):
    """A snapshot that can be pickled: its rows hold Python's values, and numbers for e-classes."""

    def __init__(self, live: Snapshot, files: Sequence[RuleFile]) -> None:
        self.integer = self.string = same
        self.changes = live.changes
        numbers: dict[object, int] = {}
        vectors = {sort for file in files for sort in _VECTOR_SORT.findall(file.text)}

        def reader(sort: str) -> Callable[[Any], Any]:
            if sort in vectors:
                return lambda value: tuple(live.integers(value))
            return live.readers.get(sort) or (lambda value: numbers.setdefault(value, len(numbers)))

        self.readers = {}
        self.tables = {}
        for name, table in live.tables.items():
            inputs, output = list(map(reader, table.input_sorts)), reader(table.output_sort)
            rows = [
                SimpleNamespace(
                    inputs=[read(value) for read, value in zip(inputs, row.inputs, strict=True)],
                    output=output(row.output),
                    subsumed=row.subsumed,
                )
                for row in table.rows
            ]
            sorts = {"input_sorts": table.input_sorts, "output_sort": table.output_sort}
            self.tables[name] = SimpleNamespace(rows=rows, **sorts)  # type: ignore[assignment]

    def integers(self, vector: Any) -> list[int]:
        return list(vector)
