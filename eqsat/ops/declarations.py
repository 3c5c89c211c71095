"""A user's declarations of ops, read from a TOML file. docs/ops.md describes the format."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from eqsat.ir.diagnostics import EqsatError, Location, Source, error_at
from eqsat.ops.op_effects import parse_effect
from eqsat.ops.shapes import RULES
from eqsat.ops.table import BUILT_IN_OPS, KINDS, OpInfo, OpTable, Trait, element_types

_FLAGS = ("pure", "device", "cpu", "fails")
_AS_WRITTEN = ("kind", "signature", "shape", "host_rank")
_TYPE_LISTS = ("host_types", "device_types")
_ELEMENT = re.compile(r"int|uint|float|string|(u?i|b?f)[0-9]+\w*|complex<f[0-9]+>")
_SIGNATURE = re.compile(r"[TUbisvam]+(\*[TUbisvam]*)?>[TUbi_]")
_TRAITS = get_args(Trait)
_FIELDS: dict[str, tuple[str, Callable[[Any], object]]] = {
    **dict.fromkeys(_FLAGS, ("true or false", lambda value: isinstance(value, bool))),
    "kind": (f'one of {", ".join(KINDS)} and ""', lambda value: value in (*KINDS, "")),
    "signature": ('like "Ta>T"', lambda value: _SIGNATURE.fullmatch(str(value))),
    "shape": (f'one of {", ".join(RULES)} and ""', lambda value: value in (*RULES, "")),
    "traits": (
        f"a list of some of {', '.join(_TRAITS)}",
        lambda value: type(value) is list and all(each in _TRAITS for each in value),
    ),
    "defaults": (
        'a table of attributes in MLIR text, such as {axis = "-1 : i64", sorted = "true"}',
        lambda value: type(value) is dict and all(type(each) is str for each in value.values()),
    ),
    "host_rank": ("a rank", lambda value: type(value) is int and value >= 0),
    **dict.fromkeys(
        _TYPE_LISTS,
        (
            'a list of element types, such as ["int", "f32"]',
            lambda value: type(value) is list and all(_ELEMENT.fullmatch(str(x)) for x in value),
        ),
    ),
}
"""What each field but `effects` must be, and the test of that."""
_OP_NAME = re.compile(r"[^\s.]+\.\S+")
_POSITION = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")
_HEADER_HELP = 'start each op with a header that quotes its full name, such as [ops."tf.MyLookup"]'
_EFFECT_HELP = (
    'MODE is read, write, alloc or free, and WHERE is inN, outN or op, as in "read:LookupTable@in0"'
)


def load_ops(path: str | os.PathLike[str]) -> OpTable:
    """The built-in op table, overridden field by field with the declarations in `path`."""
    source = _read(os.fspath(path))
    document = _parse(source)
    for key, value in document.items():
        if key != "ops" or not isinstance(value, dict):
            raise _error(source, [key], f"expected the table 'ops', got key '{key}'", _HEADER_HELP)
    entries = document.get("ops", {})
    return OpTable({name: _declare(source, name, fields) for name, fields in entries.items()})


def _read(name: str) -> Source:
    try:
        return Source(name, Path(name).read_text(encoding="utf-8-sig"))
    except OSError as error:
        reason = error.strerror
    except UnicodeDecodeError:
        reason = "the file is not UTF-8 text; save it as that, and not as UTF-16"
    raise error_at(Location(name), f"cannot read the op declarations: {reason}")


def _parse(source: Source) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(source.text)
    except RecursionError:
        raise error_at(source.locate(0), "invalid TOML: values are nested too deeply") from None
    except ValueError as error:
        position = _POSITION.search(str(error))
        offset = len(source.text.rstrip())
        if position and position[1]:
            lines_before = source.text.split("\n")[: int(position[1]) - 1]
            offset = sum(len(line) + 1 for line in lines_before) + int(position[2]) - 1
        message = f"invalid TOML: {_POSITION.sub('', str(error))}"
        raise error_at(source.locate(offset), message) from None


def _declare(source: Source, name: str, fields: object) -> OpInfo:
    if not _OP_NAME.fullmatch(name):
        raise _error(source, [name], f"'{name}' is not an op's full name", _HEADER_HELP)
    if not isinstance(fields, dict):
        raise _error(source, [name], f"the declaration of '{name}' must be a table", _HEADER_HELP)
    for key, value in fields.items():
        if key not in (*_FIELDS, "effects"):
            message = f"unknown field '{key}' in the declaration of '{name}'"
            raise _error(
                source, [name, key], message, f"the fields are effects, {', '.join(_FIELDS)}"
            )
        if key in _FIELDS and not _FIELDS[key][1](value):
            raise _error(source, [name, key], f"'{key}' of '{name}' must be {_FIELDS[key][0]}")
    info = BUILT_IN_OPS[name]
    if "effects" in fields:
        if fields.get("pure"):
            raise _error(source, [name, "effects"], f"'{name}' cannot be pure and have effects")
        effects = _effects(source, name, fields["effects"])
        info = info._replace(effect_class="declared", effects=effects)
    elif fields.get("pure"):
        info = info._replace(effect_class="pure", effects="")
    elif "pure" in fields and info.effect_class == "pure":
        info = info._replace(effect_class="unknown")
    changes = {key: fields[key] for key in _AS_WRITTEN if key in fields}
    changes["traits"] = info.traits.union(fields.get("traits", ()))
    changes["defaults"] = {**info.defaults, **fields.get("defaults", {})}
    changes |= {f"on_{key}": fields[key] for key in ("device", "cpu") if key in fields}
    changes |= {key: element_types(fields[key]) for key in _TYPE_LISTS if key in fields}
    if "fails" in fields:
        changes["fails"] = "maybe" if fields["fails"] else "never"
    return info._replace(**changes)


def _effects(source: Source, name: str, entries: object) -> str:
    if not isinstance(entries, list) or not entries:
        message = f"'effects' of '{name}' must be a list of at least one effect"
        raise _error(source, [name, "effects"], message, "for no effects, write pure = true")
    for entry in entries:
        if not isinstance(entry, str) or parse_effect(entry) is None:
            message = f"effect {entry!r} of '{name}' is not of the form MODE:Resource@WHERE"
            raise _error(source, [name, "effects", str(entry)], message, _EFFECT_HELP)
    return ",".join(entries)


def _error(source: Source, path: list[str], message: str, help: str = "") -> EqsatError:
    """An error at the last word of `path`. tomllib keeps no positions, so the words are sought."""
    offset = 0
    for word in path:
        pattern = re.compile(rf"#.*|(?<!\w)({re.escape(word)})(?!\w)")
        found = (match.start() for match in pattern.finditer(source.text, offset) if match[1])
        offset = next(found, offset)
    return error_at(source.locate(offset), message, help)
