"""Which ops may change sides, and which of a cluster's ops go into the value view."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from eqsat.engine.value_graph import CONSTANT
from eqsat.engine.values import is_expression
from eqsat.ir import types
from eqsat.ir.core import Operation, Value
from eqsat.partition.loops import WHILE
from eqsat.partition.result import Options
from eqsat.partition.skeleton import BOTH, HOST, Side, Skeleton
from eqsat.tf.ops import OpTable

GATHER = "tf.GatherV2"

_ALL = 4
_RADIUS = 8
"""How many cheap ops from a host op the search looks."""


def _table(data_operands: int, names: str) -> dict[str, int]:
    return {f"tf.{name}": data_operands for name in names.split()}


_REARRANGING = {
    **_table(_ALL, "Identity Pack SelectV2 Squeeze StopGradient Rank Shape"),
    **_table(1, "BroadcastTo ExpandDims Reshape Slice StridedSlice Tile Transpose"),
    **_table(2, "GatherV2"),
    **_table(-1, "ConcatV2"),
}
CHEAP = {
    **_REARRANGING,
    **_table(
        _ALL,
        """Abs AddN AddV2 Cast Ceil ClipByValue Equal Floor Greater GreaterEqual IsFinite IsNan Less
        LessEqual Log LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul Neg NotEqual RealDiv
        Reciprocal Relu Relu6 Sigmoid Sign Sqrt Square SquaredDifference Sub FloorDiv FloorMod""",
    ),
    **_table(1, "All Any ArgMax ArgMin Max Mean Min Sum"),
}
"""Ops that take time in proportion to their data. The operands from this index on give shapes or
axes, which the device's compiler needs as constants."""

_FLOATS_ONLY = ("tf.Mean", "tf.RealDiv", "tf.Reciprocal")
"""On integers, the two sides overflow differently in a mean, and the host has neither division."""
_NO_WIDE_UNSIGNED = ("tf.ClipByValue", "tf.Tile")
_HOST_RANK = 5
"""The host's kernels broadcast no more dimensions than this."""

_PLAIN_ELEMENT = re.compile(r"i1|u?i(8|16|32|64)|bf16|f(16|32|64)")


def is_plain(type: str) -> bool:
    """Whether a type is a static tensor of numbers that both sides can compute with."""
    tensor = types.as_tensor(type)
    static = tensor is not None and tensor.static_shape is not None
    return static and _PLAIN_ELEMENT.fullmatch(types.element_type(type)) is not None


def is_float(type: str) -> bool:
    return types.element_type(type).startswith(("f", "bf", "complex"))


def is_cheap(name: str, value_types: Sequence[str]) -> bool:
    """Whether an op is cheap, and means the same on both sides. Its result's type comes first."""
    return name in CHEAP and is_alike(name, value_types[0]) and all(map(is_plain, value_types))


def is_alike(name: str, result_type: str) -> bool:
    return name not in _FLOATS_ONLY or is_float(result_type)


def suits(side: Side, name: str, value_types: Sequence[str]) -> bool:
    """Whether a side has a true kernel for one of the `CHEAP` ops on these types."""
    elements = set(map(types.element_type, value_types))
    if side is not HOST:
        # A TPU emulates f64 with fewer bits.
        return "f64" not in elements
    ranks = [len(each.shape or ()) for each in map(types.as_tensor, value_types) if each]
    lacks_type = name in _NO_WIDE_UNSIGNED and not elements.isdisjoint(("ui16", "ui32", "ui64"))
    return max(ranks, default=0) <= _HOST_RANK and not lacks_type


def choose_expressions(
    skeleton: Skeleton, ops: OpTable, options: Options, everything: bool
) -> list[Operation]:
    """The ops that rules may rewrite and the solver may place. The rest stay as they are."""
    producer = skeleton.survey.sites.producer
    pinned = _loop_counters(skeleton) | {producer[value] for value in skeleton.guarded_values()}
    candidates = [
        op
        for op, side in skeleton.side.items()
        if (everything or side is HOST or op.name in CHEAP or op.name == CONSTANT)
        and op not in pinned
        and is_expression(op, ops)
        and op.attributes.get("device", '""') == '""'
        and "_XlaSharding" not in op.attributes
        and (options.move_floats or not _rounds(op))
        and (options.move_gathers or side is not HOST or op.name != GATHER)
    ]
    if not everything:
        near = _near_the_host(skeleton, candidates)
        candidates = [op for op in candidates if op in near or op.name == CONSTANT]
    outer = [producer[value] for value in skeleton.outer_values if value in producer]
    return [op for op in outer if op.name == CONSTANT and is_expression(op, ops)] + candidates


def _rounds(op: Operation) -> bool:
    """Whether the two sides may disagree: even comparisons do, on subnormal numbers."""
    handles_floats = any(is_float(value.type) for value in (*op.operands, *op.results))
    return handles_floats and op.name not in _REARRANGING and op.name != CONSTANT


def _loop_counters(skeleton: Skeleton) -> set[Operation]:
    """The ops that may count a loop's trips. They stay, so that the count can still be read."""
    producer = skeleton.survey.sites.producer
    loops = [op for op, side in skeleton.side.items() if side is BOTH and op.name == WHILE]
    yielded = [v for loop in loops for block in loop.blocks for v in block.operations[-1].operands]
    counters = [v for v in yielded if v.type in ("tensor<i1>", "tensor<i32>", "tensor<i64>")]
    ops = {producer[value] for value in counters if value in producer}
    return {op for op in ops if op.name in ("tf.Less", "tf.AddV2", "tf.Identity")}


def _near_the_host(skeleton: Skeleton, candidates: list[Operation]) -> set[Operation]:
    producer = skeleton.survey.sites.producer
    users: defaultdict[Value, list[Operation]] = defaultdict(list)
    for op in candidates:
        for value in op.operands:
            if not skeleton.survey.is_constant(value):
                users[value].append(op)
    eligible = set(candidates)
    layer = [op for op, side in skeleton.side.items() if side in (HOST, BOTH)]
    near = set(layer)
    for _ in range(_RADIUS):
        values = {value for op in layer for value in (*skeleton.operands(op), *op.results)}
        found = [producer.get(value) for value in values]
        found += [user for value in values for user in users.pop(value, ())]
        fresh = {op for op in found if op in eligible and op not in near}
        layer = [op for op in fresh if op and op.name != CONSTANT]
        near.update(layer)
    return near
