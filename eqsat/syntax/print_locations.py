"""Printing a module with a location on every op, as TensorFlow stores one in a string."""

from __future__ import annotations

import re
from collections.abc import Sequence

from eqsat.ir.attributes import quote
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.syntax.printer import print_module
from eqsat.syntax.scanner import NAME
from eqsat.syntax.terms import referenced_aliases, replace_aliases

_UNKNOWN = "loc(unknown)"
_ALIAS = re.compile(rf"loc\((#{NAME})\)")


def print_with_locations(module: Module) -> str:
    """The text of `module`, complete in itself, with each op's location as an alias.

    An op keeps its own `loc`, and otherwise gets the place of its `offset` in `module.source`.
    To print a part of a program, pass `program.replace(op=part)`.
    """
    locator = _Locator(module)
    top = locator.located(module.op)
    texts = (text for op in top.walk() for text in op.attributes.values())
    trailer = module.trailer if any("dense_resource<" in text for text in texts) else ""
    aliases = [(name, loc) for loc, name in locator.names.items()]
    return print_module(Module(top, module.source, module.syntax, aliases, trailer))


class _Locator:
    """Gives out the aliases `#loc`, `#loc1` and so on, in place of the module's own."""

    def __init__(self, module: Module) -> None:
        self.names = {_UNKNOWN: "#loc"}
        """The alias of each location. Each comes after those that it refers to."""
        self._module = module
        self._definitions = dict(module.aliases)
        self._renamed: dict[str, str] = {}
        self._arguments = {
            value: Value(value.type, value.name, self._rename_in(value.loc))
            for op in module.op.walk()
            for block in op.blocks
            for value in block.arguments
            if value.loc
        }

    def located(self, op: Operation) -> Operation:
        loc = self._as_alias(op.loc or self._place(op))
        regions = [Region(list(map(self._block, each.blocks))) for each in op.regions]
        attributes = {key: self._rename_in(text) for key, text in op.attributes.items()}
        copy = op.replace(
            operands=self._values(op.operands), attributes=attributes, regions=regions
        )
        copy.loc = loc
        return copy

    def _block(self, block: Block) -> Block:
        return Block(self._values(block.arguments), list(map(self.located, block.operations)))

    def _values(self, values: Sequence[Value]) -> list[Value]:
        return [self._arguments.get(value, value) for value in values]

    def _place(self, op: Operation) -> str:
        if op.offset < 0:
            return _UNKNOWN
        place = self._module.locate(op)
        return f"loc({quote(place.file)}:{place.line}:{place.column})"

    def _as_alias(self, loc: str) -> str:
        loc = self._rename_in(loc)
        return loc if _ALIAS.fullmatch(loc) else f"loc({self._name(loc)})"

    def _name(self, loc: str) -> str:
        return self.names.setdefault(loc, f"#loc{len(self.names)}")

    def _rename_in(self, text: str) -> str:
        """`text` with the new aliases, all of which are then defined."""
        stack = self._waiting_in(text)
        while stack:
            definition = self._definitions[stack[-1]]
            if waiting := self._waiting_in(definition):
                stack += waiting
            else:
                self._renamed[stack.pop()] = self._name(replace_aliases(definition, self._renamed))
        return replace_aliases(text, self._renamed)

    def _waiting_in(self, text: str) -> list[str]:
        used = referenced_aliases(text)
        return [name for name in used if name in self._definitions and name not in self._renamed]
