"""The JSON Lines file that says what became of each input. docs/batch.md lists the fields."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Literal, NamedTuple

from eqsat.files import write_text
from eqsat.ir.diagnostics import Diagnostic, Location, error_at

RECORDS = "eqsat-batch.jsonl"
FORMAT = 1

Cause = Literal["unreadable", "refused", "different", "undecided", "timeout", "crash", "unwritable"]


class Record(NamedTuple):
    input: str
    output: str
    """Relative to the output folder."""
    status: Literal["ok", "skipped", "failed"]
    cause: Cause | None = None
    """Why the file failed."""
    diagnostics: tuple[Diagnostic, ...] = ()
    report: dict[str, Any] | None = None
    """The optimiser's figures."""
    cpu_seconds: float = 0.0
    input_sha256: str | None = None
    output_sha256: str | None = None
    """None if there is no output."""
    recipe_sha256: str = ""
    """A digest of the options, the rules, the op declarations and the version."""
    version: str = ""


class Journal(NamedTuple):
    """Records are appended as files finish. The last one for an output holds."""

    records: dict[str, Record]
    file: IO[str]

    def add(self, record: Record) -> None:
        self.records[record.output] = record
        self.file.write(_line(record))
        self.file.flush()


@contextmanager
def open_journal(out: str) -> Iterator[Journal]:
    """The journal of a folder. Before and after, it is rewritten with one line for each output."""
    path = os.path.join(out, RECORDS)
    with _claim(out):
        records = {record.output: record for record in _read(path)}
        _write(path, records)
        try:
            with open(path, "a", encoding="ascii") as file:
                yield Journal(records, file)
        finally:
            _write(path, records)


@contextmanager
def _claim(out: str) -> Iterator[None]:
    """Make the folder, and keep other batches out of it. The lock ends with this process."""
    try:
        os.makedirs(out, exist_ok=True)
    except OSError as error:
        raise error_at(Location(out), f"cannot make the folder: {error.strerror}") from None
    if sys.platform == "win32":
        yield
        return
    import fcntl

    folder = os.open(out, os.O_RDONLY)
    try:
        # Some network file systems have no locks.
        with suppress(OSError):
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise error_at(Location(out), "another batch is writing to this folder") from None
        yield
    finally:
        os.close(folder)


def _read(path: str) -> Iterator[Record]:
    """A line that is torn, or in another format, is left out. Its file is then done again."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        for line in file:
            with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
                fields = json.loads(line)
                if fields.pop("format") == FORMAT and isinstance(fields["output"], str):
                    yield Record(**fields | {"diagnostics": _from_json(fields["diagnostics"])})


def _write(path: str, records: dict[str, Record]) -> None:
    write_text(path, "".join([_line(records[output]) for output in sorted(records)]))


def _line(record: Record) -> str:
    fields = {"format": FORMAT, **record._asdict(), "diagnostics": _to_json(record.diagnostics)}
    return json.dumps(fields) + "\n"


def _to_json(diagnostics: Iterable[Diagnostic]) -> list[dict[str, Any]]:
    return [
        {
            "severity": each.severity,
            "file": each.location.file,
            "line": each.location.line,
            "column": each.location.column,
            "message": each.message,
            "help": each.help,
            "notes": _to_json(each.notes),
        }
        for each in diagnostics
    ]


def _from_json(rows: list[dict[str, Any]]) -> tuple[Diagnostic, ...]:
    return tuple(
        Diagnostic(
            Location(row["file"], row["line"], row["column"]),
            row["message"],
            row["severity"],
            _from_json(row["notes"]),
            row["help"],
        )
        for row in rows
    )
