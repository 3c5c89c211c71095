"""The encoding of any op: those that work element by element, and those that have none."""

from __future__ import annotations

import functools
import inspect
from dataclasses import replace

from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import FLOATS, NUMBERS, RUN
from eqsat.semantics.symbolic.elements import Risk, Scalar, Tensor, apply, literal, unknown
from eqsat.semantics.symbolic.layout import LAYOUT
from eqsat.semantics.symbolic.operation import Encoding, Op, broadcast, mapped, moved
from eqsat.semantics.symbolic.scalars import KNOWN
from eqsat.semantics.symbolic.sums import SUMS, AcrossChannels

_SYNONYMS = {"Add": "AddV2", "Inv": "Reciprocal", "Rint": "Round", "TruncateMod": "Mod"}
_REQUESTING = ("tf.BroadcastTo", "tf.Fill", "tf.Reshape", "tf.Tile")
"""An operand of these asks for a shape, so a size in the result's type says what it asks for."""


def _elementwise(op: Op, *operands: Tensor) -> Tensor:
    name = op.name.removeprefix("tf.")
    name, shape = _SYNONYMS.get(name, name), op.broadcast(*[x.shape for x in operands])
    element = op.arithmetic(*operands)
    truth = op.case.element(["i1"])
    result = truth if op.info.signature.endswith("b") else element
    if test := {"divisor": "IsZeroDivisor", "exponent": "IsNegativeExponent"}.get(op.info.fails):
        bad = mapped(operands[-1:], shape, truth, lambda y: Scalar(test, truth, (y,)))
        op.risks.append(Risk(shape, bad.at))
    return mapped(operands, shape, result, lambda *xs: Scalar(name, result, xs))


def _comparison(op: Op, x: Tensor, y: Tensor) -> Tensor:
    """It may be told to give a scalar, and not to fail, if the shapes do not fit."""
    if not op.flag("incompatible_shape_error"):
        op.case.is_pointwise = False
        if not op.case.decide(broadcast(x.shape, y.shape)[1]):
            op.arithmetic(x, y)
            truth = op.case.element(["i1"])
            return Tensor([], truth, lambda _: literal(int(op.name == "tf.NotEqual"), truth))
    return _elementwise(op, x, y)


def _cast(op: Op, x: Tensor) -> Tensor:
    op.case.restrict(x.element, NUMBERS)
    op.case.restrict(op.element, NUMBERS)
    cast = Scalar("Cast", op.element, label=op.attributes["Truncate"])
    return mapped([x], x.shape, op.element, lambda each: cast._replace(operands=(each,)))


def _select(op: Op, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    op.case.restrict(condition.element, frozenset(["i1"]))
    if op.name == "tf.Select":
        op.case.require(x.rank == y.rank and condition.rank in (0, min(x.rank, 1), x.rank))
        rank = condition.rank
        op.check(f.all_equal(x.shape, y.shape), f.all_equal(condition.shape, x.shape[:rank]))
        condition = moved(condition, x.shape, lambda index: index[:rank])
    shape = op.broadcast(condition.shape, x.shape, y.shape)
    return mapped([condition, x, y], shape, op.alike(x, y), lambda *xs: Scalar("If", x.element, xs))


def _clip(op: Op, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    op.case.require({low.rank, high.rank} <= {0, x.rank})
    op.check(*[f.all_equal(each.shape, x.shape) for each in (low, high) if each.rank])
    element = op.arithmetic(x, low, high)
    return mapped(
        op.operands, x.shape, element, lambda x, a, b: apply("Maximum", apply("Minimum", x, b), a)
    )


def _add_all(op: Op, first: Tensor, *others: Tensor) -> Tensor:
    op.case.require(all(each.rank == first.rank for each in others))
    op.check(*[f.all_equal(each.shape, first.shape) for each in others])
    add = functools.partial(apply, "AddV2")
    element = op.arithmetic(*op.operands)
    return mapped(op.operands, first.shape, element, lambda *xs: functools.reduce(add, xs))


def _bias_add(op: Op, x: Tensor, bias: Tensor) -> Tensor:
    op.case.require(x.rank > 1 and bias.rank == 1)
    axis = -1 if op.attributes.option("data_format", ["NHWC", "NCHW"]) == "NHWC" else 1
    op.check(f.equal(x.shape[axis], bias.shape[0]))
    element = op.arithmetic(x, bias)
    return Tensor(x.shape, element, lambda i: apply("AddV2", x.at(i), bias.at([i[axis]])))


def _leaky_relu(op: Op, x: Tensor) -> Tensor:
    alpha = op.attributes["alpha"]
    element = op.arithmetic(x, otherwise=FLOATS)
    is_known = isinstance(alpha, float)
    slope = literal(alpha, element) if is_known else unknown(alpha, [], element).at([])
    return mapped([x], x.shape, element, lambda each: apply("LeakyRelu", each, slope))


def _filled(op: Op, x: Tensor) -> Tensor:
    op.case.restrict(x.element, NUMBERS)
    return Tensor(x.shape, x.element, lambda _: literal(int(op.name == "tf.OnesLike"), x.element))


_POINTWISE: dict[str, Encoding] = {
    **{f"tf.{name}": _elementwise for name in (*KNOWN, *_SYNONYMS)},
    **dict.fromkeys(["tf.Equal", "tf.NotEqual"], _comparison),
    **dict.fromkeys(["tf.OnesLike", "tf.ZerosLike"], _filled),
    **dict.fromkeys(["tf.Identity", "tf.Snapshot", "tf.StopGradient"], lambda op, x: replace(x)),
    "tf.AddN": _add_all,
    "tf.Cast": _cast,
    "tf.LeakyRelu": _leaky_relu,
    "tf.SelectV2": _select,
}
"""A counterexample to a law of these alone has one of rank 0 or 1 in it: a single axis."""

ENCODINGS: dict[str, Encoding] = {
    **LAYOUT,
    **SUMS,
    **_POINTWISE,
    "tf.BiasAdd": _bias_add,
    "tf.ClipByValue": _clip,
    "tf.Select": _select,
}


def _any_elementwise(op: Op, *operands: Tensor) -> Tensor:
    shape, label = op.broadcast(*[x.shape for x in operands]), op.attributes.key
    given, _, result = op.info.signature.partition(">")
    if given and set(given) == {"T"} and op.info.host_types <= NUMBERS:
        op.arithmetic(*operands)
    element = operands[0].element if result == "T" else op.element

    if op.info.fails != "never":
        truth, test = op.case.element(["i1"]), ("fails", label)
        bad = mapped(operands, shape, truth, lambda *xs: Scalar(op.name, truth, xs, label=test))
        op.risks.append(Risk(shape, bad.at))
    return mapped(operands, shape, element, lambda *xs: Scalar(op.name, element, xs, label=label))


def _any_op(op: Op, *operands: Tensor) -> Tensor:
    """A function of whole tensors, of which nothing is known."""
    case, key = op.case, op.key
    case.unknown[op.name] = None
    rank = case.choose(key, range(case.most_rank + 1))
    shape = [case.symbol((key, axis), when=RUN) for axis in range(rank)]
    case.assume(f.every(*[size >= 0 for size in shape]))
    op.check(case.symbol(key, sort="Bool", when=RUN))
    return unknown(key, shape, op.element)


def _takes(encoding: Encoding, op: Op) -> bool:
    """Whether the op has as many operands as its name asks for."""
    letters = op.info.signature.partition(">")[0]
    if letters and "*" not in letters:
        return len(letters) == len(op.operands)
    try:
        return bool(inspect.signature(encoding).bind(op, *op.operands))
    except TypeError:
        return False


def encode(op: Op) -> Tensor:
    """The op's result. Its `fits` and `risks` include those of the operands."""
    encoding = ENCODINGS.get(op.name)
    if encoding is None:
        is_broadcast = op.info.is_elementwise and op.info.shape in ("", "broadcast")
        encoding = _any_elementwise if is_broadcast and op.operands else _any_op
    op.case.require(_takes(encoding, op))
    op.case.is_pointwise &= op.name in _POINTWISE or encoding is _any_elementwise
    try:
        found = encoding(op, *op.operands)
    except AcrossChannels:
        found = _any_op(op)
    risks = [*[risk for x in op.operands for risk in x.risks], *op.risks]
    fits = f.every(*[x.fits for x in op.operands], *op.checks)
    key = found.key or (op.key, op.case.root(found.element))
    return replace(found, fits=fits, risks=tuple(dict.fromkeys(risks)), key=key)


def asks_for_shape(name: str) -> bool:
    return name in _REQUESTING
