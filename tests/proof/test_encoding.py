"""The encoding of each op for z3, against the interpreter's kernel."""

import functools
import itertools
import math
from random import Random

import numpy as np
import pytest

from eqsat.ops.attributes import attribute_type, write_attribute
from eqsat.ops.table import built_in
from eqsat.proof.values import Attributes
from eqsat.semantics import kernels, tensors
from eqsat.semantics.symbolic import elements as e
from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic import scalars
from eqsat.semantics.symbolic.cases import FLOATS, Case, Invalid, Scope, Solver
from eqsat.semantics.symbolic.operation import Op
from eqsat.semantics.symbolic.ops import ENCODINGS, encode
from eqsat.semantics.terms import head

SOLVER, ON_SCALARS = Solver(), Solver()


def interpreted(name, element, arrays, types, attributes=None, position=0):
    """None if the op fails."""
    op = head(name, f"tensor<*x{element}>", tuple((attributes or {}).items()), position)
    kernel = kernels.kernel_for(op, [f"tensor<*x{each}>" for each in types])
    try:
        with np.errstate(all="ignore"):
            result = kernels.run(kernel, op, arrays)
    except ValueError:
        return None
    return None if kernels.wraps_round(op, arrays) else result


# Single elements


def literal(value, type):
    return e.literal(float(value) if type in FLOATS else int(value), type)


def agree(pairs, types):
    """z3 proves each term equal to its value, or finds that possible if the op is left free."""
    claims = [e.Scalar(scalars.SAME, "i1", pair) for pair in pairs]
    whole = functools.reduce(functools.partial(e.apply, "LogicalAnd"), claims)
    types = {each: each for each in (*types, "i1")}
    answer = scalars.disprove(ON_SCALARS, whole, types, False)
    if answer is None or not answer.unknown:
        return answer is None
    return scalars.disprove(ON_SCALARS, e.apply("LogicalNot", whole), types, False) is not None


@pytest.mark.parametrize("name", sorted(scalars.KNOWN))
def test_an_op_on_single_elements(name):
    info, random, tried = built_in(f"tf.{name}"), Random(name), 0
    given, _, result = info.signature.partition(">")
    for type in info.host_types & {"i1", "i8", "i64", "ui8", "bf16", "f16", "f32", "f64"}:
        values = [*tensors.pool(type)[:20], *tensors.convert([0.5, 2.5, 6, 63], type)]
        rows = list(itertools.product(values, repeat=len(given)))
        pairs, out = [], "i1" if result == "b" else type
        corners = itertools.product(values[:3] + values[5:7], repeat=len(given))
        for row in [*corners, *random.sample(rows, 20)] if name != "LeakyRelu" else ():
            found = interpreted(f"tf.{name}", out, [*map(np.asarray, row)], [type] * len(row))
            operands = tuple(literal(each, type) for each in row)
            test = {"divisor": "IsZeroDivisor", "exponent": "IsNegativeExponent"}.get(info.fails)
            is_bad = e.Scalar(test, "i1", operands[-1:]) if test else literal(0, "i1")
            pairs.append((is_bad, literal(found is None, "i1")))
            if found is not None:
                pairs.append((e.Scalar(name, out, operands), literal(found, out)))
        for x in values if name == "LeakyRelu" else ():
            found = interpreted("tf.LeakyRelu", type, [np.asarray(x)], [type], {"alpha": "-0.5"})
            pairs.append(
                (e.apply(name, literal(x, type), literal(-0.5, type)), literal(found, type))
            )
        assert agree(pairs, [type]), type
        tried += 1
    assert tried


def test_casts():
    types = ["i1", "i8", "i32", "i64", "ui8", "ui32", "bf16", "f16", "f32", "f64"]
    for source, target in itertools.product(types, repeat=2):
        values = tensors.pool(source)[:24]
        found = interpreted("tf.Cast", target, [values], [source])
        terms = [e.Scalar("Cast", target, (literal(x, source),), label=False) for x in values]
        pairs = [(term, literal(x, target)) for term, x in zip(terms, found, strict=True)]
        assert agree(pairs, [source, target]), (source, target)


# Whole tensors


class Draw(Random):
    """Operands that often fit, and often do not."""

    def shape(self, rank=None):
        rank = self.randrange(4) if rank is None else rank
        return [self.choice([1, 1, 2, 2, 2, 3, 3, 4, 0]) for _ in range(rank)]

    def near(self, shape):
        return [size if self.random() < 0.85 else self.randrange(1, 4) for size in shape]

    def data(self, shape):
        return np.reshape([float(self.randrange(-4, 9)) for _ in range(math.prod(shape))], shape)

    def index(self, shape, low, high):
        items = [self.randint(low, high) for _ in range(math.prod(shape))]
        return np.reshape(np.array(items, np.int32), shape)

    def axis(self, rank):
        return self.index([], -rank - (self.random() < 0.2), max(rank - 1, 0))

    def window(self, name):
        layout = self.choice(["NHWC", "NCHW"])
        order = [0, 1, 2, 3] if layout == "NHWC" else [0, 3, 1, 2]

        def laid(items):
            return [items[at] for at in order]

        def each(most):
            return laid([1, self.randint(1, most), self.randint(1, most), 1])

        padding = self.choice(["VALID", "SAME", "EXPLICIT"][: 2 + (name != "tf.AvgPool")])
        named = {"data_format": layout, "padding": padding, "strides": each(2)}
        named |= {"ksize": each(3)} if "Pool" in name else {"dilations": each(2)}
        if padding == "EXPLICIT":
            pads = laid([[0, 0], *self.index([2, 2], 0, 2).tolist(), [0, 0]])
            named["explicit_paddings"] = [n for pair in pads for n in pair]
        depth = self.choice([1, 2, 2, 3])
        x = self.data(laid([1, self.randint(1, 4), self.randint(2, 3), depth]))
        sizes = [self.randint(1, 2), self.randint(1, 2), self.choice([depth, depth, 1, 2]), 2]
        return [x] if "Pool" in name else [x, self.data(sizes)], named

    def form(self, name):
        """Operands and attributes."""
        x = self.data(self.shape())
        rank, shape = x.ndim, list(x.shape)

        def like():
            return self.data(self.near(shape))

        def flags(*names):
            return {each: self.random() < 0.5 for each in names}

        def vector(items):
            return np.array(items, np.int32)

        axes = vector([self.axis(rank) for _ in range(self.randrange(rank + 1))])
        some = self.near(shape)[self.randrange(2) :]
        match name.removeprefix("tf."):
            case "BroadcastTo":
                return [self.data(some), vector(shape)], {}
            case "Concat":
                return [self.axis(rank), x, like(), like()], {}
            case "ConcatV2":
                return [x, like(), self.axis(rank)], {}
            case "ExpandDims":
                return [x, self.axis(rank + 1)], {}
            case "Fill":
                return [self.index([rank], -1, 3), self.data([])], {}
            case "Gather":
                return [x, self.index(self.shape(rank % 3), 0, 2)], {}
            case "GatherV2":
                return [x, self.index(self.shape(rank % 3), -(rank == 1), 1), self.axis(rank)], {}
            case "Pack":
                return [x, like()], {"axis": int(self.axis(rank + 1))}
            case "Pad" | "PadV2":
                pads = self.index([rank, 2], -(self.random() < 0.2), 1)
                return [x, pads, self.data([])][: 2 + (name == "tf.PadV2")], {}
            case "Reshape":
                sizes = [self.choice([n, n, -1]) for n in self.sample(self.near(shape), rank)]
                return [x, vector(sizes + [1] * self.randrange(2))], {}
            case "ReverseV2":
                return [x, axes], {}
            case "Slice":
                return [x, self.index([rank], 0, 1), self.index([rank], -1, 2)], {}
            case "Split":
                return [self.axis(rank), x], {"results": 2}
            case "SplitV":
                return [x, self.index([2], -1, 2), self.axis(rank)], {"results": 2}
            case "Squeeze":
                return [x], {"squeeze_dims": axes.tolist()[:1]}
            case "StridedSlice":
                count, x = self.randint(1, 2), self.data(self.shape(2))
                masks = {f"{each}_mask": self.randrange(4) for each in ("begin", "end")}
                steps = self.index([count], -2, 2)
                if self.random() < 0.3:
                    masks, steps[0] = {"shrink_axis_mask": 1}, 1
                return [x, self.index([count], -4, 4), self.index([count], -4, 4), steps], masks
            case "Tile":
                return [x, self.index([rank], -(self.random() < 0.2), 2)], {}
            case "Transpose":
                order = self.sample(range(rank), rank) if self.random() < 0.8 else [0] * rank
                return [x, vector([at - rank * (self.random() < 0.2) for at in order])], {}
            case "Unpack":
                x = self.data([2] * self.randint(1, 3))
                return [x], {"axis": int(self.axis(x.ndim)), "results": 2}
            case "Sum" | "Prod" | "Max" | "Min" | "Mean":
                return [x, axes], flags("keep_dims")
            case "All" | "Any":
                return [x > 0, axes], flags("keep_dims")
            case "MatMul":
                sides = [self.data(self.near([2, 2])) for _ in "ab"]
                return sides, flags("transpose_a", "transpose_b")
            case "BatchMatMul" | "BatchMatMulV2":
                sides = [self.data(self.near([*each[:2], 2, 2])) for each in (shape, some)]
                return sides, flags("adj_x", "adj_y")
            case "Conv2D" | "DepthwiseConv2dNative" | "AvgPool" | "MaxPool":
                return self.window(name)
            case "BiasAdd":
                layout = self.choice(["NHWC", "NCHW"])
                return [x, self.data(self.near(shape[-1:]))], {"data_format": layout}
            case "ClipByValue":
                return [x, self.choice([like(), self.data([])]), like()], {}
            case "Select" | "SelectV2":
                return [self.data(self.choice([shape, shape[:1], some])) > 0, x, like()], {}
            case "AddN":
                return [x, like(), like()], {}
            case "Sub":
                return [x, self.data(some)], {}
        return [x], {}


_ON_ELEMENTS = {f"tf.{name}" for name in (*scalars.KNOWN, "Add", "Inv", "Rint", "TruncateMod")}
_FORWARDING = {"tf.Identity", "tf.Snapshot", "tf.StopGradient", "tf.Cast"}
_NUMPY = {
    **dict.fromkeys(["AddV2", "Mean"], np.add),
    **dict.fromkeys(["Mul", "Product"], np.multiply),
    "Sub": np.subtract,
    "RealDiv": np.divide,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "Exp": np.exp,
    "Log": np.log,
    "If": np.where,
}
_STARTS = {"Mul": 1, "LogicalAnd": 1, "Maximum": -np.inf, "Minimum": np.inf}


def number(value):
    text = (
        SOLVER.run(f"(simplify {f.text(value)})") if isinstance(value, f.Formula) else str(+value)
    )
    return (
        {"true": 1, "false": 0}[text] if text.isalpha() else int(text.strip("()").replace(" ", ""))
    )


def value_of(term, arrays):
    if term.op == e.BRANCH:
        return value_of(term.operands[not number(term.numbers[0])], arrays)
    if term.op == e.FOLD:
        variables, extents = term.halves
        places = (dict(zip(variables, i, strict=True)) for i in np.ndindex(*map(number, extents)))
        parts = [value_of(term.operands[0].substituted(each), arrays) for each in places]
        return functools.reduce(_NUMPY[term.label[0]], parts, _STARTS.get(term.label[0], 0))
    if term.op in (e.READ, e.FLAT_READ):
        array = arrays[term.label] if term.op == e.READ else arrays[term.label].ravel()
        index = [number(each) for each in term.numbers[: array.ndim]]
        assert min(index, default=0) >= 0
        return array[tuple(index)]
    if term.op == e.INTEGER:
        return number(term.numbers[0])
    if term.op == e.LITERAL:
        return -np.inf if term.label == "lowest" else float(term.label)
    return _NUMPY[term.op](*[value_of(each, arrays) for each in term.operands])


def encoded(name, arrays, types, named, result, position, results):
    """None if the op fails. With every size and axis given, the case has no choice to make."""
    case = Case(SOLVER, Scope(4, reals=True), (), 4)
    case.is_building = True
    case.decide = lambda condition: bool(number(condition))
    case.is_simple = case.decide

    def which(conditions):
        return next((n for n, each in enumerate(conditions) if number(each)), None)

    case.which = lambda conditions: which(conditions) if which(conditions) is not None else refuse()
    operands = []
    for at, (array, type) in enumerate(zip(arrays, types, strict=True)):
        operands.append(e.unknown(at, list(array.shape), case.element([type])))
        operands[-1].integer_at = lambda index, array=array: int(array[tuple(map(number, index))])
    typed = {key: (attribute_type(name, key), value) for key, value in named.items()}
    attributes, element = Attributes(case, name, typed, None), case.element([result])
    try:
        found = encode(
            Op(case, name, built_in(name), operands, attributes, element, position, results)
        )
    except Invalid:
        return None
    risks = (risk.is_bad(i) for risk in found.risks for i in np.ndindex(*map(number, risk.shape)))
    if not number(found.fits) or any(value_of(each, arrays) for each in risks):
        return None
    shape = [number(size) for size in found.shape]
    with np.errstate(all="ignore"):
        values = [value_of(found.at(index), arrays) for index in np.ndindex(*shape)]
        flat = [value_of(found.flat(at), arrays) for at in range(len(values))[-2:]]
    np.testing.assert_array_equal(flat, values[-2:])
    return np.reshape(values, shape)


def refuse():
    raise Invalid


@pytest.mark.parametrize("name", sorted({*ENCODINGS} - _ON_ELEMENTS - _FORWARDING | {"tf.Sub"}))
def test_an_op_on_whole_tensors(name):
    draw, ran = Draw(name), 0
    for _ in range(12 if "Conv" in name or "Pool" in name else 40):
        arrays, named = draw.form(name)
        results = named.pop("results", 1)
        types = [{"f": "f64", "i": "i32", "b": "i1"}[each.dtype.kind] for each in arrays]
        result = (
            "i32" if built_in(name).signature[-1:] == "i" else "f64" if "f64" in types else "i1"
        )
        texts = {key: write_attribute(attribute_type(name, key), x) for key, x in named.items()}
        texts |= {"results": str(results)} if results > 1 else {}
        position = draw.randrange(results)
        expected = interpreted(name, result, arrays, types, texts, position)
        found = encoded(name, arrays, types, named, result, position, results)
        form = [each.tolist() if each.dtype.kind == "i" else each.shape for each in arrays], named
        assert (found is None) == (expected is None), form
        if found is not None:
            assert found.shape == expected.shape, form
            np.testing.assert_allclose(found, expected, 1e-9, 1e-9, err_msg=str(form))
            ran += 1
    assert ran > 2
