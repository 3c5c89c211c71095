"""Carrying a user's rule files to a worker, which may not have them or may have other ones."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from eqsat.egraph.rulefiles import RuleOptions, all_files, user_files
from eqsat.ir.diagnostics import EqsatError

RuleTexts = tuple[tuple[str, str], ...]
"""The path and text of each rule file that is not built in."""

_SALT = os.urandom(8).hex()


def rule_texts(rules: RuleOptions) -> RuleTexts:
    files = user_files(rules) if rules.directory is None else all_files(rules)
    return tuple([(file.path, file.text) for file in files])


@contextmanager
def local_rules(
    rules: RuleOptions, texts: RuleTexts
) -> Iterator[tuple[RuleOptions, dict[str, str]]]:
    """Options that name files with these texts, and the original path of each that was copied."""
    if _has(rules, texts):
        yield rules, {}
        return
    # The path is the same on every call, so that the compiled rules stay warm.
    folder = os.path.join(tempfile.gettempdir(), f"eqsat-rules-{_SALT}-{threading.get_ident()}")
    os.mkdir(folder, 0o700)
    try:
        files = {path: os.path.join(folder, f"{n}.user") for n, path in enumerate(rules.files)}
        built_in = texts[: len(texts) - len(files)]
        copies = [
            os.path.join(folder, os.path.relpath(path, rules.directory)) for path, _ in built_in
        ]
        originals = {}
        for copy, (path, text) in zip([*copies, *files.values()], texts, strict=True):
            originals[copy] = path
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            with open(copy, "wb") as file:
                file.write(text.encode("utf-8", "surrogateescape"))
        directory = None if rules.directory is None else folder
        yield rules._replace(files=tuple(files.values()), directory=directory), originals
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _has(rules: RuleOptions, texts: RuleTexts) -> bool:
    """A path such as /dev/stdin means something else in a worker, and must not be read there."""
    try:
        return all(os.path.isfile(path) for path in rules.files) and rule_texts(rules) == texts
    except EqsatError:
        return False
