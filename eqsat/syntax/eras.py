"""The spellings that changed between eras. The IR holds today's."""

from __future__ import annotations

import re
from collections.abc import Mapping

from eqsat.ir.attributes import STRING, as_integers, as_string, dense_array, quote
from eqsat.ir.core import Syntax
from eqsat.ir.types import as_function
from eqsat.ops.table import BUILT_IN_OPS

SEGMENT_SIZES = "operandSegmentSizes"
OLD_SEGMENT_SIZES = "operand_segment_sizes"

NAMES_IN_2020 = {
    "builtin.module": "module",
    "func.func": "func",
    "func.return": "std.return",
    "func.call": "std.call",
    "func.call_indirect": "std.call_indirect",
    "func.constant": "std.constant",
    "arith.constant": "std.constant",
    "cf.br": "std.br",
    "cf.cond_br": "std.cond_br",
}
CURRENT_NAMES = {old: new for new, old in NAMES_IN_2020.items()} | {"builtin.func": "func.func"}

COMPARE_ENUMS = {"comparison_direction": "comparison_direction", "compare_type": "comparison_type"}
"""A compare op's attributes, with the enumerations that they take their values from."""


def current_term_name(name: str) -> str:
    """Today's name for a dialect's type or attribute, such as `!tf.string`."""
    return f"{name[0]}tf_type.{name[4:]}" if name.startswith(("!tf.", "#tf.")) else name


def terms_in_2020(text: str) -> str:
    """`text` with its types and attributes under their names of 2020."""
    pattern = rf'((?:[^"!#]++|{STRING}|[!#](?!tf_type\.))*+)(?:([!#]tf)_type)?'
    return re.sub(pattern, r"\1\2", text)


def enum_attribute(dialect: str, enum: str, case: str) -> str:
    return f"#{dialect}<{enum} {case}>"


def enum_case(text: str | None, dialect: str, enum: str) -> str | None:
    match = re.fullmatch(rf"#{dialect}<{enum} ([A-Z]+)>", text or "")
    return match[1] if match else None


def current_attributes(name: str, attributes: Mapping[str, str]) -> Mapping[str, str]:
    """The attributes of a generic op, under today's names and in today's forms."""
    if name == "func.func" and "function_type" not in attributes and "type" in attributes:
        return _current_function_attributes(attributes)
    if name == "mhlo.compare":
        return {key: _current_enum(key, text) for key, text in attributes.items()}
    sizes = as_integers(attributes.get(OLD_SEGMENT_SIZES))
    if sizes is not None and _has_segments(name):
        rest = {key: text for key, text in attributes.items() if key != OLD_SEGMENT_SIZES}
        return {**rest, SEGMENT_SIZES: dense_array("i32", sizes)}
    return attributes


def attributes_in_era(
    name: str, attributes: Mapping[str, str], syntax: Syntax
) -> Mapping[str, str]:
    """The attributes of a generic op, as `syntax` writes them."""
    if syntax == 2020 and name == "mhlo.compare":
        return {key: _enum_in_2020(key, text) for key, text in attributes.items()}
    sizes = as_integers(attributes.get(SEGMENT_SIZES))
    if syntax == 2024 or sizes is None or not _has_segments(name):
        return attributes
    rest = {key: text for key, text in attributes.items() if key != SEGMENT_SIZES}
    if syntax == 2022:
        return {**rest, OLD_SEGMENT_SIZES: attributes[SEGMENT_SIZES]}
    elements = sizes[0] if len(set(sizes)) == 1 else sizes
    return {**rest, OLD_SEGMENT_SIZES: f"dense<{elements}> : vector<{len(sizes)}xi32>"}


def _has_segments(name: str) -> bool:
    return SEGMENT_SIZES in BUILT_IN_OPS[name].properties


def _current_enum(key: str, text: str) -> str:
    case = as_string(text) if key in COMPARE_ENUMS else None
    if case and re.fullmatch("[A-Z]+", case):
        return enum_attribute("mhlo", COMPARE_ENUMS[key], case)
    return text


def _enum_in_2020(key: str, text: str) -> str:
    case = enum_case(text, "mhlo", COMPARE_ENUMS[key]) if key in COMPARE_ENUMS else None
    return text if case is None else quote(case)


def _current_function_attributes(attributes: Mapping[str, str]) -> Mapping[str, str]:
    """2020 has `type`, and the attributes of arguments and results as `arg0` and `result0`."""
    current = dict(attributes)
    current["function_type"] = current.pop("type")
    signature = as_function(current["function_type"])
    if signature is not None:
        for key, prefix, types in zip(
            ("arg_attrs", "res_attrs"), ("arg", "result"), signature, strict=True
        ):
            each = [current.pop(f"{prefix}{index}", "{}") for index in range(len(types))]
            if any(text != "{}" for text in each):
                current[key] = f"[{', '.join(each)}]"
    return current
