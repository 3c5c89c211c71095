"""What the printers of custom forms share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from eqsat.ir import types
from eqsat.ir.attributes import dictionary
from eqsat.ir.core import Operation, Region, Value
from eqsat.syntax.names import Names

Pieces = Sequence[str | Region]
"""Text and regions. The text has already declared the arguments of each region's entry block."""


def types_of(values: Iterable[Value]) -> list[str]:
    return [value.type for value in values]


def uses_of(values: Iterable[Value], names: Names) -> str:
    return ", ".join([names[value] for value in values])


def typed_uses(values: Sequence[Value], names: Names) -> str:
    return f"{uses_of(values, names)} : {', '.join(types_of(values))}"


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
