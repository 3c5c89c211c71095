"""Reading the custom forms of ops. Each reader starts just after the op's name."""

from __future__ import annotations

from collections.abc import Mapping

from eqsat.ir import types
from eqsat.ir.attributes import as_int, dense_array, dictionary, identifier, quote, value_type
from eqsat.ir.core import Block, Operation, Region, Value
from eqsat.syntax.eras import OLD_SEGMENT_SIZES, SEGMENT_SIZES
from eqsat.syntax.reader import Argument, Form, OpReader, Parts
from eqsat.syntax.scopes import Name


def listed_operands(reader: OpReader, uses: list[Name]) -> list[Value]:
    """Read `: type, type`, which is absent if there are no operands."""
    if not uses:
        return []
    reader.expect(":")
    start = reader.position
    listed = [reader.type()]
    while reader.accept(","):
        listed.append(reader.type())
    return reader.operands(uses, listed, start)


def keyword_attributes(reader: OpReader, given: Mapping[str, str]) -> Mapping[str, str]:
    if not reader.accept_word("attributes"):
        return given
    if reader.peek() != "{":
        raise reader.error("expected '{'")
    return reader.attributes_with(given)


# builtin, func, cf and arith


def _module(reader: OpReader, name: str) -> Parts:
    given = {"sym_name": quote(reader.symbol())} if reader.peek() == "@" else {}
    return Parts(attributes=keyword_attributes(reader, given), regions=[reader.region()])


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
    attributes = keyword_attributes(reader, given)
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


def read_return(reader: OpReader, name: str) -> Parts:
    attributes = reader.dictionary()
    uses = reader.uses()
    attributes = reader.attributes_with(attributes)
    return Parts(listed_operands(reader, uses), (), attributes)


def _call(reader: OpReader, name: str) -> Parts:
    given = {"host": reader.string()} if name == "tf_device.remote_run" else {}
    given["callee"] = f"@{identifier(reader.symbol())}"
    uses = reader.enclosed_uses()
    attributes = reader.attributes_with(given)
    return Parts(*reader.typed_by_signature(uses), attributes)


def _call_indirect(reader: OpReader, name: str) -> Parts:
    uses = [reader.use(), *reader.enclosed_uses()]
    attributes = reader.dictionary()
    reader.expect(":")
    start = reader.position
    inputs, outputs = reader.signature()
    operands = reader.operands(uses, [types.function_type(inputs, outputs), *inputs], start)
    return Parts(operands, outputs, attributes)


def _destination(reader: OpReader) -> tuple[int, list[Value]]:
    successor = reader.successor()
    if not reader.accept("("):
        return successor, []
    operands = listed_operands(reader, reader.uses())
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


def read_constant(reader: OpReader, name: str) -> Parts:
    if reader.peek() == "(":
        uses = reader.enclosed_uses()
        attributes = reader.dictionary()
        return Parts(*reader.typed_by_signature(uses), attributes)
    attributes = reader.dictionary()
    start = reader.position
    value = reader.attribute()
    type = value_type(value)
    if value.startswith("@"):
        reader.expect(":")
        type = reader.type()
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
    return Parts(listed_operands(reader, [use]), (), attributes)


def _receive(reader: OpReader, name: str) -> Parts:
    attributes = reader.attributes_with({"key": reader.string(), "src_host": reader.string()})
    reader.expect(":")
    return Parts((), [reader.type()], attributes)


FORMS: dict[str, Form] = {
    "builtin.module": _module,
    "func.func": _function,
    "func.return": read_return,
    "func.call": _call,
    "func.call_indirect": _call_indirect,
    "func.constant": read_constant,
    "cf.br": _branch,
    "cf.cond_br": _conditional_branch,
    "arith.constant": read_constant,
    "tf_device.return": read_return,
    "tf_device.replicate": _replicate,
    "tf_device.remote_run": _call,
    "tf_device.send": _send,
    "tf_device.receive": _receive,
}
