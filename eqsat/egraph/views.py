"""Which view a user's rule file is written in, judged by the tables that it names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from eqsat.egraph.forms import is_named_op
from eqsat.egraph.rulefiles import (
    OWN,
    RuleFile,
    RuleOptions,
    all_files,
    built_in_files,
    library_names,
    user_files,
)
from eqsat.egraph.sexpressions import Call, read_expressions
from eqsat.egraph.value_functions import FUNCTIONS
from eqsat.ir.diagnostics import Source, error_at

View = Literal["value", "statement", "placement"]

SCHEMAS: dict[View, tuple[str, ...]] = {
    "value": ("values",),
    "statement": ("module", "statements"),
    "placement": ("placement",),
}
ALGEBRA = "algebra"

_DECLARATIONS = ("sort", "datatype", "datatype*", "constructor", "function", "relation")
_WIDE = re.compile(r"(Op|cost)\d+")
_IN_BOTH = frozenset(["price", "Val"])
"""Both schemas have these names."""


class Names(NamedTuple):
    """Tables, sorts, rulesets and globals, each with the offset at which it first stands."""

    declared: dict[str, int]
    used: dict[str, int]


@lru_cache(maxsize=256)
def names_in(file: RuleFile) -> Names:
    names = Names({}, {})
    expressions = read_expressions(Source(file.path, file.text))
    for form, (term, _, _, offsets) in zip(file.forms, expressions, strict=True):
        if form.head in (*_DECLARATIONS, "ruleset", "let"):
            names.declared.setdefault(form.name, form.start)
        for previous, atom in _atoms(term):
            is_named = previous in ("(", ":ruleset") or atom[0] == "$"
            if atom[0] not in f'"{OWN}' and (is_named or form.head in _DECLARATIONS):
                is_variant = previous == "(" and form.head.startswith("datatype")
                is_new = is_variant and atom != form.head
                (names.declared if is_new else names.used).setdefault(atom, offsets[atom])
    return names


def _atoms(term: Call) -> Iterator[tuple[object, str]]:
    """Each atom at any depth, after what stands before it."""
    for previous, each in zip(("(", *term), term, strict=False):
        yield from [(previous, each)] if isinstance(each, str) else _atoms(each)


def borrowed(files: Sequence[RuleFile]) -> set[str]:
    """The names that the files use and do not declare, egglog's own among them."""
    return {name for file in files for name in names_in(file).used} - declared(files)


def declared(files: Iterable[RuleFile]) -> set[str]:
    return {name for file in files for name in names_in(file).declared}


def claimed(files: Sequence[RuleFile]) -> set[str]:
    """What the user's files declare, or have as a variable. No other file may declare it."""
    own = [file for file in files if file.is_users]
    return ({word for file in own for word in file.words} - borrowed(own)) | declared(own)


def files_in(view: View, options: RuleOptions) -> list[RuleFile]:
    """The user's files for one view, after the file that watches their rules' unions."""
    files = [file for file, views in views_of(options) if view in views]
    if options.edit is not None:
        files = [options.edit(file) for file in files]
    watch = [f"{view}-types"] if view != "placement" and any(file.rules for file in files) else []
    return built_in_files(watch, options) + files


def require_value_view(options: RuleOptions, placement: str, algebra: bool) -> None:
    """Refuse a user's rule file that the optimiser, with these options, would not run."""
    for file, views in views_of(options):
        if file.forms and views == ("statement",):
            raise error_at(
                file.locate([*file.rules, *file.forms][0].start),
                "the optimiser does not run this file, which is written in the statement view",
                help="run it before or after, with `eqsat opt -eqsat-saturate --rules`",
            )
        if placement == "free" and algebra:
            continue
        absent = declared(built_in_files([ALGEBRA], options)) & borrowed(user_files(options))
        for name, offset in names_in(file).used.items():
            if name in absent:
                raise error_at(
                    file.locate(offset),
                    f"'{name}' belongs to the built-in algebra, which does not run here",
                    help="it runs with --placement free, and without --no-algebra",
                )


def with_foundations(file: RuleFile, options: RuleOptions) -> list[RuleFile]:
    """A built-in file, after its schema and the other built-in files whose tables it names."""
    others = [each for each in all_files(options._replace(files=())) if each.path != file.path]
    schemas = {view: built_in_files(names, options) for view, names in SCHEMAS.items()}
    words = (names_in(file).used.keys() | declared([file])) - _IN_BOTH
    if any(map(is_named_op, words)):
        words, others = {"Op0"}, built_in_files(library_names(options), options)
    schema = max(schemas.values(), key=lambda files: len(words & declared(files)))
    if file in schema:
        return schema
    loaded = list(schema)
    others = [each for each in others if all(each not in files for files in schemas.values())]

    def load(wanted: RuleFile) -> None:
        for other in list(others):
            if other in others and declared([other]) & (borrowed([wanted]) - declared(loaded)):
                others.remove(other)
                load(other)
        loaded.append(wanted)

    load(file)
    return loaded


def views_of(options: RuleOptions) -> list[tuple[RuleFile, tuple[View, ...]]]:
    """Each of the user's files. One that could be in either view goes with the others."""
    files = user_files(options)
    if not files:
        return []
    unedited = options._replace(edit=None)
    own = declared(files)
    known: dict[View, set[str]] = {
        view: declared(built_in_files(names, unedited)) - _IN_BOTH - own - {*FUNCTIONS}
        for view, names in SCHEMAS.items()
    }
    known["value"] |= {x for x in borrowed(files) if is_named_op(x) or _WIDE.fullmatch(x)}
    found = []
    for file in files:
        view = _view_by_schema(file, known) or _view_by_other_files(file, own, unedited)
        if view is not None:
            known[view] |= declared([file])
        found.append(view)

    def beside_others(file: RuleFile) -> tuple[View, ...]:
        has_prices = not _IN_BOTH.isdisjoint(names_in(file).used)
        seen = [
            view for view in SCHEMAS if view in found and (view != "placement" or not has_prices)
        ]
        return tuple(seen) or ("value", "statement")

    return [
        (f, (view,) if view else beside_others(f)) for f, view in zip(files, found, strict=True)
    ]


def _view_by_schema(file: RuleFile, known: dict[View, set[str]]) -> View | None:
    used = names_in(file).used
    firsts = [
        min([(used[name], name, view) for name in names & used.keys()], default=None)
        for view, names in known.items()
    ]
    evidence = sorted(filter(None, firsts))
    if len(evidence) > 1:
        (_, first, view), (offset, second, other), *_ = evidence
        raise error_at(
            file.locate(offset),
            f"'{second}' belongs to the {other} view, but '{first}' above to the {view} view",
            help="the views are separate e-graphs, so give each a file of its own",
        )
    return evidence[0][2] if evidence else None


def _view_by_other_files(file: RuleFile, own: set[str], options: RuleOptions) -> View | None:
    names = names_in(file).used.keys() - own - _IN_BOTH
    if names & declared(built_in_files([ALGEBRA, *library_names(options)], options)):
        return "value"
    built_in = all_files(options._replace(files=())) if file.rules or names - {"set"} else []
    placing = [each for each in built_in if os.path.dirname(each.path).endswith("partition")]
    if names & declared(placing):
        return "placement"
    return "statement" if names & declared(built_in) else None
