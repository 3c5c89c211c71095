"""Steps that compute tensors. Their operands always fit, so the interpreter can evaluate them."""

from __future__ import annotations

import math

from eqsat.fuzz.builder import Dice, tensor
from eqsat.fuzz.statements import FLOAT, INTEGER, Statements, dense, is_number, like, shape_of
from eqsat.ir import types
from eqsat.ir.attributes import quote
from eqsat.ir.core import Value
from eqsat.ops.table import MAP_MARKER, MARKER

MATRIX = "tensor<8x16xf32>"

_TWO_SHARDS = quote(bytes.fromhex("0803 1a020201 22020001"))
_LARGEST = 20_000
_FORMAT = {
    "fill": '""',
    "precision": "-1 : i64",
    "scientific": "false",
    "shortest": "false",
    "width": "-1 : i64",
}
_MASKS = ("begin", "ellipsis", "end", "new_axis", "shrink_axis")


def _element(value: Value) -> str:
    return types.element_type(value.type)


def _sizes(type: str) -> list[int]:
    """The dimensions of a static tensor that is neither a scalar nor empty, or else none."""
    found = types.as_tensor(type)
    shape = (found and found.shape) or ()
    sizes = [size for size in shape if size]
    return sizes if len(sizes) == len(shape) else []


def _array(b: Statements, dice: Dice) -> tuple[Value, list[int]]:
    value = b.choose(dice, lambda type: is_number(type) and bool(_sizes(type)), MATRIX)
    return value, _sizes(value.type)


def _is_small(sizes: list[int]) -> bool:
    return math.prod(sizes) <= _LARGEST


def unary(b: Statements, dice: Dice) -> None:
    value = b.number(dice)
    floats = ["tf.Tanh", "tf.Floor"] if _element(value) == "f32" else []
    name = dice.pick(["tf.Neg", "tf.Abs", "tf.Identity", "tf.Square", *floats])
    b.emit(name, [value], [value.type], {"device": '"/CPU:0"'} if dice.chance(0.1) else {})


def binary(b: Statements, dice: Dice) -> None:
    first = second = b.number(dice)
    name = dice.pick(["tf.Sub", "tf.AddV2", "tf.Mul", "tf.Maximum"])
    scalar, kind, sizes = tensor((), _element(first)), dice.below(6), _sizes(first.type)
    if kind == 3:
        second = b.constant(2, scalar, local=dice.chance(0.5))
    elif kind == 4:
        second = b.need(dice, scalar)
    elif kind == 5 and sizes:
        row = sizes[-1:] if dice.chance(0.5) else [*sizes[:-1], 1]
        second = b.need(dice, tensor(row, _element(first)))
    elif "?" not in first.type and "*" not in first.type:
        second = b.need(dice, first.type)
    b.emit(name, [second, first] if dice.chance(0.3) else [first, second], [first.type])


def with_scalars(b: Statements, dice: Dice) -> None:
    """An elementwise op whose other operands are scalars. A division can fail."""
    value, name = b.number(dice), dice.pick(["tf.ClipByValue", "tf.FloorDiv", "tf.Sub"])
    scalar = tensor((), _element(value))
    low, high = (b.constant(n, scalar) for n in (2, 5))
    operands = [value, low, high] if name == "tf.ClipByValue" else [value, low]
    b.emit(
        name, operands[::-1] if dice.chance(0.5) and not operands[2:] else operands, [value.type]
    )


def mapped(b: Statements, dice: Dice) -> None:
    """A host op that runs once for each core, on that core's shard."""
    sharding = {"_XlaSharding": _TWO_SHARDS, "sharding": _TWO_SHARDS}
    operands = [
        b.add("tf.XlaSharding", [b.need(dice, MATRIX)], [MATRIX], sharding, hidden=True)[0]
        for _ in range(1 + dice.below(2))
    ]
    markers = {MARKER: '"0"', MAP_MARKER: "true"}
    if dice.chance(0.3):
        b.add("tf.opA", operands, (), markers)
        return
    result = b.add("tf.Sub" if operands[1:] else "tf.Neg", operands, [MATRIX], markers, hidden=True)
    b.add("tf.Identity", result, [MATRIX])


def cast(b: Statements, dice: Dice) -> None:
    value = b.number(dice)
    element = dice.pick([each for each in ("f32", "i32", "i64", "i8") if each != _element(value)])
    b.emit("tf.Cast", [value], [like(value, element)], {"Truncate": "false"})


def constant(b: Statements, dice: Dice) -> None:
    contents, type = dice.pick([(1.5, FLOAT), (3, INTEGER), (0.5, MATRIX)])
    b.emit("tf.Const", (), [type], dense(contents, type))


def several_results(b: Statements, dice: Dice) -> None:
    if dice.chance(0.5):
        values = [b.number(dice), b.number(dice)]
        b.emit("tf.IdentityN", values, [value.type for value in values])
        return
    value, sizes = _array(b, dice)
    ways = 1 if sizes[0] % 2 else 2
    part = tensor([sizes[0] // ways, *sizes[1:]], _element(value))
    b.emit("tf.Split", [b.constant(0, INTEGER), value], [part] * ways)


def dynamic_result(b: Statements, dice: Dice) -> None:
    value = b.number(dice)
    if dice.chance(0.5):
        b.emit("tf.Cast", [value], [tensor(None, _element(value))], {"Truncate": "false"})
    else:
        rank = shape_of(value)
        b.emit("tf.Where", [value], [tensor([None, None if rank is None else len(rank)], "i64")])


def reduce(b: Statements, dice: Dice) -> None:
    value, name = b.number(dice), dice.pick(["tf.Sum", "tf.Max"])
    shape = shape_of(value)
    if not shape or (name == "tf.Max" and not _sizes(value.type)):
        b.emit("tf.Size", [value], [INTEGER])
        return
    kept = dice.below(len(shape))
    axes = b.integers(range(kept, len(shape)))
    b.emit(name, [value, axes], [tensor(shape[:kept], _element(value))], {"keep_dims": "false"})


def shape(b: Statements, dice: Dice) -> None:
    value = b.number(dice)
    sizes = shape_of(value)
    if dice.chance(0.4):
        b.emit(dice.pick(["tf.Size", "tf.Rank"]), [value], [INTEGER])
    else:
        b.emit("tf.Shape", [value], [tensor([None if sizes is None else len(sizes)], "i32")])


def crop(b: Statements, dice: Dice) -> None:
    value, sizes = _array(b, dice)
    kept = [max(size // dice.pick([2, 1, 4]), 1) for size in sizes]
    begin = [dice.below(size - part + 1) for size, part in zip(sizes, kept, strict=True)]
    if dice.chance(0.5):
        operands = [value, b.integers(begin), b.integers(kept)]
        b.emit("tf.Slice", operands, [tensor(kept, _element(value))])
        return
    end = [start + part for start, part in zip(begin, kept, strict=True)]
    masks = {f"{name}_mask": "0 : i64" for name in _MASKS}
    if dice.chance(0.25):
        masks["shrink_axis_mask"], end[0], kept = "1 : i64", begin[0] + 1, kept[1:]
    operands = [value, b.integers(begin), b.integers(end), b.integers([1] * len(sizes))]
    b.emit("tf.StridedSlice", operands, [tensor(kept, _element(value))], masks)


def gather(b: Statements, dice: Dice) -> None:
    value, sizes = _array(b, dice)
    axis = dice.below(len(sizes))
    if dice.chance(0.5):
        operands = [b.need(dice, "tensor<2xi32>"), b.constant(sizes[axis], INTEGER)]
        (indices,) = b.emit("tf.FloorMod", operands, ["tensor<2xi32>"])
    else:
        indices = b.integers([dice.below(sizes[axis]), 0])
    result = tensor([*sizes[:axis], 2, *sizes[axis + 1 :]], _element(value))
    operands = [value, indices, b.constant(axis, INTEGER)]
    b.emit("tf.GatherV2", operands, [result], {"batch_dims": "0 : i64"})


def grow(b: Statements, dice: Dice) -> None:
    value, sizes = _array(b, dice)
    if dice.chance(0.5):
        name, larger = "tf.BroadcastTo", [4, *sizes]
        operand = larger
    else:
        name, operand = "tf.Tile", [dice.pick([4, 1, 2]) for _ in sizes]
        larger = [size * times for size, times in zip(sizes, operand, strict=True)]
    if _is_small(larger) and len(larger) <= 3:
        b.emit(name, [value, b.integers(operand)], [tensor(larger, _element(value))])


def rearrange(b: Statements, dice: Dice) -> None:
    (value, sizes), kind = _array(b, dice), dice.below(3)
    if kind == 0:
        operands = [value, b.integers(sizes[::-1])]
        b.emit("tf.Reshape", operands, [tensor(sizes[::-1], _element(value))])
    elif kind == 1:
        operands = [value, b.integers(range(len(sizes))[::-1])]
        b.emit("tf.Transpose", operands, [tensor(sizes[::-1], _element(value))])
    elif _is_small(joined := [2 * sizes[0], *sizes[1:]]):
        operands = [value, b.need(dice, value.type), b.constant(0, INTEGER)]
        b.emit("tf.ConcatV2", operands, [tensor(joined, _element(value))])


def chain(b: Statements, dice: Dice) -> None:
    """An elementwise op next to one that picks or repeats elements, which algebra can swap."""
    maps = dice.pick([with_scalars, with_scalars, cast, unary, strings])
    steps = [maps, dice.pick([crop, gather, grow])]
    for step in steps[::-1] if dice.chance(0.4) else steps:
        b.continues = True
        step(b, dice)
    b.continues = False


def pack(b: Statements, dice: Dice) -> None:
    scalars = [b.need(dice, FLOAT) for _ in range(2 + dice.below(2))]
    b.emit("tf.Pack", scalars, [tensor([len(scalars)], "f32")], {"axis": "0 : i64"})


def matmul(b: Statements, dice: Dice) -> None:
    operands = [b.need(dice, MATRIX), b.need(dice, "tensor<16x16xf32>")]
    b.emit("tf.MatMul", operands, [MATRIX], {"transpose_a": "false", "transpose_b": "false"})


def collective(b: Statements, dice: Dice) -> None:
    if not b.on_host:
        value, groups = b.need(dice, FLOAT), b.constant("[[0, 1]]", "tensor<1x2xi32>")
        b.emit("tf.CrossReplicaSum", [value, groups], [FLOAT], marked=False)


def strings(b: Statements, dice: Dice) -> None:
    """Make a string, and use one. Either may be an op that an earlier step wrote."""
    if not b.reaches_host:
        return
    made = b.visible(lambda type: types.element_type(type) == types.STRING)
    if not made or dice.chance(0.6):
        value = b.number(dice)
        made = b.emit("tf.AsString", [value], [like(value, types.STRING)], _FORMAT, host_only=True)
    text = dice.pick(made[:3])
    if b.style.strings_cross and dice.chance(0.5):
        b.effects += 1
        operands = [b.need(dice, "tensor<i1>"), text]
        b.emit(dice.pick(["tf.Assert", "tf.opA"]), operands, marked=False)
    elif dice.chance(0.8):
        buckets = {"num_buckets": "8 : i64"}
        b.emit("tf.StringToHashBucketFast", [text], [like(text, "i64")], buckets, host_only=True)


def tensor_list(b: Statements, dice: Dice) -> None:
    variant = "tensor<!tf_type.variant<tensor<f32>>>"
    lists, kind = b.visible(variant.__eq__), dice.below(4)
    if not lists or kind == 0:
        operands = [b.integers([]), b.constant(2, INTEGER)]
        b.emit("tf.TensorListReserve", operands, [variant])
    elif kind == 1:
        b.emit("tf.TensorListLength", [dice.pick(lists)], [INTEGER])
    else:
        b.emit("tf.TensorListPushBack", [dice.pick(lists), b.need(dice, FLOAT)], [variant])
