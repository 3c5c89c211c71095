"""What an op's encoding is given: its operands and attributes, and ways to read them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from eqsat.ops.table import OpInfo
from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import ELEMENTS, FLOATS, NUMBERS, SIGNED, UNSIGNED, Case
from eqsat.semantics.symbolic.elements import Risk, Scalar, Tensor
from eqsat.semantics.symbolic.formulas import Bool, Index, Int

INDEX_TYPES = frozenset(["i32", "i64"])


class Attributes(Protocol):
    def __getitem__(self, name: str) -> Any:
        """An `Int`, a `Bool`, an `Index` or a float, by the attribute's type."""

    def option(self, name: str, options: Sequence[str]) -> str:
        """A string, for which the op takes only these."""

    @property
    def key(self) -> Hashable:
        """Equal keys mean equal attributes."""


@dataclass
class Op:
    case: Case
    name: str
    info: OpInfo
    operands: Sequence[Tensor]
    attributes: Attributes
    element: str
    """That of the result, as the program declares it."""
    position: Int = 0
    results: Int = 1
    checks: list[Bool] = field(default_factory=list)
    """The op fails unless all hold."""
    risks: list[Risk] = field(default_factory=list)

    @property
    def key(self) -> Hashable:
        operands = [each.key for each in self.operands]
        return self.name, self.attributes.key, self.position, self.results, *operands

    def check(self, *conditions: Bool) -> None:
        self.checks += conditions

    def flag(self, name: str) -> bool:
        return self.case.decide(self.attributes[name])

    def alike(self, *operands: Tensor) -> str:
        """The element type that these share."""
        for other in operands[1:]:
            self.case.unify(operands[0].element, other.element)
        return operands[0].element

    def arithmetic(self, *operands: Tensor, otherwise: frozenset[str] = NUMBERS) -> str:
        """Likewise, and of a kind that the op table lists. A width that it lacks counts too."""
        kinds = [FLOATS, SIGNED, UNSIGNED, frozenset(["i1"])]
        listed = self.info.host_types | self.info.device_types
        element = self.alike(*operands)
        types = frozenset().union(*[kind for kind in kinds if kind & listed])
        self.case.restrict(element, types or listed & ELEMENTS or otherwise)
        return element

    def number(self, x: Tensor) -> Int:
        self.case.require(x.rank < 2 and f.equal(f.product(x.shape), 1))
        self.case.restrict(x.element, INDEX_TYPES)
        return x.number(self.case, [0] * x.rank)

    def numbers(self, x: Tensor, count: int | None = None) -> list[Int]:
        self.case.require(x.rank == 1)
        self.case.restrict(x.element, INDEX_TYPES)
        count = self.case.length(x.shape[0]) if count is None else count
        self.case.require(f.equal(x.shape[0], count))
        x.shape = [count]
        return [x.number(self.case, [place]) for place in range(count)]

    def axis(self, axis: Int, rank: int) -> int:
        """Counted from the front."""
        return self.case.which([is_axis(axis, at, rank) for at in range(rank)])

    def axes(self, x: Tensor, rank: int) -> Sequence[int]:
        """Distinct axes, in rising order."""
        given = [self.number(x)] if x.rank == 0 else self.numbers(x)
        tests = [f.some(*[is_axis(axis, at, rank) for axis in given]) for at in range(rank)]
        options = list(itertools.combinations(range(rank), len(given)))
        return options[self.case.which([f.every(*[tests[at] for at in x]) for x in options])]

    def broadcast(self, *shapes: Index) -> list[Int]:
        shape, fits = broadcast(*shapes)
        self.check(fits)
        return shape


def is_axis(axis: Int, at: int, rank: int) -> Bool:
    return f.some(f.equal(axis, at), f.equal(axis, at - rank))


def broadcast(*shapes: Index) -> tuple[list[Int], Bool]:
    """The shape that these broadcast to, and whether they do."""
    whole: list[Int] = [1] * max(map(len, shapes))
    fits = []
    for shape in shapes:
        for at, size in enumerate(shape, len(whole) - len(shape)):
            fits.append(f.some(f.equal(whole[at], size), f.equal(whole[at], 1), f.equal(size, 1)))
            whole[at] = whole[at] if size == 1 else f.choice(f.equal(whole[at], 1), size, whole[at])
    return whole, f.every(*fits)


def moved(x: Tensor, shape: Index, source: Callable[[Index], Index]) -> Tensor:
    """A tensor whose element at each index is that of `x` at another."""
    return Tensor(shape, x.element, lambda index: x.at(source(index)))


def mapped(
    operands: Sequence[Tensor], shape: Index, element: str, function: Callable[..., Scalar]
) -> Tensor:
    """A function of the operands' elements, broadcast to `shape`."""

    def flat_at(place: Int) -> Scalar:
        return function(*[x.flat(place) if x.rank else x.at([]) for x in operands])

    return Tensor(
        shape,
        element,
        lambda index: function(*[x.broadcast(index, shape) for x in operands]),
        flat_at=flat_at if all(list(x.shape) in ([], list(shape)) for x in operands) else None,
        known_size=next((x.size for x in operands if list(x.shape) == list(shape)), None),
    )


Encoding = Callable[..., Tensor]
"""Takes an `Op`, and then its operands."""
