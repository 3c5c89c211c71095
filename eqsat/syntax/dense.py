"""The body of a `dense<...>` attribute: checked against its type and spelled as MLIR prints it."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from eqsat.ir import types
from eqsat.ir.attributes import STRING
from eqsat.syntax.numbers import LITERAL, LiteralError, NumberFormat, number_format
from eqsat.syntax.scanner import canonical_string

_MAX_LISTED = 100
"""MLIR prints more numbers than this as one hexadecimal string."""

NUMBER = re.compile(rf"{LITERAL.pattern}|true|false")


def canonical_elements(body: str, type: str) -> str:
    """The text for `body`, which stands between the angle brackets. Raises `LiteralError`."""
    tensor = types.as_tensor(type.replace("vector<", "tensor<", 1))
    body = re.sub(rf"({STRING})|//[^\n]*", r"\1", body) if "//" in body else body
    if tensor is None:
        return _kept(body)
    shape = tensor.static_shape
    if shape is None:
        raise LiteralError("elements literal type must have static shape")
    if tensor.element == types.STRING:
        literals = _literals(body, re.compile(STRING), shape)
        return _listed(list(map(canonical_string, literals)), shape)
    format = number_format(tensor.element)
    if format is None:
        return _kept(body)
    if body.lstrip().startswith('"'):
        return _from_hexadecimal(body.strip(), format, shape)
    literals = _literals(body, NUMBER, shape)
    if len(literals) > _MAX_LISTED and _byte_size(format):
        size = _byte_size(format)
        data = bytearray()
        for literal in literals:
            data += format.bits(literal).to_bytes(size, "little")
        return _from_bytes(data, format, shape)
    spellings = {literal: format.spell(format.bits(literal)) for literal in dict.fromkeys(literals)}
    return _listed([spellings[literal] for literal in literals], shape)


def _kept(body: str) -> str:
    """The elements of a type that is not known here, such as complex or quantised numbers."""
    if not re.fullmatch(rf"(?:[\s,()\[\]]++|{NUMBER.pattern}|{STRING})*+", body):
        raise LiteralError("expected numbers, booleans or strings in this elements literal")
    return body


def _byte_size(format: NumberFormat) -> int:
    """0 where elements do not fill whole bytes."""
    return 0 if format.width % 8 else format.width // 8


def _literals(body: str, pattern: re.Pattern[str], shape: Sequence[int]) -> list[str]:
    """One literal that stands for all elements, or one for each."""
    literals: list[str] = pattern.findall(body)
    outline = "".join(pattern.sub("0", body).split())
    if outline == "0" and literals:
        return literals if all(shape) else []
    if not all(shape):
        if not outline.strip("[],"):
            return []
    elif len(literals) == math.prod(shape) and outline == _outline(shape):
        return literals
    raise LiteralError(f"elements literal does not match its type's shape, {list(shape)}")


def _outline(shape: Sequence[int]) -> str:
    """The brackets and commas of a literal of this shape, with 0 for each element."""
    outline = "0"
    for size in reversed(shape):
        outline = f"[{(outline + ',') * (size - 1)}{outline}]"
    return outline


def _from_hexadecimal(body: str, format: NumberFormat, shape: Sequence[int]) -> str:
    if not re.fullmatch(r'"0x[0-9A-Fa-f]*+"', body) or len(body) % 2:
        raise LiteralError("expected string containing hex digits starting with `0x`")
    size = _byte_size(format)
    if not size:
        return body
    data = bytes.fromhex(body[3:-1])
    if len(data) not in (size, size * math.prod(shape)):
        raise LiteralError("elements hex data size is invalid for provided type")
    return _from_bytes(data, format, shape) if all(shape) else ""


def _from_bytes(data: bytes | bytearray, format: NumberFormat, shape: Sequence[int]) -> str:
    size = _byte_size(format)
    if data.startswith(memoryview(data)[size:]):  # Each element equals the next.
        data = data[:size]
    if len(data) > size * _MAX_LISTED:
        return f'"0x{data.hex().upper()}"'
    elements = [data[start : start + size] for start in range(0, len(data), size)]
    return _listed([format.spell(int.from_bytes(each, "little")) for each in elements], shape)


def _listed(items: list[str], shape: Sequence[int]) -> str:
    if len(set(items)) <= 1:
        return "".join(items[:1])
    for size in reversed(shape):
        starts = range(0, len(items), size)
        items = [f"[{', '.join(items[start : start + size])}]" for start in starts]
    return items[0]
