"""Finding rule files, and reading as much of them as the engine needs: forms, names, rulesets."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from eqsat.ir.diagnostics import EqsatError, Location, Source, error_at
from eqsat.syntax import decode_text

MAX_NESTING = 200
"""egglog's parser recurses, and a much deeper term would overflow its stack."""

RULE_HEADS = ("rule", "rewrite", "birewrite")

_TOKEN = re.compile(r';[^\n]*|"(?:[^"\\]++|\\.)*+"|[()"]|[^\s();"]+', re.DOTALL)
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

    @property
    def built_in_only(self) -> bool:
        return not self.files and self.directory is None


class Form(NamedTuple):
    """One top-level s-expression."""

    head: str
    name: str
    """A rule's `:name`, or the first word after any other head."""
    start: int
    end: int


class RuleFile(NamedTuple):
    path: str
    text: str
    forms: tuple[Form, ...]
    words: frozenset[str]
    """Every atom and string literal in the file's rules."""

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
    return [read_rule_file(os.path.join(folder, f"{name}.egg")) for name in names]


def user_files(options: RuleOptions) -> list[RuleFile]:
    return [read_rule_file(path) for path in dict.fromkeys(options.files)]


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
    try:
        with open(path, "rb") as file:
            contents = file.read()
    except OSError as error:
        raise _unreadable(path, error) from None
    return _parse(path, contents)


def _unreadable(path: str, error: OSError) -> EqsatError:
    return error_at(Location(path), f"cannot read the rules: {error.strerror}")


@lru_cache(maxsize=256)
def _parse(path: str, contents: bytes) -> RuleFile:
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
        if head in RULE_HEADS:
            words.update(tokens)
            name = _unquote(outer[outer.index(":name") + 1]) if ":name" in outer[:-1] else ""
        forms.append(Form(head, name, start, end))
    return RuleFile(path, source.text, tuple(forms), frozenset(words))


def top_level(source: Source) -> Iterator[tuple[list[str], list[str], int, int]]:
    """For each form: its atoms at any depth, its own atoms, and its span."""
    depth = start = 0
    tokens: list[str] = []
    outer: list[str] = []
    for match in _TOKEN.finditer(source.text):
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


def _unquote(literal: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", literal[1:-1]) if literal.startswith('"') else literal
