"""What `--rules`, `rules=` and `--disable-rule` stand for: texts, files and the names of rules."""

from __future__ import annotations

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

from eqsat.egraph.rulefiles import OWN, RuleFile, RuleOptions, all_files


class UnknownRule(ValueError):
    """The message says why a name cannot be used."""


def with_rules(options: RuleOptions, given: Iterable[str | os.PathLike[str]]) -> RuleOptions:
    """A text goes by the name `<rules>`, a second by `<rules 2>`, and so on."""
    paths: list[str] = []
    names: dict[str, str] = {}
    for each in given:
        if isinstance(each, str) and _is_text(each):
            each = names.setdefault(each, f"<rules {len(names) + 1}>" if names else "<rules>")
        paths.append(os.fspath(each))
    copies = [(name, text.encode(errors="surrogatepass")) for text, name in names.items()]
    return options._replace(files=tuple(paths), copies=tuple(copies))


def _is_text(string: str) -> bool:
    """The spelling alone decides, so that no file which comes or goes changes the meaning."""
    starts_as_rules = string.lstrip("\ufeff \t\r").startswith(("(", ";"))
    return "\n" in string or (starts_as_rules and not string.endswith(".egg"))


def with_disabled(options: RuleOptions, patterns: Iterable[str]) -> RuleOptions:
    """Each pattern is a rule's name, or else a file's name, or else a glob of either."""
    return options._replace(disabled=_named(options, patterns))


def with_approximate(options: RuleOptions, patterns: Iterable[str]) -> RuleOptions:
    """The patterns are those of `with_disabled`."""
    return options._replace(approximate=_named(options, patterns))


def _named(options: RuleOptions, patterns: Iterable[str]) -> frozenset[str]:
    return frozenset([name for each in patterns for name in _names_of(each, all_files(options))])


def _names_of(pattern: str, files: list[RuleFile]) -> list[str]:
    names = _rule_names(files)
    if pattern in names:
        return [pattern]
    chosen = [file for file in files if _is_called(file, pattern)]
    if not chosen:
        if found := [name for name in names if fnmatchcase(name, pattern)]:
            return found
        raise UnknownRule(unknown_rule_message(pattern, names, ", nor is any file of rules"))
    found = _rule_names(chosen)
    if not found:
        raise UnknownRule(f"'{pattern}' holds no rule to disable")
    for other in [file for file in files if file not in chosen]:
        for name in sorted({*found} & {*_rule_names([other])}):
            raise UnknownRule(f"'{name}' of '{pattern}' is a rule of {other.path} too; rename it")
    return found


def _rule_names(files: Iterable[RuleFile]) -> list[str]:
    return [rule.name for file in files for rule in file.rules if not rule.name.startswith(OWN)]


def _is_called(file: RuleFile, pattern: str) -> bool:
    """A glob is one of files if it has a slash or ends in `.egg`. It fits the end of a path."""
    path = os.path.abspath(file.path)
    if path == os.path.abspath(pattern) or os.path.basename(path) in (pattern, f"{pattern}.egg"):
        return True
    if "/" not in pattern and not pattern.endswith(".egg"):
        return False
    parts, globs = path.split(os.sep), os.path.normpath(pattern).split(os.sep)
    return len(globs) <= len(parts) and all(map(fnmatchcase, parts[::-1], globs[::-1]))


def unknown_rule_message(name: str, known: Iterable[str], more: str = "") -> str:
    from difflib import get_close_matches

    close = get_close_matches(name, list(known), n=1, cutoff=0.7)
    hint = f"did you mean '{close[0]}'?" if close else "`eqsat rules list` shows the names"
    return f"no rule is named '{name}'{more}; {hint}"
