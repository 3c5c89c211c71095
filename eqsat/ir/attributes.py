"""Reading and writing attribute values, which the IR holds as MLIR text.

Readers take `None` for an absent attribute, and return `None` when the text is of another kind.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
"""A pattern for one string literal."""

_STRING = re.compile(STRING)
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_NAMED_ESCAPES = {b"n": b"\n", b"t": b"\t"}
_PLAIN = re.compile(r"[ !#-\[\]-~]*")
_INTEGER = re.compile(r"(-?)(0x[0-9A-Fa-f]{1,64}|[0-9]{1,80})(?:\s*:\s*(?:[su]?i[0-9]+|index))?")
_BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")
_SYMBOL = re.compile(rf"@({STRING}|[A-Za-z0-9_$.\-]+)")
_ENTRY = re.compile(rf"({STRING}|[^\s=]+)\s*(?:=\s*(.*))?", re.DOTALL)
_DENSE_ARRAY = re.compile(r"array<i[0-9]+(?::([^>]*))?>")
_DENSE_VECTOR = re.compile(r"dense<\[?([^>\]]*)\]?> : (?:vector|tensor)<([0-9]{1,4})xi[0-9]+>")
_TYPED_VALUE = re.compile(rf"(?:[-+.\w]++|\w++<(?:{STRING}|[^\">]++)*+>) : (.+)")
_PUNCTUATION = re.compile(rf"{STRING}|->|>=|[<(\[{{>)\]}},]")


def split_list(text: str) -> list[str]:
    """The comma-separated items of `text`. Commas inside brackets and strings do not count."""
    items = []
    depth = start = 0
    for match in _PUNCTUATION.finditer(text):
        mark = match[0]
        if mark == ",":
            if depth == 0:
                items.append(text[start : match.start()].strip())
                start = match.end()
        elif mark in "<([{":
            depth += 1
        elif mark in ">)]}":
            depth -= 1
    last = text[start:].strip()
    return [*items, last] if last else items


def is_string(text: str | None) -> bool:
    return text is not None and _STRING.fullmatch(text) is not None


def as_bytes(text: str | None) -> bytes | None:
    """The contents of a string attribute."""
    if text is None or not is_string(text):
        return None
    return _ESCAPE.sub(_unescape, text[1:-1].encode("utf-8", "surrogateescape"))


def as_string(text: str | None) -> str | None:
    """The contents of a string attribute. Bytes that are not UTF-8 become lone surrogates."""
    contents = as_bytes(text)
    return None if contents is None else contents.decode("utf-8", "surrogateescape")


def as_int(text: str | None) -> int | None:
    match = _INTEGER.fullmatch(text or "")
    if match is None:
        return None
    magnitude = int(match[2], 16 if match[2].startswith("0x") else 10)
    return -magnitude if match[1] else magnitude


def as_bool(text: str | None) -> bool | None:
    return {"true": True, "false": False}.get(text or "")


def as_array(text: str | None) -> list[str] | None:
    if text is None or not (text.startswith("[") and text.endswith("]")):
        return None
    return split_list(text[1:-1])


def as_integers(text: str | None) -> list[int] | None:
    """The numbers in `array<i32: 1, 2>`, or in a short `dense<[1, 2]>` of rank 1."""
    match = _DENSE_ARRAY.fullmatch(text or "") or _DENSE_VECTOR.fullmatch(text or "")
    if match is None:
        return None
    items = split_list(match[1] or "")
    numbers = [number for number in map(as_int, items) if number is not None]
    if len(numbers) != len(items):
        return None
    return numbers * int(match[2]) if match.re is _DENSE_VECTOR and len(items) == 1 else numbers


def as_dictionary(text: str | None) -> dict[str, str] | None:
    if text is None or not (text.startswith("{") and text.endswith("}")):
        return None
    entries = {}
    for item in split_list(text[1:-1]):
        match = _ENTRY.fullmatch(item)
        if match is None:
            return None
        entries[_unquote(match[1])] = match[2] or "unit"
    return entries


def as_symbol(text: str | None) -> str | None:
    """The name in `@name` or `@"name"`."""
    match = _SYMBOL.fullmatch(text or "")
    return None if match is None else _unquote(match[1])


def symbols_in(text: str) -> list[str]:
    """Every symbol that `text` refers to, at any depth."""
    if "@" not in text:
        return []
    return [_unquote(name) for name in re.findall(rf"{STRING}|{_SYMBOL.pattern}", text) if name]


def value_type(text: str) -> str | None:
    """The type of a constant such as `1 : i32` or `dense<1> : tensor<2xi32>`."""
    if text in ("true", "false"):
        return "i1"
    match = _TYPED_VALUE.fullmatch(text)
    return None if match is None else match[1]


def dense_array(element_type: str, numbers: Iterable[int]) -> str:
    listed = ", ".join(map(str, numbers))
    return f"array<{element_type}: {listed}>" if listed else f"array<{element_type}>"


def dictionary(entries: Mapping[str, str]) -> str:
    """A dictionary attribute, sorted by key as MLIR prints it."""
    items = [
        identifier(key) if text == "unit" else f"{identifier(key)} = {text}"
        for key, text in sorted(entries.items())
    ]
    return f"{{{', '.join(items)}}}"


def quote(contents: str | bytes) -> str:
    """A string attribute, escaped as MLIR prints it."""
    if isinstance(contents, str):
        if _PLAIN.fullmatch(contents):
            return f'"{contents}"'
        contents = contents.encode("utf-8", "surrogateescape")
    return '"' + contents.decode("latin-1").translate(_SPELLING) + '"'


def identifier(name: str) -> str:
    """`name` as a dictionary key, or as a symbol after its `@`."""
    return name if _BARE_NAME.fullmatch(name) else quote(name)


def _spell(byte: int) -> str:
    if byte == ord("\\"):
        return "\\\\"
    return chr(byte) if 32 <= byte < 127 and byte != ord('"') else f"\\{byte:02X}"


_SPELLING = [_spell(byte) for byte in range(256)]


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes([int(code, 16)]) if len(code) == 2 else _NAMED_ESCAPES.get(code, code)


def _unquote(name: str) -> str:
    contents = as_string(name)
    return name if contents is None else contents
