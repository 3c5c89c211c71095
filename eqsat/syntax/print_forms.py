"""Printing the custom forms of ops.

Each function gives what follows the op's name, or `None` if the op does not fit the form.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from eqsat.ir import types
from eqsat.ir.attributes import (
    as_array,
    as_int,
    as_integers,
    as_string,
    as_symbol,
    dictionary,
    identifier,
    is_string,
    value_type,
)
from eqsat.ir.core import Operation, Region, Value
from eqsat.syntax.eras import SEGMENT_SIZES
from eqsat.syntax.names import Names

Pieces = Sequence[str | Region]
"""Text and regions. The text has already declared the arguments of each region's entry block."""
Form = Callable[[Operation, Names], Pieces | None]


def types_of(values: Iterable[Value]) -> list[str]:
    return [value.type for value in values]


def uses_of(values: Iterable[Value], names: Names) -> str:
    return ", ".join([names[value] for value in values])


def signature_of(op: Operation) -> str:
    return types.function_type(types_of(op.operands), types_of(op.results))


def other_attributes(op: Operation, *shown: str, keyword: str = "") -> str:
    """The dictionary of the attributes that the form does not show elsewhere."""
    others = {key: text for key, text in op.attributes.items() if key not in shown}
    return f"{keyword} {dictionary(others)}" if others else ""


def has(op: Operation, results: int | None, regions: int = 0, successors: int = 0) -> bool:
    return (
        results in (None, len(op.results))
        and len(op.regions) == regions
        and len(op.successors) == successors
    )


def declaration(value: Value, names: Names, attributes: str = "") -> str:
    """A block argument with its type, and with its location in the eras that have one."""
    loc = f" {value.loc}" if value.loc and names.syntax != 2020 else ""
    return f"{names[value]}: {value.type}{attributes}{loc}"


# builtin, func, cf and arith


def _module(op: Operation, names: Names) -> Pieces | None:
    if op.operands or not has(op, 0, 1) or len(op.blocks) != 1 or op.body.arguments:
        return None
    name = as_string(op.attributes.get("sym_name"))
    if name is None:
        return [other_attributes(op, keyword=" attributes"), " ", op.regions[0]]
    others = other_attributes(op, "sym_name", keyword=" attributes")
    return [f" @{identifier(name)}{others} ", op.regions[0]]


def _function(op: Operation, names: Names) -> Pieces | None:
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


def typed_uses(values: Sequence[Value], names: Names, between: str = "") -> str:
    return f"{uses_of(values, names)}{between} : {', '.join(types_of(values))}"


def _return(op: Operation, names: Names) -> Pieces | None:
    if not has(op, 0):
        return None
    return [other_attributes(op), f" {typed_uses(op.operands, names)}" if op.operands else ""]


def _call(op: Operation, names: Names) -> Pieces | None:
    callee = op.attributes.get("callee")
    if as_symbol(callee) is None or not has(op, None):
        return None
    shown, host = ["callee"], ""
    if op.name == "tf_device.remote_run":
        if not is_string(op.attributes.get("host")):
            return None
        shown, host = ["callee", "host"], f" {op.attributes['host']}"
    uses = uses_of(op.operands, names)
    return [f"{host} {callee}({uses}){other_attributes(op, *shown)} : {signature_of(op)}"]


def _call_indirect(op: Operation, names: Names) -> Pieces | None:
    signature = types.function_type(types_of(op.operands[1:]), types_of(op.results))
    if types_of(op.operands[:1]) != [signature] or not has(op, None):
        return None
    uses = uses_of(op.operands[1:], names)
    return [f" {names[op.operands[0]]}({uses}){other_attributes(op)} : {signature}"]


def _function_constant(op: Operation, names: Names) -> Pieces | None:
    value = op.attributes.get("value")
    if as_symbol(value) is None or op.operands or not has(op, 1):
        return None
    return [f"{other_attributes(op, 'value')} {value} : {op.results[0].type}"]


def _destination(successor: int, operands: Sequence[Value], names: Names) -> str:
    return f"^bb{successor}({typed_uses(operands, names)})" if operands else f"^bb{successor}"


def _branch(op: Operation, names: Names) -> Pieces | None:
    if not has(op, 0, successors=1):
        return None
    return [f" {_destination(op.successors[0], op.operands, names)}{other_attributes(op)}"]


def _conditional_branch(op: Operation, names: Names) -> Pieces | None:
    sizes = as_integers(op.attributes.get(SEGMENT_SIZES)) or []
    fits = len(sizes) == 3 and sizes[0] == 1 and min(sizes) >= 0 and sum(sizes) == len(op.operands)
    if not (fits and has(op, 0, successors=2) and op.operands[0].type == "i1"):
        return None
    first = _destination(op.successors[0], op.operands[1 : 1 + sizes[1]], names)
    second = _destination(op.successors[1], op.operands[1 + sizes[1] :], names)
    return [f" {names[op.operands[0]]}, {first}, {second}{other_attributes(op, SEGMENT_SIZES)}"]


def print_constant(op: Operation, names: Names) -> Pieces | None:
    value = op.attributes.get("value", "")
    if op.operands or not has(op, 1) or value_type(value) != op.results[0].type:
        return None
    return [other_attributes(op, "value"), " ", value]


# tf_device


def _replicate(op: Operation, names: Names) -> Pieces | None:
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


def _transfer(op: Operation, names: Names) -> Pieces | None:
    is_send = op.name == "tf_device.send"
    keys = ("key", "dst_host" if is_send else "src_host")
    if len(op.operands) != is_send or not has(op, int(not is_send)):
        return None
    if not all(is_string(op.attributes.get(key)) for key in keys):
        return None
    words = [*(names[value] for value in op.operands), *(op.attributes[key] for key in keys)]
    return [
        f" {' '.join(words)}{other_attributes(op, *keys)} : {(op.operands or op.results)[0].type}"
    ]


FORMS: dict[str, Form] = {
    "builtin.module": _module,
    "func.func": _function,
    "func.return": _return,
    "func.call": _call,
    "func.call_indirect": _call_indirect,
    "func.constant": _function_constant,
    "cf.br": _branch,
    "cf.cond_br": _conditional_branch,
    "arith.constant": print_constant,
    "tf_device.return": _return,
    "tf_device.replicate": _replicate,
    "tf_device.remote_run": _call,
    "tf_device.send": _transfer,
    "tf_device.receive": _transfer,
}
