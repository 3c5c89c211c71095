"""`eqsat rules tables`: the tables of a pass, who fills and reads them, and their rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from eqsat.egraph.database import Snapshot
from eqsat.egraph.forms import calls, head, is_variable, rules_of
from eqsat.egraph.placement import placement_files
from eqsat.egraph.rulefiles import OWN, RuleFile, built_in_files
from eqsat.egraph.saturation import Statistics
from eqsat.egraph.sexpressions import quoted
from eqsat.egraph.tables import tables_in, written_by
from eqsat.egraph.views import SCHEMAS, declared, files_in
from eqsat.ir.core import Module, Operation, Syntax
from eqsat.ir.diagnostics import EqsatError, Location
from eqsat.partition.offers import rule_files
from eqsat.partition.problem import Options
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.pipeline import require_readers, run_pipeline, with_inlining
from eqsat.targets.tpu.passes.registry import SATURATE, load_pass, pass_names
from eqsat.targets.tpu.passes.saturate import value_files
from eqsat.targets.tpu.planning import plan
from eqsat.workbench.loading import compiled, rerun

_LAST = "expand"


class Term(NamedTuple):
    """An e-class in a row. Equal ones have the same number."""

    sort: str
    number: int

    def __str__(self) -> str:
        return f"{self.sort}#{self.number}"


Cell = int | float | bool | str | Term
Row = tuple[Cell, ...]


class Column(NamedTuple):
    name: str
    """What the rules most often call it, or ""."""
    sort: str


class Table(NamedTuple):
    name: str
    view: str
    kind: str
    """`relation`, `function` or `constructor`."""
    columns: tuple[Column, ...]
    output: str
    """The sort of a function's value or a constructor's term."""
    meaning: str
    location: Location
    filled_in: tuple[str, ...]
    """Rulesets, in the order in which they run. With none, its rows are supplied."""
    read_in: tuple[str, ...]
    rows: list[Row] | None
    """Each ends with the output, if there is one. None without a program."""

    def __str__(self) -> str:
        columns = [f"{name}:{sort}" if name else sort for name, sort in self.columns]
        lines = [f"({' '.join([self.name, *columns])})" + f" -> {self.output}" * bool(self.output)]
        lines += [f"  {self.meaning}"] * bool(self.meaning)
        uses = (("filled in", self.filled_in), ("read in", self.read_in))
        if told := [f"{verb} {', '.join(rulesets)}" for verb, rulesets in uses if rulesets]:
            lines.append(f"  {'; '.join(told)}")
        for row in self.rows or ():
            cells = [self.name, *map(_spelled, row)]
            end = f" -> {cells.pop()}" if self.output else ""
            lines.append(f"    ({' '.join(cells)}){end}")
        lines += ["    no rows"] * (self.rows == [])
        return "\n".join(["".join([c if c.isprintable() else "?" for c in line]) for line in lines])

    def record(self) -> dict[str, object]:
        record = self._asdict() | {"columns": [each._asdict() for each in self.columns]}
        record["location"] = self.location._asdict()
        if self.rows is not None:
            record["rows"] = [[str(c) if isinstance(c, Term) else c for c in r] for r in self.rows]
        return record


def _spelled(cell: Cell) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    return quoted(cell) if isinstance(cell, str) else str(cell)


def tables(
    job: Sequence[str] | Options,
    settings: Settings,
    module: Module | None = None,
    syntax: Syntax | None = None,
    names: Sequence[str] = (),
) -> list[Table]:
    """Those of the last of some passes, or of `eqsat partition`, that fit one of the globs `names`.

    With `module`, they have the rows that they end with. If a pass refuses it after its rules have
    run, the error goes to the diagnostics, since the rows say why.
    """
    options = settings.rules
    compiled(options)
    if isinstance(job, Options):
        views = {"placement": placement_files(rule_files(job, options), options)}
    else:
        job = pass_names(job, Location("eqsat rules tables"))
        require_readers(job, options)
        if module is not None:
            job = with_inlining(job, module, settings)
            module = run_pipeline(module, job[:-1], settings, syntax) if job[:-1] else module
            syntax = module.syntax if job[:-1] else syntax
        era = (module or Module(Operation("builtin.module"))).replace(syntax=syntax)
        own = [*SCHEMAS["statement"], *load_pass(job[-1]).files(era)]
        views = {"statement": built_in_files(own, options) + files_in("statement", options)}
        if job[-1] == SATURATE:
            is_used = {"value": not options.files or files_in("value", options)}
            is_used["statement"] = not options.files or files_in("statement", options)
            views = {"value": value_files(options), **views}
            views = {view: files for view, files in views.items() if is_used[view]}
    reader = _Reader(views)
    if module is not None:
        # With an edit, as with a user's rules, every op is in the database.
        watched = rerun(settings, reader, edit=lambda file: file)
        try:
            if isinstance(job, Options):
                plan(module, job, watched, syntax)
            else:
                run_pipeline(module, job[-1:], watched, syntax)
        except EqsatError as error:
            if not reader.rows:
                raise
            watched.diagnostics += error.diagnostics
        settings.diagnostics += watched.diagnostics
    return [
        table._replace(rows=reader.rows[view].get(table.name, []) if view in reader.rows else None)
        for view, files in views.items()
        for table in _described(view, files)
        if not names or any(fnmatchcase(table.name, each) for each in names)
    ]


def _described(view: str, files: list[RuleFile]) -> Iterator[Table]:
    order = ["", *[name for f in files for name in f.rulesets if name != _LAST], _LAST]
    filled, read = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    variables = defaultdict[tuple[str, int], Counter[str]](Counter)
    for file in files:
        for form in [form for form in file.rules if not form.name.startswith(OWN)]:
            for name in written_by(file, form):
                filled[name].add(form.ruleset)
            for name in form.query:
                read[name].add(form.ruleset)
            for call in calls(tuple([(r.conditions, r.actions) for r in rules_of(file, form)])):
                for index, part in enumerate(call[1:]):
                    if is_variable(part) and str(part)[0] not in f"{OWN}_":
                        variables[head(call), index][str(part)] += 1
    for name, kind, sorts, output, location, meaning in tables_in(files):
        if not name.startswith(OWN):
            names = [variables[name, index].most_common(1) for index in range(len(sorts))]
            columns = [Column(n[0][0] if n else "", s) for n, s in zip(names, sorts, strict=True)]
            fills, reads = (
                tuple([each or "default" for each in order if each in uses[name]])
                for uses in (filled, read)
            )
            yield Table(
                name, view, kind, (*columns,), output, meaning, location, fills, reads, None
            )


class _Reader(Statistics):
    """Keeps the rows of the first e-graph of each view."""

    def __init__(self, views: dict[str, list[RuleFile]]) -> None:
        super().__init__()
        self._views = views
        self.rows: dict[str, dict[str, list[Row]]] = {}

    def finish(self, snapshot: Snapshot) -> None:
        for view, files in self._views.items():
            wanted = {table.name: table for table in tables_in(files)}
            if view in self.rows or not declared(files[:1]) & wanted.keys() <= {*snapshot.tables}:
                continue
            self.rows[view] = {}
            terms = defaultdict[str, dict[Hashable, int]](dict)
            for name in [name for name in wanted if name in snapshot.tables]:
                sorts = [*wanted[name].columns, *filter(None, [wanted[name].output])]
                rows = [
                    tuple(
                        cell
                        if sort in ("i64", "String", "bool", "f64")
                        else Term(sort, terms[sort].setdefault(cell, len(terms[sort])))
                        for cell, sort in zip(row, sorts, strict=False)
                    )
                    for row in snapshot.rows(name)
                ]
                self.rows[view][name] = sorted(rows)
