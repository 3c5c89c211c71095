"""Which IR value each use means, when values have been united or are defined more than once."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from eqsat.ir.core import Value

Name = Hashable
"""A value of the source module, or the e-class of one that rules made up."""


class Scope:
    """Definitions in scope. The first definition of a source value is that very `Value`.

    Ops that use it then need not be rebuilt. Every later definition is a copy that shadows it.
    """

    def __init__(self, united: Iterable[list[Value]]) -> None:
        self._leader: dict[Name, Value] = {v: values[0] for values in united for v in values}
        self.taken: set[object] = set(self._leader)
        """The source values and ops that already stand in the output, or cannot."""
        self.renamed: set[Name] = set(self._leader)
        """The names that may mean something other than themselves."""
        self._bound: dict[Name, Value] = {}
        self._undo: list[tuple[Name, Value | None]] = []

    def make(self, name: Name, type: str | None) -> Value | None:
        """A value to define `name` with, not yet in scope. None if its type is unknown."""
        if not isinstance(name, Value):
            if not type and (earlier := self.find(name)) is not None:
                type = earlier.type
            return Value(type) if type else None
        if name in self.taken or type not in (None, name.type):
            return Value(type or name.type, name.name, name.loc)
        self.taken.add(name)
        return name

    def bind(self, name: Name, value: Value) -> None:
        if value is not name or name in self.renamed:
            name = self._leader.get(name, name)
            self.renamed.add(name)
            self._undo.append((name, self._bound.get(name)))
            self._bound[name] = value

    def find(self, name: Name) -> Value | None:
        """The nearest definition. Failing that, a source value is itself, for the verifier."""
        found = self._bound.get(self._leader.get(name, name))
        return name if found is None and isinstance(name, Value) else found

    def identity(self, name: Name) -> Name:
        """The same for all names that were united."""
        return self._leader.get(name, name)

    def mark(self) -> int:
        return len(self._undo)

    def leave(self, mark: int) -> None:
        """End the scope of everything bound since `mark`."""
        while len(self._undo) > mark:
            name, shadowed = self._undo.pop()
            if shadowed is None:
                del self._bound[name]
            else:
                self._bound[name] = shadowed
