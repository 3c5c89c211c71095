"""Source positions, messages about them, and the one exception that carries the messages."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]

_EXCERPT_WIDTH = 160


class Location(NamedTuple):
    """A place in a file. Lines and columns count from 1."""

    file: str
    line: int = 1
    column: int = 1
    text: str = ""
    """The whole source line, where it is known."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Source:
    """Named text that turns character offsets into locations."""

    def __init__(self, name: str, text: str = "", first_line: int = 1) -> None:
        self.name = name
        self.text = text
        self.first_line = first_line
        self._line_starts: list[int] | None = None

    def locate(self, offset: int) -> Location:
        """The location of `offset`. A negative offset stands for the file as a whole."""
        if offset < 0 or not self.text:
            return Location(self.name, self.first_line)
        if self._line_starts is None:
            self._line_starts = [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]
        offset = min(offset, len(self.text))
        index = bisect_right(self._line_starts, offset) - 1
        start, end = self._line_starts[index : index + 2]
        line = self.text[start : end - 1].rstrip("\r")
        return Location(self.name, self.first_line + index, offset - start + 1, line)


class Diagnostic(NamedTuple):
    """One message in MLIR's `file:line:col: error:` shape."""

    location: Location
    message: str
    severity: Severity = "error"
    notes: tuple[Diagnostic, ...] = ()
    help: str = ""

    def __str__(self) -> str:
        lines = [f"{self.location}: {self.severity}: {self.message}", *_excerpt(self.location)]
        lines += map(str, self.notes)
        if self.help:
            lines.append(f"  help: {self.help}")
        return "\n".join(lines)


class EqsatError(Exception):
    """The input was refused. `diagnostics` says where and why."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def error_at(location: Location, message: str, help: str = "") -> EqsatError:
    """An exception that holds a single error."""
    return EqsatError([Diagnostic(location, message, help=help)])


def _excerpt(location: Location) -> list[str]:
    """The source line, cut to a window around the column, and a caret under it."""
    if not location.text.strip():
        return []
    start = max(0, location.column - 1 - _EXCERPT_WIDTH // 2)
    window = location.text[start : start + _EXCERPT_WIDTH]
    shown = "".join(character if character.isprintable() else " " for character in window)
    return [shown.rstrip(), " " * (location.column - 1 - start) + "^"]
