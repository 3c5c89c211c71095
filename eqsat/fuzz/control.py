"""Steps that hold other steps: branches, loops, launches and calls."""

from __future__ import annotations

from collections.abc import Sequence

from eqsat.fuzz.builder import MAX_DEPTH, Dice, function, returned_types, types_of
from eqsat.fuzz.statements import BOOLEAN, INTEGER, Callee, Statements
from eqsat.ir.attributes import quote
from eqsat.ir.core import Block, Value
from eqsat.ir.types import VARIANT

_OTHER_DEVICE = "/job:localhost/replica:0/task:0/device:TPU:0"


def _length(b: Statements, dice: Dice) -> int:
    return dice.pick([1, 2, 0, 3, 1, 4]) if b.depth < MAX_DEPTH else 0


def _some(b: Statements, dice: Dice) -> list[Value]:
    """What a region takes or gives: some numbers, and now and then a tensor list."""
    lists = b.visible(lambda type: VARIANT in type)[: dice.below(2)]
    return [*lists, *[b.number(dice) for _ in range(dice.pick([0, 1, 1, 2]))]]


def _truth(flag: bool) -> str:
    return str(flag).lower()


def _branches(b: Statements, dice: Dice, name: str, selector: Value, count: int) -> None:
    """The first branch decides the types of the results."""
    marked, effects = b.marks and dice.chance(0.4), b.effects
    lengths = [_length(b, dice) for _ in range(count)]
    blocks: list[Block] = []
    for length in lengths:
        with b.inside(marked), b.scope() as scope:
            b.run_nested(length)
            wanted = returned_types(blocks[0]) if blocks else None
            b.add("tf.Yield", _some(b, dice) if wanted is None else _fill(b, dice, wanted))
        blocks.append(scope.block)
    stateless = {"is_stateless": _truth(b.effects == effects)}
    b.emit(name, [selector], returned_types(blocks[0]), stateless, blocks, marked=marked)


def _fill(b: Statements, dice: Dice, types: Sequence[str]) -> list[Value]:
    return [b.need(dice, type) for type in types]


def branch(b: Statements, dice: Dice) -> None:
    _branches(b, dice, "tf.IfRegion", b.predicate(dice), 2)


def case(b: Statements, dice: Dice) -> None:
    _branches(b, dice, "tf.CaseRegion", b.need(dice, INTEGER), 1 + dice.below(3))


def _goes_on(b: Statements, dice: Dice, counter: Value, limit: Value) -> list[Value]:
    name = dice.pick(["tf.Less", "tf.LessEqual", "tf.Less", "tf.Greater", "tf.GreaterEqual"])
    operands = [counter, limit] if "Less" in name else [limit, counter]
    return list(b.emit(name, operands, [BOOLEAN], marked=b.may_mark and dice.chance(0.15)))


def loop(b: Statements, dice: Dice) -> None:
    """A loop with a counter, whose start, step and limit are constants more often than not."""
    marked, effects = b.marks and dice.chance(0.4), b.effects
    in_body, in_condition = _length(b, dice), _length(b, dice) if dice.chance(0.3) else 0
    start = b.need(dice, INTEGER) if dice.chance(0.1) else b.constant(dice.below(2), INTEGER)
    limit = b.need(dice, INTEGER) if dice.chance(0.3) else b.constant(dice.pick([2, 3, 0]), INTEGER)
    carried = [start, *_some(b, dice)]
    with b.inside(marked), b.scope(types_of(carried)) as condition:
        b.run_nested(in_condition)
        tests = _goes_on(b, dice, condition.arguments[0], limit)
        if dice.chance(0.2):
            tests += _goes_on(b, dice, condition.arguments[0], b.constant(2, INTEGER))
            tests = list(b.add("tf.LogicalAnd", tests, [BOOLEAN]))
        b.add("tf.Yield", tests)
    with b.inside(marked), b.scope(types_of(carried)) as body:
        b.run_nested(in_body)
        others = _fill(b, dice, types_of(carried[1:]))
        stride = b.constant(dice.pick([1, 2]), INTEGER, local=dice.chance(0.5))
        stride = b.argument(INTEGER) if dice.chance(0.2) else stride
        b.add("tf.Yield", [*b.add("tf.AddV2", [body.arguments[0], stride], [INTEGER]), *others])
    attributes = {"is_stateless": _truth(b.effects == effects), "parallel_iterations": "10 : i64"}
    blocks = [condition.block, body.block]
    b.emit("tf.WhileRegion", carried, types_of(carried), attributes, blocks, marked=marked)


def launch(b: Statements, dice: Dice) -> None:
    """A launch of several ops, most often on the host."""
    if not b.may_mark:
        return
    on_host = b.on_host or not dice.chance(0.2)
    with b.inside(on_host), b.scope() as body:
        b.run_nested(_length(b, dice))
        b.add("tf_device.return", _some(b, dice))
    device = {"device": quote(b.style.host if on_host else _OTHER_DEVICE)}
    b.add("tf_device.launch", (), returned_types(body.block), device, [body.block])


def call(b: Statements, dice: Dice) -> None:
    """Call a new function, whose arguments are the values that its steps use."""
    marked, effects = b.marks, b.effects
    with b.inside(marked, callee=True), b.scope(isolated=True) as body:
        b.run_nested(_length(b, dice))
        b.add("func.return", _some(b, dice))
    name = f"callee{len(b.functions)}"
    b.functions.append(function(name, body.block, {"sym_visibility": '"private"'}))
    operands, results = list(body.captured), returned_types(body.block)
    b.callees.append(Callee(name, operands, results, b.effects == effects, b.on_host or marked))
    _call(b, dice, b.callees[-1], marked)


def call_again(b: Statements, dice: Dice) -> None:
    """Call a function that the cluster has called before, from the same side."""
    if earlier := [each for each in b.callees if each.on_host == (b.on_host or b.marks)]:
        callee = dice.pick(earlier)
        b.effects += not callee.is_stateless
        visible = b.visible(bool)
        operands = [v if v in visible else b.argument(v.type) for v in callee.operands]
        _call(b, dice, callee._replace(operands=operands), b.marks)


def _call(b: Statements, dice: Dice, callee: Callee, marked: bool) -> None:
    name, operands, results, is_stateless, _ = callee
    symbol = f"@{name}"
    options = {"config": '""', "config_proto": '""', "executor_type": '""', "f": symbol}
    forms = [("func.call", {"callee": symbol}), ("tf.StatefulPartitionedCall", options)]
    if is_stateless:
        forms.append(("tf.PartitionedCall", options))
    if not b.style.markers_in_callees:
        both = {"then_branch": symbol, "else_branch": symbol, "is_stateless": _truth(is_stateless)}
        forms.append(("tf.If", both))
    op, attributes = dice.pick(forms)
    selector = [b.need(dice, BOOLEAN)] if op == "tf.If" else []
    b.emit(op, [*selector, *operands], results, attributes, marked=marked)
