"""Which files a batch reads, and where each one's output goes."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, NoReturn

from eqsat.batch.records import RECORDS
from eqsat.ir.diagnostics import Location, error_at

_SUFFIX = ".mlir"
_WILDCARD = re.compile(r"[*?[]")


class Item(NamedTuple):
    input: str
    """The path as a single run would be given it."""
    output: str
    """Relative to the output folder."""
    in_place: bool = False


def mirror(inputs: Iterable[str], out: str, overwrite_inputs: bool) -> list[Item]:
    """An item for each file. Nothing is written if any two would get in each other's way."""
    by_target: dict[str, Item] = {}
    by_source: dict[str, Item] = {}
    records = os.path.realpath(os.path.join(out, RECORDS))
    for item in [item for given in inputs for item in _expand(given, os.path.realpath(out))]:
        source, shown = os.path.realpath(item.input), os.path.join(out, item.output)
        target = os.path.realpath(shown)
        if target == records:
            raise error_at(Location(item.input), f"its output would replace the records, '{shown}'")
        first = by_target.setdefault(target, item._replace(in_place=source == target))
        if first.input != item.input and os.path.realpath(first.input) != source:
            raise error_at(
                Location(item.input),
                f"its output '{shown}' would also be the output of '{first.input}'",
                "name a folder that holds both, or a quoted glob, so that their paths are kept",
            )
        by_source[source] = item
    for target, item in by_target.items():
        if target in by_source and not (item.in_place and overwrite_inputs):
            raise error_at(
                Location(item.input),
                f"its output would overwrite the input '{by_source[target].input}'",
                "choose another --out" + (", or pass --overwrite-inputs" if item.in_place else ""),
            )
    return list(by_target.values())


def _expand(given: str, out: str) -> list[Item]:
    if os.path.isdir(given):
        root, paths = given, list(_walk(given))
        problem = f"this folder holds no {_SUFFIX} file"
    elif os.path.lexists(given) or not (wildcard := _WILDCARD.search(given)):
        return [Item(given, _file_name(given))]
    else:
        root = os.path.dirname(given[: wildcard.start()]) or os.curdir
        paths = [
            path
            for match in sorted(glob.glob(given, recursive=True))
            for path in (_walk(match) if os.path.isdir(match) else [match])
            if os.path.basename(path) != RECORDS
        ]
        problem = "no file matches this pattern"
    if not _is_within(root, out):
        paths = [path for path in paths if not _is_within(os.path.dirname(path), out)]
    if not paths:
        raise error_at(Location(given), problem)
    items = [Item(path, os.path.relpath(path, root)) for path in paths]
    if any(item.output.startswith(os.pardir + os.sep) for item in items):
        raise error_at(Location(given), "this pattern leads out of the folder where it starts")
    return items


def _file_name(path: str) -> str:
    name = os.path.basename(path)
    if name in ("", os.curdir, os.pardir):
        raise error_at(Location(path), "there is no such folder")
    return name


def _walk(root: str) -> Iterator[str]:
    for folder, folders, names in os.walk(root, onerror=_refuse_folder):
        folders.sort()
        yield from (os.path.join(folder, name) for name in sorted(names) if name.endswith(_SUFFIX))


def _refuse_folder(error: OSError) -> NoReturn:
    raise error_at(Location(error.filename), f"cannot read the folder: {error.strerror}")


def _is_within(path: str, folder: str) -> bool:
    return os.path.join(os.path.realpath(path), "").startswith(os.path.join(folder, ""))
