"""The names that MLIR's printer gives to values."""

from __future__ import annotations

from eqsat.ir import types
from eqsat.ir.attributes import as_int
from eqsat.ir.core import Operation, Region, Syntax, Value
from eqsat.ops.table import built_in

_CONSTANTS = frozenset(("tf.Const", "arith.constant", "func.constant", "stablehlo.constant"))

_Group = tuple[str, int]
"""A name, and how many results share it."""


class Names(dict[Value, str]):
    """Each value's name as an operand.

    A region's own values are numbered first. Every region inside it then goes on from there, so
    sibling regions reuse each other's names.
    """

    def __init__(self, top: Operation, syntax: Syntax) -> None:
        self.syntax = syntax
        self.bindings: dict[Operation, str] = {}
        """What stands before `=`, for each op with several results."""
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
            if built_in(owner.name).form == "while" and self.syntax != 2020:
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
                names_itself = op.name in _CONSTANTS or built_in(op.name).results
                if names_itself and (groups := self._result_groups(op)):
                    self._bind(op, [(self._unique(stem), size) for stem, size in groups])
                elif len(results) == 1:
                    self[results[0]] = f"%{number}"
                    number += 1
                elif results:
                    self._bind(op, [(f"%{number}", len(results))])
                    number += 1
        return number, owners

    def _bind(self, op: Operation, groups: list[_Group]) -> None:
        results = iter(op.results)
        for name, size in groups:
            for index in range(size):
                self[next(results)] = name if size == 1 else f"{name}#{index}"
        if len(op.results) > 1:
            self.bindings[op] = ", ".join([n if size == 1 else f"{n}:{size}" for n, size in groups])

    def _result_groups(self, op: Operation) -> list[_Group]:
        """The names that `op` asks for, or none if its results do not fit them.

        A `*` marks a list; an op's lists are equally long.
        """
        if op.name in _CONSTANTS:
            stem = self._constant_stem(op) if len(op.results) == 1 else None
            return [(stem, 1)] if stem else []
        declared = built_in(op.name).results.split()
        lists = sum(name.endswith("*") for name in declared)
        length = max(0, len(op.results) - len(declared) + lists) // max(lists, 1)
        groups = [(f"%{name.rstrip('*')}", length if "*" in name else 1) for name in declared]
        fits = sum(size for _, size in groups) == len(op.results)
        return [group for group in groups if fits and group[1]]

    def _constant_stem(self, op: Operation) -> str | None:
        if op.name == "func.constant":
            return "%f"
        if op.name == "tf.Const":
            return None if self.syntax == 2020 else "%cst"
        type = op.results[0].type
        if op.name == "stablehlo.constant":
            is_integer = types.element_type(type).startswith(("i", "ui", "si"))
            return None if self.syntax != 2024 else "%c" if is_integer else "%cst"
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
