"""Which resources each handle of a function may name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from eqsat.ir.attributes import as_array, as_dictionary, as_int, as_string, as_symbol
from eqsat.ir.core import Operation, Region, Value
from eqsat.ops.calls import callee, callees
from eqsat.ops.op_effects import is_handle, parse_effects
from eqsat.ops.resources import UNKNOWN_HANDLE, Resource
from eqsat.ops.table import OpTable

Returned = Callable[[str | None, int], Collection[Resource]]
"""Gives what a function's result may name, in terms of that function's own arguments."""

_Origin = Value | Resource
"""Another handle that flows into a handle, or a resource that it names."""

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The `shared_name` with which TensorFlow asks for a new variable each time."""

_ONLY_UNKNOWN = (UNKNOWN_HANDLE,)


class Aliases:
    """The handles in `walk`, which is an op's `walk()`, followed from where they arise."""

    def __init__(self, walk: Sequence[Operation], ops: OpTable, returned: Returned) -> None:
        self._ops = ops
        self._returned = returned
        origins: dict[Value, Iterable[_Origin]] = {}
        for op in walk:
            for position, result in enumerate(op.results):
                if is_handle(result):
                    origins[result] = self._result_origins(op, position)
            if op.regions:
                origins.update(_argument_origins(op, is_root=op is walk[-1]))
        self._names = _propagate(origins)

    def names(self, value: Value) -> Collection[Resource]:
        """The resources that `value` may name."""
        return self._names.get(value, _ONLY_UNKNOWN)

    def _result_origins(self, op: Operation, position: int) -> Iterable[_Origin]:
        if self._ops.has(op.name, "forwards"):
            return [_at(op.operands, position)]
        if self._ops.has(op.name, "joins"):
            return op.operands or _ONLY_UNKNOWN
        if self._ops.has(op.name, "yields"):
            return [_at(_yielded(region), position) for region in op.regions] or _ONLY_UNKNOWN
        if op.name == "tf.WhileRegion" and len(op.regions) == 2:
            return _loop_origins(op, position)
        if op.name == "tf.While":
            body = as_symbol(op.attributes.get("body"))
            return [_at(op.operands, position), *self._through(body, position, op.results)]
        if op.name in ("tf.If", "tf.Case"):
            return [
                origin
                for branch in callees(op)
                for origin in self._through(branch, position, op.operands[1:])
            ]
        if (name := callee(op)) is not None:
            return self._through(name, position, op.operands)
        return [self._allocated(op, position)]

    def _through(self, name: str | None, position: int, inputs: Sequence[Value]) -> list[_Origin]:
        """The origins of a result of the function `name`, when it is given `inputs`."""
        return [
            _at(inputs, resource.name)
            if resource.kind == "argument" and isinstance(resource.name, int)
            else resource
            for resource in self._returned(name, position)
        ]

    def _allocated(self, op: Operation, position: int) -> Resource:
        if op.name == "tf.VarHandleOp":
            # `device` is left out: an empty or partial one may turn out to be any other.
            container = as_string(op.attributes.get("container")) or ""
            name = as_string(op.attributes.get("shared_name")) or ""
            return Resource("handle", op if name == _ANONYMOUS else (container, name))
        if self._ops.has(op.name, "any-handle"):
            return UNKNOWN_HANDLE
        for effect in parse_effects(self._ops[op.name].effects):
            if (effect.mode, effect.place, effect.position) == ("alloc", "out", position):
                return Resource("handle", (effect.resource,))
        return UNKNOWN_HANDLE


def _loop_origins(loop: Operation, position: int) -> list[_Origin]:
    """A loop's result stands for whatever the loop carries at that position, in any iteration."""
    condition, body = map(_yielded, loop.regions)
    origins = [_at(loop.operands, position), _at(body, position)]
    return [*origins, _at(condition, position + 1)] if len(condition) > 1 else origins


def _argument_origins(op: Operation, is_root: bool) -> Iterator[tuple[Value, Sequence[_Origin]]]:
    """The origins of the handles among the entry arguments of `op`'s regions, where known."""
    for region in op.regions:
        arguments = region.blocks[0].arguments if region.blocks else ()
        origins: Iterable[Sequence[_Origin]] = ()
        if op.name == "func.func" and is_root:
            origins = _function_arguments(op, len(arguments))
        elif op.name == "tf.WhileRegion":
            origins = ([result] for result in op.results)
        elif op.name == "tf_device.replicate":
            origins = _replica_operands(op, len(arguments))
        for argument, found in zip(arguments, origins, strict=False):
            if is_handle(argument):
                yield argument, found


def _function_arguments(function: Operation, count: int) -> Iterator[list[Resource]]:
    """Arguments are distinct, unless they have the same `tf._resource_arg_unique_id`."""
    text = function.attributes.get("arg_attrs", "")
    entries = (as_array(text) or []) if "tf._resource_arg_unique_id" in text else []
    first_with_id: dict[int, int] = {}
    for position in range(count):
        attributes = as_dictionary(entries[position]) if position < len(entries) else None
        number = as_int((attributes or {}).get("tf._resource_arg_unique_id"))
        first = position if number is None else first_with_id.setdefault(number, position)
        yield [Resource("argument", first)]


def _replica_operands(replicate: Operation, count: int) -> list[Sequence[Value]]:
    """For each of `count` block arguments, its operands: `n` if replicated, one if packed."""
    replicas = as_int(replicate.attributes.get("n")) or 0
    operands = replicate.operands
    replicated = (len(operands) - count) // (replicas - 1) if replicas > 1 else 0
    end = replicated * replicas
    if not 0 <= replicated <= count or len(operands) != end + count - replicated:
        return []
    groups = [operands[index * replicas : (index + 1) * replicas] for index in range(replicated)]
    return [*groups, *([operand] for operand in operands[end:])]


def _yielded(region: Region) -> Sequence[Value]:
    if len(region.blocks) != 1 or not region.blocks[0].operations:
        return ()
    return region.blocks[0].operations[-1].operands


def _at(values: Sequence[Value], position: int) -> _Origin:
    return values[position] if position < len(values) else UNKNOWN_HANDLE


def _propagate(origins: dict[Value, Iterable[_Origin]]) -> dict[Value, dict[Resource, None]]:
    """Carry each resource to every handle that it flows into, around loops too."""
    flows_into = defaultdict(list)
    pending = []
    for handle, sources in origins.items():
        for source in sources:
            if isinstance(source, Resource):
                pending.append((handle, source))
            elif source in origins:
                flows_into[source].append(handle)
            else:
                pending.append((handle, UNKNOWN_HANDLE))
    # Dictionaries serve as ordered sets, so that results do not vary from run to run.
    names: dict[Value, dict[Resource, None]] = {handle: {} for handle in origins}
    while pending:
        handle, resource = pending.pop()
        if resource not in names[handle]:
            names[handle][resource] = None
            for target in flows_into.get(handle, ()):
                pending.append((target, resource))
    return names
