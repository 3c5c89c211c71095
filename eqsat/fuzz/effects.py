"""Steps that have effects: on variables, tables and summary writers, and unknown ones."""

from __future__ import annotations

from eqsat.fuzz.builder import Dice
from eqsat.fuzz.statements import BOOLEAN, FLOAT, Statements
from eqsat.ir.attributes import quote
from eqsat.ir.core import Value

_VARIABLE = f"tensor<!tf_type.resource<{FLOAT}>>"
_RESOURCE = "tensor<!tf_type.resource>"
_STRING = "tensor<!tf_type.string>"
_KEY = "tensor<i64>"
_BATCH = "tensor<4096x3072xf32>"


def _handle(b: Statements, kind: str, index: int, type: str) -> Value:
    if (kind, index) not in b.handles:
        b.handles[kind, index] = b.argument(type)
    return b.handles[kind, index]


def _variable(b: Statements, dice: Dice) -> Value:
    """One of two arguments, or a handle that is another name for some variable."""
    kind, name = dice.below(10), {"container": '""', "shared_name": '"weights"'}
    if kind < 6:
        return _handle(b, "variable", kind // 4, _VARIABLE)
    if kind == 7 and (b.in_callee or b.on_host):
        return b.add("tf.VarHandleOp", (), [_VARIABLE], name, hidden=True)[0]
    with b.at_top():
        if kind == 6:
            operands = [_handle(b, "variable", 0, _VARIABLE)]
            return b.add("tf.Identity", operands, [_VARIABLE], hidden=True)[0]
        if kind < 9:
            return b.add("tf.VarHandleOp", (), [_VARIABLE], name, hidden=True)[0]
        return _either_variable(b)


def _either_variable(b: Statements) -> Value:
    blocks = []
    for index in range(2):
        with b.scope() as branch:
            b.add("tf.Yield", [_handle(b, "variable", index, _VARIABLE)])
        blocks.append(branch.block)
    choice, stateless = [_handle(b, "choice", 0, BOOLEAN)], {"is_stateless": "true"}
    return b.add("tf.IfRegion", choice, [_VARIABLE], stateless, blocks, hidden=True)[0]


def _scalar(b: Statements, dice: Dice) -> Value:
    """Often an argument, so that effects alone hold the op in its place."""
    return _handle(b, "scalar", 0, FLOAT) if dice.chance(0.4) else b.need(dice, FLOAT)


def read(b: Statements, dice: Dice) -> None:
    b.effects += 1
    b.emit("tf.ReadVariableOp", [_variable(b, dice)], [FLOAT])


def write(b: Statements, dice: Dice) -> None:
    b.effects += 1
    name = dice.pick(["tf.AssignVariableOp", "tf.AssignAddVariableOp"])
    b.emit(name, [_variable(b, dice), _scalar(b, dice)])


def table(b: Statements, dice: Dice) -> None:
    if not b.reaches_host:
        return
    b.effects += 1
    handle = _handle(b, "table", dice.below(2), _RESOURCE)
    operands = [handle, b.need(dice, _KEY), _scalar(b, dice)]
    if dice.chance(0.5):
        b.emit("tf.LookupTableFindV2", operands, [FLOAT], host_only=True)
    else:
        b.emit("tf.LookupTableInsertV2", operands, host_only=True)


def summary(b: Statements, dice: Dice) -> None:
    if not b.reaches_host:
        return
    b.effects += 1
    writer = _handle(b, "writer", dice.below(2), _RESOURCE)
    step, tag = _handle(b, "step", 0, _KEY), _handle(b, "tag", 0, _STRING)
    b.emit("tf.WriteScalarSummary", [writer, step, tag, _scalar(b, dice)], host_only=True)


def unknown(b: Statements, dice: Dice) -> None:
    """An op that nobody registered, with any number of operands and results."""
    if b.style.automatic and not b.reaches_host:
        return
    b.effects += 1
    name = f"tf.op{dice.pick('ABC')}"
    results = [dice.pick(b.style.fresh_types) for _ in range(dice.pick([0, 1, 1, 2]))]
    wants_list = dice.chance(0.15)
    lists = b.visible(lambda type: wants_list and "variant" in type)[:1]
    b.emit(name, [*lists, *[b.number(dice) for _ in range(dice.pick([0, 1, 1, 2]))]], results)


def random(b: Statements, dice: Dice) -> None:
    b.effects += 1
    name = dice.pick(["tf.RandomUniform", "tf.RandomStandardNormal"])
    b.emit(name, [b.integers([])], [FLOAT], {"seed": "0 : i64", "seed2": "0 : i64"})


def assertion(b: Statements, dice: Dice) -> None:
    """Without a marker it stays on the device, even under soft placement."""
    b.effects += 1
    b.emit("tf.Assert", [b.predicate(dice), _scalar(b, dice)])


def outfeed(b: Statements, dice: Dice) -> None:
    if not b.on_host:
        b.effects += 1
        b.emit("tf.OutfeedEnqueueTuple", [_scalar(b, dice)], marked=False)


def log(b: Statements, dice: Dice) -> None:
    """It takes nothing from the device, and gives it nothing."""
    if b.reaches_host:
        b.effects += 1
        b.emit("tf.PrintV2", [_handle(b, "tag", 0, _STRING)], host_only=True)


def callback(b: Statements, dice: Dice) -> None:
    if b.reaches_host:
        b.effects += 1
        operands = [_scalar(b, dice) for _ in range(dice.below(2))]
        token = {"token": '"pyfunc_0"'}
        b.emit("tf.EagerPyFunc", operands, [FLOAT] * dice.below(2), token, host_only=True)


def batch(b: Statements, dice: Dice) -> None:
    """A large tensor that the host makes unasked, so that a loop of them could run ahead."""
    if b.reaches_host:
        b.effects += 1
        iterator = _handle(b, "iterator", 0, _RESOURCE)
        made = b.emit("tf.IteratorGetNext", [iterator], [_BATCH], host_only=True)
        b.scopes[-1].values.pop()
        b.add("tf.L2Loss", made, [FLOAT])


def check_numerics(b: Statements, dice: Dice) -> None:
    b.effects += 1
    value = b.choose(dice, lambda type: type.endswith("f32>") and "!" not in type, FLOAT)
    message = {"message": quote(f"check {dice.below(4)}")}
    (checked,) = b.emit("tf.CheckNumerics", [value], [value.type], message)
    if value.type == FLOAT and dice.chance(0.4):
        b.emit("tf.AssignVariableOp", [_variable(b, dice), checked], marked=False)
    elif value.type == FLOAT and not b.on_host and dice.chance(0.3):
        b.emit("tf.OutfeedEnqueueTuple", [checked], marked=False)


def write_results(b: Statements, dice: Dice) -> None:
    """After a cluster, store the newest scalar, as a training step stores its weights."""
    b.add("tf.AssignVariableOp", [_variable(b, dice), b.need(Dice(), FLOAT)])
