"""Proof by cases. Ranks, axes and flags are tried one by one, and z3 deals with the sizes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import z3

from eqsat.ops.table import TYPE_NAMES
from eqsat.semantics.symbolic.formulas import (
    Bool,
    Formula,
    Int,
    call,
    conjuncts,
    equal,
    every,
    negated,
    some,
    text,
)

T = TypeVar("T")
Path = Sequence[tuple[Hashable, int]]
"""Some choices, each with the number of the option to take."""

FLOATS = frozenset(TYPE_NAMES["float"])
SIGNED, UNSIGNED = frozenset(TYPE_NAMES["int"]), frozenset(TYPE_NAMES["uint"])
NUMBERS = FLOATS | SIGNED | UNSIGNED | {"i1"}
ELEMENTS = NUMBERS | {"!tf_type.string", "complex<f32>", "complex<f64>"}
_USUAL = ["i32", "f16", "f32", "i1", "ui8", "i8", "bf16"]

RUN, _OTHER_RUN = "run!", "other!"
"""Starts a symbol for something that is known only when the program runs."""

_STEPS = 400_000
"""z3's `rlimit` for one question about sizes. It counts steps, and so is the same everywhere."""


class NoMatch(Exception):
    """No valid program has this case."""


class Invalid(Exception):
    """In this case the rule builds an op that is not valid."""


class Unsupported(Exception):
    """The encoding cannot say what something means."""


class OutOfWork(Exception):
    """A limit on work ends the proof."""


def in_order(elements: Iterable[str]) -> list[str]:
    """Those that people use, and z3 is quick on, come first."""
    return sorted(elements, key=lambda e: ([*_USUAL, e].index(e), e not in NUMBERS, e))


class Solver:
    """A z3 context that is spoken to in SMT-LIB."""

    def __init__(self, allowed: int = 1 << 62) -> None:
        self.allowed = allowed
        self._context = z3.Context()
        self._declared: set[str] = set()
        self._scopes: list[list[str]] = [[]]
        """The declarations in each."""
        self._unsent = [f"(set-option :reproducible-resource-limit {_STEPS})"]

    @contextmanager
    def scope(self, commands: str) -> Iterator[None]:
        """Assertions end with it, and declarations stay."""
        self._scopes.append([])
        mark = self._unsent, len(self._unsent)
        self.send(f"(push){commands}")
        try:
            yield
        finally:
            declarations = self._scopes.pop()
            self._scopes[-1] += declarations
            if mark[0] is self._unsent:
                del self._unsent[mark[1] :]
            else:
                self.send("(pop)")
            self._unsent += declarations

    def steps(self) -> int:
        """All that z3 has taken here."""
        return int(self.run("(get-info :rlimit)").strip("()").split()[-1])

    def spend(self, steps: int = 0) -> None:
        """Counts work outside z3 too, and raises `OutOfWork` once all is used."""
        self.allowed -= steps
        if self.steps() > self.allowed:
            raise OutOfWork

    def send(self, commands: str) -> None:
        """They go with the next question."""
        self._unsent.append(commands)

    def run(self, commands: str) -> str:
        commands, self._unsent = "".join([*self._unsent, commands]), []
        try:
            return str(z3.Z3_eval_smtlib2_string(self._context.ref(), commands)).strip()
        except z3.Z3Exception as error:
            if "limit" not in str(error) and "canceled" not in str(error):
                raise
            raise OutOfWork from None

    def declare(self, name: str, arity: int, sort: str) -> None:
        if name not in self._declared:
            self._declared.add(name)
            for each in dict.fromkeys([name, name.replace(RUN, _OTHER_RUN)]):
                self._scopes[-1].append(f"(declare-fun {each} ({'Int ' * arity}) {sort})")
                self.send(self._scopes[-1][-1])


class Scope(NamedTuple):
    most_rank: int
    reals: bool = False
    """Floats stand for real numbers."""
    is_plain: bool = False
    """Only those forms of an op are tried whose encoding is exact, to find a counterexample."""


class Case:
    """One way through the choices. `path` says which option to take at each of the first ones."""

    def __init__(self, solver: Solver, scope: Scope, path: Path, rank: int) -> None:
        self.solver = solver
        self.most_rank, self.reals, self.is_plain = scope
        self.is_building = False
        """What comes now is the rule's own work, so nothing may be assumed of it."""
        self.rank = rank
        """The highest of a matched tensor. A case that raises it is put off."""
        self.is_pointwise = True
        """Nothing has treated one axis differently from another."""
        self.unknown: dict[str, None] = {}
        """The ops whose shapes or failures are left free."""
        self.assumptions: list[Bool] = []
        self.symbols: dict[str, str] = {}
        """The sort of each."""
        self.memo: dict[Hashable, Any] = {}
        self.path = list(path)
        self.other_paths: list[Path] = []
        self._depth, self._replayed = 0, len(path)
        self._names: dict[Hashable, int] = {}
        self._domains: dict[str, frozenset[str]] = {}
        self._merged: dict[str, str] = {}

    # Choices

    def choose(self, key: Hashable, options: Sequence[T]) -> T:
        """The same key gives the same option."""
        if key not in self.memo:
            if not options:
                raise NoMatch
            if self._depth == len(self.path):
                self.other_paths += [[*self.path, (key, n)] for n in range(len(options) - 1, 0, -1)]
                self.path.append((key, 0))
            asked, place = self.path[self._depth]
            if asked != key:
                raise OutOfWork  # z3 has answered a question at one time, and not at another.
            self.memo[key] = options[place]
            self._depth += 1
        found: T = self.memo[key]
        return found

    def which(self, conditions: Sequence[Bool]) -> int:
        """The number of a condition that holds. An op is not valid unless one does."""
        if True in conditions:
            return conditions.index(True)
        options = [*conditions, negated(some(*conditions))][: len(conditions) + self.is_building]
        is_new = tuple(options) not in self.memo
        place = self.choose(tuple(options), [n for n, c in enumerate(options) if c is not False])
        self.assume(options[place])
        if is_new and self._depth >= self._replayed and not self.seems_possible():
            raise NoMatch
        if place == len(conditions):
            raise Invalid
        return place

    def decide(self, condition: Bool) -> bool:
        return self.which([condition, negated(condition)]) == 0

    def is_simple(self, condition: Bool) -> bool:
        """Whether an op has a form with an exact encoding. The loose one must cover that too."""
        if self.is_plain:
            self.assume(condition)
        return self.is_plain or self.holds(condition)

    def require(self, condition: Bool) -> None:
        """An op is not valid without this."""
        if not self.is_building:
            self.assume(condition)
        elif not self.holds(condition):
            self.which([condition])

    def length(self, value: Int) -> int:
        """The length of a list of sizes or axes."""
        if isinstance(value, int):
            return value
        if self.is_building and not self.holds(value <= self.most_rank):
            raise Unsupported("the rule builds a list of unknown length")
        return self.reach(self.which([equal(value, n) for n in range(self.most_rank + 1)]))

    def reach(self, rank: int) -> int:
        if rank > self.rank and not self.is_building:
            self.rank = rank if rank <= self.most_rank else self.rank
            raise NoMatch
        return rank

    # Symbols and what is known of them

    def name(self, key: Hashable) -> int:
        return self._names.setdefault(key, len(self._names))

    def symbol(self, key: Hashable, *operands: Int, sort: str = "Int", when: str = "") -> Formula:
        """An unknown function of the operands. The same key gives the same one."""
        name = f"{when}{sort}{len(operands)}_{self.name(key)}_"
        self.solver.declare(name, len(operands), sort)
        if not operands:
            self.symbols[name] = sort
        return call(name, *operands)

    def position(self) -> Formula:
        """A new variable for a place along an axis."""
        name = f"at{self.name(object())}_"
        self.solver.declare(name, 0, "Int")
        return Formula(name)

    def assume(self, condition: Bool) -> None:
        if condition is False:
            raise NoMatch
        if condition is not True:
            self.assumptions.append(condition)
            self.solver.send(f"(assert {text(condition)})")

    def assume_some_run(self, condition: Bool) -> None:
        """On some input, which need not be this one, the condition holds."""
        varying = [each for each in self.assumptions if RUN in text(each)]
        if RUN in text(condition):
            condition = Formula(text(every(condition, *varying)).replace(RUN, _OTHER_RUN))
        self.assume(condition)

    @contextmanager
    def given(self, *conditions: Bool) -> Iterator[None]:
        count = len(self.assumptions)
        self.assumptions += conditions
        try:
            with self.solver.scope("".join([f"(assert {text(each)})" for each in conditions])):
                yield
        finally:
            del self.assumptions[count:]

    def check(self, condition: Bool = True) -> str:
        """`sat`, `unsat` or `unknown`."""
        if condition is False:
            return "unsat"
        return self.solver.run(f"(push)(assert {text(condition)})(check-sat)(pop)")

    def is_possible(self, condition: Bool = True) -> bool:
        """False only if it is proved impossible."""
        return self.check(condition) != "unsat"

    def beyond(self, condition: Bool) -> Bool:
        """The condition without the parts that are assumed already."""
        known = {each for assumption in self.assumptions for each in conjuncts(assumption)}
        return every(*[each for each in conjuncts(condition) if each not in known])

    def seems_possible(self) -> bool:
        """The same after a short look, which only saves work."""
        limit = "(set-option :reproducible-resource-limit {})".format
        return self.solver.run(f"{limit(_STEPS // 40)}(check-sat){limit(_STEPS)}") != "unsat"

    def holds(self, condition: Bool) -> bool:
        """True only if it is proved."""
        answer = self.check(negated(condition))
        # z3 keeps what it has learnt, so a second try may get further.
        return (self.check(negated(condition)) if answer == "unknown" else answer) == "unsat"

    # Element types. Each is a variable with a set of types that it may be.

    def element(self, among: Iterable[str] = ELEMENTS) -> str:
        name = f"e{len(self._domains)}"
        self._domains[name] = frozenset(among)
        return name

    def root(self, element: str) -> str:
        while element in self._merged:
            element = self._merged[element]
        return element

    def domain(self, element: str) -> frozenset[str]:
        return self._domains[self.root(element)]

    def is_among(self, element: str, types: frozenset[str]) -> bool:
        """Splits the case, if it may be either."""
        whole = self.domain(element)
        parts = [part for part in (whole & types, whole - types) if part]
        self._domains[self.root(element)] = found = self.choose(
            (self.root(element), whole, types), parts
        )
        return found <= types

    def restrict(self, element: str, types: frozenset[str]) -> None:
        """An op is not valid on other types."""
        if self.is_building:
            if not self.is_among(element, types):
                raise Invalid
        elif not (kept := self.domain(element) & types):
            raise NoMatch
        else:
            self._domains[self.root(element)] = kept

    def exactly(self, element: str) -> str:
        """Splits the case by the type."""
        options = in_order(self.domain(element))
        found = self.choose((self.root(element), *options), options)
        self._domains[self.root(element)] = frozenset([found])
        return found

    def unify(self, first: str, second: str) -> None:
        """An op is not valid unless the two are one type."""
        first, second = self.root(first), self.root(second)
        if first != second:
            if self.is_building:
                self.exactly(second)
            self.restrict(first, self.domain(second))
            self._merged[second] = first


class Cases:
    """All the ways through the choices, those of low rank first."""

    def __init__(self, solver: Solver, scope: Scope) -> None:
        self._settings = solver, scope
        self._waiting: list[list[Path]] = [[()], *[[] for _ in range(scope.most_rank)]]

    def of_rank(self, rank: int) -> Iterator[Case]:
        """The caller works through each, which finds the choices that lead to the next."""
        waiting = self._waiting[rank]
        while waiting:
            case = Case(*self._settings, waiting.pop(), rank)
            with case.given():
                yield case
            waiting += case.other_paths
            if case.rank > rank:
                self._waiting[case.rank].append(case.path)
