"""Turning a list of random steps into a valid module.

A step is a few bytes. It chooses an op, and chooses the op's operands among the values in scope, so
every list of steps is a program. That is why programs shrink well: any step can be deleted.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from eqsat.ir.attributes import quote
from eqsat.ir.core import Block, Module, Operation, Region, Syntax, Value
from eqsat.ir.types import TensorType, function_type

_Item = TypeVar("_Item")

Attributes = Mapping[str, str]
Shape = Sequence[int | None] | None

MAX_DEPTH = 3
"""How deep control flow and calls are nested."""


def tensor(shape: Shape, element: str) -> str:
    return str(TensorType(None if shape is None else tuple(shape), element))


def types_of(values: Iterable[Value]) -> list[str]:
    return [value.type for value in values]


def function(name: str, body: Block, attributes: Attributes | None = None) -> Operation:
    signature = function_type(types_of(body.arguments), returned_types(body))
    named = {"function_type": signature, "sym_name": quote(name), **(attributes or {})}
    return Operation("func.func", attributes=named, regions=[Region([body])])


def module(functions: Sequence[Operation], attributes: Attributes | None = None) -> Module:
    body = Region([Block((), functions)])
    return Module(Operation("builtin.module", attributes=attributes or {}, regions=[body]))


def returned_types(body: Block) -> list[str]:
    return types_of(body.operations[-1].operands)


class Dice:
    """Choices read from bytes. A zero gives the simplest one, and so does running out."""

    def __init__(self, data: bytes = b"") -> None:
        self._bytes = iter(data)

    def below(self, count: int) -> int:
        return next(self._bytes, 0) % count

    def pick(self, items: Sequence[_Item]) -> _Item:
        return items[self.below(len(items))]

    def chance(self, probability: float) -> bool:
        return self.below(256) >= 256 * (1 - probability)

    def weighted(self, weights: Mapping[_Item, int]) -> _Item:
        return self.pick([item for item, weight in weights.items() for _ in range(weight)])


class Scope:
    """A block that is being written."""

    def __init__(self, types: Iterable[str] = (), isolated: bool = False) -> None:
        self.arguments = [Value(type) for type in types]
        self.operations: list[Operation] = []
        self.values = list(self.arguments)
        """What later steps may choose."""
        self.isolated = isolated
        self.captured: dict[Value, Value] = {}
        """In a callee, the argument that stands for each value of the caller."""

    @property
    def block(self) -> Block:
        return Block([*self.arguments, *self.captured.values()], self.operations)


class Builder:
    """The function `@main`, whose arguments are made as steps need them, and its callees."""

    def __init__(self, steps: Iterable[bytes]) -> None:
        self.steps = deque(steps)
        self.scopes = [Scope()]
        self.functions: list[Operation] = []
        self.depth = 0
        self.continues = False
        """The next choice of a value takes the newest."""
        self._levels: dict[Value, int] = {}

    def step(self, dice: Dice) -> None:
        raise NotImplementedError

    def run(self, count: int) -> None:
        """Write the next `count` steps into the current block."""
        for _ in range(count):
            if self.steps:
                self.step(Dice(self.steps.popleft()))

    def run_nested(self, count: int) -> None:
        self.depth += 1
        self.run(count)
        self.depth -= 1

    @contextmanager
    def scope(self, types: Iterable[str] = (), isolated: bool = False) -> Iterator[Scope]:
        scope = Scope(types, isolated)
        self._levels.update(dict.fromkeys(scope.arguments, len(self.scopes)))
        self.scopes.append(scope)
        yield scope
        self.scopes.pop()

    @contextmanager
    def at_top(self) -> Iterator[None]:
        """Write into `@main` itself, ahead of the op that is being built."""
        inner, self.scopes = self.scopes, self.scopes[:1]
        yield
        self.scopes = inner

    def add(
        self,
        name: str,
        operands: Iterable[Value] = (),
        types: Iterable[str] = (),
        attributes: Attributes | None = None,
        blocks: Iterable[Block] = (),
        hidden: bool = False,
    ) -> list[Value]:
        """Append an op. No other step chooses the results of a `hidden` one."""
        results = [Value(type) for type in types]
        regions = [Region([block]) for block in blocks]
        used = [self._reach(value) for value in operands]
        scope = self.scopes[-1]
        scope.operations.append(Operation(name, used, results, dict(attributes or {}), regions))
        self._levels.update(dict.fromkeys(results, len(self.scopes) - 1))
        if not hidden:
            scope.values += results
        return results

    def _reach(self, value: Value) -> Value:
        for level in range(self._levels.get(value, 0) + 1, len(self.scopes)):
            if self.scopes[level].isolated:
                value = self.scopes[level].captured.setdefault(value, Value(value.type))
                self._levels[value] = level
        return value

    def argument(self, type: str) -> Value:
        value = Value(type)
        self.scopes[0].arguments.append(value)
        self.scopes[0].values.insert(0, value)
        return value

    def visible(self, wanted: Callable[[str], bool]) -> list[Value]:
        """The values in scope whose type is wanted, the newest first."""
        return [v for scope in self.scopes[::-1] for v in scope.values[::-1] if wanted(v.type)]

    def choose(self, dice: Dice, wanted: Callable[[str], bool], otherwise: str) -> Value:
        """Most often a recent value, and now and then a new argument of the type `otherwise`."""
        found, roll = self.visible(wanted), dice.below(256)
        if self.continues:
            self.continues, roll = False, 0
        if not found or roll >= 232:
            return self.argument(otherwise)
        return found[0 if roll < 88 else roll % (3 if roll < 160 else 256) % len(found)]

    def need(self, dice: Dice, type: str) -> Value:
        return self.choose(dice, type.__eq__, type)

    def finish(self, results: Sequence[Value], attributes: Attributes, syntax: Syntax) -> Module:
        self.add("func.return", results)
        main = function("main", self.scopes[0].block)
        return module([main, *self.functions], attributes).replace(syntax=syntax)
