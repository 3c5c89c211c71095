"""Whole programs round a `tf_device.cluster`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from eqsat.fuzz import control, effects, values
from eqsat.fuzz.builder import Attributes, Dice, returned_types, types_of
from eqsat.fuzz.statements import FLOAT, INTEGER, Statements, Step, Style, is_number
from eqsat.ir.attributes import quote
from eqsat.ir.core import Module, Syntax, Value

Host = Literal["markers", "launches", "automatic"]

_TASK = "/job:localhost/replica:0/task:{}/device:"
_TWO_TASKS = quote(bytes.fromhex("0a0401010102 1002 1801 2208 00000000 00000001"))

_ARITHMETIC: dict[Step, int] = {
    values.unary: 5,
    values.binary: 6,
    values.cast: 3,
    values.several_results: 2,
    values.constant: 1,
}
_ALGEBRA: dict[Step, int] = {
    values.chain: 8,
    values.with_scalars: 2,
    values.crop: 4,
    values.gather: 3,
    values.grow: 4,
    values.reduce: 3,
    values.shape: 2,
    values.rearrange: 2,
    values.matmul: 2,
    values.pack: 1,
    values.strings: 3,
    effects.check_numerics: 3,
}
_EFFECTS: dict[Step, int] = {
    effects.unknown: 6,
    effects.write: 5,
    effects.read: 4,
    effects.table: 3,
    effects.summary: 3,
    effects.assertion: 2,
    effects.random: 1,
    effects.check_numerics: 1,
}
_OUTSIDE_WORLD: dict[Step, int] = {
    effects.assertion: 5,
    effects.outfeed: 4,
    effects.batch: 3,
    effects.write: 3,
    effects.read: 2,
    effects.callback: 2,
    effects.log: 2,
    effects.check_numerics: 2,
    values.unary: 2,
}
_CONTROL: dict[Step, int] = {
    control.branch: 4,
    control.loop: 4,
    control.case: 2,
    control.call: 2,
    control.call_again: 1,
}
_RARE: dict[Step, int] = {
    values.dynamic_result: 5,
    values.tensor_list: 5,
    values.strings: 2,
    values.reduce: 2,
    values.collective: 1,
}

# A program draws on a few families of steps. Mixing them all would seldom put three ops of one
# family side by side, which is what most faults need.
_THEMES = (
    (_ARITHMETIC, _EFFECTS),
    (_EFFECTS,),
    (_ARITHMETIC, _EFFECTS, _CONTROL),
    (_EFFECTS, _CONTROL),
    (_OUTSIDE_WORLD, _CONTROL),
    (_OUTSIDE_WORLD, {control.loop: 12}),
    (_EFFECTS, _OUTSIDE_WORLD),
    (_ARITHMETIC, _RARE, _CONTROL),
    (_ARITHMETIC, _RARE, _EFFECTS),
    (_ARITHMETIC, _ALGEBRA),
    (_ARITHMETIC, _ALGEBRA, _EFFECTS, _CONTROL, _RARE),
)
_ALGEBRA_THEMES = ((_ARITHMETIC, _ALGEBRA),) * 4 + ((_ARITHMETIC, _ALGEBRA, _CONTROL),) * 2

_STATIC_TYPES = (FLOAT, FLOAT, "tensor<4xf32>", INTEGER, values.MATRIX, "tensor<0xf32>")
_DYNAMIC_TYPES = (FLOAT, "tensor<?xf32>", "tensor<*xf32>", "tensor<?x4xi32>", "tensor<4xf32>")
_ARRAY_TYPES = (values.MATRIX, values.MATRIX, "tensor<32x8xi8>", "tensor<64xi32>", FLOAT)


def cluster_program(
    header: bytes,
    steps: Sequence[bytes],
    *,
    host: Host,
    nested: bool,
    algebra: bool,
    syntax: Syntax,
) -> Module:
    dice = Dice(header)
    theme = dice.pick(_ALGEBRA_THEMES + _THEMES if algebra else _THEMES)
    weights = {step: weight for family in theme for step, weight in family.items()}
    if host == "launches":
        weights[control.launch] = 6
    fresh = _DYNAMIC_TYPES if dice.chance(0.6 if _RARE in theme else 0.1) else _STATIC_TYPES
    is_replicated, has_two_cores = dice.chance(0.25), dice.chance(0.2)
    alias = "TPU_REPLICATED_HOST_0" if syntax == 2024 else "TPU_REPLICATED_HOST"
    is_soft = host == "automatic" and not dice.chance(0.1)
    style = Style(
        alias if is_replicated else _TASK.format(int(has_two_cores)) + "CPU:0",
        dice.pick([0.5, 0.3, 0.7]),
        launches=host == "launches",
        automatic=is_soft,
        nested_markers=nested and dice.chance(0.4),
        markers_in_callees=dice.chance(0.8 if nested else 0.04),
        strings_cross=dice.chance(0.2),
        fresh_types=_ARRAY_TYPES if _ALGEBRA in theme and _RARE not in theme else fresh,
    )
    if host == "markers" and has_two_cores and dice.chance(0.25):
        # A module cannot mix mapped ops with other host ops.
        weights, style = {**_ARITHMETIC, values.mapped: 8}, style._replace(marker_rate=0)
    builder = Statements(steps, style, weights)
    attributes = cluster_attributes(has_two_cores, is_soft)
    write = _replicated_cluster if is_replicated else _cluster
    results = []
    if dice.chance(0.15):
        results += write(builder, dice, attributes, len(steps) // 2)
    results += write(builder, dice, attributes, len(steps))
    if dice.chance(0.3):
        effects.write_results(builder, dice)
    return builder.finish(results, module_attributes(1 + has_two_cores), syntax)


def _cluster(b: Statements, dice: Dice, attributes: Attributes, length: int) -> list[Value]:
    """It returns what its ops make and do not use, and now and then any other value."""
    b.callees = []
    with b.scope() as body:
        b.run(length)
        used = {value for op in body.operations for each in op.walk() for value in each.operands}
        unused = [value for value in body.values if value not in used and is_number(value.type)]
        extra = [b.number(dice) for _ in range(dice.pick([0, 0, 1, 2]))]
        b.add("tf_device.return", [*unused[::-1][: dice.pick([6, 6, 1, 0])], *extra])
    return b.add("tf_device.cluster", (), returned_types(body.block), attributes, [body.block])


def _replicated_cluster(
    b: Statements, dice: Dice, attributes: Attributes, length: int
) -> list[Value]:
    type = dice.pick(b.style.fresh_types)
    operands = [b.argument(type), b.argument(type)]
    with b.scope([type]) as body:
        results = _cluster(b, dice, attributes, length)
        b.add("tf_device.return", results)
    types = [type for type in types_of(results) for _ in operands]
    replication = {"n": "2 : i32", "operandSegmentSizes": "array<i32: 2, 0>"}
    return b.add("tf_device.replicate", operands, types, replication, [body.block])


def cluster_attributes(has_two_cores: bool = False, is_soft: bool = False) -> Attributes:
    """With two cores, core 0 is on the second task, so its host is not the first CPU."""
    return {
        **({"allow_soft_placement": "true"} if is_soft else {}),
        "device_assignment": "[0, 0, 0, 1, 0, 0, 0, 0]" if has_two_cores else "[]",
        "num_cores_per_replica": f"{1 + has_two_cores} : i64",
        "topology": _TWO_TASKS if has_two_cores else '""',
    }


def module_attributes(tasks: int = 1) -> Attributes:
    kinds = ("CPU:0", "TPU:0", "TPU_SYSTEM:0")
    names = [quote(_TASK.format(task) + kind) for task in range(tasks) for kind in kinds]
    return {"tf.devices": f"[{', '.join(names)}]"}
