"""Terms made ready to run on sample tensors, and the samples that suit them."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import combinations

import numpy as np

from eqsat.ir.attributes import STRING
from eqsat.semantics import kernels, products, tensors
from eqsat.semantics.tensors import Array, Sample
from eqsat.semantics.terms import (
    AFTER,
    BEFORE,
    BOTH,
    CHOICE,
    CONSTANT,
    FREE,
    UNFINISHED,
    Head,
    Term,
)

Cut = Callable[[Term], bool]
"""Says which terms are given sample values in place of their own."""
Values = Mapping[Term, Array | None]

SMALL, LARGE = 1 << 16, 1 << 23
_COSTLY = 1 << 14
_MOST_CONSTANTS = 8
_MEASURING = ("tf.Shape", "tf.Size", "tf.Slice", "tf.StridedSlice")
_CLAMPS = ("tf.ClipByValue", "tf.Maximum", "tf.Minimum", "tf.Relu", "tf.Relu6", "tf.Sign")
_FLAT = re.compile(r"tf\.(Floor\w*|Ceil|Round|Rint|\w*(Div|Mod)|Bitwise\w+|Exp|Tanh|Sigmoid|Erfc?)")
"""Other ops that give one value for a range of operands."""
_SUMMING = (*products.PRODUCTS, *products.POOLS)
_BOUNDING = (*_CLAMPS, "tf.Abs", "tf.FloorMod", "tf.Mod")
_LINEAR = re.compile(r"tf\.(\w*MatMul\w*|\w*Conv[23][Dd]\w*|BiasAdd|Einsum)|mhlo\.dot\w*")
"""Ops whose results can be any number."""


def kernel_of(term: Term) -> kernels.Kernel | None:
    return kernels.kernel_for(term.head, [argument.head.type for argument in term.arguments])


def is_costly(term: Term) -> bool:
    """Whether it is a large product, which runs only where a difference depends on its value."""
    if term.head.name not in products.PRODUCTS:
        return False
    return max(tensors.size_of(each.head.type) for each in (term, *term.arguments)) > _COSTLY


def quick_kernel_of(term: Term) -> kernels.Kernel | None:
    return None if is_costly(term) else kernel_of(term)


def filled(term: Term, value: object, how: Sample = Sample("any", 3)) -> Array:  # noqa: B008
    element = tensors.tensor_type(term.head.type).element
    is_unranked = tensors.tensor_type(term.head.type).shape is None
    shape = () if is_unranked else how.shape(term.head.type)
    return np.broadcast_to(tensors.convert(value, element), shape)


def attempt(kernel: kernels.Kernel, term: Term, operands: list[Array]) -> Array | None:
    try:
        return kernels.run(kernel, term.head, operands)
    except ValueError:
        return None


class Plan:
    """The terms between some roots and a cut, ready to run on one sample after another."""

    def __init__(
        self, roots: Iterable[Term], cut: Cut, pins: Mapping[Term, int], seed: int
    ) -> None:
        self.seed = seed
        self.pins = pins
        self.leaves: list[Term] = []
        inner = []
        roots = dict.fromkeys(root.oldest() for root in roots)
        stack = list(roots)
        seen = set(stack)
        while stack:
            term = stack.pop()
            if term.head.name == FREE or term in pins or cut(term):
                self.leaves.append(term)
                continue
            arguments = [argument.oldest() for argument in term.arguments]
            inner.append((term, kernel_of(term), arguments))
            stack += [each for each in dict.fromkeys(arguments) if each not in seen]
            seen.update(arguments)
        self.leaves.sort(key=lambda term: term.number)
        self.inner = sorted(inner, key=lambda entry: entry[0].number)
        self._all_types = [term.head.type for term in seen]
        self._products = [t for t, kernel, _ in self.inner if kernel and t.head.name in _SUMMING]
        self.bytes = sum(map(tensors.size_of, self._all_types))
        self.bytes += self._multiplications(Sample("any", 2))
        """The work of one run. A multiplication in a large product counts as a byte."""
        self.constants: dict[Term, Array] = {}
        self.strings: list[str] = []
        """The literals of the string constants."""
        self._types = {
            arguments[0]: term.head.type
            for term, _, arguments in self.inner
            if term.head.name == "tf.EnsureShape" and arguments
        }
        """Better types for leaves whose own leave the shape open."""
        self._tolerated: set[Head] = set()
        self.excused: Term | None = None
        """A term of one program that failed in the last run, and was given a made-up value."""
        self.failed_alike = False
        """In the last run an op failed that both programs have, and so did a rewritten copy."""
        self.never_finite = {t for t, _, _ in self.inner if t.built_by == BOTH and not t.closed}
        """Terms of both programs that have held only NaNs and infinities on the samples so far."""
        self.masks = [t for t, kernel, _ in self.inner if kernel and _is_mask(t)]
        """Terms that give one value for a range of operands, and so can hide a difference."""
        own = [t for t, _, _ in self.inner if t.built_by != BOTH and not t.closed]
        self._flat = [*self.masks, *(t for t in own if _FLAT.fullmatch(t.head.name))]
        self.stuck: dict[Term, int | None] = dict.fromkeys(self._flat)
        """Those that have held one value on the samples so far, with its bits."""
        alike: dict[Head, list[Term]] = defaultdict(list)
        for term in self._flat:
            alike[term.head] += [term] * (term.built_by != BOTH)
        self.hiding = {
            pair: False
            for terms in alike.values()
            for pair in combinations(terms[:_MOST_CONSTANTS], 2)
            if pair[0].built_by != pair[1].built_by
        }
        """Like masks of the two programs that have agreed so far, and whether operands did not."""
        bounded = Counter(
            (term.head.name, each)
            for term, _, arguments in self.inner
            if term.head.name in _BOUNDING and (term.built_by != BOTH or term in roots)
            for each in arguments
            if each.arguments and each.built_by == BOTH and not _LINEAR.fullmatch(each.head.name)
        )
        self.made_up = (
            *(t for t, kernel, _ in self.inner if not kernel and t.built_by != BOTH),
            *(t for (_, t), users in bounded.items() if users == 1 and not kernel_of(t)),
            *[t for t in seen if t.head.name == UNFINISHED and t.closed],
        )
        """Terms without a kernel that one program has alone, or whose range may matter."""
        self.too_large: int | None = None
        """A constant of one program that no sample's `?` can afford to reach."""

    def groups(self, roots: Iterable[Term]) -> list[list[Term]]:
        """The roots, in groups that share no leaf."""
        leaders: dict[Term, Term] = {}

        def leader(term: Term) -> Term:
            passed = []
            while term in leaders:
                passed.append(term)
                term = leaders[term]
            leaders.update(dict.fromkeys(passed, term))
            return term

        for term, _, arguments in self.inner:
            for each in {leader(argument) for argument in arguments if not argument.closed}:
                leaders[each] = term
        found: dict[Term, list[Term]] = {}
        for root in roots:
            found.setdefault(leader(root), []).append(root)
        return list(found.values())

    def tolerate_kept_ops(self) -> bool:
        """Lets an op that both programs have stand as uninterpreted where it fails.

        Samples may never suit an op, as when its shape operand is an input. One with other users
        than before may have moved past them, which only its real meaning can justify. Says whether
        this changed anything.
        """
        old, new = ({t.head for t, _, _ in self.inner if t.built_by & by} for by in (BEFORE, AFTER))
        old_uses, new_uses = (
            {
                (used.head, t.head.name)
                for t, _, uses in self.inner
                if t.built_by & by
                for used in uses
            }
            for by in (BEFORE, AFTER)
        )
        moved = {head for head, _ in old_uses ^ new_uses}
        was, self._tolerated = self._tolerated, (old & new) - moved
        return was != self._tolerated

    def samples(self) -> Iterator[Sample]:
        """Fewer for larger tensors, each of which holds more of the edge cases at once."""
        styles = ["small", "positive", "finite", "any", "edges"]
        if self.bytes < LARGE:
            styles += ["sweep", "any", "edges", "finite"]
        if self.bytes < SMALL:
            styles += ["sweep"] * tensors.EDGE_CASES + ["any", "edges", "positive"]
            styles += ["awkward", "edges", "awkward"]
        for number, style in enumerate(styles if self.leaves else styles[:1]):
            yield Sample(style, number)
        if not self.leaves:
            return
        numbers = self._numbers()
        if self._flat and self.bytes < LARGE:
            near = [each + step for each in numbers for step in (-1, 0, 1)]
            values: list[float | str] = [*near, 0, math.inf, -math.inf, *self.strings]
            values = list(dict.fromkeys(values))
            yield from (Sample("among", 0, (each,)) for each in values)
            yield from (Sample("among", number, (*values,)) for number in range(3))
            around = [(each - step, each + step) for each in numbers[:2] for step in (1, -1)]
            for pair in [(0, 1), (1, 0), (1, math.inf), (1, math.nan), *around]:
                yield from (Sample("spike", number, pair) for number in range(3))
        if any("?" in each or "*" in each for each in self._all_types):
            yield from self._sized([abs(each) for each in numbers if isinstance(each, int)])

    def _sized(self, numbers: list[int]) -> Iterator[Sample]:
        """A size of its own for each `?`, and sizes at the constants."""
        for sizes in ((2, 3, 5, 4), (5, 3, 2, 1), (1, 4, 1, 3)):
            yield from (Sample("finite", 0, (), sizes, apart) for apart in (False, True))
        measures = any(term.head.name in _MEASURING for term, _, _ in self.inner)
        own = (value for term, value in self.constants.items() if term.built_by != BOTH)
        bounds = {abs(each) for value in own if measures for each in value.flat[:4].tolist()}
        for size in dict.fromkeys(n + step for n in numbers if n > 3 for step in (-1, 0, 1)):
            tries = [Sample("finite", 0, (), each) for each in ((size,), (size, 2), (2, size))]
            cheap = [how for how in tries if self.bytes_of(how) < 4 * LARGE]
            yield from cheap
            if not {*tries[1:]} <= {*cheap} and size in bounds and size < (1 << 31) - 1:
                self.too_large = self.too_large or size

    def bytes_of(self, how: Sample) -> int:
        if not how.sizes:
            return self.bytes
        return self._multiplications(how) + sum(tensors.size_of(t, how) for t in self._all_types)

    def _multiplications(self, how: Sample) -> int:
        counts = (
            products.multiplications(term.head, [how.shape(a.head.type) for a in term.arguments])
            for term in self._products
        )
        return sum(count for count in counts if count > 4 * SMALL)

    def _numbers(self) -> list[float]:
        """The numbers in the constants. Those that only one program has come first."""
        found = [
            number
            for term in sorted(self.constants, key=lambda t: (t.built_by == BOTH, -t.number))
            if (value := self.constants[term]).dtype.kind in "iuf"
            and tensors.is_numeric(tensors.tensor_type(term.head.type).element)
            for number in value.flat[:4].tolist()
            if math.isfinite(number)
        ]
        return list(dict.fromkeys(found))[:_MOST_CONSTANTS]

    def prepare(self) -> None:
        """Computes the constants, which are the same for every sample."""
        for term, kernel, arguments in self.inner:
            if (
                kernel
                and term not in self.constants
                and all(a in self.constants for a in arguments)
            ):
                value = attempt(kernel, term, [self.constants[each] for each in arguments])
                if value is not None:
                    self.constants[term] = value
                    self.stuck.pop(term, None)
                if term.head.name == CONSTANT and "string" in term.head.type:
                    literals = re.findall(STRING, term.head.text("value"))
                    self.strings += literals[:_MOST_CONSTANTS]

    def run(self, how: Sample, given: Mapping[Term, object] | None = None) -> Values:
        """Every term's value. `None` where an op that only one program has fails."""
        values: dict[Term, Array | None] = dict(self.constants)
        for leaf in self.leaves:
            if leaf in self.pins:
                values[leaf] = filled(leaf, self.pins[leaf])
            elif given and leaf in given:
                values[leaf] = filled(leaf, given[leaf], how)
            else:
                type = self._types.get(leaf, leaf.head.type)
                values[leaf] = tensors.sample(type, self.seed + leaf.number, how)
        failures: dict[bool, set[str]] = {True: set(), False: set()}
        self.excused = None
        for term, kernel, arguments in self.inner:
            if term in values:
                continue
            if term.head.name == CHOICE and (condition := values[arguments[0]]) is not None:
                values[term] = values[arguments[1 if condition.all() else 2]]
                continue
            operands = [value for each in arguments if (value := values[each]) is not None]
            if len(operands) < len(arguments):
                values[term] = None
                continue
            value = attempt(kernel, term, operands) if kernel else None
            is_kept = term.built_by == BOTH or term.head in self._tolerated
            if value is None and kernel:
                failures[is_kept].add(term.head.name)
            if value is None and ((is_kept and not how.sizes) or not kernel or not arguments):
                value = self._uninterpreted(term, operands, how)
                if kernel and term.head in self._tolerated and term.built_by != BOTH:
                    self.excused = term
            values[term] = value
            self._watch(term, value)
        for first, second in list(self.hiding):
            if _differ(values, first, second):
                del self.hiding[first, second]
            elif any(map(partial(_differ, values), first.arguments, second.arguments)):
                self.hiding[first, second] = True
        self.failed_alike = not failures[True].isdisjoint(failures[False])
        return values

    def _watch(self, term: Term, value: Array | None) -> None:
        if term in self.never_finite and (value is None or _has_finite(value)):
            self.never_finite.remove(term)
        if term in self.stuck and value is not None and value.size:
            bits = tensors.bits_of(value)
            if self.stuck[term] is None:
                self.stuck[term] = bits.flat[0]
            if (bits != self.stuck[term]).any():
                del self.stuck[term]

    def _uninterpreted(self, term: Term, operands: list[Array], how: Sample) -> Array:
        head = term.head
        element = tensors.tensor_type(head.type).element
        seed = tensors.code_of(self.seed, head.name, head.attributes, head.index, element)
        if kernels.is_elementwise(head):
            value = attempt(lambda *each: tensors.scramble(seed, [*each], element), term, operands)
            if value is not None:
                return value
        if how.values or how.style == "small":
            how = Sample("any", how.number)
        return tensors.sample(
            head.type, tensors.code_of(seed, *operands), how._replace(apart=False)
        )


def _is_mask(term: Term) -> bool:
    is_boolean = tensors.tensor_type(term.head.type).element == "i1"
    return (
        not term.closed and term.head.name != CHOICE and (is_boolean or term.head.name in _CLAMPS)
    )


def _differ(values: Values, first: Term, second: Term) -> bool:
    one, other = values[first.oldest()], values[second.oldest()]
    return one is not None and other is not None and not tensors.identical(one, other)


def _has_finite(array: Array) -> bool:
    return array.dtype.kind != "f" or array.size == 0 or bool(np.isfinite(array).any())
