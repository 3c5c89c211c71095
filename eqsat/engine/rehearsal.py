"""Trying each step of a user's rules in another process first.

egglog cannot be stopped inside an iteration, and a single one can square the e-graph. So a child
process keeps a copy of the database and runs every step under a memory cap and a timer. The real
database takes only the steps that the copy came through within the limits.
"""

from __future__ import annotations

import mmap
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import weakref
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple, cast

from eqsat.engine.database import Database, Journal, warm_database
from eqsat.engine.rulefiles import RuleFile
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location, error_at
from eqsat.signals import unwinding_on_termination

_ROWS_WORTH_A_RESTART = 100_000
_SERVE = "import sys; sys.path[:] = sys.argv[1:]; import eqsat.engine.rehearsal as r; r.serve()"
_local = threading.local()


class Rehearsal(NamedTuple):
    limit: str
    """The limit that the step would break, or "" if it is safe."""
    rows: int = 0
    """The size after the step, if it came to an end."""


class _Request(NamedTuple):
    rules: tuple[list[RuleFile], frozenset[str]] | None
    """If given, the copy starts afresh from these."""
    missed: Journal
    ruleset: str
    seconds: float
    megabytes: int


def rehearse(
    database: Database, ruleset: str, rows: int, seconds: float, megabytes: int
) -> Rehearsal:
    """Try one iteration of `ruleset`. If it is safe, the caller must run it next."""
    child: _Child | None = getattr(_local, "child", None)
    if child is None or not child.is_usable():
        child = _local.child = _Child()
    with unwinding_on_termination():
        try:
            return child.rehearse(database, ruleset, rows, seconds, megabytes)
        except BaseException:
            child.end()
            raise


class _Child:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SERVE, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # A thread's own arena would take 64 MB of the cap without using it.
            env={**os.environ, "MALLOC_ARENA_MAX": "1", "RUST_BACKTRACE": "0"},
        )
        self._owner = os.getpid()
        self.end = weakref.finalize(self, _end, self._process, self._owner)
        self._journal: Journal | None = None
        self._known = 0
        """How much of that journal the copy has run."""

    def is_usable(self) -> bool:
        return self._owner == os.getpid() and self._process.poll() is None

    def rehearse(
        self, database: Database, ruleset: str, rows: int, seconds: float, megabytes: int
    ) -> Rehearsal:
        journal = database.journal
        is_new = journal is not self._journal
        rules = (list(database.files), database.disabled) if is_new else None
        missed = journal[0 if is_new else self._known :]
        self._journal, self._known = journal, len(journal) + 1
        reply = self._ask(_Request(rules, missed, ruleset, seconds, megabytes))
        if reply is None:
            status = self._process.wait()
            self.end()
            if status == -signal.SIGINT:
                raise KeyboardInterrupt
            return Rehearsal("time" if status == -signal.SIGALRM else "memory")
        if not isinstance(reply, int):
            raise EqsatError(reply)
        if reply <= rows:
            return Rehearsal("", reply)
        self._journal = None
        if reply > _ROWS_WORTH_A_RESTART:
            self.end()
        return Rehearsal("nodes", reply)

    def _ask(self, request: _Request) -> int | tuple[Diagnostic, ...] | None:
        """The number of rows or an error. None if the child died in the step."""
        requests = cast(IO[bytes], self._process.stdin)
        replies = cast(IO[bytes], self._process.stdout)
        try:
            pickle.dump(request, requests)
            requests.flush()
            pickle.load(replies)
        except (OSError, EOFError):
            message = "the process that tries out a user's rules ended before it could run one"
            raise error_at(Location("eqsat"), message) from None
        try:
            return cast(int | tuple[Diagnostic, ...], pickle.load(replies))
        except EOFError:
            return None


def _end(process: subprocess.Popen[bytes], owner: int) -> None:
    if owner == os.getpid():
        process.kill()
        with suppress(OSError), process:
            pass


def serve() -> None:
    """The child's loop. It ends with its standard input, or is killed by its own limits."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    inherited = resource.getrlimit(resource.RLIMIT_AS)
    scope = ExitStack()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        request: _Request = pickle.load(sys.stdin.buffer)
        if request.rules is not None:
            resource.setrlimit(resource.RLIMIT_AS, inherited)
            scope.close()
            database = warm_database(*request.rules)
            scope.enter_context(database.scope())
        database.replay(request.missed)
        if request.rules is not None:
            _cap_memory(request.megabytes, inherited)
        _reply("started")
        signal.setitimer(signal.ITIMER_REAL, min(max(request.seconds, 0.001), 1e8))
        reply: object
        try:
            database.run(request.ruleset, 1)
            reply = database.rows()
        except EqsatError as error:
            reply = error.diagnostics
        signal.setitimer(signal.ITIMER_REAL, 0)
        _reply(reply)
    os._exit(0)


def _reply(value: object) -> None:
    pickle.dump(value, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _cap_memory(megabytes: int, inherited: tuple[int, int]) -> None:
    """Allow so much more address space than is in use. Only Linux says how much that is."""
    with suppress(OSError, OverflowError), open("/proc/self/statm") as file:
        cap = int(file.read().split()[0]) * mmap.PAGESIZE + (megabytes << 20)
        soft, hard = inherited
        is_lower = soft == resource.RLIM_INFINITY or cap < soft
        resource.setrlimit(resource.RLIMIT_AS, (cap if is_lower else soft, hard))
