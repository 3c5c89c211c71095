"""Arithmetic on sizes and indices, as SMT-LIB text. What is known already stays a Python value.

A proof asks thousands of small questions, and z3 reads text far faster than Python can build its
objects.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Formula:
    """An integer or a truth value that is not known. `==` compares texts; see `equal`."""

    text: str
    conjuncts: tuple[Bool, ...] = field(default=(), compare=False)

    def __bool__(self) -> bool:
        raise TypeError(f"{self.text} is not known")

    def __add__(self, other: Int) -> Int:
        return self if other == 0 else call("+", self, other)

    def __mul__(self, other: Int) -> Int:
        return self if other == 1 else 0 if other == 0 else call("*", self, other)

    def __sub__(self, other: Int) -> Int:
        return self if other == 0 else 0 if other == self else call("-", self, other)

    def __rsub__(self, other: Int) -> Int:
        return call("-", other, self)

    def __floordiv__(self, other: Int) -> Int:
        """Like `%`, it agrees with Python's for a positive divisor."""
        return self if other == 1 else call("div", self, other)

    def __mod__(self, other: Int) -> Int:
        return 0 if other == 1 else call("mod", self, other)

    def __lt__(self, other: Int) -> Bool:
        return other != self and call("<", self, other)

    def __le__(self, other: Int) -> Bool:
        return other == self or call("<=", self, other)

    def __gt__(self, other: Int) -> Bool:
        return other != self and call("<", other, self)

    def __ge__(self, other: Int) -> Bool:
        return other == self or call("<=", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


Int = int | Formula
Bool = bool | Formula
Index = Sequence[Int]


def text(value: Int) -> str:
    if isinstance(value, Formula):
        return value.text
    return str(value).lower() if value >= 0 else f"(- {-value})"


def call(function: str, *operands: Int) -> Formula:
    return Formula(f"({function} {' '.join(map(text, operands))})" if operands else function)


def quotient(x: Int, y: Int) -> Int:
    is_known = isinstance(y, int) and y > 0
    return x // y if is_known and isinstance(y, int) else call("div", x, y)


def remainder(x: Int, y: Int) -> Int:
    is_known = isinstance(y, int) and y > 0
    return x % y if is_known and isinstance(y, int) else call("mod", x, y)


def equal(x: Int, y: Int) -> Bool:
    is_known = x == y or (isinstance(x, int) and isinstance(y, int))
    return x == y if is_known else call("=", x, y)


def negated(x: Bool) -> Bool:
    return not x if isinstance(x, bool) else call("not", x)


def _joined(function: str, neutral: bool, parts: Iterable[Bool]) -> Bool:
    kept = [each for each in dict.fromkeys(parts) if each is not neutral]
    if (not neutral) in kept:
        return not neutral
    return call(function, *kept) if kept[1:] else kept[0] if kept else neutral


def every(*parts: Bool) -> Bool:
    flat = tuple([each for part in parts for each in conjuncts(part)])
    found = _joined("and", True, flat)
    return Formula(found.text, flat) if isinstance(found, Formula) else found


def conjuncts(condition: Bool) -> tuple[Bool, ...]:
    return (isinstance(condition, Formula) and condition.conjuncts) or (condition,)


def some(*parts: Bool) -> Bool:
    return _joined("or", False, parts)


def implies(premise: Bool, conclusion: Bool) -> Bool:
    return premise == conclusion or some(negated(premise), conclusion)


def choice(condition: Bool, x: Int, y: Int) -> Int:
    if isinstance(condition, bool):
        return x if condition else y
    return x if x == y else call("ite", condition, x, y)


def largest(x: Int, y: Int) -> Int:
    return choice(x < y, y, x)


def smallest(x: Int, y: Int) -> Int:
    return choice(x < y, x, y)


def item(items: Index, place: Int) -> Int:
    """`items[place]`, for a place in range."""
    found = items[-1] if items else 0
    for number in reversed(range(len(items) - 1)):
        found = choice(equal(place, number), items[number], found)
    return found


def position_of(items: Index, wanted: int) -> Int:
    """`items.index(wanted)`, if it is there."""
    found: Int = 0
    for place, each in reversed(list(enumerate(items))):
        found = choice(equal(each, wanted), place, found)
    return found


def product(sizes: Iterable[Int]) -> Int:
    total: Int = functools.reduce(operator.mul, sizes, 1)
    return total


def all_equal(first: Index, second: Index) -> Bool:
    return len(first) == len(second) and every(*map(equal, first, second))


def within(index: Index, shape: Index) -> Bool:
    return every(*[every(i >= 0, i < size) for i, size in zip(index, shape, strict=True)])


def as_bool(value: Int) -> Bool:
    return value if isinstance(value, Formula) else bool(value)
