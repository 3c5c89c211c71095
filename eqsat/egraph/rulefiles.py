"""Finding rule files, and reading as much of them as the engine needs: forms, names, rulesets."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

from eqsat.egraph.sexpressions import Call, read_expressions, text_of
from eqsat.ir.diagnostics import EqsatError, Location, Source, error_at
from eqsat.syntax import decode_text

RULE_HEADS = ("rule", "rewrite", "birewrite")

OWN = "%"
"""Starts the names of the engine's own tables, rulesets and rules."""

_LARGEST_FILE = 16 << 20
_piped: dict[str, bytes] = {}

_COMMANDS = re.compile(
    r"run|run-schedule|push|pop|extract|check|fail|prove|prove-exists|input|output|include"
    r"|print-.*|multi-extract|unstable-combined-ruleset"
)
"""What a rule file may not hold, because the engine decides what runs and when."""


class RuleOptions(NamedTuple):
    """`--rules`, `--rules-dir` and `--disable-rule`."""

    files: tuple[str, ...] = ()
    directory: str | None = None
    disabled: frozenset[str] = frozenset()
    edit: Callable[[RuleFile], RuleFile] | None = None
    """Changes each file before it is loaded, as `eqsat explain` does to trace the rules."""
    copies: tuple[tuple[str, bytes], ...] = ()
    """Paths and contents that stand in for files on disk, or that were given as text."""
    listing: tuple[tuple[str, str], ...] = ()
    """Likewise, the name and the path of each file of `directory`."""
    fast_math: bool = False
    """Whether the guard `(fast-math)` holds."""
    library: bool = False
    """Whether the library of tensor laws runs in the value view."""
    approximate: frozenset[str] = frozenset()
    """The rules that may run though they are refuted."""
    on_trial: bool = False
    """A tool is looking for faults in the rules, so they run unproved."""

    @property
    def need_proof(self) -> bool:
        return not self.on_trial and (bool(self.files) or self.directory is not None)

    @property
    def built_in_only(self) -> bool:
        return not self.has_own and self.edit is None

    @property
    def has_own(self) -> bool:
        return bool(self.files) or self.directory is not None or self.library


class Form(NamedTuple):
    """One top-level s-expression."""

    head: str
    name: str
    """A rule's `:name`, or else its `file:line`. The first word after any other head."""
    start: int
    end: int
    ruleset: str = ""
    atoms: tuple[str, ...] = ()
    query: tuple[str, ...] = ()
    """What a rule's conditions call, or a rewrite's left side. A birewrite has two, so none."""


class RuleFile(NamedTuple):
    path: str
    text: str
    forms: tuple[Form, ...]
    words: frozenset[str]
    """Every atom and string literal in the file's rules."""
    is_users: bool = False
    is_edited: bool = False
    """It stands in for a built-in file, and differs from it."""
    written: str = ""
    """The author's text, if a tool has rewritten the file line by line."""

    @property
    def rulesets(self) -> list[str]:
        return [form.name for form in self.forms if form.head == "ruleset"]

    @property
    def rules(self) -> list[Form]:
        return [form for form in self.forms if form.head in RULE_HEADS]

    def locate(self, offset: int) -> Location:
        place = Source(self.path, self.text).locate(offset)
        lines = self.written.split("\n") if self.written else []
        line = "".join(lines[place.line - 1 : place.line]).rstrip("\r")
        return place._replace(text=line, column=min(place.column, len(line))) if line else place


def rules_directory(options: RuleOptions) -> str:
    """The folder of built-in rules: inside the package once installed, else beside it."""
    if options.directory is not None:
        return options.directory
    package = os.path.dirname(os.path.dirname(__file__))
    installed = os.path.join(package, "rules")
    return (
        installed if os.path.isdir(installed) else os.path.join(os.path.dirname(package), "rules")
    )


def built_in_files(names: Iterable[str], options: RuleOptions) -> list[RuleFile]:
    """The rule files with these names, given without their folder and `.egg`."""
    folder, paths = rules_directory(options), _built_in_paths(options)
    try:
        files = [_read(paths[name], options) for name in names]
    except KeyError as error:
        message = f"cannot read the rules: there is no {error.args[0]}.egg here"
        raise error_at(Location(folder), message, "copy this release's rules afresh") from None
    if options.directory is not None:
        files = [file._replace(is_edited=not _is_shipped(file)) for file in files]
    return files if options.edit is None else [options.edit(file) for file in files]


def library_names(options: RuleOptions) -> list[str]:
    """The files of the library of tensor laws, with the one that declares its tables first."""
    paths = _built_in_paths(options)
    names = [name for name in paths if os.path.basename(os.path.dirname(paths[name])) == "library"]
    return sorted(names, key=lambda name: name != "families")


def _built_in_paths(options: RuleOptions) -> dict[str, str]:
    if options.directory is None:
        return _shipped_paths()
    return dict(options.listing) or _paths(options.directory)


def _paths(folder: str) -> dict[str, str]:
    def refuse(error: OSError) -> None:
        raise _unreadable(folder, error)

    paths: dict[str, str] = {}
    for at, _, names in sorted(os.walk(folder, onerror=refuse)):
        for name in sorted(name for name in names if name.endswith(".egg") and name[0] != "."):
            if paths.setdefault(name[:-4], path := os.path.join(at, name)) != path:
                raise error_at(Location(path), f"{paths[name[:-4]]} has the same name")
    return paths


@cache
def _shipped_paths() -> dict[str, str]:
    return _paths(rules_directory(RuleOptions()))


def may_not_end(files: Iterable[RuleFile], disabled: frozenset[str]) -> bool:
    """Whether some rule is a user's, or stands in a built-in file that was edited."""
    return any(
        file.is_edited or (file.is_users and any(rule.name not in disabled for rule in file.rules))
        for file in files
    )


def is_whole(name: str, options: RuleOptions) -> bool:
    """Whether no rule of a built-in file is disabled."""
    files = built_in_files([name], options) if options.disabled else []
    return all(rule.name not in options.disabled for file in files for rule in file.rules)


def _is_shipped(file: RuleFile) -> bool:
    path = _shipped_paths().get(os.path.basename(file.path)[:-4])
    return path is not None and read_rule_file(path).text == file.text


def user_files(options: RuleOptions) -> list[RuleFile]:
    return [_read(path, options)._replace(is_users=True) for path in dict.fromkeys(options.files)]


def all_files(options: RuleOptions) -> list[RuleFile]:
    """Every built-in file, whichever pass it serves, and then the user's."""
    return built_in_files(_built_in_paths(options), options) + user_files(options)


def self_contained(options: RuleOptions) -> RuleOptions:
    """Options for a worker, which may not have the user's files, or may have other ones."""
    listing = {} if options.directory is None else _built_in_paths(options)
    files = built_in_files(listing, options) + user_files(options)
    copies = [(file.path, file.text.encode("utf-8", "surrogateescape")) for file in files]
    return options._replace(copies=tuple(copies), listing=tuple(listing.items()))


def _read(path: str, options: RuleOptions) -> RuleFile:
    copy = dict(options.copies).get(path)
    return read_rule_file(path) if copy is None else parse_rules(path, copy)


def read_rule_file(path: str) -> RuleFile:
    """A pipe can be read only once, so what it held is kept."""
    try:
        with open(path, "rb") as file:
            contents = file.read(_LARGEST_FILE + 1)
            if not file.seekable():
                contents = _piped[path] = contents or _piped.get(path, b"")
    except OSError as error:
        raise _unreadable(path, error) from None
    if len(contents) > _LARGEST_FILE:
        raise error_at(Location(path), f"cannot read the rules: over {_LARGEST_FILE >> 20} MB")
    return parse_rules(path, contents)


def _unreadable(path: str, error: OSError) -> EqsatError:
    return error_at(Location(path), f"cannot read the rules: {error.strerror}")


@lru_cache(maxsize=256)
def parse_rules(path: str, contents: bytes) -> RuleFile:
    source = Source(path, decode_text(contents, path))
    forms = []
    words: set[str] = set()
    for term, start, end, atoms in read_expressions(source):
        outer = [each for each in term if isinstance(each, str)]
        head, name = [*outer, "", ""][:2]
        if _COMMANDS.fullmatch(head):
            raise error_at(
                source.locate(start),
                f"a rule file cannot hold '{head}'",
                help="write only declarations, facts and rules; eqsat runs them",
            )
        ruleset = ""
        if head in RULE_HEADS:
            words.update(atoms)
            options = dict(pairwise(outer))
            name = options.get(":name", '""')
            name = (text_of(name) if name[0] == '"' else name) or _place(source.locate(start))
            ruleset = options.get(":ruleset", "")
        query = _called(term[1:2]) if head in ("rule", "rewrite") else []
        forms.append(Form(head, name, start, end, ruleset, (*atoms,), (*query,)))
    return RuleFile(path, source.text, tuple(forms), frozenset(words))


def _called(term: Call) -> list[str]:
    lists = [term]
    for each in lists:
        lists += [part for part in each if isinstance(part, tuple)]
    return [each[0] for each in lists if each and isinstance(each[0], str)]


def _place(location: Location) -> str:
    """The name of a rule that has none. The column is left out for the first form of a line."""
    is_first = not location.text[: location.column - 1].strip()
    return f"{location.file}:{location.line}" if is_first else str(location)
