"""Reading the custom forms of ops. Each reader starts just after the op's name."""

from __future__ import annotations

import re
from collections.abc import Mapping

from eqsat.ir import types
from eqsat.ir.attributes import as_int, dense_array, dictionary, identifier, quote, value_type
from eqsat.ir.core import Block, Operation, Region, Value
from eqsat.syntax.dialects import HLO_FUNCTIONAL, HLO_SAME_TYPE, hlo_ops
from eqsat.syntax.eras import COMPARE_ENUMS, OLD_SEGMENT_SIZES, SEGMENT_SIZES, enum_attribute
from eqsat.syntax.reader import Argument, Form, OpReader, Parts
from eqsat.syntax.scopes import Name

_ENUM_CASE = re.compile(r"[A-Z]+\b")


def _listed_operands(reader: OpReader, uses: list[Name]) -> list[Value]:
    """Read `: type, type`, which is absent if there are no operands."""
    if not uses:
        return []
    reader.expect(":")
    start = reader.position
    listed = [reader.type()]
    while reader.accept(","):
        listed.append(reader.type())
    return reader.operands(uses, listed, start)


def _keyword_attributes(reader: OpReader, given: Mapping[str, str]) -> Mapping[str, str]:
    if not reader.accept_word("attributes"):
        return given
    if reader.peek() != "{":
        raise reader.error("expected '{'")
    return reader.attributes_with(given)


# builtin, func, cf and arith


def _module(reader: OpReader, name: str) -> Parts:
    given = {"sym_name": quote(reader.symbol())} if reader.peek() == "@" else {}
    return Parts(attributes=_keyword_attributes(reader, given), regions=[reader.region()])


def _function(reader: OpReader, name: str) -> Parts:
    given = {}
    if (visibility := reader.peek_word()) in ("public", "private", "nested"):
        reader.accept(visibility)
        given["sym_visibility"] = quote(visibility)
    given["sym_name"] = quote(reader.symbol())
    start = reader.position
    arguments, inputs, input_attributes = _parameters(reader)
    outputs, output_attributes = _function_results(reader)
    given["function_type"] = types.function_type(inputs, outputs)
    for key, each in (("arg_attrs", input_attributes), ("res_attrs", output_attributes)):
        if any(each):
            given[key] = f"[{', '.join(map(dictionary, each))}]"
    attributes = _keyword_attributes(reader, given)
    if arguments and len(arguments) != len(inputs):
        raise reader.error("expected a name for every argument, or for none", start)
    if reader.peek() != "{" or reader.text.startswith("{-#", reader.position):
        return Parts(attributes=attributes, regions=[Region()])
    start = reader.position
    body = reader.region(arguments)
    if not body.blocks:
        raise reader.error("expected non-empty function body", start)
    return Parts(attributes=attributes, regions=[body])


def _parameters(reader: OpReader) -> tuple[list[Argument], list[str], list[Mapping[str, str]]]:
    """The named arguments, and the types and attributes of all arguments."""
    arguments, inputs, attributes = [], [], []
    for _ in reader.items("(", ")"):
        name = reader.value_name() if reader.peek() == "%" else None
        if name:
            reader.expect(":")
        inputs.append(reader.type())
        attributes.append(reader.dictionary())
        loc = reader.location()
        if name:
            arguments.append(Argument(name, inputs[-1], loc))
    return arguments, inputs, attributes


def _function_results(reader: OpReader) -> tuple[list[str], list[Mapping[str, str]]]:
    if not reader.accept("->"):
        return [], []
    if reader.peek() != "(":
        return [reader.type()], []
    results = [(reader.type(), reader.dictionary()) for _ in reader.items("(", ")")]
    return [type for type, _ in results], [attributes for _, attributes in results]


def _return(reader: OpReader, name: str) -> Parts:
    attributes = reader.dictionary()
    uses = reader.uses()
    attributes = reader.attributes_with(attributes)
    return Parts(_listed_operands(reader, uses), (), attributes)


def _call(reader: OpReader, name: str) -> Parts:
    given = {"host": reader.string()} if name == "tf_device.remote_run" else {}
    given["callee"] = f"@{identifier(reader.symbol())}"
    uses = reader.enclosed_uses()
    attributes = reader.attributes_with(given)
    return Parts(*reader.typed_by_signature(uses), attributes)


def _destination(reader: OpReader) -> tuple[int, list[Value]]:
    successor = reader.successor()
    if not reader.accept("("):
        return successor, []
    operands = _listed_operands(reader, reader.uses())
    reader.expect(")")
    return successor, operands


def _branch(reader: OpReader, name: str) -> Parts:
    successor, operands = _destination(reader)
    return Parts(operands, (), reader.dictionary(), successors=[successor])


def _conditional_branch(reader: OpReader, name: str) -> Parts:
    condition = reader.values.use(reader.use(), "i1")
    reader.expect(",")
    first, first_operands = _destination(reader)
    reader.expect(",")
    second, second_operands = _destination(reader)
    sizes = dense_array("i32", [1, len(first_operands), len(second_operands)])
    attributes = reader.attributes_with({SEGMENT_SIZES: sizes})
    operands = [condition, *first_operands, *second_operands]
    return Parts(operands, (), attributes, successors=[first, second])


def _constant(reader: OpReader, name: str) -> Parts:
    if reader.peek() == "(":
        uses = reader.enclosed_uses()
        attributes = reader.dictionary()
        return Parts(*reader.typed_by_signature(uses), attributes)
    attributes = reader.dictionary()
    start = reader.position
    value = reader.attribute()
    type = value_type(value)
    if type is None or "value" in attributes:
        raise reader.error("expected one constant value, with its type", start)
    return Parts((), [type], {**attributes, "value": value})


# tf_device


def _replicate(reader: OpReader, name: str) -> Parts:
    start = reader.position
    replicated: list[tuple[list[Name], Argument]] = []
    packed: list[tuple[list[Name], Argument]] = []
    for _ in reader.items("(", ")") if reader.peek() == "(" else ():
        is_list = reader.peek() == "["
        uses = reader.enclosed_uses("[", "]") if is_list else [reader.use()]
        reader.expect_word("as")
        (replicated if is_list else packed).append((uses, reader.argument()))
    attributes = {**reader.dictionary()}
    count = as_int(attributes.get("n"))
    if count is None or count < 2:
        raise reader.error("expects 'n' to be an integer that is at least 2", start)
    for uses, argument in replicated:
        if len(uses) != count:
            message = f"expects number of operands for replicated input to be 'n' ({count})"
            raise reader.error(f"{message}, got {len(uses)}", argument.name.offset)
    inputs = replicated + packed
    operands = [reader.values.use(use, argument.type) for uses, argument in inputs for use in uses]
    attributes.pop(OLD_SEGMENT_SIZES, None)
    attributes[SEGMENT_SIZES] = dense_array("i32", [len(operands) - len(packed), len(packed)])
    blocks = reader.region([argument for _, argument in inputs]).blocks or [Block()]
    if len(blocks) > 1:
        raise reader.error("expects a single block region", start)
    ops = blocks[0].operations
    if not ops or ops[-1].name != "tf_device.return":
        ops = (*ops, Operation("tf_device.return", offset=start))
    if count * len(ops[-1].operands) > max(len(reader.text), 1 << 16):
        raise reader.error(f"'n' ({count}) gives this op too many results", start)
    result_types = [value.type for value in ops[-1].operands for _ in range(count)]
    return Parts(operands, result_types, attributes, [Region((Block(blocks[0].arguments, ops),))])


def _send(reader: OpReader, name: str) -> Parts:
    use = reader.use()
    attributes = reader.attributes_with({"key": reader.string(), "dst_host": reader.string()})
    return Parts(_listed_operands(reader, [use]), (), attributes)


def _receive(reader: OpReader, name: str) -> Parts:
    attributes = reader.attributes_with({"key": reader.string(), "src_host": reader.string()})
    reader.expect(":")
    return Parts((), [reader.type()], attributes)


# mhlo and stablehlo


def _elementwise(reader: OpReader, name: str) -> Parts:
    """`%a, %b : type`, with a signature in place of the type where types differ."""
    uses = reader.enclosed_uses() if reader.peek() == "(" else reader.uses()
    attributes = reader.dictionary()
    reader.expect(":")
    start = reader.position
    if reader.peek() == "(":
        inputs, outputs = reader.signature()
    else:
        inputs, outputs = _short_signature(reader, name.partition(".")[2], len(uses))
    return Parts(reader.operands(uses, inputs, start), outputs, attributes)


def _short_signature(reader: OpReader, kind: str, count: int) -> tuple[list[str], list[str]]:
    start = reader.position
    type = reader.type()
    if kind == "select":
        reader.expect(",")
        result = reader.type()
        return [type, result, result], [result]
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
    index = reader.require(re.compile(r"[0-9]{1,9}"), "an index")
    reader.expect("]")
    attributes = reader.attributes_with({"index": f"{int(index)} : i32"})
    return Parts(*reader.typed_by_signature([use]), attributes)


def _while(reader: OpReader, name: str) -> Parts:
    names, uses = [], []
    for _ in reader.items("(", ")"):
        names.append(reader.value_name())
        reader.expect("=")
        uses.append(reader.use())
    operands = _listed_operands(reader, uses)
    carried = [operand.type for operand in operands]
    arguments = list(map(Argument, names, carried))
    attributes = _keyword_attributes(reader, {})
    reader.expect_word("cond")
    condition = reader.region(arguments)
    reader.expect_word("do")
    return Parts(operands, carried, attributes, [condition, reader.region(arguments)])


FORMS: dict[str, Form] = {
    "builtin.module": _module,
    "func.func": _function,
    "func.return": _return,
    "func.call": _call,
    "cf.br": _branch,
    "cf.cond_br": _conditional_branch,
    "arith.constant": _constant,
    "tf_device.return": _return,
    "tf_device.replicate": _replicate,
    "tf_device.remote_run": _call,
    "tf_device.send": _send,
    "tf_device.receive": _receive,
    **dict.fromkeys(HLO_SAME_TYPE + HLO_FUNCTIONAL, _elementwise),
    **dict.fromkeys(hlo_ops("select tuple create_token after_all"), _elementwise),
    **dict.fromkeys(hlo_ops("constant"), _constant),
    **dict.fromkeys(hlo_ops("return"), _return),
    **dict.fromkeys(hlo_ops("compare"), _compare),
    **dict.fromkeys(hlo_ops("get_tuple_element"), _tuple_element),
    **dict.fromkeys(hlo_ops("while"), _while),
}
