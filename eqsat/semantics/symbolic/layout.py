"""The encodings of ops that move elements about, or measure a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import NUMBERS, RUN
from eqsat.semantics.symbolic.elements import (
    Risk,
    Scalar,
    Tensor,
    branch,
    flattened,
    integers,
    literal,
)
from eqsat.semantics.symbolic.formulas import Index, Int
from eqsat.semantics.symbolic.operation import INDEX_TYPES, Encoding, Op, is_axis, moved

_MASKS = ("begin", "end", "shrink_axis", "new_axis", "ellipsis")


def _put(items: Index, at: int, *new: Int) -> list[Int]:
    return [*items[:at], *new, *items[at + 1 :]]


def _transpose(op: Op, x: Tensor, order: Tensor) -> Tensor:
    given = op.numbers(order, x.rank)
    to = [f.choice(axis < 0, axis + x.rank, axis) for axis in given]
    for axis in range(x.rank):
        op.case.require(f.some(*[f.equal(each, axis) for each in to]))
    places = [f.position_of(to, axis) for axis in range(x.rank)]
    shape = [f.item(x.shape, axis) for axis in to]
    return moved(x, shape, lambda index: [f.item(index, place) for place in places])


def _reshape(op: Op, x: Tensor, sizes: Tensor) -> Tensor:
    given, total = op.numbers(sizes), x.size
    count = sum([f.choice(f.equal(size, -1), 1, 0) for size in given])
    others = f.product([f.choice(f.equal(size, -1), 1, size) for size in given])
    shape = [f.choice(f.equal(size, -1), f.quotient(total, others), size) for size in given]
    divides = f.every(f.equal(count, 1), others > 0, f.equal(f.remainder(total, others), 0))
    op.check(*[size >= -1 for size in given])
    op.check(f.some(f.every(f.equal(count, 0), f.equal(others, total)), divides))
    return _in_same_order(x, Tensor(shape, x.element, lambda i: x.flat(flattened(i, shape))))


def _in_same_order(x: Tensor, found: Tensor) -> Tensor:
    return replace(found, flat_at=x.flat, known_size=x.size)


def _natural(sizes: Index) -> f.Bool:
    return f.every(*[size >= 0 for size in sizes])


def _expand(op: Op, x: Tensor, axis: Tensor) -> Tensor:
    at = op.axis(op.number(axis), x.rank + 1)
    found = moved(x, [*x.shape[:at], 1, *x.shape[at:]], lambda index: _put(index, at))
    return _in_same_order(x, found)


def _squeeze(op: Op, x: Tensor) -> Tensor:
    named = op.attributes["squeeze_dims"]
    op.case.require(f.every(*[f.every(axis >= -x.rank, axis < x.rank) for axis in named]))
    kept = []
    for at, size in enumerate(x.shape):
        is_named = f.some(*[is_axis(axis, at, x.rank) for axis in named])
        if op.case.decide(is_named if named else f.equal(size, 1)):
            op.check(f.equal(size, 1))
        else:
            kept.append(at)

    def source(index: Index) -> Index:
        return [index[kept.index(at)] if at in kept else 0 for at in range(x.rank)]

    return _in_same_order(x, moved(x, [x.shape[at] for at in kept], source))


def _window(x: Tensor, starts: Index, shape: Index) -> Tensor:
    return moved(x, shape, lambda index: [i + at for i, at in zip(index, starts, strict=True)])


def _slice(op: Op, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    starts, shape = op.numbers(begin, x.rank), []
    for whole, start, length in zip(x.shape, starts, op.numbers(size, x.rank), strict=True):
        shape.append(f.choice(f.equal(length, -1), whole - start, length))
        op.check(start >= 0, shape[-1] >= 0, start + shape[-1] <= whole)
    return _window(x, starts, shape)


def _strided_slice(op: Op, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor:
    masks = [op.attributes[f"{name}_mask"] for name in _MASKS]
    is_plain = f.every(*[f.equal(m, 0) for n, m in enumerate(masks) if n > 2 or type(m) is not int])
    if not op.case.is_simple(is_plain):
        return _any_choice(op, x)
    from_start, to_end, shrunk = [mask if isinstance(mask, int) else 0 for mask in masks[:3]]
    firsts = op.numbers(begin)
    op.case.require(len(firsts) <= x.rank > 0)
    lasts, steps = op.numbers(end, len(firsts)), op.numbers(strides, len(firsts))
    shape, kept = [], []
    for at, (size, first, last, step) in enumerate(
        zip(x.shape, firsts, lasts, steps, strict=False)
    ):
        first, last = (f.choice(each < 0, each + size, each) for each in (first, last))
        op.check(f.negated(f.equal(step, 0)))
        if shrunk >> at & 1:
            op.case.require(f.every(f.equal(step, 1), not from_start >> at & 1))
            op.check(first >= 0, first < size)
        else:
            low, high = f.choice(step > 0, 0, -1), f.choice(step > 0, size, size - 1)
            first, last = (f.smallest(f.largest(each, low), high) for each in (first, last))
            first = f.choice(step > 0, low, high) if from_start >> at & 1 else first
            last = f.choice(step > 0, high, low) if to_end >> at & 1 else last
            span, stride = (f.choice(step > 0, each, 0 - each) for each in (last - first, step))
            shape.append(f.quotient(f.largest(span, 0) + stride - 1, stride))
            kept.append(at)
        firsts[at] = first

    def source(index: Index) -> Index:
        places = dict(zip(kept, index, strict=False))
        cut = [first + steps[at] * places.get(at, 0) for at, first in enumerate(firsts)]
        return [*cut, *index[len(kept) :]]

    return moved(x, [*shape, *x.shape[len(firsts) :]], source)


def _any_choice(op: Op, x: Tensor) -> Tensor:
    """Some choice among the elements of `x`, which its shape and the other operands settle."""
    key = (op.name, op.attributes.key, x.rank, *[each.key for each in op.operands[1:]])
    case = op.case
    case.unknown[op.name] = None
    rank = case.choose(key, range(case.most_rank + 1))
    shape = [case.symbol((key, at), *x.shape, when=RUN) for at in range(rank)]
    case.assume(_natural(shape))
    op.check(case.symbol(key, *x.shape, sort="Bool", when=RUN))

    def source(index: Index) -> Index:
        places = [case.symbol((key, "at", at), *x.shape, *index) for at in range(x.rank)]
        return list(map(_inside, places, x.shape))

    return moved(x, shape, source)


def _inside(place: Int, size: Int) -> Int:
    return f.choice(f.within([place], [size]), place, 0)


def _joined(op: Op, parts: Sequence[Tensor], at: int) -> Tensor:
    first = parts[0]
    op.case.require(all(each.rank == first.rank for each in parts))
    op.check(*[f.all_equal(_put(each.shape, at), _put(first.shape, at)) for each in parts])

    def element(index: Index, start: Int = 0, number: int = 0) -> Scalar:
        part = parts[number]
        found, end = part.at(_put(index, at, index[at] - start)), start + part.shape[at]
        if number + 1 == len(parts):
            return found
        return branch(index[at] < end, found, element(index, end, number + 1), end)

    shape = _put(first.shape, at, sum([each.shape[at] for each in parts]))
    return Tensor(shape, op.alike(*parts), element)


def _concat(op: Op, axis: Tensor, *parts: Tensor) -> Tensor:
    op.case.require(len(parts) > 1)
    return _joined(op, parts, op.axis(op.number(axis), parts[0].rank))


def _pack(op: Op, first: Tensor, *others: Tensor) -> Tensor:
    at = op.axis(op.attributes["axis"], first.rank + 1)
    parts = [
        moved(x, [*x.shape[:at], 1, *x.shape[at:]], lambda index: _put(index, at))
        for x in (first, *others)
    ]
    found = _joined(op, parts, at)
    if not first.rank:
        found.integer_at = lambda i: f.item([x.number(op.case, []) for x in op.operands], i[0])
    return found


def _unpack(op: Op, x: Tensor) -> Tensor:
    at = op.axis(op.attributes["axis"], x.rank)
    op.check(f.equal(x.shape[at], op.results))
    return moved(x, _put(x.shape, at), lambda index: [*index[:at], op.position, *index[at:]])


def _piece(x: Tensor, at: int, start: Int, size: Int) -> Tensor:
    return _window(x, _put([0] * x.rank, at, start), _put(x.shape, at, size))


def _split(op: Op, axis: Tensor, x: Tensor) -> Tensor:
    at = op.axis(op.number(axis), x.rank)
    size = f.quotient(x.shape[at], op.results)
    op.check(f.equal(size * op.results, x.shape[at]))
    return _piece(x, at, size * op.position, size)


def _split_unevenly(op: Op, x: Tensor, sizes: Tensor, axis: Tensor) -> Tensor:
    at, given = op.axis(op.number(axis), x.rank), op.numbers(sizes)
    op.case.require(f.equal(op.results, len(given)))
    rest = x.shape[at] - sum(given) - 1
    lengths = [f.choice(f.equal(size, -1), rest, size) for size in given]
    op.check(sum([f.choice(f.equal(size, -1), 1, 0) for size in given]) <= 1)
    op.check(_natural(lengths), f.equal(sum(lengths), x.shape[at]))
    starts = [sum(lengths[:count]) for count in range(len(lengths))]
    return _piece(x, at, f.item(starts, op.position), f.item(lengths, op.position))


def _pad(op: Op, x: Tensor, pads: Tensor, value: Tensor | None = None) -> Tensor:
    op.case.require(f.all_equal(pads.shape, [x.rank, 2]))
    op.case.restrict(pads.element, INDEX_TYPES)
    pads.shape = [x.rank, 2]
    rows = [[pads.number(op.case, [at, side]) for side in (0, 1)] for at in range(x.rank)]
    op.check(*map(_natural, rows))
    if value is None:
        op.case.restrict(x.element, NUMBERS)
    else:
        op.case.require(value.rank == 0)
        op.alike(x, value)

    def element(index: Index) -> Scalar:
        fill = literal(0, x.element) if value is None else value.at([])
        found = x.at([i - row[0] for i, row in zip(index, rows, strict=True)])
        for i, size, (low, _) in zip(index, x.shape, rows, strict=True):
            found = branch(i < low, fill, branch(i < low + size, found, fill, low + size), low)
        return found

    return Tensor(
        [size + sum(row) for size, row in zip(x.shape, rows, strict=True)], x.element, element
    )


def _tile(op: Op, x: Tensor, multiples: Tensor) -> Tensor:
    counts = op.numbers(multiples, x.rank)
    op.check(_natural(counts))
    shape = [size * count for size, count in zip(x.shape, counts, strict=True)]
    found = moved(x, shape, lambda i: i if x.is_periodic else list(map(_wrapped, i, x.shape)))
    return replace(found, is_periodic=True)


def _wrapped(place: Int, size: Int) -> Int:
    """The remainder, in a form from which z3 sees that it is in range."""
    return f.choice(place < size, place, _inside(f.remainder(place, size), size))


def _broadcast_to(op: Op, x: Tensor, sizes: Tensor) -> Tensor:
    shape = op.numbers(sizes)
    op.case.require(x.rank <= len(shape))
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    op.check(_natural(shape), *[f.some(f.equal(size, 1), f.equal(size, to)) for size, to in pairs])
    return Tensor(shape, x.element, lambda index: x.broadcast(index, shape))


def _fill(op: Op, sizes: Tensor, x: Tensor) -> Tensor:
    op.case.require(x.rank == 0)
    return _broadcast_to(op, x, sizes)


def _reverse(op: Op, x: Tensor, axes: Tensor) -> Tensor:
    op.case.require(axes.rank == 1)
    turned = op.axes(axes, x.rank)

    def source(index: Index) -> Index:
        return [x.shape[at] - 1 - i if at in turned else i for at, i in enumerate(index)]

    return moved(x, x.shape, source)


def _gather(op: Op, x: Tensor, indices: Tensor, axis: Tensor | None = None) -> Tensor:
    if axis is not None and not op.case.is_simple(f.equal(op.attributes["batch_dims"], 0)):
        return _any_choice(op, x)
    op.case.restrict(indices.element, INDEX_TYPES)
    at = op.axis(0 if axis is None else op.number(axis), x.rank)
    size, end, truth = x.shape[at], at + indices.rank, op.case.element(["i1"])

    def is_bad(index: Index) -> Scalar:
        is_inside = f.within([indices.number(op.case, index)], [size])
        return branch(is_inside, literal(0, truth), literal(1, truth))

    def source(index: Index) -> Index:
        return [*index[:at], _inside(indices.number(op.case, index[at:end]), size), *index[end:]]

    op.risks.append(Risk(indices.shape, is_bad))
    return moved(x, _put(x.shape, at, *indices.shape), source)


def _measure(op: Op, items: Index, rank: int) -> Tensor:
    op.case.restrict(op.element, INDEX_TYPES)
    return integers(items, rank, op.element)


LAYOUT: dict[str, Encoding] = {
    "tf.BroadcastTo": _broadcast_to,
    "tf.Concat": _concat,
    "tf.ConcatV2": lambda op, x, *rest: _concat(op, (x, *rest)[-1], *(x, *rest)[:-1]),
    "tf.ExpandDims": _expand,
    "tf.Fill": _fill,
    "tf.Gather": _gather,
    "tf.GatherV2": _gather,
    "tf.Pack": _pack,
    "tf.Pad": _pad,
    "tf.PadV2": _pad,
    "tf.Rank": lambda op, x: _measure(op, [x.rank], 0),
    "tf.Reshape": _reshape,
    "tf.ReverseV2": _reverse,
    "tf.Shape": lambda op, x: _measure(op, x.shape, 1),
    "tf.Size": lambda op, x: _measure(op, [x.size], 0),
    "tf.Slice": _slice,
    "tf.Split": _split,
    "tf.SplitV": _split_unevenly,
    "tf.Squeeze": _squeeze,
    "tf.StridedSlice": _strided_slice,
    "tf.Tile": _tile,
    "tf.Transpose": _transpose,
    "tf.Unpack": _unpack,
}
