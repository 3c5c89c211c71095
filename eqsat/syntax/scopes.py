"""Resolving the names of values and blocks, which may be used before they are defined."""

from __future__ import annotations

from typing import NamedTuple

from eqsat.ir.core import Value
from eqsat.syntax.scanner import Scanner


class Name(NamedTuple):
    """A name such as `%x`, `%0#1` or `^bb1`, and where it stands."""

    text: str
    offset: int


class ValueScopes:
    """The values of all open regions, by name. `%x#0` is held as `%x`."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self.visible: dict[str, Value] = {}
        """In order of definition, so that the innermost region's values come last."""
        self.awaited: dict[str, tuple[Value, int]] = {}
        """Values that are used but not yet defined, with their first use."""

    def use(self, name: Name, type: str) -> Value:
        key = name.text.removesuffix("#0")
        value = self.visible.get(key)
        if value is None:
            if key.partition("#")[0] in self.visible:
                raise self._scanner.error("reference to invalid result number", name.offset)
            value, _ = self.awaited.setdefault(key, (Value(type, name.text), name.offset))
        if value.type != type:
            raise self._scanner.error(
                f"use of value '{name.text}' expects different type than prior uses: "
                f"'{type}' vs '{value.type}'",
                name.offset,
            )
        return value

    def define(self, name: Name, type: str, loc: str = "") -> Value:
        key = name.text.removesuffix("#0")
        if key in self.visible:
            raise self._scanner.error(f"redefinition of SSA value '{key}'", name.offset)
        value = self.awaited.pop(key)[0] if key in self.awaited else Value(type, name.text)
        if value.type != type:
            raise self._scanner.error(
                f"definition of SSA value '{name.text}' has type '{type}', "
                f"but it was used with type '{value.type}'",
                name.offset,
            )
        value.loc = loc
        self.visible[key] = value
        return value

    def forget_after(self, count: int) -> None:
        """Close a region, before which `count` values were visible."""
        for _ in range(len(self.visible) - count):
            self.visible.popitem()

    def check_defined(self, since: int = 0) -> None:
        """Refuse any value that was first used at or after offset `since` and is not defined."""
        first = None
        for value, offset in reversed(self.awaited.values()):
            if offset < since:
                break
            first = Name(value.name, offset)
        if first:
            message = f"use of undeclared SSA value name '{first.text}'"
            raise self._scanner.error(message, first.offset)


class BlockLabels:
    """The labels of one region. Each has a provisional number until the region ends."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._uses: list[Name] = []
        self._indices: dict[str, int] = {}

    def use(self, label: Name) -> int:
        self._uses.append(label)
        return len(self._uses) - 1

    def define(self, label: Name, index: int) -> None:
        if label.text in self._indices:
            raise self._scanner.error(f"redefinition of block '{label.text}'", label.offset)
        self._indices[label.text] = index

    def resolve(self) -> list[int]:
        """The index of the block that each provisional number stands for."""
        for label in self._uses:
            if label.text not in self._indices:
                message = f"reference to an undefined block '{label.text}'"
                raise self._scanner.error(message, label.offset)
        return [self._indices[label.text] for label in self._uses]
