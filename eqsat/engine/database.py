"""An egglog database with rule files loaded, kept warm between programs."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from eqsat.engine.facts import Facts
from eqsat.engine.native import bindings
from eqsat.engine.rulefiles import RULE_HEADS, RuleFile
from eqsat.ir.diagnostics import EqsatError, Location, error_at

_WARM_DATABASES = 16
_SPAN = re.compile(r"In (\d+):(\d+)-[\d:]+ of ")
_local = threading.local()


class Progress(NamedTuple):
    """What some iterations of one ruleset did."""

    saturated: bool
    report: bindings.RunReport


class Database:
    """The rules of some files. Facts come and go inside `scope`."""

    def __init__(self, files: Sequence[RuleFile], disabled: frozenset[str] = frozenset()) -> None:
        self.files = files
        self.broken = False
        """egglog was interrupted half way, so the database must not be used again."""
        self._egraph = bindings.EGraph()
        self._parsed: dict[str, list[Any]] = {}
        for file in files:
            self._declare(file, disabled)

    def _declare(self, file: RuleFile, disabled: frozenset[str]) -> None:
        """Run the file form by form, since some of egglog's messages name no place."""
        with self._located_errors(file):
            commands = self._egraph.parse_program(file.text, _label(file))
        for form, command in zip(file.forms, commands, strict=True):
            if form.head not in RULE_HEADS or form.name not in disabled:
                with self._located_errors(file, form.start):
                    self._egraph.run_program(command)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget, at the end, everything that was added inside."""
        self.command("(push)")
        try:
            yield
        finally:
            if not self.broken:
                self.command("(pop)")

    def command(self, text: str) -> list[Any]:
        """Run one of the engine's own commands. Users' text goes through `load` instead."""
        with self._located_errors(self.files[-1]):
            if text not in self._parsed:
                self._parsed[text] = self._egraph.parse_program(text)
            return self._egraph.run_program(*self._parsed[text])

    def load(self, facts: Facts) -> None:
        for table, contents in facts.files():
            with _as_file(contents) as path:
                literal = path.replace("\\", "\\\\").replace('"', '\\"')
                self.command(f'(input {table} "{literal}")')

    def run(self, ruleset: str, iterations: int) -> Progress:
        """Run a ruleset until nothing changes, at most `iterations` times. "" is the default one."""
        (output,) = self.command(f"(run-schedule (repeat {iterations} (run {ruleset})))")
        report = output.report
        steps = report.iterations
        return Progress(not steps or not steps[-1].rule_set_report.changed, report)

    def sizes(self) -> dict[str, int]:
        """How many rows each table has."""
        (output,) = self.command("(print-size)")
        return dict(output.sizes)

    def snapshot(self, facts: Facts) -> Snapshot:
        return Snapshot(self._egraph, facts.restore)

    @contextmanager
    def _located_errors(self, file: RuleFile, offset: int = -1) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.broken = True
            # A Rust panic arrives as a BaseException of a class that cannot be imported.
            if isinstance(error, bindings.EggSmolError) or type(error).__name__ == "PanicException":
                text = str(getattr(error, "context", error))
                raise self._locate(text, file.locate(offset)) from None
            raise

    def _locate(self, text: str, fallback: Location) -> EqsatError:
        """egglog's message is a span, the text in it, and on the last line the cause."""
        cause = text.strip().rpartition("\n")[2]
        span = _SPAN.search(text)
        for file in self.files:
            if span and text.startswith(f"{_label(file)}: ", span.end()):
                line, column = int(span[1]), int(span[2])
                excerpt = "".join(file.text.split("\n")[line - 1 : line])
                return error_at(Location(file.path, line, column, excerpt), cause)
        return error_at(fallback, cause)


class Snapshot:
    """The tables of a database, read as structured rows. Valid until the scope ends."""

    def __init__(self, egraph: bindings.EGraph, restore: Callable[[str], str]) -> None:
        self.tables = egraph.freeze().functions
        self.integer = egraph.value_to_i64
        self._egraph = egraph
        self._restore = restore

    def string(self, value: bindings.Value) -> str:
        return self._restore(self._egraph.value_to_string(value))

    def integers(self, vector: bindings.Value) -> list[int]:
        return [self.integer(item) for item in self._egraph.value_to_vec(vector)]

    def rows(self, name: str) -> list[tuple[Any, ...]]:
        """A table's rows, the output last. Primitives become Python values; e-classes stay."""
        table = self.tables[name]
        readers = [self.reader(sort) for sort in (*table.input_sorts, table.output_sort)]
        return [
            tuple([read(v) for read, v in zip(readers, (*row.inputs, row.output), strict=True)])
            for row in table.rows
            if not row.subsumed
        ]

    def reader(self, sort: str) -> Callable[[bindings.Value], Any]:
        readers: dict[str, Callable[[bindings.Value], Any]] = {
            "i64": self.integer,
            "String": self.string,
            "bool": self._egraph.value_to_bool,
            "f64": self._egraph.value_to_f64,
        }
        return readers.get(sort, lambda value: value)


def warm_database(files: Sequence[RuleFile], disabled: frozenset[str]) -> Database:
    """A database for these files. Compiling rules takes longer than running them on most input."""
    cache: dict[object, Database] = _local.__dict__.setdefault("databases", {})
    key = (tuple([(file.path, file.text) for file in files]), disabled)
    database = cache.pop(key, None)
    if database is None or database.broken:
        database = Database(files, disabled)
    cache[key] = database
    if len(cache) > _WARM_DATABASES:
        del cache[next(iter(cache))]
    return database


def _label(file: RuleFile) -> str:
    """The file's path, in a form that egglog can carry in its messages."""
    return ascii(file.path)


@contextmanager
def _as_file(contents: bytes) -> Iterator[str]:
    """A path that holds `contents`: in memory where possible, so that a kill leaves nothing."""
    if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        with open(os.memfd_create("facts"), "wb") as file:
            file.write(contents)
            file.flush()
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "facts.tsv")
            with open(path, "wb") as file:
                file.write(contents)
            yield path
