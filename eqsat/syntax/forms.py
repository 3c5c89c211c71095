"""The custom forms of builtin, func, cf and tf_device ops that no template can spell.

A reader starts just after the op's name. A printer gives what follows the name, or `None` if the op
does not fit the form.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from eqsat.ir import types
from eqsat.ir.attributes import (
    as_array,
    as_int,
    as_integers,
    as_string,
    as_symbol,
    dense_array,
    dictionary,
    identifier,
    quote,
    value_type,
)
from eqsat.ir.core import Block, Operation, Region, Value
from eqsat.ops.table import built_in
from eqsat.syntax.eras import OLD_SEGMENT_SIZES, SEGMENT_SIZES
from eqsat.syntax.hlo import HLO_FORMS
from eqsat.syntax.names import Names
from eqsat.syntax.pieces import (
    Pieces,
    declaration,
    has,
    other_attributes,
    typed_uses,
    types_of,
    uses_of,
)
from eqsat.syntax.reader import Argument, OpReader, Parts
from eqsat.syntax.scopes import Name
from eqsat.syntax.templates import Template

Form = tuple[Callable[[OpReader, str], Parts], Callable[[Operation, Names], Pieces | None]]


@cache
def form_of(name: str, in_2020: bool = False) -> Form | None:
    """How an op is read and printed, unless it has only the generic form."""
    text = built_in(name).form_2020 if in_2020 else built_in(name).form
    if text.startswith("op"):
        template = Template(text)
        return template.read, template.print
    return _FORMS.get(text)


def _read_module(reader: OpReader, name: str) -> Parts:
    given = {"sym_name": quote(reader.symbol())} if reader.peek() == "@" else {}
    return Parts(attributes=reader.keyword_attributes(given), regions=[reader.region()])


def _print_module(op: Operation, names: Names) -> Pieces | None:
    if op.operands or not has(op, 0, 1) or len(op.blocks) != 1 or op.body.arguments:
        return None
    name = as_string(op.attributes.get("sym_name"))
    if name is None:
        return [other_attributes(op, keyword=" attributes"), " ", op.regions[0]]
    others = other_attributes(op, "sym_name", keyword=" attributes")
    return [f" @{identifier(name)}{others} ", op.regions[0]]


def _read_function(reader: OpReader, name: str) -> Parts:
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
    attributes = reader.keyword_attributes(given)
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


def _print_function(op: Operation, names: Names) -> Pieces | None:
    name = as_string(op.attributes.get("sym_name"))
    signature = types.as_function(op.attributes.get("function_type", ""))
    if name is None or signature is None or op.operands or not has(op, 0, 1):
        return None
    inputs, outputs = signature
    on_inputs = _attributes_of_each(op, "arg_attrs", len(inputs))
    on_outputs = _attributes_of_each(op, "res_attrs", len(outputs))
    if on_inputs is None or on_outputs is None:
        return None
    if not op.blocks:
        parameters = list(map(str.__add__, inputs, on_inputs))
    elif tuple(types_of(op.body.arguments)) == inputs and op.body.operations:
        pairs = zip(op.body.arguments, on_inputs, strict=True)
        parameters = [declaration(value, names, attributes) for value, attributes in pairs]
    else:
        return None
    shown = ["sym_name", "function_type", "arg_attrs", "res_attrs"]
    text = f" @{identifier(name)}({', '.join(parameters)})"
    visibility = as_string(op.attributes.get("sym_visibility"))
    if names.syntax != 2020 and visibility in ("public", "private", "nested"):
        shown.append("sym_visibility")
        text = f" {visibility}{text}"
    if len(outputs) == 1 and not on_outputs[0] and not outputs[0].startswith("("):
        text += f" -> {outputs[0]}"
    elif outputs:
        text += f" -> ({', '.join(map(str.__add__, outputs, on_outputs))})"
    text += other_attributes(op, *shown, keyword=" attributes")
    return [text, " ", op.regions[0]] if op.blocks else [text]


def _attributes_of_each(op: Operation, key: str, count: int) -> list[str] | None:
    """What to print after each of `count` arguments or results."""
    each = as_array(op.attributes.get(key, "[]"))
    if each is None or len(each) > count or not all(text.startswith("{") for text in each):
        return None
    return ["" if text == "{}" else f" {text}" for text in each] + [""] * (count - len(each))


def _read_call_indirect(reader: OpReader, name: str) -> Parts:
    uses = [reader.use(), *reader.enclosed_uses()]
    attributes = reader.dictionary()
    reader.expect(":")
    start = reader.position
    inputs, outputs = reader.signature()
    operands = reader.operands(uses, [types.function_type(inputs, outputs), *inputs], start)
    return Parts(operands, outputs, attributes)


def _print_call_indirect(op: Operation, names: Names) -> Pieces | None:
    signature = types.function_type(types_of(op.operands[1:]), types_of(op.results))
    if types_of(op.operands[:1]) != [signature] or not has(op, None):
        return None
    uses = uses_of(op.operands[1:], names)
    return [f" {names[op.operands[0]]}({uses}){other_attributes(op)} : {signature}"]


def _read_constant(reader: OpReader, name: str) -> Parts:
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


def _print_constant(op: Operation, names: Names) -> Pieces | None:
    value = op.attributes.get("value", "")
    if op.operands or not has(op, 1) or value_type(value) != op.results[0].type:
        return None
    return [other_attributes(op, "value"), " ", value]


def _print_function_constant(op: Operation, names: Names) -> Pieces | None:
    value = op.attributes.get("value")
    if as_symbol(value) is None or op.operands or not has(op, 1):
        return None
    return [f"{other_attributes(op, 'value')} {value} : {op.results[0].type}"]


def _read_destination(reader: OpReader) -> tuple[int, list[Value]]:
    successor = reader.successor()
    if not reader.accept("("):
        return successor, []
    operands = reader.listed_operands(reader.uses())
    reader.expect(")")
    return successor, operands


def _print_destination(successor: int, operands: Sequence[Value], names: Names) -> str:
    return f"^bb{successor}({typed_uses(operands, names)})" if operands else f"^bb{successor}"


def _read_branch(reader: OpReader, name: str) -> Parts:
    successor, operands = _read_destination(reader)
    return Parts(operands, (), reader.dictionary(), successors=[successor])


def _print_branch(op: Operation, names: Names) -> Pieces | None:
    if not has(op, 0, successors=1):
        return None
    return [f" {_print_destination(op.successors[0], op.operands, names)}{other_attributes(op)}"]


def _read_conditional_branch(reader: OpReader, name: str) -> Parts:
    condition = reader.values.use(reader.use(), "i1")
    reader.expect(",")
    first, first_operands = _read_destination(reader)
    reader.expect(",")
    second, second_operands = _read_destination(reader)
    sizes = dense_array("i32", [1, len(first_operands), len(second_operands)])
    attributes = reader.attributes_with({SEGMENT_SIZES: sizes})
    operands = [condition, *first_operands, *second_operands]
    return Parts(operands, (), attributes, successors=[first, second])


def _print_conditional_branch(op: Operation, names: Names) -> Pieces | None:
    sizes = as_integers(op.attributes.get(SEGMENT_SIZES)) or []
    fits = len(sizes) == 3 and sizes[0] == 1 and min(sizes) >= 0 and sum(sizes) == len(op.operands)
    if not (fits and has(op, 0, successors=2) and op.operands[0].type == "i1"):
        return None
    first = _print_destination(op.successors[0], op.operands[1 : 1 + sizes[1]], names)
    second = _print_destination(op.successors[1], op.operands[1 + sizes[1] :], names)
    return [f" {names[op.operands[0]]}, {first}, {second}{other_attributes(op, SEGMENT_SIZES)}"]


def _read_replicate(reader: OpReader, name: str) -> Parts:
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


def _print_replicate(op: Operation, names: Names) -> Pieces | None:
    count = as_int(op.attributes.get("n")) or 0
    sizes = as_integers(op.attributes.get(SEGMENT_SIZES)) or []
    if count < 2 or len(sizes) != 2 or not has(op, None, 1) or len(op.blocks) != 1:
        return None
    if min(sizes) < 0 or sum(sizes) != len(op.operands) or sizes[0] % count:
        return None
    replicated = [op.operands[start : start + count] for start in range(0, sizes[0], count)]
    groups = [*replicated, *([value] for value in op.operands[sizes[0] :])]
    arguments, ops = op.body.arguments, op.body.operations
    if len(groups) != len(arguments) or not ops or ops[-1].name != "tf_device.return":
        return None
    returned = ops[-1].operands
    if len(op.results) != len(returned) * count:
        return None
    if any(result.type != returned[index // count].type for index, result in enumerate(op.results)):
        return None
    inputs = []
    for group, argument in zip(groups, arguments, strict=True):
        if any(value.type != argument.type for value in group):
            return None
        uses = f"[{uses_of(group, names)}]" if len(group) > 1 else names[group[0]]
        inputs.append(f"{uses} as {declaration(argument, names)}")
    listed = f"({', '.join(inputs)})" if inputs else ""
    return [f"{listed}{other_attributes(op, SEGMENT_SIZES)} ", op.regions[0]]


_FORMS: dict[str, Form] = {
    "module": (_read_module, _print_module),
    "function": (_read_function, _print_function),
    "indirect-call": (_read_call_indirect, _print_call_indirect),
    "constant": (_read_constant, _print_constant),
    "function-constant": (_read_constant, _print_function_constant),
    "branch": (_read_branch, _print_branch),
    "conditional-branch": (_read_conditional_branch, _print_conditional_branch),
    "replicate": (_read_replicate, _print_replicate),
    **HLO_FORMS,
}
