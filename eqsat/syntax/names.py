"""The names that MLIR's printer gives to values."""

from __future__ import annotations

from eqsat.ir import types
from eqsat.ir.attributes import as_int
from eqsat.ir.core import Operation, Region, Syntax, Value
from eqsat.syntax.dialects import hlo_ops

_LOOPS = frozenset(hlo_ops("while"))
_CONSTANTS = frozenset(("tf.Const", "arith.constant", "stablehlo.constant"))


class Names(dict[Value, str]):
    """Each value's name as an operand.

    A region's own values are numbered first. Every region inside it then goes on from there, so
    sibling regions reuse each other's names.
    """

    def __init__(self, top: Operation, syntax: Syntax) -> None:
        self._syntax = syntax
        self._taken: dict[str, None] = {}
        self._conflicts = 0
        self._name_regions(top, 0, 0)

    def __missing__(self, value: Value) -> str:
        return "<<UNKNOWN SSA VALUE>>"

    def _name_regions(self, owner: Operation, number: int, argument_number: int) -> None:
        taken, conflicts = len(self._taken), self._conflicts
        for region in owner.regions:
            next_argument = self._name_entry_arguments(owner, region, argument_number)
            next_number, inner_owners = self._name_values(region, number)
            for op in inner_owners:
                self._name_regions(op, next_number, next_argument)
            self._conflicts = conflicts
            while len(self._taken) > taken:
                self._taken.popitem()

    def _name_entry_arguments(self, owner: Operation, region: Region, number: int) -> int:
        for argument in region.blocks[0].arguments if region.blocks else ():
            if owner.name in _LOOPS and self._syntax != 2020:
                self[argument] = self._unique("%iterArg")
            else:
                self[argument] = f"%arg{number}"
                number += 1
        return number

    def _name_values(self, region: Region, number: int) -> tuple[int, list[Operation]]:
        """Name the region's other values. Return the next number and the ops that have regions."""
        owners = []
        for index, block in enumerate(region.blocks):
            for argument in block.arguments if index else ():
                self[argument] = f"%{number}"
                number += 1
            for op in block.operations:
                if op.regions:
                    owners.append(op)
                results = op.results
                if len(results) != 1:
                    for position, result in enumerate(results):
                        self[result] = f"%{number}#{position}"
                    number += bool(results)
                elif op.name in _CONSTANTS and (stem := self._constant_stem(op)):
                    self[results[0]] = self._unique(stem)
                else:
                    self[results[0]] = f"%{number}"
                    number += 1
        return number, owners

    def _constant_stem(self, op: Operation) -> str | None:
        if op.name == "tf.Const":
            return None if self._syntax == 2020 else "%cst"
        type = op.results[0].type
        if op.name == "stablehlo.constant":
            is_integer = types.element_type(type).startswith(("i", "ui", "si"))
            return None if self._syntax != 2024 else "%c" if is_integer else "%cst"
        value = op.attributes.get("value")
        if value in ("true", "false"):
            return f"%{value}"
        integer = as_int(value)
        if integer is None or not type.isalnum():
            return "%cst"
        return f"%c{integer}" if type == "index" else f"%c{integer}_{type}"

    def _unique(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            name = f"{stem}_{self._conflicts}"
            self._conflicts += 1
        self._taken[name] = None
        return name
