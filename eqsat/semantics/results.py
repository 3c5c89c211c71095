"""What a check may spend, and what it answers."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

from eqsat.ir.core import Operation
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location

_MOST_SHOWN = 10


class Limits(NamedTuple):
    """Where a check stops looking. It reports every limit that it meets."""

    paths: int = 12
    """Paths through one function. It takes more while they reach branches not yet taken."""
    counted_trips: int = 1024
    """Iterations of a loop whose condition depends on constants alone."""
    open_trips: int = 3
    """Iterations of any other loop, and levels of recursion."""
    steps: int = 1_000_000
    """Ops run on one path. A function gets no further path once it has used this many."""
    bytes: int = 1 << 29
    """The tensors computed to compare two values on one input."""


class Verdict(StrEnum):
    NO_DIFFERENCE = "no difference found"
    DIFFERENT = "different"
    UNDECIDED = "undecided"


class Kind(StrEnum):
    VALUE = "value"
    LOST_EFFECT = "lost-effect"
    EXTRA_EFFECT = "extra-effect"
    ORDER = "order"
    RACE = "race"
    DEADLOCK = "deadlock"
    LEFTOVER = "leftover"
    RUN_AHEAD = "run-ahead"
    UNMATCHED_KEY = "unmatched-key"
    TYPE_MISMATCH = "type-mismatch"
    CHANNEL_ID = "channel-id"
    TOKEN_CHAIN = "token-chain"
    PLACEMENT = "placement"
    UNGUARDED_WRITE = "unguarded-write"
    SIGNATURE = "signature"
    FAILURE = "failure"


class Difference(NamedTuple):
    """A finding that has not been given its locations and its path yet."""

    kind: Kind
    message: str
    before: Operation | None = None
    after: Operation | None = None
    input: tuple[str, ...] = ()


class Finding(NamedTuple):
    kind: Kind
    message: str
    before: Location
    """The op concerned in the first program, or else its function."""
    after: Location
    input: tuple[str, ...] = ()
    """The branches taken and the tensors that show the difference. Empty if any input does."""

    def __str__(self) -> str:
        note = Diagnostic(self.before, "in the first program", "note")
        error = Diagnostic(self.after, f"{self.message} [{self.kind}]", notes=(note,))
        return "\n".join([str(error), *(f"  input: {line}" for line in self.input or ["any"])])


class CheckResult(NamedTuple):
    findings: tuple[Finding, ...] = ()
    undecided: tuple[str, ...] = ()
    """The questions that the check met and could not answer."""
    unexplored: tuple[str, ...] = ()
    """What the check did not run."""
    paths: int = 0
    """On how many paths both programs ran. A run that stands for all of them counts once."""
    proven: bool = False
    """The programs have equal terms, effects and orders on every path, trip and replica."""

    @property
    def verdict(self) -> Verdict:
        if self.findings:
            return Verdict.DIFFERENT
        return Verdict.UNDECIDED if self.undecided else Verdict.NO_DIFFERENCE

    def __str__(self) -> str:
        lines = _shorten([str(finding) for finding in self.findings])
        lines += _shorten([f"undecided: {reason}" for reason in self.undecided])
        lines += _shorten([f"not explored: {gap}" for gap in self.unexplored])
        summary = str(self.verdict)
        if self.proven:
            summary += " (a proof: the terms are equal on every path)"
        elif self.verdict is Verdict.NO_DIFFERENCE:
            plural = "" if self.paths == 1 else "s"
            summary += f" on {self.paths} path{plural} (a test, not a proof)"
        return "\n".join([*lines, summary])


class CannotDecide(Exception):
    """The check met something that it cannot run or cannot afford. The text says what."""


class NoKernel(CannotDecide):
    """The answer depends on an op without a kernel. The text names it."""


class BadKernel(EqsatError):
    """A user's kernel went wrong, which says nothing about the programs."""


def _shorten(lines: list[str]) -> list[str]:
    hidden = len(lines) - _MOST_SHOWN
    return lines if hidden <= 0 else [*lines[:_MOST_SHOWN], f"... and {hidden} more"]
