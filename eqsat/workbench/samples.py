"""Running the two sides of a rule on awkward inputs, until they differ."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from eqsat.ir.core import Block, Module, Operation, Value
from eqsat.ir.types import TensorType
from eqsat.ops.calls import functions
from eqsat.ops.table import CONSTANT, OpTable
from eqsat.semantics import tensors
from eqsat.semantics.concrete import Function
from eqsat.semantics.kernels import Mistyped
from eqsat.semantics.results import CannotDecide, Kind
from eqsat.semantics.tensors import Array, Sample
from eqsat.workbench.instances import Input

Difference = tuple[Kind, str, tuple[str, ...]]
"""What differs, and the lines of the input."""

_AWKWARD = [
    *[Sample(style, 0) for style in ("positive", "finite", "finite", "any", "sweep")],
    *[Sample(style, 0) for style in ("edges", "awkward") * 3],
    Sample("among", 0, (0.0, -0.0)),
    Sample("among", 0, (0.0, -0.0, 1, -1)),
    Sample("among", 0, (1, -1, 2, 0.5, math.inf)),
    Sample("spike", 0, (1, math.nan)),
]
_MODERATE = (0.375, 0.625, 0.875, 1.125, 1.375, 1.75, 2.25, 3.125)
_REAL = [
    Sample("among", 0, _MODERATE),
    Sample("among", 0, tuple([-each for each in _MODERATE])),
    *[Sample("among", 0, (*_MODERATE, *[-each for each in _MODERATE]))] * 3,
    Sample("among", 0, (0, 1, -1, 2, -8, 8)),
]
"""For floats that stand for real numbers."""
_ROUNDING = {"bf16": 2.0**-6, "f16": 2.0**-9}
_LEAST_ROUNDING = 2.0**-18
"""How far apart two results may be, since a rule's constants are rounded to their type."""
_MOST_ELEMENTS = 1 << 20
"""In the inputs of all runs, after the first few."""


class Pair:
    """Two functions of one result. If they may round, their floats stand for real numbers."""

    def __init__(self, before: Module, after: Module, ops: OpTable, rounds: bool) -> None:
        blocks = [functions(each)["main"].body for each in (before, after)]
        self.arguments = blocks[0].arguments
        self._rounds = rounds
        self._seed = tensors.code_of(before.source.text)
        self._sides = [Function(each, ops) for each in blocks]
        steps = [step for side in self._sides for step in side.ops]
        self.unknown_ops = (*dict.fromkeys([s.op.name for s in steps if not s.has_kernel]),)
        self._constants = [step for step in steps if step.op.name == CONSTANT]
        if rounds:
            self._sides = [Function(_widened(each), ops) for each in blocks]
            types = (tensors.tensor_type(x.type) for step in steps for x in step.op.results)
            self._slack = max([_LEAST_ROUNDING, *[_ROUNDING.get(x.element, 0) for x in types]])

    def difference(self, known: Sequence[Input | None]) -> Difference | None:
        """One in values, or else one in failures. Raises `CannotDecide` if no input would do."""
        lost, has_run = None, False
        for inputs in self._inputs(known):
            try:
                values = self._sides[0].values(inputs)
            except Mistyped:
                continue
            except ValueError as error:
                if not lost and all(known) and self._after(inputs)[0]:
                    message = f"{error} in the first program, and the second goes on"
                    lost = Kind.FAILURE, message, self._lines(inputs)
                continue
            if self._rounds and not all(np.isfinite(each).all() for each in values.values()):
                continue
            has_run, (result,) = True, self._sides[0].block.operations[-1].operands
            results, failure = self._after(inputs)
            if not results:
                message = f"the first program goes on, and in the second {failure}"
                return Kind.FAILURE, message, self._lines(inputs)
            expected, found = values[result], self._rounded(results[0], values[result])
            if not tensors.identical(expected, found):
                shown = tensors.contrast(expected, found, result.type)
                return Kind.VALUE, f"result 0 of @main differs: {shown}", self._lines(inputs)
        if not (has_run or lost):
            raise CannotDecide("the first program ran on no input")
        return lost

    def _after(self, inputs: list[Array]) -> tuple[list[Array], str]:
        try:
            return self._sides[1](inputs), ""
        except ValueError as error:
            return [], str(error)

    def _rounded(self, found: Array, expected: Array) -> Array:
        """The expected elements, where only rounding parts the two."""
        if not self._rounds or found.dtype.kind != "f" or found.shape != expected.shape:
            return found
        return np.where(np.isclose(found, expected, self._slack, self._slack), expected, found)

    def _inputs(self, known: Sequence[Input | None]) -> Iterator[list[Array]]:
        """First with the sizes that the ops were drawn for, and then with others for each `?`."""
        random, spent = Random(self._seed), 0
        types = [tensors.tensor_type(each.type) for each in self.arguments]
        shapes = [
            each.sample.shape if each else _AWKWARD[0].shape(value.type)
            for each, value in zip(known, self.arguments, strict=True)
        ]
        styles = [*_AWKWARD, *self._near_constants()] if types else _AWKWARD[:1]
        resizings = 12 * any(type.static_shape is None for type in types)
        # An argument that only the second side reads must fit some other op of the match.
        first = self._sides[0].block
        read = {value for op in first.operations for value in op.operands}
        resizings *= read.issuperset(first.arguments)
        for number in range(len(styles) + resizings):
            is_resized, inputs = number >= len(styles), []
            # Either equal sizes stay equal, or each goes its own way.
            new = {n: random.choice([1, 2, 3, 4, n, n, 0]) for shape in shapes for n in shape}
            for position, (type, shape, given) in enumerate(zip(types, shapes, known, strict=True)):
                if is_resized:
                    shape = tuple(
                        n
                        if declared is not None
                        else new[n]
                        if number % 2
                        else random.choice([1, 2, 3, n, n])
                        for n, declared in zip(
                            shape, type.shape or [None] * len(shape), strict=True
                        )
                    )
                mixes = position and number % 3 == 2 and not is_resized
                how = random.choice(styles) if mixes else styles[1 if is_resized else number]
                if self._rounds and tensors.dtype_of(type.element).kind == "f" and how in _AWKWARD:
                    how = _REAL[(number + position * (number >= len(_REAL))) % len(_REAL)]
                static = str(TensorType(shape, type.element))
                drawn = tensors.sample(static, self._seed + position, how._replace(number=number))
                inputs.append(given.sample if given and given.is_fixed else drawn)
            yield inputs
            spent += sum(each.size for each in inputs)
            if spent > _MOST_ELEMENTS and number > 5:
                return

    def _near_constants(self) -> Iterator[Sample]:
        numbers: list[float] = []
        for step in self._constants:
            try:
                (value,) = step([])
            except ValueError:
                continue
            numbers += value.flat[:1].tolist() if value.dtype.kind in "iuf" else []
        near = [n + d for n in dict.fromkeys(numbers) if math.isfinite(n) for d in (0, 0, -1, 1)]
        yield from [Sample("among", 0, (*near, *[-n for n in near[::4]]))] * 2 if near else ()

    def _lines(self, inputs: list[Array]) -> tuple[str, ...]:
        pairs = zip(self.arguments, inputs, strict=True)
        return tuple([f"{each.name} = {tensors.show(x, each.type)}" for each, x in pairs])


def _widened(block: Block) -> Block:
    """The same ops on `f64`. A constant keeps its value."""
    values: dict[Value, Value] = {}

    def wide(value: Value) -> Value:
        return values.setdefault(value, Value(re.sub(r"b?f(16|32)>$", "f64>", value.type)))

    def copy(op: Operation) -> Operation:
        return op.replace(operands=[*map(wide, op.operands)], results=[*map(wide, op.results)])

    return Block([*map(wide, block.arguments)], [*map(copy, block.operations)])
