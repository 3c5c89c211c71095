"""The custom forms of mhlo and stablehlo ops that no template can spell."""

from __future__ import annotations

import re

from eqsat.ir import types
from eqsat.ir.attributes import as_array
from eqsat.ir.core import Block, Operation, Region, Value
from eqsat.syntax.dense import canonical_elements
from eqsat.syntax.names import Names
from eqsat.syntax.numbers import LiteralError
from eqsat.syntax.pieces import (
    Pieces,
    declaration,
    has,
    other_attributes,
    signature_of,
    typed_uses,
    types_of,
    uses_of,
)
from eqsat.syntax.reader import Argument, OpReader, Parts
from eqsat.syntax.scanner import WORD
from eqsat.syntax.scopes import Name

_COMMUTATIVE = re.compile(r"(m|stable)hlo\.(add|and|maximum|minimum|multiply|or|xor)")
_AXES = r"\[[a-z0-9?, ]*+\]"
_CONVOLUTION_AXES = rf"{_AXES} *x *{_AXES} *-> *{_AXES}"
_CONVOLUTION_WINDOW = {
    "stride": ("window_strides", "i64", ""),
    "pad": ("padding", "i64", "2x"),
    "lhs_dilate": ("lhs_dilation", "i64", ""),
    "rhs_dilate": ("rhs_dilation", "i64", ""),
    "reverse": ("window_reversal", "i1", ""),
}
"""For each word in a convolution's window: its attribute, element type and inner dimensions."""


def _read_while(reader: OpReader, name: str) -> Parts:
    names, uses = [], []
    for _ in reader.items("(", ")"):
        names.append(reader.value_name())
        reader.expect("=")
        uses.append(reader.use())
    operands = reader.listed_operands(uses)
    carried = [operand.type for operand in operands]
    arguments = list(map(Argument, names, carried))
    attributes = reader.keyword_attributes({})
    reader.expect_word("cond")
    condition = reader.region(arguments)
    reader.expect_word("do")
    return Parts(operands, carried, attributes, [condition, reader.region(arguments)])


def _print_while(op: Operation, names: Names) -> Pieces | None:
    carried = types_of(op.operands)
    if not has(op, None, 2) or types_of(op.results) != carried:
        return None
    for region in op.regions:
        if len(region.blocks) != 1 or not region.blocks[0].operations:
            return None
        arguments = region.blocks[0].arguments
        if types_of(arguments) != carried or any(argument.loc for argument in arguments):
            return None
    pairs = zip(op.body.arguments, op.operands, strict=True)
    text = f"({', '.join(f'{names[argument]} = {names[start]}' for argument, start in pairs)})"
    if carried:
        text += f" : {', '.join(carried)}"
    text += other_attributes(op, keyword=" attributes")
    return [text, "\n", "cond ", op.regions[0], " do ", op.regions[1]]


def _read_barrier(reader: OpReader, name: str) -> Parts:
    attributes = reader.dictionary()
    uses = reader.enclosed_uses() if reader.peek() == "(" else reader.uses()
    operands = reader.listed_operands(uses)
    return Parts(operands, [operand.type for operand in operands], attributes)


def _print_barrier(op: Operation, names: Names) -> Pieces | None:
    if not has(op, None) or types_of(op.operands) != types_of(op.results):
        return None
    return [other_attributes(op), f" {typed_uses(op.operands, names)}" if op.operands else "()"]


def _read_elements(reader: OpReader, element: str, row: str = "") -> str:
    """A list in square brackets, as a `dense` attribute. `row` has any inner dimensions."""
    start = reader.position
    if reader.peek() != "[":
        raise reader.error("expected '['")
    body = reader.bracketed()
    type = f"tensor<{len(as_array(body) or ())}x{row}{element}>"
    try:
        return f"dense<{canonical_elements(body, type)}> : {type}"
    except LiteralError as error:
        raise reader.error(str(error), start) from None


def _print_elements(text: str, element: str, row: str = "") -> str | None:
    """A short `dense` attribute as a list. `row` is `2x` if it has two columns."""
    match = re.fullmatch(rf'dense<([^">]*)> : tensor<([0-9]{{1,2}})x{row}{element}>', text)
    if match is None:
        return None
    body = match[1].replace("false", "0").replace("true", "1")
    if body.startswith("["):
        return body
    return f"[{', '.join([f'[{body}, {body}]' if row else body] * int(match[2]))}]"


def _read_convolution(reader: OpReader, name: str) -> Parts:
    uses = reader.enclosed_uses()
    for mark in ("dim_numbers", "="):
        reader.expect(mark)
    axes = reader.require(re.compile(_CONVOLUTION_AXES), "axes, as in [b, f]x[i, o]->[b, f]")
    given = {"dimension_numbers": f"#mhlo.conv<{axes}>"}
    for mark in (",", "window", "="):
        reader.expect(mark)
    for _ in reader.items("{", "}"):
        if reader.peek_word() not in _CONVOLUTION_WINDOW:
            raise reader.error(f"expected one of {', '.join(_CONVOLUTION_WINDOW)}")
        key, element, row = _CONVOLUTION_WINDOW[reader.take(WORD)]
        reader.expect("=")
        given[key] = _read_elements(reader, element, row)
    attributes = reader.attributes_with(given)
    return Parts(*reader.typed_by_signature(uses), attributes)


def _print_convolution(op: Operation, names: Names) -> Pieces | None:
    pattern = rf"#mhlo\.conv<({_CONVOLUTION_AXES})>"
    axes = re.fullmatch(pattern, op.attributes.get("dimension_numbers", ""))
    if axes is None or not has(op, 1):
        return None
    shown, window = ["dimension_numbers"], []
    for word, (key, element, row) in _CONVOLUTION_WINDOW.items():
        if listed := _print_elements(op.attributes.get(key, ""), element, row):
            shown.append(key)
            window.append(f"{word} = {listed}")
    text = (
        f"({uses_of(op.operands, names)}) dim_numbers = {axes[1]}, window = {{{', '.join(window)}}}"
    )
    return [f"{text}{other_attributes(op, *shown)} : {signature_of(op)}"]


def _read_reduce(reader: OpReader, name: str) -> Parts:
    inputs: list[Name] = []
    initial: list[Name] = []
    while not inputs or reader.accept(","):
        reader.expect("(")
        inputs.append(reader.use())
        for mark in ("init", ":"):
            reader.expect(mark)
        initial.append(reader.use())
        reader.expect(")")
    offset = reader.position
    applied = reader.require(WORD, "an operation name") if reader.accept_word("applies") else ""
    for mark in ("across", "dimensions", "="):
        reader.expect(mark)
    attributes = reader.attributes_with({"dimensions": _read_elements(reader, "i64")})
    operands, results = reader.typed_by_signature(inputs + initial)
    if applied:
        return Parts(operands, results, attributes, [_applying(applied, operands[0], offset)])
    reader.expect_word("reducer")
    arguments: list[Argument] = []
    while reader.peek() == "(":
        arguments += [reader.argument() for _ in reader.items("(", ")")]
    return Parts(operands, results, attributes, [reader.region(arguments[::2] + arguments[1::2])])


def _print_reduce(op: Operation, names: Names) -> Pieces | None:
    count = len(op.results)
    dimensions = _print_elements(op.attributes.get("dimensions", ""), "i64")
    if not (count and dimensions and has(op, count, 1) and len(op.blocks) == 1):
        return None
    arguments = [declaration(value, names) for value in op.body.arguments]
    if not len(op.operands) == len(arguments) == 2 * count:
        return None
    uses = [names[value] for value in op.operands]
    inputs = ", ".join(f"({uses[index]} init: {uses[count + index]})" for index in range(count))
    rest = (
        f"across dimensions = {dimensions}{other_attributes(op, 'dimensions')} : {signature_of(op)}"
    )
    if _only_applies(op):
        return [f"{inputs} applies {op.body.operations[0].name} {rest}"]
    pairs = "".join(f"({arguments[index]}, {arguments[count + index]}) " for index in range(count))
    return [f"{inputs} {rest}", "\n", f" reducer{pairs} ", op.regions[0]]


def _applying(name: str, reduced: Value, offset: int) -> Region:
    """A region that combines two elements of `reduced` by the op `name`."""
    left, right, result = (Value(f"tensor<{types.element_type(reduced.type)}>") for _ in range(3))
    ops = (
        Operation(name, (left, right), (result,), offset=offset),
        Operation("mhlo.return", (result,), offset=offset),
    )
    return Region((Block((left, right), ops),))


def _only_applies(reduction: Operation) -> bool:
    """Whether the name of one op says all about the region of `reduction`."""
    body = reduction.body
    if len(body.operations) != 2 or len(body.arguments) != 2:
        return False
    applied, end = body.operations
    scalar = f"tensor<{types.element_type(reduction.operands[0].type)}>"
    return (
        _COMMUTATIVE.fullmatch(applied.name) is not None
        and end.name == "mhlo.return"
        and has(applied, 1)
        and has(end, 0)
        and {*types_of(applied.operands), *types_of(applied.results)} == {scalar}
        and (*applied.operands, *end.operands) == (*body.arguments, *applied.results)
        and not any(each.attributes or each.loc for each in body.operations)
        and not any(argument.loc for argument in body.arguments)
    )


HLO_FORMS = {
    "while": (_read_while, _print_while),
    "barrier": (_read_barrier, _print_barrier),
    "convolution": (_read_convolution, _print_convolution),
    "reduce": (_read_reduce, _print_reduce),
}
