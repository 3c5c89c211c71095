"""Finding rule files, and reading as much of them as the engine needs: forms, names, rulesets."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from eqsat.ir.diagnostics import EqsatError, Location, Source, error_at
from eqsat.syntax import decode_text

MAX_NESTING = 200
"""egglog's parser recurses, and a much deeper term would overflow its stack."""

RULE_HEADS = ("rule", "rewrite", "birewrite")

OWN = "%"
"""Starts the names of the engine's own tables, rulesets and rules."""

_LARGEST_FILE = 16 << 20
_piped: dict[str, bytes] = {}

TOKEN = re.compile(r';[^\n]*|"(?:[^"\\]++|\\.)*+"|[()"]|[^\s();"]+', re.DOTALL)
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

    @property
    def built_in_only(self) -> bool:
        return not self.files and self.directory is None and self.edit is None


class Form(NamedTuple):
    """One top-level s-expression."""

    head: str
    name: str
    """A rule's `:name`, or else its `file:line`. The first word after any other head."""
    start: int
    end: int
    ruleset: str = ""


class RuleFile(NamedTuple):
    path: str
    text: str
    forms: tuple[Form, ...]
    words: frozenset[str]
    """Every atom and string literal in the file's rules."""
    is_users: bool = False
    is_edited: bool = False
    """It stands in for a built-in file, and differs from it."""

    @property
    def rulesets(self) -> list[str]:
        return [form.name for form in self.forms if form.head == "ruleset"]

    @property
    def rules(self) -> list[Form]:
        return [form for form in self.forms if form.head in RULE_HEADS]

    def locate(self, offset: int) -> Location:
        return Source(self.path, self.text).locate(offset)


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
    """The rule files with these names, given without `.egg`."""
    folder = rules_directory(options)
    files = [read_rule_file(os.path.join(folder, f"{name}.egg")) for name in names]
    if options.directory is not None:
        files = [file._replace(is_edited=not _is_shipped(file)) for file in files]
    return files if options.edit is None else [options.edit(file) for file in files]


def is_whole(name: str, options: RuleOptions) -> bool:
    """Whether no rule of a built-in file is disabled."""
    files = built_in_files([name], options) if options.disabled else []
    return all(rule.name not in options.disabled for file in files for rule in file.rules)


def _is_shipped(file: RuleFile) -> bool:
    path = os.path.join(rules_directory(RuleOptions()), os.path.basename(file.path))
    return os.path.isfile(path) and read_rule_file(path).text == file.text


def user_files(options: RuleOptions) -> list[RuleFile]:
    return [read_rule_file(path)._replace(is_users=True) for path in dict.fromkeys(options.files)]


def all_files(options: RuleOptions) -> list[RuleFile]:
    """Every built-in file, whichever pass it serves, and then the user's."""
    folder = rules_directory(options)
    try:
        names = sorted(name[:-4] for name in os.listdir(folder) if name.endswith(".egg"))
    except OSError as error:
        raise _unreadable(folder, error) from None
    return built_in_files(names, options) + user_files(options)


def unknown_rules(options: RuleOptions) -> list[str]:
    """The disabled names that no rule has."""
    if not options.disabled:
        return []
    known = {rule.name for file in all_files(options) for rule in file.rules}
    return sorted(options.disabled - known)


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
    for tokens, outer, start, end in top_level(source):
        head, name = [*outer, "", ""][:2]
        if _COMMANDS.fullmatch(head):
            raise error_at(
                source.locate(start),
                f"a rule file cannot hold '{head}'",
                help="write only declarations, facts and rules; eqsat runs them",
            )
        ruleset = ""
        if head in RULE_HEADS:
            words.update(tokens)
            options = dict(pairwise(outer))
            name = unquote(options.get(":name", "")) or _place(source.locate(start))
            ruleset = options.get(":ruleset", "")
        forms.append(Form(head, name, start, end, ruleset))
    return RuleFile(path, source.text, tuple(forms), frozenset(words))


def _place(location: Location) -> str:
    """The name of a rule that has none. The column is left out for the first form of a line."""
    is_first = not location.text[: location.column - 1].strip()
    return f"{location.file}:{location.line}" if is_first else str(location)


def top_level(source: Source) -> Iterator[tuple[list[str], list[str], int, int]]:
    """For each form: its atoms at any depth, its own atoms, and its span."""
    depth = start = 0
    tokens: list[str] = []
    outer: list[str] = []
    for match in TOKEN.finditer(source.text):
        token = match[0]
        problem = ""
        if token == "(":
            depth += 1
            if depth == 1:
                start, tokens, outer = match.start(), [], []
            elif depth > MAX_NESTING:
                problem = f"terms are nested more than {MAX_NESTING} deep"
        elif token[0] == ";":
            continue
        elif token == '"':
            problem = "this string is never closed"
        elif depth == 0:
            problem = f"expected '(', but found '{token[:40]}'"
        elif token == ")":
            depth -= 1
            if depth == 0:
                yield tokens, outer, start, match.end()
        else:
            tokens.append(token)
            if depth == 1:
                outer.append(token)
        if problem:
            raise error_at(source.locate(match.start()), problem)
    if depth:
        raise error_at(source.locate(start), "this '(' is never closed")


def unquote(literal: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", literal[1:-1]) if literal.startswith('"') else literal
