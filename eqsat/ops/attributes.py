"""An op's attributes by name: their types, their defaults, and their values in Python."""

from __future__ import annotations

import re
import struct
from array import array
from collections.abc import Mapping, Sequence

from eqsat.ir.attributes import as_array, as_bool, as_int, as_integers, as_string, quote
from eqsat.ops.table import built_in

Attribute = bool | int | float | str | Sequence[int]

IGNORED = "ignored"
"""The type of an attribute that repeats the op's signature, or is a hint to its kernel."""

_EMPTY = {"bool": "false", "int": "0", "float": "0.0", "string": '""', "ints": "[]"}
_FLOAT = re.compile(r"(?:0x([0-9A-Fa-f]{1,8})|(-?\d+\.\d*(?:[eE][-+]?\d+)?))(?: : f(?:32|64))?")


def attribute_type(op: str, key: str) -> str:
    """`bool`, `int`, `float`, `string`, `ints`, `text` or `ignored`. Empty if it is not known."""
    return built_in(op).attributes.get(key, "").rstrip("?")


def default_of(op: str, key: str) -> str | None:
    """What the attribute stands for when it is absent, as MLIR text."""
    info = built_in(op)
    type = info.attributes.get(key, "")
    return info.defaults.get(key, _EMPTY[type[:-1]] if type.endswith("?") else None)


def read_attribute(type: str, text: str | None) -> Attribute | None:
    """None if the text is of another type. TensorFlow's floats are f32s."""
    if type == "float":
        if not (found := _FLOAT.fullmatch(text or "")):
            return None
        exact = struct.unpack(">f", bytes.fromhex(found[1].zfill(8)))[0] if found[1] else found[2]
        return _shortest(float(exact))
    if type == "ints":
        items = as_array(text)
        numbers = [number for number in map(as_int, items or ()) if number is not None]
        return numbers if items is not None and len(items) == len(numbers) else as_integers(text)
    if type == "bool":
        return as_bool(text)
    return as_int(text) if type == "int" else as_string(text) if type == "string" else text


def _shortest(number: float) -> float:
    """The number of fewest digits that is the same f32, so that 0.2 stays 0.2."""
    shorter = [float(f"{number:.{digits}e}") for digits in range(9)]
    rounded = array("f", [number])
    return next((each for each in shorter if array("f", [each]) == rounded), number)


def write_attribute(type: str, value: Attribute) -> str:
    """The MLIR text of a value of this type."""
    if isinstance(value, str):
        return quote(value) if type == "string" else value
    if isinstance(value, Sequence):
        return str(list(value))
    if isinstance(value, bool):
        return str(value).lower()
    if type == "int":
        return f"{value} : i64"
    short, full = f"{value:.6e} : f32", f"{value:.8e} : f32"
    return short if read_attribute(type, short) == read_attribute(type, full) else full


def without_defaults(op: str, attributes: Mapping[str, str]) -> dict[str, str]:
    """The attributes that say more than their absence would."""

    def is_default(key: str, text: str) -> bool:
        type, default = attribute_type(op, key), default_of(op, key)
        if default is None or type == IGNORED:
            return text == (default or "false")
        return repr(read_attribute(type, text)) == repr(read_attribute(type, default))

    return {key: text for key, text in attributes.items() if not is_default(key, text)}
