"""Values as lazy terms. Both programs build theirs in one table, so equal work gives one term."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from eqsat.ir import types
from eqsat.ir.attributes import as_array, as_int, as_integers

BEFORE, AFTER, BOTH = 1, 2, 3
"""Which of the two programs have built a term."""

FREE = "free"
"""The name of a term that may hold anything: an argument, or the result of an effect."""
CONSTANT = "tf.Const"
CHOICE = "choice"
"""A result of a branch: its condition, the value if that holds, and the value if not."""
FAILS = "fails"
"""Whether the op that the attribute `op` names fails on the host."""
VARIABLE = "a loop's variable"
"""A carried value on any trip. Its first argument is the value that it starts with."""
UNFINISHED = "the trips that were not run"
"""What a loop that was cut short would have made of a value."""
TRUTH = "tensor<i1>"

Attributes = tuple[tuple[str, str], ...]


@dataclass(eq=False, slots=True, weakref_slot=True)
class Head:
    """An op without its operands, and one of its results. Made by `head`; compares by identity."""

    name: str
    type: str
    attributes: Attributes
    index: int
    kernel: Callable[..., Any] | None
    """A user's kernel for the op."""

    def text(self, attribute: str) -> str:
        return dict(self.attributes).get(attribute, "")

    def integer(self, attribute: str) -> int:
        return as_int(self.text(attribute)) or 0

    def integers(self, attribute: str) -> list[int]:
        text = self.text(attribute)
        return as_integers(text) or [as_int(each) or 0 for each in as_array(text) or ()]

    def flag(self, attribute: str) -> bool:
        return self.text(attribute) == "true"


_HEADS: WeakValueDictionary[tuple[Any, ...], Head] = WeakValueDictionary()


def head(
    name: str,
    type: str = "",
    attributes: Attributes = (),
    index: int = 0,
    kernel: Callable[..., Any] | None = None,
) -> Head:
    key = (name, type, attributes, index, kernel)
    found = _HEADS.get(key)
    if found is None:
        found = _HEADS[key] = Head(*key)
    return found


@dataclass(eq=False, repr=False, slots=True)
class Term:
    head: Head
    arguments: tuple[Term, ...]
    number: int
    """Greater than the numbers of its arguments."""
    closed: bool
    """No free term is below it."""
    built_by: int = 0
    same_as: Term | None = None
    """An older term that was found to have the same value."""

    def oldest(self) -> Term:
        """The term that stands for all those found equal to this one."""
        term = self
        while term.same_as is not None:
            term = term.same_as
        return term


class Terms:
    """The terms of one path through both programs."""

    def __init__(self) -> None:
        self.builder = BEFORE
        self.labels: dict[Term, str] = {}
        """What to call each free term in a message."""
        self._table: dict[tuple[Head, tuple[Term, ...]], Term] = {}
        self._count = 0

    def apply(self, head: Head, arguments: tuple[Term, ...] = ()) -> Term:
        term = self._table.get((head, arguments))
        if term is None:
            closed = True
            for argument in arguments:
                if not argument.closed:
                    closed = False
                    break
            self._count += 1
            term = self._table[head, arguments] = Term(head, arguments, self._count, closed)
        term.built_by |= self.builder
        return term

    def free(self, type: str, label: str, after: Sequence[Term] = ()) -> Term:
        """A new term that equals no other. A token lists the tokens that it comes `after`."""
        self._count += 1
        term = Term(head(FREE, type), tuple(after), self._count, False, BOTH)
        self.labels[term] = label
        return term

    def constant(self, elements: object, type: str) -> Term:
        return self.apply(head(CONSTANT, type, (("value", f"dense<{elements}> : {type}"),)))

    def logic(self, name: str, *arguments: Term) -> Term:
        """The scalar `tf.LogicalAnd`, `tf.Equal` or the like."""
        return self.apply(head(f"tf.{name}", TRUTH), arguments)

    def _elements(self, term: Term) -> Sequence[Term] | None:
        listed = types.as_tuple(term.head.type)
        if listed is None or term.head.name == "mhlo.tuple":
            return None if listed is None else term.arguments
        name = "mhlo.get_tuple_element"
        heads = (head(name, type, (("index", f"{i} : i32"),)) for i, type in enumerate(listed))
        return [self.apply(each, (term,)) for each in heads]

    def flatten(self, values: Iterable[Term]) -> list[Term]:
        """The values, with the elements of each tuple in its place."""
        found = []
        for term in values:
            parts = self._elements(term)
            found += [term] if parts is None else self.flatten(parts)
        return found

    def map(self, function: Callable[..., Term], *terms: Term) -> Term:
        """Applies a function to terms, or to each of their elements if they are tuples."""
        parts = [found for each in terms if (found := self._elements(each)) is not None]
        if len(parts) < len(terms):
            return function(*terms)
        mapped = (self.map(function, *each) for each in zip(*parts, strict=False))
        return self.apply(head("mhlo.tuple", terms[0].head.type), tuple(mapped))

    def show(self, term: Term, depth: int = 2) -> str:
        if term in self.labels:
            return self.labels[term]
        if term.head.name == CONSTANT:
            return textwrap.shorten(term.head.text("value") or CONSTANT, 48, placeholder="...")
        shown = [self.show(each, depth - 1) for each in term.arguments[:4]] if depth else []
        shown += ["..."] * (len(shown) < len(term.arguments))
        return f"{term.head.name}({', '.join(shown)})"
