"""Printing the custom forms of mhlo ops, and of the stablehlo ops that share them."""

from __future__ import annotations

import re

from eqsat.ir import types
from eqsat.ir.attributes import as_string, identifier, is_string
from eqsat.ir.core import Operation
from eqsat.syntax.dialects import (
    ARITH_BINARY,
    CHLO_BROADCASTING,
    CHLO_WITH_ARROW,
    CONVOLUTION_AXES,
    CONVOLUTION_WINDOW,
    HLO_BINARY,
    HLO_FUNCTIONAL,
    HLO_SAME_TYPE,
    hlo_ops,
)
from eqsat.syntax.eras import COMPARE_ENUMS, enum_case
from eqsat.syntax.names import Names
from eqsat.syntax.print_forms import (
    Form,
    Pieces,
    declaration,
    has,
    other_attributes,
    print_constant,
    signature_of,
    typed_uses,
    types_of,
    uses_of,
)

_COMMUTATIVE = hlo_ops("add and maximum minimum multiply or xor")


def _with_types(op: Operation, names: Names, short: str | None) -> Pieces | None:
    """The operands, and then the `short` form of the types or else the signature."""
    if not has(op, 1):
        return None
    return [f" {uses_of(op.operands, names)}{other_attributes(op)} : {short or signature_of(op)}"]


def _functional(op: Operation, names: Names) -> Pieces | None:
    return _with_types(op, names, None)


def _only_type(op: Operation) -> str | None:
    """The type of all operands and results, if there is one and it cannot pass for a signature."""
    distinct = {*types_of(op.operands), *types_of(op.results)}
    type = distinct.pop() if len(distinct) == 1 else "("
    return None if type.startswith("(") else type


def _same_type(op: Operation, names: Names) -> Pieces | None:
    return _with_types(op, names, _only_type(op))


def _one_type(op: Operation, names: Names) -> Pieces | None:
    return _same_type(op, names) if _only_type(op) else None


def _with_arrow(op: Operation, names: Names) -> Pieces | None:
    if not op.operands or not has(op, 1):
        return None
    return [f" {typed_uses(op.operands, names, other_attributes(op))} -> {op.results[0].type}"]


def _conversion_cast(op: Operation, names: Names) -> Pieces | None:
    if not op.results or not has(op, None):
        return None
    given = f" {typed_uses(op.operands, names)}" if op.operands else ""
    return [f"{given} to {', '.join(types_of(op.results))}{other_attributes(op)}"]


def _select(op: Operation, names: Names) -> Pieces | None:
    inputs = types_of(op.operands)
    is_short = len(inputs) == 3 and inputs[1:] == types_of(op.results) * 2
    is_short = is_short and not inputs[0].startswith("(")
    return _with_types(op, names, ", ".join(inputs[:2]) if is_short else None)


def _tuple(op: Operation, names: Names) -> Pieces | None:
    type = types.tuple_type(types_of(op.operands))
    return _with_types(op, names, type) if types_of(op.results) == [type] else None


def _source(op: Operation, names: Names) -> Pieces | None:
    """An op with one result and no operands."""
    if op.operands or not has(op, 1) or op.results[0].type.startswith("("):
        return None
    return [f"{other_attributes(op)} : {op.results[0].type}"]


def _hlo_return(op: Operation, names: Names) -> Pieces | None:
    if not has(op, 0):
        return None
    return [
        " ",
        typed_uses(op.operands, names, other_attributes(op))
        if op.operands
        else other_attributes(op),
    ]


def _compare(op: Operation, names: Names) -> Pieces | None:
    dialect = op.name.partition(".")[0]
    direction, kind = (
        enum_case(op.attributes.get(key), dialect, enum) for key, enum in COMPARE_ENUMS.items()
    )
    if direction is None or len(op.operands) != 2 or not has(op, 1):
        return None
    text = f"  {direction}, {uses_of(op.operands, names)}"
    if kind is None:
        return [f"{text}{other_attributes(op, 'comparison_direction')} : {signature_of(op)}"]
    return [f"{text},  {kind}{other_attributes(op, *COMPARE_ENUMS)} : {signature_of(op)}"]


def _small_number(op: Operation, key: str) -> str | None:
    match = re.fullmatch(r"([0-9]{1,9}) : i32", op.attributes.get(key, ""))
    return match[1] if match else None


def _tuple_element(op: Operation, names: Names) -> Pieces | None:
    index = _small_number(op, "index")
    if index is None or len(op.operands) != 1 or not has(op, 1):
        return None
    return [
        f" {names[op.operands[0]]}[{index}]{other_attributes(op, 'index')} : {signature_of(op)}"
    ]


def _while(op: Operation, names: Names) -> Pieces | None:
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


def _complex(op: Operation, names: Names) -> Pieces | None:
    if not has(op, 1):
        return None
    type = op.results[0].type
    return _with_types(
        op, names, type if {*types_of(op.operands)} == {types.complex_part(type)} else None
    )


def _custom_call(op: Operation, names: Names) -> Pieces | None:
    target = as_string(op.attributes.get("call_target_name"))
    if target is None or not has(op, None):
        return None
    others = other_attributes(op, "call_target_name")
    return [f" @{identifier(target)}({uses_of(op.operands, names)}){others} : {signature_of(op)}"]


def _barrier(op: Operation, names: Names) -> Pieces | None:
    if not has(op, None) or types_of(op.operands) != types_of(op.results):
        return None
    return [other_attributes(op), f" {typed_uses(op.operands, names)}" if op.operands else "()"]


def _reduce_precision(op: Operation, names: Names) -> Pieces | None:
    keys = ("exponent_bits", "mantissa_bits")
    exponent, mantissa = (_small_number(op, key) for key in keys)
    if exponent is None or mantissa is None or len(op.operands) != 1 or not has(op, 1):
        return None
    text = f" {names[op.operands[0]]}, format = e{exponent}m{mantissa}{other_attributes(op, *keys)}"
    return [f"{text} : {_only_type(op) or signature_of(op)}"]


def _trace(op: Operation, names: Names) -> Pieces | None:
    tag = op.attributes.get("tag")
    if not is_string(tag) or len(op.operands) != 1 or not has(op, 0):
        return None
    return [" ", typed_uses(op.operands, names, f", {tag}{other_attributes(op, 'tag')}")]


def _generator_state(op: Operation, names: Names) -> Pieces | None:
    if op.operands or not has(op, 1) or op.results[0].type != "tensor<2xui64>":
        return None
    return [other_attributes(op)]


def _elements(text: str, element: str, row: str = "") -> str | None:
    """A short `dense` attribute as a list. `row` is `2x` if it has two columns."""
    match = re.fullmatch(rf'dense<([^">]*)> : tensor<([0-9]{{1,2}})x{row}{element}>', text)
    if match is None:
        return None
    body = match[1].replace("false", "0").replace("true", "1")
    if body.startswith("["):
        return body
    return f"[{', '.join([f'[{body}, {body}]' if row else body] * int(match[2]))}]"


def _convolution(op: Operation, names: Names) -> Pieces | None:
    pattern = rf"#mhlo\.conv<({CONVOLUTION_AXES})>"
    axes = re.fullmatch(pattern, op.attributes.get("dimension_numbers", ""))
    if axes is None or not has(op, 1):
        return None
    shown, window = ["dimension_numbers"], []
    for word, (key, element, row) in CONVOLUTION_WINDOW.items():
        if listed := _elements(op.attributes.get(key, ""), element, row):
            shown.append(key)
            window.append(f"{word} = {listed}")
    text = (
        f"({uses_of(op.operands, names)}) dim_numbers = {axes[1]}, window = {{{', '.join(window)}}}"
    )
    return [f"{text}{other_attributes(op, *shown)} : {signature_of(op)}"]


def _reduce(op: Operation, names: Names) -> Pieces | None:
    count = len(op.results)
    dimensions = _elements(op.attributes.get("dimensions", ""), "i64")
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


def _only_applies(reduction: Operation) -> bool:
    """Whether the name of one op says all about the region of `reduction`."""
    body = reduction.body
    if len(body.operations) != 2 or len(body.arguments) != 2:
        return False
    applied, end = body.operations
    return (
        applied.name in _COMMUTATIVE
        and end.name == "mhlo.return"
        and has(applied, 1)
        and has(end, 0)
        and _only_type(applied) == f"tensor<{types.element_type(reduction.operands[0].type)}>"
        and (*applied.operands, *end.operands) == (*body.arguments, *applied.results)
        and not any(each.attributes or each.loc for each in body.operations)
        and not any(argument.loc for argument in body.arguments)
    )


HLO_FORMS_IN_2020: dict[str, Form] = {
    **dict.fromkeys(hlo_ops("constant"), print_constant),
    **dict.fromkeys(HLO_BINARY, _one_type),
}
HLO_FORMS: dict[str, Form] = {
    **dict.fromkeys(hlo_ops("constant"), print_constant),
    **dict.fromkeys(HLO_SAME_TYPE + hlo_ops("after_all"), _same_type),
    **dict.fromkeys(HLO_FUNCTIONAL + CHLO_BROADCASTING, _functional),
    **dict.fromkeys(CHLO_WITH_ARROW, _with_arrow),
    **dict.fromkeys(ARITH_BINARY, _one_type),
    "builtin.unrealized_conversion_cast": _conversion_cast,
    "chlo.constant": print_constant,
    **dict.fromkeys(hlo_ops("select"), _select),
    **dict.fromkeys(hlo_ops("tuple"), _tuple),
    **dict.fromkeys(hlo_ops("complex"), _complex),
    **dict.fromkeys(hlo_ops("create_token partition_id replica_id"), _source),
    **dict.fromkeys(hlo_ops("return"), _hlo_return),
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
