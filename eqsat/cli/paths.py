"""Mistakes in the paths of a command, which are found before it does any work."""

from __future__ import annotations

import argparse
import os
from itertools import combinations, product

_READ = {
    "file": "FILE",
    "files": "FILE",
    "rules": "--rules",
    "ops": "--ops",
    "cost_model": "--cost-model",
    "replay": "--replay",
}
_WRITTEN = {
    "output": "-o",
    "report": "--report",
    "stats_json": "--stats-json",
    "draw": "--draw",
    "egraph": "--egraph",
}
_FOLDERS = {"out": "--out", "rules_dir": "--rules-dir"}


def mistake(options: argparse.Namespace) -> str | None:
    """What is wrong with the paths among `options`. Only `-o` may replace `FILE`."""
    read, written, folders = (_given(options, flags) for flags in (_READ, _WRITTEN, _FOLDERS))
    for flag, path in [*read, *written, *folders]:
        if not path:
            return f"{flag} is empty"
    for (flag, path), (other, second) in combinations(written, 2):
        if _same(path, second):
            return f"{flag} and {other} cannot go to the same place"
    for (flag, path), (other, second) in product(written, read):
        if (flag, other) != ("-o", "FILE") and path != "-" and _same(path, second):
            return f"{flag} would overwrite the input '{second}'"
    for flag, path in folders:
        while path and not os.path.exists(path):
            path = os.path.dirname(path)
        if path and not os.path.isdir(path):
            return f"{flag} needs a folder, and '{path}' is not a folder"
    return None


def _given(options: argparse.Namespace, flags: dict[str, str]) -> list[tuple[str, str]]:
    values = [(flag, getattr(options, name, None)) for name, flag in flags.items()]
    return [
        (flag, path)
        for flag, value in values
        for path in ([value] if isinstance(value, str) else value or ())
    ]


def _same(first: str, second: str) -> bool:
    """Any number of outputs may go to a device, such as /dev/null."""
    if "-" in (first, second):
        return first == second
    is_device = os.path.exists(first) and not os.path.isfile(first)
    return not is_device and os.path.realpath(first) == os.path.realpath(second)
