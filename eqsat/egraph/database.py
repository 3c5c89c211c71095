"""An egglog database with rule files loaded, kept warm between programs."""

from __future__ import annotations

import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

from eqsat.egraph.facts import Facts
from eqsat.egraph.forking import keep_across_forks
from eqsat.egraph.forms import locator, may_be_short, require_pattern
from eqsat.egraph.native import bindings
from eqsat.egraph.rulefiles import OWN, RULE_HEADS, Form, RuleFile
from eqsat.egraph.sexpressions import quoted
from eqsat.ir.diagnostics import EqsatError, Location, error_at
from eqsat.ir.types import TensorType

_WARM_DATABASES = 32
_SPAN = re.compile(r"In (\d+):(\d+)-[\d:]+ of (\d+)@(\d+): ")
"""A place in a form, which is labelled with its file's index and its offset there."""
_TABLE_HEADS = ("relation", "function", "constructor")
_EMPTY_TABLE: Any = SimpleNamespace(rows=(), input_sorts=(), output_sort="")
_local = threading.local()

_Entry = tuple[int, Form]
"""A form, after the index of its file."""


class Progress(NamedTuple):
    """What some iterations of one ruleset did."""

    saturated: bool
    report: bindings.RunReport


class Step(NamedTuple):
    """What runs at once: the built-in rules of a ruleset, or one rule of a user's."""

    ruleset: str
    rule: str = ""
    location: Location | None = None


class Database:
    """The rules of some files. Facts come and go inside `scope`.

    Compiling takes most of a small program's time, and a rule cannot match while a table in its
    query is empty. So a lazy database declares a rule or a table when it is first needed.
    """

    def __init__(
        self, files: Sequence[RuleFile], disabled: frozenset[str] = frozenset(), lazy: bool = False
    ) -> None:
        self.files = files
        self.disabled = disabled
        self.rulesets = {"", *(name for file in files for name in file.rulesets)}
        self._user_steps: dict[str, tuple[str, Step]] = {}
        """Each has a ruleset of its own. Beside it stands the one that its rule names."""
        self._facts = Facts()
        self.changes: set[tuple[str, int]] = set()
        """Each rule of a user's that has changed something in this scope, and in which stage."""
        self.broken = False
        """egglog was interrupted half way, so this must not be used again."""
        keep_across_forks(self)
        self._egraph = bindings.EGraph()
        self._parsed: dict[str, list[Any]] = {}
        self._tables: dict[str, _Entry] = {}
        """Those that are not yet declared."""
        self._rules: defaultdict[str, list[_Entry]] = defaultdict(list)
        self._waiting: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)
        """For each ruleset, the file and the offset of the rules that are not yet declared."""
        self._popped: list[_Entry] = []
        """What was first declared inside the last scope, and so went with it."""
        self._shorthand = None
        has_values = any(form.name == "Op0" for file in files[:1] for form in file.forms)
        if has_values and any(
            file.is_users or may_be_short(file, form) for file in files for form in file.forms
        ):
            from eqsat.egraph.shorthand import Shorthand

            self._shorthand = Shorthand(files)
        for index, file in enumerate(files):
            for form in file.forms:
                if form.head in RULE_HEADS and form.name in disabled:
                    continue
                if lazy and form.head in RULE_HEADS:
                    self._rules[form.ruleset].append((index, form))
                    self._waiting[form.ruleset].add((index, form.start))
                elif lazy and form.head in _TABLE_HEADS:
                    self._tables[form.name] = index, form
                else:
                    self._require_tables(form.atoms)
                    self._declare(index, form)
        self._popped = []

    def _require_tables(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._tables:
                self._declare(*self._tables.pop(name))

    def _require_rules(self, ruleset: str) -> None:
        """Declare those whose tables have rows, or may get them from another such rule."""
        empty = {table for table, rows in self.sizes().items() if not rows} | {*self._tables}
        idle = self._rules[ruleset]
        while ready := [entry for entry in idle if empty.isdisjoint(entry[1].query)]:
            idle = [entry for entry in idle if not empty.isdisjoint(entry[1].query)]
            for index, form in ready:
                empty.difference_update(form.atoms)
                if (index, form.start) in self._waiting[ruleset]:
                    self._waiting[ruleset].remove((index, form.start))
                    self._require_tables(form.atoms)
                    self._declare(index, form)

    def _declare(self, index: int, form: Form) -> None:
        """Run one form. egglog 13.2 copies the whole text that it parsed for each term in it."""
        self._popped.append((index, form))
        file, label = self.files[index], f"{index}@{form.start}"
        text, ruleset = file.text[form.start : form.end], form.ruleset
        if file.is_users and form.head in RULE_HEADS:
            require_pattern(file, form)
            ruleset = self._apart(file, form)
            # The last `:ruleset` holds.
            text = f"{text[:-1]} :ruleset {ruleset})"
        commands = self._shorthand.commands(file, form, ruleset) if self._shorthand else None
        with self._located_errors(file, form.start, spelled_out=form if commands else None):
            for each in commands or [text]:
                self._egraph.run_program(*self._egraph.parse_program(each, label))

    def _apart(self, file: RuleFile, form: Form) -> str:
        """A ruleset for the rule alone, so that what it does can be laid at its door."""
        location = file.locate(form.start)
        if form.ruleset not in self.rulesets or form.ruleset == "load":
            raise error_at(location, f"there is no ruleset '{form.ruleset}' to add rules to")
        own = f"{OWN}{len(self._user_steps)}"
        self._user_steps[own] = form.ruleset, Step(own, form.name, location)
        self._egraph.run_program(*self._egraph.parse_program(f"(ruleset {own})"))
        return own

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
        for entry in [*self._popped]:
            self._declare(*entry)
        self._popped, self.changes = [], set()
        self.command("(push)")
        try:
            yield
        finally:
            self._facts = Facts()
            if self._shorthand:
                self._shorthand.forget()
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
            self._require_tables([table])
            with _as_file(contents) as path:
                self.command(f"(input {table} {quoted(path)})")

    def run(self, ruleset: str, iterations: int) -> Progress:
        """Run a ruleset until nothing changes, at most `iterations` times. "" is the default."""
        if self._waiting[ruleset]:
            self._require_rules(ruleset)
        schedule = f"(run-schedule (repeat {iterations} (run {ruleset})))"
        _, step = self._user_steps.get(ruleset, ("", Step(ruleset)))
        if self._shorthand:
            with self._located_errors(self.files[-1], at=step.location):
                self._shorthand.answer(ruleset, self._facts, self._run_once)
        (output,) = self.command(schedule, step.location)
        report = output.report
        steps = report.iterations
        return Progress(not steps or not steps[-1].rule_set_report.changed, report)

    def _run_once(self, text: str) -> list[Any]:
        return self._egraph.run_program(*self._egraph.parse_program(text))

    def sizes(self) -> dict[str, int]:
        """How many rows each table has."""
        (output,) = self.command("(print-size)")
        return dict(output.sizes)

    def rows(self) -> int:
        """The size of the e-graph, without the engine's own tables."""
        return sum([size for name, size in self.sizes().items() if name[0] != OWN])

    def snapshot(self) -> Snapshot:
        snapshot = Snapshot(self._egraph, self._facts.restore)
        snapshot.tables = dict.fromkeys(self._tables, _EMPTY_TABLE) | snapshot.tables
        snapshot.changes = self.changes
        return snapshot

    @contextmanager
    def _located_errors(
        self,
        file: RuleFile,
        offset: int = -1,
        at: Location | None = None,
        spelled_out: Form | None = None,
    ) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.broken = True
            # A Rust panic arrives as a BaseException of a class that cannot be imported.
            if isinstance(error, bindings.EggSmolError) or type(error).__name__ == "PanicException":
                text = str(getattr(error, "context", error))
                if spelled_out:
                    at, text = _as_written(file, spelled_out, text), _SPAN.sub("", text)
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


def _as_written(file: RuleFile, form: Form, message: str) -> Location:
    """egglog saw other text than the file's. The place is that of a word that its message names."""
    *quoted_text, cause = _SPAN.sub("", message).strip().splitlines()
    words = re.findall(r"[^\s(),]+", " ".join([cause.rpartition(" ")[2], *quoted_text[-1:]]))
    return locator(file, form)(next((word for word in words if word in form.atoms), ""))


def same(value: Any) -> Any:
    return value


class Snapshot:
    """The tables of a database, read as structured rows. Valid until the scope ends."""

    changes: set[tuple[str, int]]

    def __init__(self, egraph: bindings.EGraph, restore: Callable[[str], str]) -> None:
        self.tables = egraph.freeze().functions
        self.integer: Callable[[bindings.Value], int] = egraph.value_to_i64
        self._egraph = egraph
        self.string: Callable[[bindings.Value], str] = cache(
            lambda value: restore(egraph.value_to_string(value))
        )
        self.readers: dict[str, Callable[[bindings.Value], Any]] = {
            "i64": self.integer,
            "String": self.string,
            "bool": egraph.value_to_bool,
            "f64": egraph.value_to_f64,
        }

    def integers(self, vector: bindings.Value) -> list[int]:
        return [self.integer(item) for item in self._egraph.value_to_vec(vector)]

    def rows(self, name: str) -> list[tuple[Any, ...]]:
        """A table's rows, the output last. Primitives become Python values; e-classes stay."""
        table = self.tables[name]
        sorts = (*table.input_sorts, table.output_sort)
        readers: list[Callable[[Any], Any]] = [self.readers.get(sort, same) for sort in sorts]
        return [
            tuple([read(v) for read, v in zip(readers, (*row.inputs, row.output), strict=True)])
            for row in table.rows
            if not row.subsumed
        ]

    def type_texts(self) -> dict[Hashable, str]:
        """In the value view, each type as MLIR writes it."""
        types = {key: text for text, key in self.rows("Opaque")}
        for sizes, element, key in self.rows("Tensor"):
            shape = tuple([None if size < 0 else size for size in self.integers(sizes)])
            types[key] = str(TensorType(shape, element))
        return types


def warm_database(
    files: Sequence[RuleFile], disabled: frozenset[str], lazy: bool = False
) -> Database:
    """A database for these files. Compiling rules takes longer than running them on most input."""
    warm: dict[object, Database] = _local.__dict__.setdefault("databases", {})
    texts = tuple([(file.path, file.text, file.is_users, file.is_edited) for file in files])
    key = (texts, disabled, lazy)
    database = warm.pop(key, None)
    if database is None or database.broken:
        database = Database(files, disabled, lazy)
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
