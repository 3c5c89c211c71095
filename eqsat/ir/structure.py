"""What single ops must look like: their counts of operands, results and regions, and their types.

Each check takes an op and its parent, and raises `Malformed`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from eqsat.ir import types
from eqsat.ir.attributes import (
    as_array,
    as_dictionary,
    as_int,
    as_integers,
    as_string,
    as_symbol,
    is_string,
)
from eqsat.ir.core import Block, Operation, Region, Value

Check = Callable[[Operation, Operation], None]


class Malformed(Exception):
    """What is wrong with an op, worded to follow `'name' op`."""


def _require(holds: object, message: str) -> None:
    if not holds:
        raise Malformed(message)


def _types(values: Sequence[Value]) -> tuple[str, ...]:
    return tuple([value.type for value in values])


def _count(what: str, found: int, expected: int | None) -> None:
    if expected is not None and found != expected:
        raise Malformed(f"expected {expected} {what}, but found {found}")


def _counts(
    op: Operation,
    operands: int | None = None,
    results: int | None = None,
    regions: int | None = 0,
    successors: int = 0,
) -> None:
    """`None` allows any number."""
    _count("operands", len(op.operands), operands)
    _count("results", len(op.results), results)
    _count("regions", len(op.regions), regions)
    _count("successors", len(op.successors), successors)


def _same_types(what: str, found: Sequence[str], expected: Sequence[str]) -> None:
    _count(f"{what}s", len(found), len(expected))
    for index, (actual, wanted) in enumerate(zip(found, expected, strict=True)):
        if actual != wanted:
            raise Malformed(
                f"{what} type mismatch: expected {what} type '{wanted}', "
                f"but provided '{actual}' for {what} number {index}"
            )


def _fitting(what: str, found: Sequence[Value], expected: Sequence[Value]) -> None:
    """As many values, of the same element types. Shapes may be known better on either side."""
    _count(what, len(found), len(expected))
    for index, pair in enumerate(zip(found, expected, strict=True)):
        actual, wanted = (types.element_kind(value.type) for value in pair)
        if actual != wanted and not (actual.endswith("ref") or wanted.endswith("ref")):
            raise Malformed(
                f"{what}: number {index} has the type '{pair[0].type}', "
                f"which does not fit '{pair[1].type}'"
            )


def _strings(op: Operation, *keys: str) -> None:
    for key in keys:
        _require(is_string(op.attributes.get(key)), f"requires string attribute '{key}'")


def _symbol(op: Operation, key: str) -> None:
    _require(op.attributes.get(key, "").startswith("@"), f"requires symbol attribute '{key}'")


def _single_blocks(op: Operation, terminator: str) -> list[Block]:
    """The one block of each region, which ends in `terminator`."""
    for index, region in enumerate(op.regions):
        _require(len(region.blocks) == 1, f"region #{index} should have one block")
        ops = region.blocks[0].operations
        _require(ops, "expects a non-empty block")
        _require(
            ops[-1].name == terminator,
            f"expects regions to end with '{terminator}', found '{ops[-1].name}'",
        )
    return op.blocks


def _yielded(block: Block) -> Sequence[Value]:
    return block.operations[-1].operands


def _signature(function: Operation) -> tuple[tuple[str, ...], tuple[str, ...]]:
    signature = types.as_function(function.attributes.get("function_type", ""))
    if signature is None:
        raise Malformed("requires a function with the attribute 'function_type'")
    return signature


# builtin, func, cf and arith


def _module(op: Operation, parent: Operation) -> None:
    _counts(op, 0, 0, 1)
    _require(len(op.blocks) == 1, "region #0 should have one block")
    _require(not op.body.arguments, "region should have no arguments")


def _function(op: Operation, parent: Operation) -> None:
    _counts(op, 0, 0, 1)
    _strings(op, "sym_name")
    inputs, outputs = _signature(op)
    _require(
        as_string(op.attributes.get("sym_visibility", '"public"'))
        in ("public", "private", "nested"),
        'visibility expected to be one of ["public", "private", "nested"]',
    )
    for key, described in (("arg_attrs", inputs), ("res_attrs", outputs)):
        each = as_array(op.attributes.get(key, "[]"))
        _require(
            each is not None and len(each) <= len(described) and all(t[:1] == "{" for t in each),
            f"expects '{key}' to be an array of at most {len(described)} dictionaries",
        )
    if op.blocks:
        _same_types("entry block argument", _types(op.body.arguments), inputs)


def _return(op: Operation, parent: Operation) -> None:
    _counts(op, results=0)
    _require(parent.name == "func.func", "expects parent op 'func.func'")
    outputs = _signature(parent)[1]
    name = as_string(parent.attributes["sym_name"])
    _require(
        len(op.operands) == len(outputs),
        f"has {len(op.operands)} operands, but enclosing function (@{name}) returns {len(outputs)}",
    )
    for index, (value, type) in enumerate(zip(op.operands, outputs, strict=True)):
        if value.type != type:
            raise Malformed(
                f"type of return operand {index} ('{value.type}') doesn't match "
                f"function result type ('{type}') in function @{name}"
            )


def _call(op: Operation, parent: Operation) -> None:
    _counts(op)
    callee = as_symbol(op.attributes.get("callee"))
    _require(callee is not None, "requires a 'callee' symbol reference attribute")


def check_call(op: Operation, callee: Operation | None) -> None:
    """Compare a `func.call` with the op that its symbol names."""
    if callee is None or callee.name != "func.func":
        name = as_symbol(op.attributes["callee"])
        raise Malformed(f"'{name}' does not reference a valid function")
    inputs, outputs = _signature(callee)
    _require(len(op.operands) == len(inputs), "incorrect number of operands for callee")
    _require(len(op.results) == len(outputs), "incorrect number of results for callee")
    _same_types("operand", _types(op.operands), inputs)
    _same_types("result", _types(op.results), outputs)


def _segments(op: Operation, count: int) -> list[int]:
    sizes = as_integers(op.attributes.get("operandSegmentSizes")) or []
    _require(
        len(sizes) == count and min(sizes) >= 0 and sum(sizes) == len(op.operands),
        f"requires 'operandSegmentSizes' to split its {len(op.operands)} operands in {count}",
    )
    return sizes


def check_branch(op: Operation, region: Region) -> None:
    """Compare what a `cf.br` or `cf.cond_br` passes with the arguments of its destinations."""
    passed = [op.operands]
    if op.name == "cf.cond_br":
        conditions, first, _ = _segments(op, 3)
        _same_types("condition", _types(op.operands[:conditions]), ["i1"])
        passed = [op.operands[1 : 1 + first], op.operands[1 + first :]]
    for values, successor in zip(passed, op.successors, strict=True):
        _same_types("branch operand", _types(values), _types(region.blocks[successor].arguments))


def _constant(op: Operation, parent: Operation) -> None:
    _counts(op, 0, 1)
    _require("value" in op.attributes, "requires attribute 'value'")


def _function_constant(op: Operation, parent: Operation) -> None:
    _counts(op, 0, 1)
    _symbol(op, "value")


def _shaped(operands: int | None, results: int | None, successors: int = 0) -> Check:
    """A check of an op's counts alone."""
    return lambda op, parent: _counts(op, operands, results, 0, successors)


# tf_device


def _cluster(op: Operation, parent: Operation) -> None:
    _counts(op, 0, regions=1)
    (block,) = _single_blocks(op, "tf_device.return")
    _require(not block.arguments, "region should have no arguments")


def check_returned(op: Operation) -> None:
    """Compare the results of a cluster or a launch with what its block returns."""
    _fitting("values from tf_device.return", _yielded(op.body), op.results)


def _launch(op: Operation, parent: Operation) -> None:
    _cluster(op, parent)
    _strings(op, "device")
    check_returned(op)


def _parallel_execute(op: Operation, parent: Operation) -> None:
    _counts(op, 0, regions=None)
    _require(op.regions, "must have at least one region")
    returned = [v for block in _single_blocks(op, "tf_device.return") for v in _yielded(block)]
    _require(not any(block.arguments for block in op.blocks), "region should have no arguments")
    _same_types("result", _types(op.results), _types(returned))


def _replicate(op: Operation, parent: Operation) -> None:
    _counts(op, regions=1)
    count = as_int(op.attributes.get("n")) or 0
    _require(count >= 2, "requires attribute 'n' to be an integer whose minimum value is 2")
    devices = as_dictionary(op.attributes.get("devices", "{}"))
    _require(devices is not None, "expects 'devices' to be a dictionary")
    for text in (devices or {}).values():
        names = as_array(text)
        _require(
            names is not None and all(map(is_string, names)),
            "expects 'devices' to be a map of device names to arrays of strings",
        )
        _require(
            len(names or ()) == count,
            f"expects number of devices ({len(names or ())}) to be equal to 'n' ({count})",
        )
    replicated, packed = _segments(op, 2)
    _require(
        replicated % count == 0,
        f"expects number of replicated inputs ({replicated}) "
        f"to be evenly divisible by 'n' ({count})",
    )
    (block,) = _single_blocks(op, "tf_device.return")
    _count("block arguments", len(block.arguments), replicated // count + packed)
    _count("results", len(op.results), count * len(_yielded(block)))
    _fitting("results", op.results[::count], _yielded(block))
    inputs = [*op.operands[:replicated:count], *op.operands[replicated:]]
    _fitting("block arguments", block.arguments, inputs)


def _device_function(op: Operation, parent: Operation) -> None:
    _counts(op)
    _symbol(op, "callee" if op.name == "tf_device.remote_run" else "func")


# tf


def _yield(op: Operation, parent: Operation) -> None:
    _counts(op, results=0)
    owners = ("tf.CaseRegion", "tf.IfRegion", "tf.WhileRegion", "tf.GeneratorDatasetRegion")
    _require(parent.name in owners, f"expects parent op to be one of '{', '.join(owners)}'")


def _branches(op: Operation, parent: Operation) -> None:
    _counts(op, 1, regions=2 if op.name == "tf.IfRegion" else None)
    _require(op.regions, "expects to have at least 1 region")
    for block in _single_blocks(op, "tf.Yield"):
        _require(not block.arguments, "region should have no arguments")
        _fitting("results from each branch", _yielded(block), op.results)


def check_functions(op: Operation, symbols: Mapping[str, Operation]) -> None:
    """Compare an op in `FUNCTION_ATTRIBUTES` with the functions that it names."""
    passed = len(op.operands) - (op.name in ("tf.If", "tf.Case"))
    named = []
    for key in FUNCTION_ATTRIBUTES[op.name]:
        text = op.attributes.get(key, "")
        for name in filter(None, map(as_symbol, as_array(text) or [text])):
            _require(name in symbols, f"'{key}' attribute refers to an undefined function: @{name}")
            named.append((key, name))
    _require(passed >= 0, "expects an operand that chooses the branch")
    for key, name in named:
        inputs, outputs = _signature(symbols[name])
        _count(f"arguments of @{name}", len(inputs), passed)
        _count(f"results of @{name}", len(outputs), 1 if key == "cond" else len(op.results))


def _while_region(op: Operation, parent: Operation) -> None:
    carried = len(op.operands)
    _counts(op, results=carried, regions=2)
    condition, body = _single_blocks(op, "tf.Yield")
    _fitting("results", op.results, op.operands)
    _fitting("condition arguments", condition.arguments, op.operands)
    _fitting("body arguments", body.arguments, op.operands)
    _fitting("body results", _yielded(body), op.operands)
    _require(
        len(_yielded(condition)) in (1, 1 + carried),
        "condition should yield a tensor<i1> and forward the arguments",
    )


# mhlo and stablehlo


def _hlo_blocks(op: Operation) -> list[Block]:
    """The entry block of each region. 2020 allows more than one block."""
    for index, region in enumerate(op.regions):
        _require(region.blocks, f"region #{index} should have a block")
        _require(region.blocks[0].operations, "expects a non-empty block")
    return [region.blocks[0] for region in op.regions]


def _hlo_if(op: Operation, parent: Operation) -> None:
    _counts(op, regions=2)
    _require(
        len(op.operands) in (1, 3), "expects a predicate, and in 2020 an operand for each branch"
    )
    for block in _hlo_blocks(op):
        _count("branch arguments", len(block.arguments), len(op.operands) // 2)
        if block.operations[-1].name.endswith(".return"):
            _count("results from each branch", len(_yielded(block)), len(op.results))


def _hlo_while(op: Operation, parent: Operation) -> None:
    carried = len(op.operands)
    _counts(op, results=carried, regions=2)
    for block, returned in zip(_hlo_blocks(op), (1, carried), strict=True):
        _count("block arguments", len(block.arguments), carried)
        if block.operations[-1].name.endswith(".return"):
            _count("returned values", len(_yielded(block)), returned)


def _channel(op: Operation, host_type: int, spelling: str) -> None:
    """2020 calls the attribute `channel_id`, and does not check it."""
    found = re.search(r"\btype = (-?[0-9]{1,20})", op.attributes.get("channel_handle", ""))
    is_host = op.attributes.get("is_host_transfer") == "true"
    _require(
        found is None or int(found[1]) == (host_type if is_host else 1),
        f"channel_type should be {spelling if is_host else 'DEVICE_TO_DEVICE'} "
        f"when is_host_transfer is {str(is_host).lower()}",
    )


def _hlo_send(op: Operation, parent: Operation) -> None:
    _counts(op, results=1)
    _require(op.operands, "expects a token as its last operand")
    _channel(op, 2, "DEVICE_TO_HOST")


def _hlo_recv(op: Operation, parent: Operation) -> None:
    _counts(op, 1)
    _require(op.results, "expects a token as its last result")
    _channel(op, 3, "HOST_TO_DEVICE")


def _hlo_tuple(op: Operation, parent: Operation) -> None:
    _counts(op, results=1)
    _same_types("result", _types(op.results), [types.tuple_type(_types(op.operands))])


def _hlo_tuple_element(op: Operation, parent: Operation) -> None:
    _counts(op, 1, 1)
    elements = types.as_tuple(op.operands[0].type)
    index = as_int(op.attributes.get("index"))
    if elements is None or index is None:
        raise Malformed("requires a tuple operand and the integer attribute 'index'")
    _require(
        0 <= index < len(elements),
        f"index {index} is out of bounds of operand with size {len(elements)}",
    )
    _same_types("result", _types(op.results), [elements[index]])


_HLO_CHECKS: dict[str, Check] = {
    "after_all": _shaped(None, 1),
    "constant": _constant,
    "create_token": _shaped(0, 1),
    "get_tuple_element": _hlo_tuple_element,
    "if": _hlo_if,
    "recv": _hlo_recv,
    "return": _shaped(None, 0),
    "send": _hlo_send,
    "tuple": _hlo_tuple,
    "while": _hlo_while,
}

FUNCTION_ATTRIBUTES = {
    "tf.Case": ("branches",),
    "tf.If": ("then_branch", "else_branch"),
    "tf.PartitionedCall": ("f",),
    "tf.StatefulPartitionedCall": ("f",),
    "tf.While": ("cond", "body"),
}
"""The references that TensorFlow looks up in every era."""

CHECKS: dict[str, Check] = {
    "builtin.module": _module,
    "builtin.unrealized_conversion_cast": _shaped(None, None),
    "func.func": _function,
    "func.return": _return,
    "func.call": _call,
    "func.call_indirect": _shaped(None, None),
    "func.constant": _function_constant,
    "cf.br": _shaped(None, 0, successors=1),
    "cf.cond_br": _shaped(None, 0, successors=2),
    "arith.constant": _constant,
    "tf_device.cluster": _cluster,
    "tf_device.cluster_func": _device_function,
    "tf_device.launch": _launch,
    "tf_device.launch_func": _device_function,
    "tf_device.parallel_execute": _parallel_execute,
    "tf_device.receive": _shaped(0, 1),
    "tf_device.remote_run": _device_function,
    "tf_device.replicate": _replicate,
    "tf_device.return": _shaped(None, 0),
    "tf_device.send": _shaped(1, 0),
    "tf.CaseRegion": _branches,
    "tf.IfRegion": _branches,
    "tf.WhileRegion": _while_region,
    "tf.Yield": _yield,
    **dict.fromkeys(FUNCTION_ATTRIBUTES, _shaped(None, None)),
    **{f"mhlo.{name}": check for name, check in _HLO_CHECKS.items()},
    **{f"stablehlo.{name}": check for name, check in _HLO_CHECKS.items()},
}

ISOLATED = ("builtin.module", "func.func")
"""The ops whose regions cannot use a value from outside."""

TERMINATORS = frozenset(
    (
        "cf.br",
        "cf.cond_br",
        "func.return",
        "mhlo.return",
        "stablehlo.return",
        "tf.Yield",
        "tf_device.return",
    )
)
