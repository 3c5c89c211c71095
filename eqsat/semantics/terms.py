"""Values as lazy terms. Both programs build theirs in one table, so equal work gives one term."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from weakref import WeakValueDictionary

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
TRUTH = "tensor<i1>"

Attributes = tuple[tuple[str, str], ...]


class Head:
    """An op without its operands, and one of its results. Made by `head`; compares by identity."""

    __slots__ = ("__weakref__", "attributes", "index", "name", "type")

    def __init__(self, name: str, type: str, attributes: Attributes, index: int) -> None:
        self.name = name
        self.type = type
        self.attributes = attributes
        self.index = index


_HEADS: WeakValueDictionary[tuple[str, str, Attributes, int], Head] = WeakValueDictionary()


def head(name: str, type: str = "", attributes: Attributes = (), index: int = 0) -> Head:
    key = (name, type, attributes, index)
    found = _HEADS.get(key)
    if found is None:
        found = _HEADS[key] = Head(*key)
    return found


class Term:
    __slots__ = ("arguments", "built_by", "closed", "head", "number", "same_as")

    def __init__(self, head: Head, arguments: tuple[Term, ...], number: int, closed: bool) -> None:
        self.head = head
        self.arguments = arguments
        self.number = number
        """Greater than the numbers of its arguments."""
        self.closed = closed
        """No free term is below it."""
        self.built_by = 0
        self.same_as: Term | None = None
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
        term = Term(head(FREE, type), tuple(after), self._count, closed=False)
        term.built_by = BOTH
        self.labels[term] = label
        return term

    def constant(self, elements: object, type: str) -> Term:
        return self.apply(head(CONSTANT, type, (("value", f"dense<{elements}> : {type}"),)))

    def logic(self, name: str, *arguments: Term) -> Term:
        """The scalar `tf.LogicalAnd`, `tf.Equal` or the like."""
        return self.apply(head(f"tf.{name}", TRUTH), arguments)

    def show(self, term: Term, depth: int = 2) -> str:
        if term in self.labels:
            return self.labels[term]
        attributes = dict(term.head.attributes)
        if term.head.name == CONSTANT:
            return textwrap.shorten(attributes.get("value", CONSTANT), 48, placeholder="...")
        shown = [self.show(each, depth - 1) for each in term.arguments[:4]] if depth else []
        shown += ["..."] * (len(shown) < len(term.arguments))
        return f"{term.head.name}({', '.join(shown)})"
