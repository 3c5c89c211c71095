"""Custom forms that the op table spells as a template, by which they are both read and printed.

`op {operand}[{index:i32}]{attributes} : {signature}` is one. docs/ops.md lists the fields.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import zip_longest

from eqsat.ir import types
from eqsat.ir.attributes import as_string, as_symbol, identifier, is_string, quote
from eqsat.ir.core import Operation, Value
from eqsat.syntax.eras import COMPARE_ENUMS, enum_attribute, enum_case
from eqsat.syntax.names import Names
from eqsat.syntax.pieces import Pieces, has, other_attributes, signature_of, types_of, uses_of
from eqsat.syntax.reader import OpReader, Parts
from eqsat.syntax.scopes import Name

_FIELD = re.compile(r"\{(\w+):?(\w*)\}")
_MARK = re.compile(r"->|\w+|\S")
_ENUM_CASE = re.compile(r"[A-Z]+\b")
_NUMBER = re.compile(r"[0-9]{1,9}")

_SHORT: dict[str, tuple[int, Callable[..., Sequence[str | None] | None], str]] = {
    "same": (1, lambda count, type: [type] * count, ""),
    "one": (1, lambda count, type: [type] * count, ""),
    "select": (2, lambda count, test, type: [test, type, type], ""),
    "tuple": (1, lambda count, type: types.as_tuple(type), "tuple type"),
    "complex": (
        1,
        lambda count, type: [types.complex_part(type)] * count,
        "tensor with complex element type",
    ),
}
"""What may stand for a signature: how many types, the last being the result's; the operand types
that they imply; and what the last must be for that."""
_STATE = "tensor<2xui64>"


class Template:
    def __init__(self, text: str) -> None:
        pieces = _FIELD.split(text.removeprefix("op"))
        self._steps = list(zip_longest(pieces[::3], pieces[1::3], pieces[2::3], fillvalue=""))
        """Literal text, and the field after it: its name, and its kind if it is an attribute."""
        self._shown = [field for _, field, kind in self._steps if kind]
        fields = [field for _, field, kind in self._steps if not kind]
        self._operands = None if {"operands", "typed"} & {*fields} else fields.count("operand")
        has_one = {"signature", "result", "state", *_SHORT} & {*fields}
        self._results = None if {"call", "results"} & {*fields} else len(has_one)

    def read(self, reader: OpReader, name: str) -> Parts:
        uses: list[Name] = []
        operands: Sequence[Value] = ()
        results: Sequence[str] = ()
        attributes: dict[str, str] = {}
        for literal, field, kind in self._steps:
            for mark in _MARK.findall(literal):
                reader.expect(mark)
            if kind:
                if kind != "option" or reader.accept(","):
                    attributes[field] = _read_attribute(reader, name, field, kind)
            elif field == "attributes":
                attributes = {**reader.attributes_with(attributes)}
            elif field == "operand":
                uses.append(reader.use())
            elif field == "operands":
                is_enclosed = reader.peek() == "(" and literal != "("  # As before 2023.
                uses = reader.enclosed_uses() if is_enclosed else reader.uses()
            elif field in ("types", "typed"):
                operands = reader.listed_operands(uses if field == "types" else reader.uses())
            elif field in ("result", "results", "state"):
                results = [_STATE if field == "state" else reader.type()]
                while field == "results" and reader.accept(","):
                    results = [*results, reader.type()]
            elif field:
                start = reader.position
                inputs, results = _read_signature(reader, field, len(uses))
                operands = reader.operands(uses, inputs, start)
        return Parts(operands, results, attributes)

    def print(self, op: Operation, names: Names) -> Pieces | None:
        if not has(op, self._results) or self._operands not in (None, len(op.operands)):
            return None
        pieces: list[str] = []
        operands = iter(op.operands)
        for literal, field, kind in self._steps:
            if kind:
                text = _attribute_text(op, field, kind)
            elif field == "attributes":
                text = other_attributes(op, *self._shown)
            elif field == "operand":
                text = names[next(operands)]
            else:
                text = _values_text(op, field, names) if field else ""
            if text is None:
                return None
            pieces += (literal, text)
        return ["".join(pieces)]


def _read_attribute(reader: OpReader, name: str, key: str, kind: str) -> str:
    if kind in ("enum", "option"):
        case = reader.require(_ENUM_CASE, f"a value for {key}")
        return enum_attribute(name.partition(".")[0], COMPARE_ENUMS[key], case)
    if kind in ("name", "symbol"):
        return quote(reader.symbol()) if kind == "name" else f"@{identifier(reader.symbol())}"
    if kind == "string":
        return reader.string()
    return f"{int(reader.require(_NUMBER, f'a number for {key}'))} : {kind}"


def _attribute_text(op: Operation, key: str, kind: str) -> str | None:
    text = op.attributes.get(key, "")
    if kind in ("enum", "option"):
        case = enum_case(text, op.name.partition(".")[0], COMPARE_ENUMS[key])
        if kind == "option":
            return case and f",  {case}" if text else ""
        return case
    if kind == "name":
        return None if (name := as_string(text)) is None else f"@{identifier(name)}"
    if kind in ("string", "symbol"):
        fits = is_string(text) if kind == "string" else as_symbol(text) is not None
        return text if fits else None
    number, _, type = text.partition(" : ")
    return number if type == kind and _NUMBER.fullmatch(number) else None


def _read_signature(
    reader: OpReader, field: str, count: int
) -> tuple[Sequence[str], Sequence[str]]:
    if field not in _SHORT or reader.peek() == "(":
        return reader.signature()
    length, implied, expected = _SHORT[field]
    start, written = reader.position, [reader.type()]
    while len(written) < length:
        reader.expect(",")
        written.append(reader.type())
    inputs = implied(count, *written)
    if inputs is None or None in inputs:
        raise reader.error(f"expected {expected}", start)
    return list(filter(None, inputs)), written[-1:]


def _values_text(op: Operation, field: str, names: Names) -> str | None:
    """A field of operands or of types."""
    inputs, outputs = types_of(op.operands), types_of(op.results)
    if field == "operands":
        return uses_of(op.operands, names)
    if field in ("types", "typed"):
        uses = f" {uses_of(op.operands, names)}" if field == "typed" else ""
        return f"{uses} : {', '.join(inputs)}" if inputs else ""
    if field in ("result", "results"):
        return ", ".join(outputs) or None
    if field == "state":
        return "" if outputs == [_STATE] else None
    if field in _SHORT:
        length, implied, _ = _SHORT[field]
        written = inputs[: length - 1] + outputs
        is_clear = len(written) == length and not written[0].startswith("(")
        if is_clear and implied(len(inputs), *written) == inputs:
            return ", ".join(written)
    return None if field in ("one", "tuple") else signature_of(op)
