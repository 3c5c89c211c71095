"""Reading the custom forms of mhlo ops, and of the stablehlo ops that share them."""

from __future__ import annotations

import re
from collections.abc import Mapping

from eqsat.ir import types
from eqsat.ir.attributes import as_array, quote
from eqsat.ir.core import Block, Operation, Region, Value
from eqsat.syntax.dense import canonical_elements
from eqsat.syntax.dialects import (
    CONVOLUTION_AXES,
    CONVOLUTION_WINDOW,
    HLO_FUNCTIONAL,
    HLO_SAME_TYPE,
    hlo_ops,
)
from eqsat.syntax.eras import COMPARE_ENUMS, enum_attribute
from eqsat.syntax.numbers import LiteralError
from eqsat.syntax.read_forms import keyword_attributes, listed_operands, read_constant, read_return
from eqsat.syntax.reader import Argument, Form, OpReader, Parts
from eqsat.syntax.scanner import WORD
from eqsat.syntax.scopes import Name
from eqsat.syntax.terms import Signature

_ENUM_CASE = re.compile(r"[A-Z]+\b")
_INDEX = re.compile(r"[0-9]{1,9}")
_FLOAT_FORMAT = re.compile(r"e[0-9]{1,9}m[0-9]{1,9}")


def read_elementwise(reader: OpReader, name: str) -> Parts:
    """`%a, %b : type`, with a signature in place of the type where types differ."""
    uses = reader.enclosed_uses() if reader.peek() == "(" else reader.uses()
    return _with_types(reader, name, uses, reader.dictionary())


def _with_types(
    reader: OpReader, name: str, uses: list[Name], attributes: Mapping[str, str]
) -> Parts:
    reader.expect(":")
    start = reader.position
    if reader.peek() == "(":
        inputs, outputs = reader.signature()
    else:
        inputs, outputs = _short_signature(reader, name.partition(".")[2], len(uses))
    return Parts(reader.operands(uses, inputs, start), outputs, attributes)


def _short_signature(reader: OpReader, kind: str, count: int) -> Signature:
    start = reader.position
    type = reader.type()
    if kind == "select":
        reader.expect(",")
        result = reader.type()
        return [type, result, result], [result]
    if kind == "complex":
        part = types.complex_part(type)
        if part is None:
            raise reader.error("expected tensor with complex element type", start)
        return [part] * count, [type]
    if kind == "tuple":
        elements = types.as_tuple(type)
        if elements is None:
            raise reader.error("expected tuple type", start)
        return elements, [type]
    return [type] * count, [type]


def _compare(reader: OpReader, name: str) -> Parts:
    def case(key: str) -> dict[str, str]:
        text = reader.require(_ENUM_CASE, f"a value for {key}")
        return {key: enum_attribute(name.partition(".")[0], COMPARE_ENUMS[key], text)}

    given = case("comparison_direction")
    uses = []
    for _ in range(2):
        reader.expect(",")
        uses.append(reader.use())
    if reader.accept(","):
        given |= case("compare_type")
    attributes = reader.attributes_with(given)
    return Parts(*reader.typed_by_signature(uses), attributes)


def _tuple_element(reader: OpReader, name: str) -> Parts:
    use = reader.use()
    reader.expect("[")
    index = reader.require(_INDEX, "an index")
    reader.expect("]")
    attributes = reader.attributes_with({"index": f"{int(index)} : i32"})
    return Parts(*reader.typed_by_signature([use]), attributes)


def _while(reader: OpReader, name: str) -> Parts:
    names, uses = [], []
    for _ in reader.items("(", ")"):
        names.append(reader.value_name())
        reader.expect("=")
        uses.append(reader.use())
    operands = listed_operands(reader, uses)
    carried = [operand.type for operand in operands]
    arguments = list(map(Argument, names, carried))
    attributes = keyword_attributes(reader, {})
    reader.expect_word("cond")
    condition = reader.region(arguments)
    reader.expect_word("do")
    return Parts(operands, carried, attributes, [condition, reader.region(arguments)])


def _custom_call(reader: OpReader, name: str) -> Parts:
    given = {"call_target_name": quote(reader.symbol())}
    uses = reader.enclosed_uses()
    attributes = reader.attributes_with(given)
    return Parts(*reader.typed_by_signature(uses), attributes)


def _barrier(reader: OpReader, name: str) -> Parts:
    attributes = reader.dictionary()
    uses = reader.enclosed_uses() if reader.peek() == "(" else reader.uses()
    operands = listed_operands(reader, uses)
    return Parts(operands, [operand.type for operand in operands], attributes)


def _reduce_precision(reader: OpReader, name: str) -> Parts:
    use = reader.use()
    for mark in (",", "format", "="):
        reader.expect(mark)
    exponent, mantissa = reader.require(_FLOAT_FORMAT, "a format, such as e8m7")[1:].split("m")
    given = {"exponent_bits": f"{int(exponent)} : i32", "mantissa_bits": f"{int(mantissa)} : i32"}
    return _with_types(reader, name, [use], reader.attributes_with(given))


def _trace(reader: OpReader, name: str) -> Parts:
    use = reader.use()
    reader.expect(",")
    attributes = reader.attributes_with({"tag": reader.string()})
    return Parts(listed_operands(reader, [use]), (), attributes)


def _generator_state(reader: OpReader, name: str) -> Parts:
    return Parts((), ["tensor<2xui64>"], reader.dictionary())


def _elements(reader: OpReader, element: str, row: str = "") -> str:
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


def _convolution(reader: OpReader, name: str) -> Parts:
    uses = reader.enclosed_uses()
    for mark in ("dim_numbers", "="):
        reader.expect(mark)
    axes = reader.require(re.compile(CONVOLUTION_AXES), "axes, as in [b, f]x[i, o]->[b, f]")
    given = {"dimension_numbers": f"#mhlo.conv<{axes}>"}
    for mark in (",", "window", "="):
        reader.expect(mark)
    for _ in reader.items("{", "}"):
        if reader.peek_word() not in CONVOLUTION_WINDOW:
            raise reader.error(f"expected one of {', '.join(CONVOLUTION_WINDOW)}")
        key, element, row = CONVOLUTION_WINDOW[reader.take(WORD)]
        reader.expect("=")
        given[key] = _elements(reader, element, row)
    attributes = reader.attributes_with(given)
    return Parts(*reader.typed_by_signature(uses), attributes)


def _reduce(reader: OpReader, name: str) -> Parts:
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
    attributes = reader.attributes_with({"dimensions": _elements(reader, "i64")})
    operands, results = reader.typed_by_signature(inputs + initial)
    if applied:
        return Parts(operands, results, attributes, [_applying(applied, operands[0], offset)])
    reader.expect_word("reducer")
    arguments: list[Argument] = []
    while reader.peek() == "(":
        arguments += [reader.argument() for _ in reader.items("(", ")")]
    return Parts(operands, results, attributes, [reader.region(arguments[::2] + arguments[1::2])])


def _applying(name: str, reduced: Value, offset: int) -> Region:
    """A region that combines two elements of `reduced` by the op `name`."""
    left, right, result = (Value(f"tensor<{types.element_type(reduced.type)}>") for _ in range(3))
    ops = (
        Operation(name, (left, right), (result,), offset=offset),
        Operation("mhlo.return", (result,), offset=offset),
    )
    return Region((Block((left, right), ops),))


HLO_FORMS: dict[str, Form] = {
    **dict.fromkeys(HLO_SAME_TYPE + HLO_FUNCTIONAL, read_elementwise),
    **dict.fromkeys(hlo_ops("select tuple complex after_all"), read_elementwise),
    **dict.fromkeys(hlo_ops("create_token partition_id replica_id"), read_elementwise),
    **dict.fromkeys(hlo_ops("constant"), read_constant),
    **dict.fromkeys(hlo_ops("return"), read_return),
    **dict.fromkeys(hlo_ops("compare"), _compare),
    **dict.fromkeys(hlo_ops("get_tuple_element"), _tuple_element),
    **dict.fromkeys(hlo_ops("while"), _while),
    **dict.fromkeys(hlo_ops("custom_call"), _custom_call),
    **dict.fromkeys(hlo_ops("optimization_barrier"), _barrier),
    **dict.fromkeys(hlo_ops("reduce_precision"), _reduce_precision),
    "mhlo.convolution": _convolution,
    "mhlo.reduce": _reduce,
    "mhlo.trace": _trace,
    "mhlo.xla.rng_get_and_update_state": _generator_state,
}
