"""A tensor as a shape and a function from an index to an element."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import RUN, Case
from eqsat.semantics.symbolic.formulas import Bool, Formula, Index, Int

READ, FLAT_READ, LITERAL, INTEGER, BRANCH, FOLD = "read", "flat", "literal", "integer", "if", "fold"


class Scalar(NamedTuple):
    """One element: an op on other elements, or one of the kinds below.

    | `op` | `operands` | `numbers` | `label` |
    | `READ` | | The index, then the shape | The tensor |
    | `FLAT_READ` | | The place in row-major order | The tensor |
    | `LITERAL` | | | Its text |
    | `INTEGER` | | Its value | |
    | `BRANCH` | Then, else | The condition, and any index at which it turns false | |
    | `FOLD` | The term | The variables, then their extents | The combining op, and its user |
    """

    op: str
    element: str
    operands: tuple[Scalar, ...] = ()
    numbers: tuple[Int, ...] = ()
    label: Hashable = ""

    @property
    def halves(self) -> tuple[tuple[Int, ...], tuple[Int, ...]]:
        middle = len(self.numbers) // 2
        return self.numbers[:middle], self.numbers[middle:]

    def walk(self) -> Iterator[Scalar]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def mentions(self, variables: Index) -> bool:
        names = list(map(f.text, variables))
        return any(n in f.text(x) for each in self.walk() for x in each.numbers for n in names)

    def substituted(self, values: Mapping[Int, Int]) -> Scalar:
        """No value may mention one of the variables that come after it."""

        def replaced(number: Int) -> Int:
            for old, new in values.items():
                if isinstance(number, Formula):
                    number = Formula(number.text.replace(f.text(old), f.text(new)))
            return number

        operands = tuple([each.substituted(values) for each in self.operands])
        return self._replace(operands=operands, numbers=tuple(map(replaced, self.numbers)))


def apply(op: str, *operands: Scalar) -> Scalar:
    return Scalar(op, operands[0].element, operands)


def literal(value: object, element: str) -> Scalar:
    return Scalar(LITERAL, element, label=str(value))


def integer(value: Int, element: str) -> Scalar:
    return Scalar(INTEGER, element, numbers=(value,))


def branch(condition: Bool, x: Scalar, y: Scalar, *boundary: Int) -> Scalar:
    if isinstance(condition, bool):
        return x if condition else y
    return Scalar(BRANCH, x.element, (x, y), (condition, *boundary))


def fold(case: Case, op: str, user: str, extents: Index, term: Callable[[Index], Scalar]) -> Scalar:
    """`op` over the terms at every index, in row-major order. Each user may round its own way."""
    variables = [case.position() for _ in extents]
    body = term(variables)
    return Scalar(FOLD, body.element, (body,), (*variables, *extents), (op, user))


@dataclass(eq=False)
class Risk:
    """An op fails if `is_bad` holds anywhere in `shape`."""

    shape: Index
    is_bad: Callable[[Index], Scalar]


@dataclass
class Tensor:
    shape: Index
    element: str
    at: Callable[[Index], Scalar]
    fits: Bool = True
    """No op up to here has failed on sizes."""
    risks: tuple[Risk, ...] = ()
    """How they may fail on elements."""
    key: Hashable = None
    """Equal keys mean equal tensors."""
    integer_at: Callable[[Index], Int] | None = None
    flat_at: Callable[[Int], Scalar] | None = None
    """Spares dividing an index, which z3 is poor at."""
    known_size: Int | None = None
    """Spares multiplying sizes, likewise."""
    is_periodic: bool = False
    """`at` takes an index past the end too, and wraps it round."""

    @property
    def size(self) -> Int:
        return f.product(self.shape) if self.known_size is None else self.known_size

    @property
    def rank(self) -> int:
        return len(self.shape)

    def number(self, case: Case, index: Index) -> Int:
        """An element that serves as a size or an index."""
        if self.integer_at is None:
            return case.symbol(("item", self.key), *index, when=RUN)
        return self.integer_at(index)

    def flat(self, place: Int) -> Scalar:
        if self.flat_at is not None:
            return self.flat_at(place)
        index: list[Int] = []
        for size in reversed(self.shape[1:]):
            index.insert(0, f.remainder(place, size))
            place = f.quotient(place, size)
        return self.at([place, *index][: self.rank])

    def broadcast(self, index: Index, shape: Index) -> Scalar:
        """The element that broadcasting to `shape` puts at `index`."""
        axes = zip(reversed(self.shape), reversed(index), reversed(shape), strict=False)
        own = [i if size == whole else f.choice(f.equal(size, 1), 0, i) for size, i, whole in axes]
        return self.at(own[::-1])


def flattened(index: Index, shape: Index) -> Int:
    place: Int = 0
    for i, size in zip(index, shape, strict=True):
        place = place * size + i
    return place


def unknown(key: Hashable, shape: Index, element: str) -> Tensor:
    """A tensor that may hold anything."""
    return Tensor(
        shape,
        element,
        lambda index: Scalar(READ, element, (), (*index, *shape), key),
        key=key,
        flat_at=lambda place: Scalar(FLAT_READ, element, (), (place,), key),
    )


def listed(items: Sequence[Scalar], shape: Index, element: str) -> Tensor:
    """A tensor with these elements in row-major order. The last stands for any further ones."""

    def flat_at(place: Int) -> Scalar:
        found = items[-1] if items else literal(0, element)
        for at in reversed(range(len(items) - 1)):
            found = branch(f.equal(place, at), items[at], found)
        return found

    return Tensor(shape, element, lambda index: flat_at(flattened(index, shape)), flat_at=flat_at)


def integers(items: Index, rank: int, element: str) -> Tensor:
    """A scalar, a vector or rows of two."""
    shape = [[], [len(items)], [len(items) // 2, 2]][rank]
    found = listed([integer(each, element) for each in items], shape, element)
    found.key = (INTEGER, *items, rank)
    found.integer_at = lambda index: f.item(items, flattened(index, shape))
    return found
