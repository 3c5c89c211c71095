"""An egglog database with rule files loaded, kept warm between programs."""

from __future__ import annotations

import os
import re
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from eqsat.engine.facts import Facts
from eqsat.engine.forking import bindings_for
from eqsat.engine.native import bindings
from eqsat.engine.rulefiles import OWN, RULE_HEADS, Form, RuleFile
from eqsat.ir.diagnostics import EqsatError, Location, error_at
from eqsat.signals import handling

_WARM_DATABASES = 32
_SPAN = re.compile(r"In (\d+):(\d+)-[\d:]+ of (\d+)@(\d+): ")
"""A place in a form, which is labelled with its file's index and its offset there."""
_local = threading.local()


class Progress(NamedTuple):
    """What some iterations of one ruleset did."""

    saturated: bool
    report: bindings.RunReport


class Step(NamedTuple):
    """What runs at once: the built-in rules of a ruleset, or one rule of a user's."""

    ruleset: str
    rule: str = ""
    location: Location | None = None


Journal = list[tuple[str, bytes | int]]
"""Each table that was loaded, with its rows, and each ruleset that ran, with its iterations."""


class Database:
    """The rules of some files. Facts come and go inside `scope`."""

    dies_on_interrupt = False
    """egglog ignores signals. A command line can set this to let Ctrl-C end it inside a step."""

    def __init__(self, files: Sequence[RuleFile], disabled: frozenset[str] = frozenset()) -> None:
        self.files = files
        self.disabled = disabled
        self.rulesets = {"", *(name for file in files for name in file.rulesets)}
        self.journal: Journal = []
        """What has happened in this scope. Kept only if the database is guarded."""
        self._user_steps: dict[str, tuple[str, Step]] = {}
        """Each has a ruleset of its own. Beside it stands the one that its rule names."""
        self._facts = Facts()
        self.broken = False
        """egglog was interrupted half way, or a fork copied this. It must not be used again."""
        native = bindings_for(self)
        self._egraph: bindings.EGraph = native.EGraph()
        self._egglog_error: type[Exception] = native.EggSmolError
        self._parsed: dict[str, list[Any]] = {}
        for index, file in enumerate(files):
            for form in file.forms:
                if form.head not in RULE_HEADS or form.name not in disabled:
                    self.declare(file, form, f"{index}@{form.start}")
        self.is_guarded = self.has_user_rules or any(file.is_edited for file in files)
        """Some rule is not known to come to an end, so each step is rehearsed."""

    def declare(self, file: RuleFile, form: Form, label: str) -> None:
        """Run one form. egglog 13.2 copies the whole text that it parsed for each term in it."""
        text = file.text[form.start : form.end]
        with self._located_errors(file, form.start):
            if file.is_users and form.head in RULE_HEADS:
                text = self._apart(file, form)
            self._egraph.run_program(*self._egraph.parse_program(text, label))

    def _apart(self, file: RuleFile, form: Form) -> str:
        """The rule in a ruleset of its own, so that what it does can be laid at its door."""
        location = file.locate(form.start)
        if form.ruleset not in self.rulesets or form.ruleset == "load":
            raise error_at(location, f"there is no ruleset '{form.ruleset}' to add rules to")
        own = f"{OWN}{len(self._user_steps)}"
        self._user_steps[own] = form.ruleset, Step(own, form.name, location)
        self._egraph.run_program(*self._egraph.parse_program(f"(ruleset {own})"))
        # The last `:ruleset` holds.
        return f"{file.text[form.start : form.end - 1]} :ruleset {own})"

    @property
    def has_user_rules(self) -> bool:
        return bool(self._user_steps)

    def steps(self, ruleset: str) -> list[Step]:
        """One iteration of a ruleset is these, in order."""
        own = [step for named, step in self._user_steps.values() if named == ruleset]
        built_in = (rule for file in self.files if not file.is_users for rule in file.rules)
        is_empty = self.has_user_rules and all(rule.ruleset != ruleset for rule in built_in)
        return own if is_empty else [Step(ruleset), *own]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget, at the end, everything that was added inside."""
        self.command("(push)")
        try:
            yield
        finally:
            self.journal, self._facts = [], Facts()
            if not self.broken:
                self.command("(pop)")

    def command(self, text: str, at: Location | None = None) -> list[Any]:
        """Run one of the engine's own commands. Users' text goes through `load` instead."""
        with self._located_errors(self.files[-1], at=at):
            if text not in self._parsed:
                self._parsed[text] = self._egraph.parse_program(text)
            return self._egraph.run_program(*self._parsed[text])

    def load(self, facts: Facts) -> None:
        self._facts = facts
        for table, contents in facts.files():
            self._input(table, contents)

    def _input(self, table: str, contents: bytes) -> None:
        if self.is_guarded:
            self.journal.append((table, contents))
        with _as_file(contents) as path:
            literal = path.replace("\\", "\\\\").replace('"', '\\"')
            self.command(f'(input {table} "{literal}")')

    def replay(self, journal: Journal) -> None:
        for name, detail in journal:
            if isinstance(detail, bytes):
                self._input(name, detail)
            else:
                self.run(name, detail)

    def run(self, ruleset: str, iterations: int) -> Progress:
        """Run a ruleset until nothing changes, at most `iterations` times. "" is the default."""
        schedule = f"(run-schedule (repeat {iterations} (run {ruleset})))"
        if self.is_guarded:
            self.journal.append((ruleset, iterations))
            _, step = self._user_steps.get(ruleset, ("", Step(ruleset)))
            with handling([signal.SIGINT] * self.dies_on_interrupt, signal.SIG_DFL):
                (output,) = self.command(schedule, step.location)
        else:
            (output,) = self.command(schedule)
        report = output.report
        steps = report.iterations
        return Progress(not steps or not steps[-1].rule_set_report.changed, report)

    def sizes(self) -> dict[str, int]:
        """How many rows each table has."""
        (output,) = self.command("(print-size)")
        return dict(output.sizes)

    def rows(self) -> int:
        """The size of the e-graph, without the engine's own tables."""
        return sum([size for name, size in self.sizes().items() if name[0] != OWN])

    def snapshot(self) -> Snapshot:
        return Snapshot(self._egraph, self._facts.restore)

    @contextmanager
    def _located_errors(
        self, file: RuleFile, offset: int = -1, at: Location | None = None
    ) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.broken = True
            # A Rust panic arrives as a BaseException of a class that cannot be imported.
            if isinstance(error, self._egglog_error) or type(error).__name__ == "PanicException":
                text = str(getattr(error, "context", error))
                raise self._locate(text, at or file.locate(offset)) from None
            raise

    def _locate(self, text: str, fallback: Location) -> EqsatError:
        """egglog's message is a span, the text in it, and on the last line the cause."""
        cause = _SPAN.sub("", text.strip().rpartition("\n")[2])
        if shadowed := re.fullmatch(r"Shadowing is not allowed, but found (\S+)", cause):
            message = f"'{shadowed[1]}' is already the name of a table, a sort or a variable"
            help = "choose another name; an edited copy of a built-in file goes in --rules-dir"
            return error_at(fallback, message, help)
        if " is ungrounded" in cause:
            help = "a primitive such as vec-of cannot take a value apart; bind it whole"
            return error_at(fallback, cause, help)
        span = _SPAN.search(text)
        if span is None:
            return error_at(fallback, cause)
        line, column, index, offset = map(int, span.groups())
        file = self.files[index]
        for _ in range(line - 1):
            offset = file.text.find("\n", offset) + 1
        return error_at(file.locate(offset + column - 1), cause)


class Snapshot:
    """The tables of a database, read as structured rows. Valid until the scope ends."""

    def __init__(self, egraph: bindings.EGraph, restore: Callable[[str], str]) -> None:
        self.tables = egraph.freeze().functions
        self.integer = egraph.value_to_i64
        self._egraph = egraph
        self.string: Callable[[bindings.Value], str] = cache(
            lambda value: restore(egraph.value_to_string(value))
        )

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
    warm: dict[object, Database] = _local.__dict__.setdefault("databases", {})
    key = (tuple([(file.path, file.text, file.is_users) for file in files]), disabled)
    database = warm.pop(key, None)
    if database is None or database.broken:
        database = Database(files, disabled)
    warm[key] = database
    if len(warm) > _WARM_DATABASES:
        del warm[next(iter(warm))]
    return database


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
