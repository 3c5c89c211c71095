"""From a gap in a proof to two programs and an input, on which the interpreter runs them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import numpy as np

from eqsat.ir import core
from eqsat.ir.types import TensorType, as_tuple, element_type, function_type
from eqsat.ops.attributes import without_defaults, write_attribute
from eqsat.ops.inference import result_type
from eqsat.ops.table import CONSTANT, OpTable
from eqsat.proof.instance import Instance
from eqsat.proof.values import Application, Free, Value
from eqsat.proof.verdicts import Refutation
from eqsat.semantics import tensors
from eqsat.semantics.concrete import Function
from eqsat.semantics.results import NoKernel
from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import FLOATS, NUMBERS, in_order
from eqsat.semantics.symbolic.elements import READ
from eqsat.semantics.symbolic.equality import Gap
from eqsat.semantics.symbolic.formulas import Bool, Formula, Int
from eqsat.semantics.tensors import Array, Sample
from eqsat.syntax import print_module

_PROGRAMS = 4
"""The last has an empty tensor, where a reduction or a product has no terms."""
_STYLES = ["positive", "small", "finite", "finite", "sweep", "edges", "edges", "any", "any"]
_MODEST = (1, 2, 3, -1, -2, 0.5, 0)
"""Inputs on which floats are close to reals."""
_LARGEST = 1 << 20
_STEPS = ("strides", "dilations")
_ALPHAS = [0.5, 2.0, -1.0]


class _Unfit(Exception):
    """The rule would not fire on this program, or it is too large to run."""


class Search:
    def __init__(
        self, instance: Instance, claim: tuple[Value, Value], gap: Gap, ops: OpTable
    ) -> None:
        self._instance, self._case, self._claim = instance, instance.case, claim
        self._gap, self._ops = gap, ops
        self._random = Random(len(gap.assumptions))
        self._types: dict[str, str] = {}
        matched = [
            x for x in instance.values if x.op and not x.is_new and claim[0] not in _below(x)
        ]
        used = _below(claim[0]).union(*[_below(x) - {x} for x in matched])
        self._others = [x for x in matched if x not in used]
        """Matched ops that both programs keep."""
        self.lacks_kernel = False

    def refutation(self) -> Refutation | None:
        case, fits = self._case, [each.tensor.fits for each in self._others]
        for attempt in range(_PROGRAMS):
            with case.given(*self._gap.assumptions, *fits):
                if not self._narrow(attempt):
                    continue
                try:
                    if found := self._try():
                        return found
                except _Unfit:
                    continue
                except NoKernel:
                    self.lacks_kernel = True
                    return None
        return None

    # A model that is small, and has few coincidences

    def _prefer(self, *wishes: Bool) -> None:
        """Takes the first that is possible."""
        self._case.solver.spend()
        for wish in wishes:
            if self._case.check(wish) == "sat":
                self._case.assume(wish)
                return

    def _narrow(self, attempt: int) -> bool:
        case, random, values = self._case, self._random, self._instance.values
        # With strides of 1, the sizes of a convolution are linear, which z3 is far quicker at.
        rests = [x.op.attributes.rest for x in values if x.op and x.op.attributes.rest]
        steps = [x.values[key][1] for x in rests for key in _STEPS if key in x.values]
        if attempt == 0 and steps:
            case.assume(f.every(*[f.equal(step, 1) for each in steps for step in each]))
        self._prefer(f.every(*self._instance.wishes))
        numbers = [Formula(name) for name, sort in case.symbols.items() if sort == "Int"]
        self._prefer(
            *[f.every(*[f.within([x + n], [2 * n]) for x in numbers]) for n in (9, 99, 9999)]
        )
        data = [x for x in values if x.op is None and not x.is_index and x.tensor.shape]
        for x in data[:1] if attempt == _PROGRAMS - 1 else ():
            # A new op is inferred on an empty tensor only if its type has a `?` there.
            is_empty = f.equal(x.tensor.shape[-1], 0)
            is_open = f.equal(x.type.sizes[-1], -1) if any(y.is_inferred for y in values) else True
            self._prefer(f.every(is_empty, is_open))
        self._prefer(
            f.every(*[x.type.is_static for x in values]),
            f.every(*[x.type.is_ranked for x in values]),
        )
        if case.check() != "sat":
            return False
        sizes = [size for x in values for size in x.tensor.shape if not x.is_index]
        self._prefer(f.every(*[size > 0 for size in sizes]))
        for size in dict.fromkeys(sizes):
            order = [2, 3, 1] if attempt == 0 else [*random.sample([2, 3, 4, 5], 2), 1]
            self._prefer(*[f.equal(size, n) for n in order])
        for value in values:
            for declared, size in zip(value.type.sizes, value.tensor.shape, strict=False):
                self._prefer(f.equal(declared, size))
        if case.check() != "sat":
            return False
        for value in values:
            if value.is_index and value.op is None:
                for index in np.ndindex(*self._shape(value)):
                    number = value.tensor.number(case, index)
                    near = f.within([number + 9], [18])
                    self._prefer(
                        f.equal(number, random.randrange(3)), f.within([number], [5]), near
                    )
        for name, sort in case.symbols.items() if attempt else ():
            self._prefer(
                f.equal(
                    Formula(name),
                    random.randrange(1, 3) if sort == "Int" else random.random() < 0.5,
                )
            )
        # z3 tries f16 first because that is quick, but people think in f32.
        found = self._gap.answer.types if self._gap.answer and attempt < 2 else {}
        self._types = {x: type for x, type in found.items() if attempt or type != "f16"}
        self._turn = attempt
        return case.solver.run("(check-sat)") == "sat"

    def _number(self, value: Int) -> int:
        if not isinstance(value, Formula):
            return value
        text = self._case.solver.run(f"(eval {value.text} :completion true)")
        if not re.fullmatch(r"true|false|\d+|\(- \d+\)", text):
            raise _Unfit
        return text == "true" if text.isalpha() else int(re.sub(r"[() ]", "", text))

    def _shape(self, value: Value) -> list[int]:
        if self._case.solver.run("(check-sat)") != "sat":
            raise _Unfit
        shape = [self._number(size) for size in value.tensor.shape]
        for size, number in zip(value.tensor.shape, shape, strict=True):
            self._case.assume(f.equal(size, number))
        return shape

    def _element(self, element: str) -> str:
        options = in_order(self._case.domain(element))
        usual = "f32" if "f32" in options and self._turn != 1 else options[0]
        return self._types.setdefault(self._case.root(element), usual)

    # The programs

    def _try(self) -> Refutation | None:
        values = [x for x in self._instance.values if x in _below(*self._claim, *self._others)]
        arrays = {x: self._array(x) for x in self._instance.values if x.op is None}
        made: dict[Value, core.Value] = {}
        ops: dict[Value, core.Operation] = {}
        for value in self._instance.values:
            if value.op is not None:
                known = [ops[x] for x in ops if x.op and x.op.whole == value.op.whole]
                ops[value] = known[0] if known else self._operation(value, value.op, made, arrays)
                made[value] = ops[value].results[self._number(value.op.position or 0)]
                continue
            made[value] = core.Value(self._type(value))
            if value.is_constant:
                text = value.text or _dense(arrays[value], made[value].type)
                ops[value] = core.Operation(CONSTANT, [], [made[value]], {"value": text})
        if any(x.is_inferred for x in values) and len({made[x].type for x in self._claim}) > 1:
            raise _Unfit
        inputs = [x for x in values if x not in ops]
        blocks = [
            core.Block(
                [made[x] for x in inputs],
                [
                    *dict.fromkeys(ops[x] for x in ops if x in _below(side, *self._others)),
                    core.Operation("func.return", [made[x] for x in (side, *self._others)]),
                ],
            )
            for side in self._claim
        ]
        functions = [Function(block, self._ops) for block in blocks]
        for given in self._inputs(inputs, arrays):
            outcomes = [_outcome(each, given) for each in functions]
            if difference := self._difference(outcomes, made[self._claim[0]].type):
                before, after = map(_program, blocks)
                types = [made[x].type for x in inputs]
                lines = [
                    f"%arg{n} = {tensors.show(*x)}"
                    for n, x in enumerate(zip(given, types, strict=True))
                ]
                shown = ", ".join(lines)
                return Refutation(
                    before,
                    after,
                    tuple(given),
                    f"on {shown}: {difference}" if shown else difference,
                    frozenset([element_type(made[x].type) for x in values if not x.is_index]),
                    any(re.search(r"[?*]", made[x].type) for x in values if not x.is_new),
                    any(isinstance(each, str) for each in outcomes),
                )
        return None

    def _type(self, value: Value) -> str:
        sizes = [self._number(size) for size in value.type.sizes]
        shape = tuple([None if size == -1 else size for size in sizes])
        is_ranked = self._number(value.type.is_ranked)
        return str(TensorType(shape if is_ranked else None, self._element(value.type.element)))

    def _array(self, value: Value) -> Array:
        shape, element = (
            [self._number(n) for n in value.tensor.shape],
            self._element(value.type.element),
        )
        if math.prod(shape) > _LARGEST or min(shape, default=0) < 0:
            raise _Unfit
        if value.text:
            return tensors.constant(value.text, "")
        if value.fill is not None and not isinstance(value.fill, Free):
            fill = self._number(value.fill) if isinstance(value.fill, Formula) else value.fill
            return tensors.convert(np.full(shape, fill), element)
        if value.is_index:
            items = [self._number(value.tensor.number(self._case, i)) for i in np.ndindex(*shape)]
            array = tensors.convert(
                np.reshape([max(min(x, 1 << 62), -1 << 62) for x in items], shape), element
            )
            if array.ravel().tolist() != items:
                raise _Unfit
            return array
        key = value.fill or value.name
        reads = [(x, number) for x, number in self._gap.reads if x.label == key]
        if element not in NUMBERS or not (reads or value.fill):
            return self._sample(value, shape, self._styles()[0], 0)
        with np.errstate(all="ignore"):
            array = np.array(
                np.broadcast_to(tensors.convert(reads[0][1] if reads else 2, element), shape)
            )
            for each, number in reads[1:]:
                index = tuple(map(self._number, each.halves[0] if each.op == READ else ()))
                if len(index) == len(shape) and all(
                    0 <= i < n for i, n in zip(index, shape, strict=True)
                ):
                    array[index] = tensors.convert(number, element)
        return array

    def _styles(self) -> Sequence[str]:
        return ["positive", "among", "among", "among"] if self._case.reals else _STYLES

    def _sample(self, value: Value, shape: Sequence[int], style: str, number: int) -> Array:
        type = str(TensorType(tuple(shape), self._element(value.type.element)))
        how = Sample(style, number + 16 * self._turn, _MODEST if style == "among" else ())
        with np.errstate(all="ignore"):
            return tensors.sample(type, self._instance.values.index(value), how)

    def _inputs(self, inputs: Sequence[Value], arrays: dict[Value, Array]) -> Iterator[list[Array]]:
        """Plain numbers, which are easier to read, then z3's, and then awkward ones."""
        for number, style in enumerate(self._styles()):
            yield [
                arrays[x] if x.is_index else self._sample(x, arrays[x].shape, style, number)
                for x in inputs
            ]
            if number == 1:
                yield [arrays[x] for x in inputs]

    def _attribute(self, type: str, value: Any) -> str:
        if isinstance(value, Free):
            if type != "float":
                raise _Unfit
            value = _ALPHAS[(self._turn + self._case.name(value)) % len(_ALPHAS)]
        elif isinstance(value, tuple | Formula):
            value = [*map(self._number, value)] if isinstance(value, tuple) else self._number(value)
        return write_attribute(type, value)

    def _operation(
        self,
        value: Value,
        op: Application,
        made: dict[Value, core.Value],
        arrays: dict[Value, Array],
    ) -> core.Operation:
        typed = {**(op.attributes.rest.values if op.attributes.rest else {}), **op.attributes.named}
        attributes = without_defaults(op.name, {k: self._attribute(*x) for k, x in typed.items()})
        operands, element = [made[x] for x in op.operands], self._element(value.type.element)
        count = None if op.position is None else self._number(op.results)
        if (count or 0) > 64:
            raise _Unfit
        types = [str(TensorType(None, element))] * (count or 1)
        if value.is_inferred:
            pairs = enumerate(op.operands)
            constants = {
                n: arrays[x].ravel().tolist() for n, x in pairs if x.is_constant and x.is_index
            }
            given = [x.type for x in operands]
            found = result_type(
                self._ops[op.name], attributes, given, constants, element, count, op.operands
            )
            if found is None:
                raise _Unfit
            types = as_tuple(found) or [found]
        else:
            for each in self._instance.values:
                if each.op and each.op.whole == op.whole:
                    types[self._number(each.op.position or 0)] = self._type(each)
        return core.Operation(op.name, operands, [*map(core.Value, types)], attributes)

    def _difference(self, outcomes: Sequence[Array | str], type: str) -> str:
        before, after = outcomes
        if isinstance(before, str) or isinstance(after, str):
            is_trusted = not self._case.unknown or not isinstance(before, str)
            if isinstance(before, str) == isinstance(after, str) or not is_trusted:
                return ""
            was, now = (
                x if isinstance(x, str) else f"it gives {tensors.show(x, type)}"
                for x in (before, after)
            )
            return f"before, {was}; after, {now}"
        if (before.shape, before.dtype) != (after.shape, after.dtype):
            was, now = (f"{each.dtype}{list(each.shape)}" for each in (before, after))
            return f"the result was of type {was} and is now {now}"
        differs = tensors.bits_of(before) != tensors.bits_of(after)
        if self._case.reals and element_type(type) in FLOATS:
            with np.errstate(all="ignore"):
                is_near = np.isclose(before, after, rtol=0.05, atol=0.05)
                differs = np.isfinite(before) & ~is_near
        if not differs.any():
            return ""
        place = tuple(map(int, np.unravel_index(np.argmax(differs), before.shape)))
        was, now = (tensors.show(np.asarray(each[place]), type) for each in (before, after))
        return f"{f'element {list(place)}' if place else 'the result'} was {was} and is now {now}"


def _below(*values: Value) -> set[Value]:
    found = list(values)
    for value in found:
        found += [x for x in (value.op.operands if value.op else ()) if x not in found]
    return set(found)


def _program(body: core.Block) -> str:
    given, returned = (
        [x.type for x in xs] for xs in (body.arguments, body.operations[-1].operands)
    )
    attributes = {"function_type": function_type(given, returned), "sym_name": '"main"'}
    main = core.Operation("func.func", attributes=attributes, regions=[core.Region([body])])
    whole = core.Operation("builtin.module", regions=[core.Region([core.Block((), [main])])])
    return print_module(core.Module(whole))


def _outcome(function: Function, inputs: Sequence[Array]) -> Array | str:
    try:
        return function(inputs)[0]
    except ValueError as error:
        return str(error)


def _dense(array: Array, type: str) -> str:
    element = element_type(type)
    if element not in NUMBERS:
        raise _Unfit

    def spelled(part: Array) -> str:
        if part.ndim:
            return f"[{', '.join(map(spelled, part))}]"
        if element not in FLOATS:
            return str(part).lower()
        bits = int(tensors.bits_of(np.asarray(part))) >> 16 * (element == "bf16")
        return f"{part:.16e}" if np.isfinite(part) else f"0x{bits:X}"

    is_uniform = array.size and len(np.unique(tensors.bits_of(np.ascontiguousarray(array)))) == 1
    return (
        f"dense<{spelled(array.flat[0] if is_uniform else array) if array.size else ''}> : {type}"
    )
