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
from eqsat.ir.core import Operation, Region, Syntax, Value
from eqsat.syntax.dialects import HLO_BINARY, HLO_FUNCTIONAL, HLO_SAME_TYPE, hlo_ops
from eqsat.syntax.eras import COMPARE_ENUMS, SEGMENT_SIZES, enum_case
from eqsat.syntax.names import Names

Pieces = Sequence[str | Region]
"""Text and regions. The text has already declared the arguments of each region's entry block."""
Form = Callable[[Operation, Names], Pieces | None]


def _types(values: Iterable[Value]) -> list[str]:
    return [value.type for value in values]


def _uses(values: Iterable[Value], names: Names) -> str:
    return ", ".join([names[value] for value in values])


def _signature(op: Operation) -> str:
    return types.function_type(_types(op.operands), _types(op.results))


def _others(op: Operation, *shown: str, keyword: str = "") -> str:
    """The dictionary of the attributes that the form does not show elsewhere."""
    others = {key: text for key, text in op.attributes.items() if key not in shown}
    return f"{keyword} {dictionary(others)}" if others else ""


def _has(op: Operation, results: int | None, regions: int = 0, successors: int = 0) -> bool:
    return (
        results in (None, len(op.results))
        and len(op.regions) == regions
        and len(op.successors) == successors
    )


def declaration(value: Value, names: Names, attributes: str = "") -> str:
    """A block argument with its type."""
    return f"{names[value]}: {value.type}{attributes}{' ' if value.loc else ''}{value.loc}"


# builtin, func, cf and arith


def _module(op: Operation, names: Names) -> Pieces | None:
    if op.operands or not _has(op, 0, 1) or len(op.blocks) != 1 or op.body.arguments:
        return None
    name = as_string(op.attributes.get("sym_name"))
    if name is None:
        return [_others(op, keyword=" attributes"), " ", op.regions[0]]
    others = _others(op, "sym_name", keyword=" attributes")
    return [f" @{identifier(name)}{others} ", op.regions[0]]


def _function(op: Operation, names: Names, shows_visibility: bool = True) -> Pieces | None:
    name = as_string(op.attributes.get("sym_name"))
    signature = types.as_function(op.attributes.get("function_type", ""))
    if name is None or signature is None or op.operands or not _has(op, 0, 1):
        return None
    inputs, outputs = signature
    on_inputs = _attributes_of_each(op, "arg_attrs", len(inputs))
    on_outputs = _attributes_of_each(op, "res_attrs", len(outputs))
    if on_inputs is None or on_outputs is None:
        return None
    if not op.blocks:
        parameters = list(map(str.__add__, inputs, on_inputs))
    elif tuple(_types(op.body.arguments)) == inputs and op.body.operations:
        pairs = zip(op.body.arguments, on_inputs, strict=True)
        parameters = [declaration(value, names, attributes) for value, attributes in pairs]
    else:
        return None
    shown = ["sym_name", "function_type", "arg_attrs", "res_attrs"]
    text = f" @{identifier(name)}({', '.join(parameters)})"
    visibility = as_string(op.attributes.get("sym_visibility"))
    if shows_visibility and visibility in ("public", "private", "nested"):
        shown.append("sym_visibility")
        text = f" {visibility}{text}"
    if len(outputs) == 1 and not on_outputs[0] and not outputs[0].startswith("("):
        text += f" -> {outputs[0]}"
    elif outputs:
        text += f" -> ({', '.join(map(str.__add__, outputs, on_outputs))})"
    text += _others(op, *shown, keyword=" attributes")
    return [text, " ", op.regions[0]] if op.blocks else [text]


def _function_in_2020(op: Operation, names: Names) -> Pieces | None:
    return _function(op, names, shows_visibility=False)


def _attributes_of_each(op: Operation, key: str, count: int) -> list[str] | None:
    """What to print after each of `count` arguments or results."""
    each = as_array(op.attributes.get(key, "[]"))
    if each is None or len(each) > count or not all(text.startswith("{") for text in each):
        return None
    return ["" if text == "{}" else f" {text}" for text in each] + [""] * (count - len(each))


def _typed_uses(values: Sequence[Value], names: Names, between: str = "") -> str:
    return f"{_uses(values, names)}{between} : {', '.join(_types(values))}"


def _return(op: Operation, names: Names) -> Pieces | None:
    if not _has(op, 0):
        return None
    return [_others(op), f" {_typed_uses(op.operands, names)}" if op.operands else ""]


def _call(op: Operation, names: Names) -> Pieces | None:
    callee = op.attributes.get("callee")
    if as_symbol(callee) is None or not _has(op, None):
        return None
    shown, host = ["callee"], ""
    if op.name == "tf_device.remote_run":
        if not is_string(op.attributes.get("host")):
            return None
        shown, host = ["callee", "host"], f" {op.attributes['host']}"
    uses = _uses(op.operands, names)
    return [f"{host} {callee}({uses}){_others(op, *shown)} : {_signature(op)}"]


def _destination(successor: int, operands: Sequence[Value], names: Names) -> str:
    return f"^bb{successor}({_typed_uses(operands, names)})" if operands else f"^bb{successor}"


def _branch(op: Operation, names: Names) -> Pieces | None:
    if not _has(op, 0, successors=1):
        return None
    return [f" {_destination(op.successors[0], op.operands, names)}{_others(op)}"]


def _conditional_branch(op: Operation, names: Names) -> Pieces | None:
    sizes = as_integers(op.attributes.get(SEGMENT_SIZES)) or []
    fits = len(sizes) == 3 and sizes[0] == 1 and min(sizes) >= 0 and sum(sizes) == len(op.operands)
    if not (fits and _has(op, 0, successors=2) and op.operands[0].type == "i1"):
        return None
    first = _destination(op.successors[0], op.operands[1 : 1 + sizes[1]], names)
    second = _destination(op.successors[1], op.operands[1 + sizes[1] :], names)
    return [f" {names[op.operands[0]]}, {first}, {second}{_others(op, SEGMENT_SIZES)}"]


def _constant(op: Operation, names: Names) -> Pieces | None:
    value = op.attributes.get("value", "")
    if op.operands or not _has(op, 1) or value_type(value) != op.results[0].type:
        return None
    return [_others(op, "value"), " ", value]


# tf_device


def _replicate(op: Operation, names: Names) -> Pieces | None:
    count = as_int(op.attributes.get("n")) or 0
    sizes = as_integers(op.attributes.get(SEGMENT_SIZES)) or []
    if count < 2 or len(sizes) != 2 or not _has(op, None, 1) or len(op.blocks) != 1:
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
        uses = f"[{_uses(group, names)}]" if len(group) > 1 else names[group[0]]
        inputs.append(f"{uses} as {declaration(argument, names)}")
    listed = f"({', '.join(inputs)})" if inputs else ""
    return [f"{listed}{_others(op, SEGMENT_SIZES)} ", op.regions[0]]


def _transfer(op: Operation, names: Names) -> Pieces | None:
    is_send = op.name == "tf_device.send"
    keys = ("key", "dst_host" if is_send else "src_host")
    if len(op.operands) != is_send or not _has(op, int(not is_send)):
        return None
    if not all(is_string(op.attributes.get(key)) for key in keys):
        return None
    words = [*(names[value] for value in op.operands), *(op.attributes[key] for key in keys)]
    return [f" {' '.join(words)}{_others(op, *keys)} : {(op.operands or op.results)[0].type}"]


# mhlo and stablehlo


def _with_types(op: Operation, names: Names, short: str | None) -> Pieces | None:
    """The operands, and then the `short` form of the types or else the signature."""
    if not _has(op, 1):
        return None
    return [f" {_uses(op.operands, names)}{_others(op)} : {short or _signature(op)}"]


def _functional(op: Operation, names: Names) -> Pieces | None:
    return _with_types(op, names, None)


def _same_type(op: Operation, names: Names) -> Pieces | None:
    distinct = {*_types(op.operands), *_types(op.results)}
    type = distinct.pop() if len(distinct) == 1 else "("
    return _with_types(op, names, None if type.startswith("(") else type)


def _binary_in_2020(op: Operation, names: Names) -> Pieces | None:
    is_uniform = len({*_types(op.operands), *_types(op.results)}) == 1
    return _same_type(op, names) if is_uniform else None


def _select(op: Operation, names: Names) -> Pieces | None:
    inputs = _types(op.operands)
    is_short = len(inputs) == 3 and inputs[1:] == _types(op.results) * 2
    is_short = is_short and not inputs[0].startswith("(")
    return _with_types(op, names, ", ".join(inputs[:2]) if is_short else None)


def _tuple(op: Operation, names: Names) -> Pieces | None:
    type = types.tuple_type(_types(op.operands))
    return _with_types(op, names, type) if _types(op.results) == [type] else None


def _create_token(op: Operation, names: Names) -> Pieces | None:
    if op.operands or not _has(op, 1) or op.results[0].type.startswith("("):
        return None
    return [f"{_others(op)} : {op.results[0].type}"]


def _hlo_return(op: Operation, names: Names) -> Pieces | None:
    if not _has(op, 0):
        return None
    return [" ", _typed_uses(op.operands, names, _others(op)) if op.operands else _others(op)]


def _compare(op: Operation, names: Names) -> Pieces | None:
    dialect = op.name.partition(".")[0]
    direction, kind = (
        enum_case(op.attributes.get(key), dialect, enum) for key, enum in COMPARE_ENUMS.items()
    )
    if direction is None or len(op.operands) != 2 or not _has(op, 1):
        return None
    text = f"  {direction}, {_uses(op.operands, names)}"
    if kind is None:
        return [f"{text}{_others(op, 'comparison_direction')} : {_signature(op)}"]
    return [f"{text},  {kind}{_others(op, *COMPARE_ENUMS)} : {_signature(op)}"]


def _tuple_element(op: Operation, names: Names) -> Pieces | None:
    index, _, type = op.attributes.get("index", "").partition(" : ")
    if not (type == "i32" and index.isdigit() and len(index) < 10):
        return None
    if len(op.operands) != 1 or not _has(op, 1):
        return None
    return [f" {names[op.operands[0]]}[{index}]{_others(op, 'index')} : {_signature(op)}"]


def _while(op: Operation, names: Names) -> Pieces | None:
    carried = _types(op.operands)
    if not _has(op, None, 2) or _types(op.results) != carried:
        return None
    for region in op.regions:
        if len(region.blocks) != 1 or not region.blocks[0].operations:
            return None
        arguments = region.blocks[0].arguments
        if _types(arguments) != carried or any(argument.loc for argument in arguments):
            return None
    pairs = zip(op.body.arguments, op.operands, strict=True)
    text = f"({', '.join(f'{names[argument]} = {names[start]}' for argument, start in pairs)})"
    if carried:
        text += f" : {', '.join(carried)}"
    text += _others(op, keyword=" attributes")
    return [text, "\n", "cond ", op.regions[0], " do ", op.regions[1]]


_EVERY_ERA: dict[str, Form] = {
    "builtin.module": _module,
    "func.return": _return,
    "func.call": _call,
    "cf.br": _branch,
    "cf.cond_br": _conditional_branch,
    "arith.constant": _constant,
    "tf_device.return": _return,
    "tf_device.replicate": _replicate,
    "tf_device.remote_run": _call,
    "tf_device.send": _transfer,
    "tf_device.receive": _transfer,
    **dict.fromkeys(hlo_ops("constant"), _constant),
}
_IN_2020: dict[str, Form] = {
    **_EVERY_ERA,
    "func.func": _function_in_2020,
    **dict.fromkeys(HLO_BINARY, _binary_in_2020),
}
_SINCE_2022: dict[str, Form] = {
    **_EVERY_ERA,
    "func.func": _function,
    **dict.fromkeys(HLO_SAME_TYPE + hlo_ops("after_all"), _same_type),
    **dict.fromkeys(HLO_FUNCTIONAL, _functional),
    **dict.fromkeys(hlo_ops("select"), _select),
    **dict.fromkeys(hlo_ops("tuple"), _tuple),
    **dict.fromkeys(hlo_ops("create_token"), _create_token),
    **dict.fromkeys(hlo_ops("return"), _hlo_return),
    **dict.fromkeys(hlo_ops("compare"), _compare),
    **dict.fromkeys(hlo_ops("get_tuple_element"), _tuple_element),
    **dict.fromkeys(hlo_ops("while"), _while),
}
FORMS: dict[Syntax, dict[str, Form]] = {2020: _IN_2020, 2022: _SINCE_2022, 2024: _SINCE_2022}
