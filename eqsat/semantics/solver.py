"""Asking z3 for an input that takes a path or tells two terms apart.

A tensor is one scalar here. That is exact for ops that work element by element, so with every
other op left free, "no input" is a fact. To find an input, each tensor is taken to hold one value
throughout, which gives reductions and slices a meaning too. The caller runs what is found.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import z3

from eqsat.semantics import tensors
from eqsat.semantics.plans import Plan
from eqsat.semantics.tensors import Array
from eqsat.semantics.terms import CHOICE, FAILS, Term

_MOST_WORK = 4_000_000
"""z3's `rlimit`, which counts steps and so gives the same answer on every machine."""
_MOST_TERMS = 2000
_FLOATS = {"f16": (5, 11), "bf16": (8, 8), "f32": (8, 24), "f64": (11, 53)}

_Table = dict[str, Callable[..., Any]]


def _arithmetic(on_floats: Callable[..., Any], on_bits: Callable[..., Any]) -> Callable[..., Any]:
    """z3's operators on floats mix in terms of its main context, which corrupts memory."""
    return lambda x, y: on_floats(z3.RNE(x.ctx), x, y, x.ctx) if z3.is_fp(x) else on_bits(x, y)


_add = _arithmetic(z3.fpAdd, operator.add)
_subtract = _arithmetic(z3.fpSub, operator.sub)
_multiply = _arithmetic(z3.fpMul, operator.mul)
_divide = _arithmetic(z3.fpDiv, operator.truediv)

_ANY_TYPE: _Table = {
    "Add": _add,
    "AddV2": _add,
    "LogicalAnd": z3.And,
    "LogicalNot": z3.Not,
    "LogicalOr": z3.Or,
    "Mul": _multiply,
    "Neg": lambda x: z3.fpNeg(x, x.ctx) if z3.is_fp(x) else -x,
    "SelectV2": z3.If,
    "Square": lambda x: _multiply(x, x),
    "SquaredDifference": lambda x, y: _multiply(_subtract(x, y), _subtract(x, y)),
    "Sub": _subtract,
    CHOICE: z3.If,
}
_ON_FLOATS: _Table = {
    "Abs": lambda x: z3.fpAbs(x, x.ctx),
    "Div": _divide,
    "IsFinite": lambda x: z3.Not(z3.Or(z3.fpIsNaN(x, x.ctx), z3.fpIsInf(x, x.ctx))),
    "IsInf": lambda x: z3.fpIsInf(x, x.ctx),
    "IsNan": lambda x: z3.fpIsNaN(x, x.ctx),
    "RealDiv": _divide,
    "Sqrt": lambda x: z3.fpSqrt(z3.RNE(x.ctx), x, x.ctx),
}
_ON_SIGNED: _Table = {
    "Abs": lambda x: z3.If(x < 0, -x, x),
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Div": operator.truediv,
    "FloorDiv": lambda x, y: z3.If(z3.SRem(x, y) == x % y, x / y, x / y - 1),
    "FloorMod": operator.mod,
    "Mod": z3.SRem,
}
_ORDERS: _Table = {
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Maximum": lambda x, y: z3.If(z3.Or(_is_above(x, y), _is_nan(x)), x, y),
    "Minimum": lambda x, y: z3.If(z3.Or(_is_above(y, x), _is_nan(x)), x, y),
    "Relu": lambda x: z3.If(z3.Or(x > 0, _is_nan(x)), x, x.sort().cast(0)),
}
_KEEP_A_UNIFORM_VALUE = """
    All Any BroadcastTo ConcatV2 EnsureShape ExpandDims Gather GatherV2 Max Mean Min Pack Reshape
    ReverseV2 Slice Squeeze StridedSlice Tile Transpose Unpack
"""


def solve(
    plan: Plan, outcomes: Mapping[Term, int], differ: tuple[Term, Term] | None
) -> dict[Term, object] | Literal["impossible"] | None:
    """A value for each leaf of a prepared plan. `None` if the solver cannot tell."""
    if len(plan.inner) > _MOST_TERMS:
        return None
    has_floats = any(_element(leaf) in _FLOATS for leaf in plan.leaves)
    # Floats of few digits are much quicker to search, so they come first.
    for uniform, coarse in [(True, True)] * has_floats + [(False, False), (True, False)]:
        encoding = _Encoding(plan, uniform, coarse)
        at = encoding.formulas
        goals = [at[term] == encoding.literal(term, value) for term, value in outcomes.items()]
        if differ and at[differ[0]].sort() == at[differ[1]].sort():
            goals.append(z3.Not(at[differ[0]] == at[differ[1]]))
        answer, solver = encoding.check(*goals)
        if answer == z3.unsat and not uniform:
            return "impossible"
        if answer == z3.sat and (not encoding.is_loose or (uniform and not coarse)):
            return {leaf: _number(solver.model(), at[leaf], leaf) for leaf in plan.leaves}
        if not (uniform or encoding.is_loose):
            break
    return None


class _Encoding:
    def __init__(self, plan: Plan, uniform: bool, coarse: bool) -> None:
        self._context = z3.Context()
        self._uniform = uniform
        self._coarse = coarse
        self._constants = plan.constants
        self.is_loose = False
        """Some op was left free."""
        self.formulas: dict[Term, Any] = {}
        for leaf in plan.leaves:
            pinned = plan.pins.get(leaf)
            self.formulas[leaf] = self._free(leaf) if pinned is None else self.literal(leaf, pinned)
        for term, kernel, arguments in plan.inner:
            formula = None
            if (value := plan.constants.get(term)) is not None:
                if value.size and (uniform or _is_uniform(value)):
                    formula = self.literal(term, value.flat[0])
            elif kernel:
                try:
                    formula = self._apply(term, arguments)
                except (z3.Z3Exception, TypeError):
                    formula = None  # The op's types or its count of operands are wrong.
            if formula is None or formula.sort() != self._sort(term):
                self.is_loose, formula = True, self._free(term)
            self.formulas[term] = formula

    def check(self, *goals: Any) -> tuple[Any, Any]:
        solver = z3.SolverFor("QF_FPBV", ctx=self._context)
        solver.set(rlimit=_MOST_WORK)
        solver.add(*goals)
        return solver.check(), solver

    def _sort(self, term: Term) -> Any:
        element = _element(term)
        if element in _FLOATS:
            return z3.FPSort(*_FLOATS[element], self._context)
        if element == "i1":
            return z3.BoolSort(self._context)
        return z3.BitVecSort(8 * tensors.dtype_of(element).itemsize, self._context)

    def _free(self, term: Term) -> Any:
        name, sort, context = f"t{term.number}", self._sort(term), self._context
        if self._coarse and z3.is_fp_sort(sort):
            number = z3.Const(name, z3.FPSort(5, 4, context))
            return z3.fpFPToFP(z3.RNE(context), number, sort, context)
        return z3.Const(name, sort)

    def literal(self, term: Term, value: Any) -> Any:
        sort = self._sort(term)
        if z3.is_fp_sort(sort):
            bits = z3.BitVecVal(int(np.float64(value).view(np.uint64)), 64, self._context)
            wide = z3.fpBVToFP(bits, z3.Float64(self._context), self._context)
            return z3.simplify(z3.fpFPToFP(z3.RNE(self._context), wide, sort, self._context))
        return sort.cast(bool(value) if _element(term) == "i1" else int(value))

    def _apply(self, term: Term, arguments: list[Term]) -> Any:
        name = term.head.name.removeprefix("tf.")
        operands = [self.formulas[each] for each in arguments]
        if not operands:
            return None
        x, is_signed = operands[0], _is_signed(arguments[0])
        if name in ("Equal", "NotEqual"):
            equal = z3.fpEQ(*operands, x.ctx) if z3.is_fp(x) else operator.eq(*operands)
            return equal if name == "Equal" else z3.Not(equal)
        if name == "Cast":
            return self._cast(x, is_signed, term)
        if name == FAILS:
            return self._fails(term, arguments)
        if name == "Select" and (self._uniform or _count(arguments[0]) == 1):
            name = "SelectV2"
        typed = _ON_FLOATS | _ORDERS if z3.is_fp(x) else _ON_SIGNED | _ORDERS if is_signed else {}
        if function := _ANY_TYPE.get(name) or typed.get(name):
            return function(*operands)
        if not self._uniform:
            return None
        if name == "Sum":
            count = (_count(arguments[0]) or 3) // (_count(term) or 1)
            return _multiply(x, self.literal(term, count))
        if name == "AddN":
            return functools.reduce(_add, operands)
        return x if name in _KEEP_A_UNIFORM_VALUE.split() else None

    def _cast(self, x: Any, is_signed: bool, term: Term) -> Any:
        sort, context = self._sort(term), self._context
        if z3.is_bool(x):
            return z3.If(x, self.literal(term, 1), self.literal(term, 0))
        if _element(term) == "i1":
            return z3.Not(z3.fpIsZero(x, context)) if z3.is_fp(x) else x != 0
        if z3.is_fp_sort(sort):
            to_float = z3.fpSignedToFP if is_signed else z3.fpUnsignedToFP
            return (z3.fpFPToFP if z3.is_fp(x) else to_float)(z3.RNE(context), x, sort, context)
        if z3.is_fp(x):
            return z3.fpToSBV(z3.RTZ(context), x, sort, context) if self._uniform else None
        return z3.Extract(sort.size() - 1, 0, (z3.SignExt if is_signed else z3.ZeroExt)(64, x))

    def _fails(self, term: Term, arguments: list[Term]) -> Any:
        name = term.head.text("op")
        tested = arguments[1 if "Gather" in name else -1]
        x = self.formulas[tested]
        if "Gather" in name:
            axis = self._constants.get(arguments[2]) if arguments[2:] else np.zeros((), int)
            shape = tensors.tensor_type(arguments[0].head.type).static_shape
            if axis is None or shape is None or not -len(shape) <= axis.item() < len(shape):
                return None
            bad = z3.Or(x < 0, z3.SignExt(64, x) >= shape[axis.item()])
        elif "Slice" in name or (len(arguments) > 1 and not self._uniform):
            return None
        else:
            bad = x < 0 if name == "tf.Pow" else x == 0
        if self._uniform or _count(tested) == 1:
            return bad
        return z3.BoolVal(False, self._context) if self.check(bad)[0] == z3.unsat else None


def _is_above(x: Any, y: Any) -> Any:
    """0.0 is above -0.0."""
    if not z3.is_fp(x):
        return x > y
    return z3.Or(x > y, z3.And(z3.fpIsPositive(x, x.ctx), z3.fpIsNegative(y, x.ctx)))


def _is_nan(x: Any) -> Any:
    return z3.fpIsNaN(x, x.ctx) if z3.is_fp(x) else z3.BoolVal(False, x.ctx)


def _element(term: Term) -> str:
    return tensors.tensor_type(term.head.type).element


def _count(term: Term) -> int | None:
    return tensors.tensor_type(term.head.type).element_count


def _is_signed(term: Term) -> bool:
    return tensors.dtype_of(_element(term)).kind == "i"


def _is_uniform(array: Array) -> bool:
    bits = tensors.bits_of(array)
    return bool((bits == bits.flat[0]).all())


def _number(model: Any, formula: Any, leaf: Term) -> object:
    value, context = model.eval(formula, model_completion=True), formula.ctx
    if z3.is_bool(value):
        return z3.is_true(value)
    if not z3.is_fp(value):
        return value.as_signed_long() if _is_signed(leaf) else np.uint64(value.as_long())
    if value.isNaN():
        return np.nan
    wide = z3.fpFPToFP(z3.RNE(context), value, z3.Float64(context), context)
    return np.uint64(z3.simplify(z3.fpToIEEEBV(wide, context)).as_long()).view(np.float64)
