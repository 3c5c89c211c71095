"""Which loops their prints and summaries may leave. The rules in loops/ do the rewriting."""

from __future__ import annotations

import re

from eqsat.egraph.rulefiles import is_whole
from eqsat.egraph.sites import captured
from eqsat.ir import types
from eqsat.ir.core import Module, Operation, Value
from eqsat.ops.calls import callees
from eqsat.ops.forms import Form
from eqsat.ops.table import MAP_MARKER, MARKER, TYPE_NAMES, is_marked
from eqsat.partition.cost import static_bytes
from eqsat.targets.tpu.analysis.trips import trip_count
from eqsat.targets.tpu.loops import CASE, IF, WHILE
from eqsat.targets.tpu.passes.context import Pass, PassContext, Settings
from eqsat.targets.tpu.passes.runner import Runner

_LOGS = ("tf.PrintV2", "tf.WriteSummary", "tf.WriteScalarSummary", "tf.FlushSummaryWriter")
"""No value makes these fail, as a NaN does tf.WriteHistogramSummary."""
_TRIVIAL = ("tf.Const", "tf.Identity", "tf.NoOp", "tf.Yield")
_PRIVATE_EFFECTS = re.compile(
    r"(\w+:(Variable|RandomGenerator|CollectiveReduceOrdering)\b[^,]*,?)*"
)
"""Those that no log can see, and that never wait for the host. A check has another."""
_FLOATS = TYPE_NAMES["float"]
_ZEROS = {"i1": "false"} | dict.fromkeys(_FLOATS, "0.0")
_ZEROS |= dict.fromkeys(TYPE_NAMES["int"] + TYPE_NAMES["uint"], "0")
_HIGHEST_RANK = 7


def sink_logs(module: Module, settings: Settings) -> Module:
    """A marked module with the logs out of its loops, or `module` itself if none can leave.

    They go to a `tf.WhileRegion` with the marker, whose own ops have none. Each new op has the
    offset of the loop that it was made for.
    """
    loops = [op for op in module.op.walk() if op.name == WHILE]
    has_logs = any(op.name in _LOGS for loop in loops for op in loop.walk())
    sink = Pass(("split-loop", "sink-logs", "host-replay"), _prepare)
    if not has_logs or not all(is_whole(name, settings.rules) for name in sink.rules):
        return module
    return Runner([sink], module, settings).run(sink, module)


def _prepare(context: PassContext) -> list[Operation]:
    sites = context.sites
    logs = [op for op in sites.named(*_LOGS) if any(map(is_marked, [op, *sites.ancestors(op)]))]
    innermost = [next((a for a in sites.ancestors(op) if a.name == WHILE), None) for op in logs]
    loops = [loop for loop in dict.fromkeys(innermost) if loop is not None]
    return [loop for loop in loops if _Loop(loop, context).supply()]


class _Loop:
    def __init__(self, loop: Operation, context: PassContext) -> None:
        self._loop, self._context = loop, context
        self._ops, self._producer = context.settings.ops, context.sites.producer
        self._condition, self._body = loop.blocks
        indices = range(len(loop.operands))
        self._changing = [index for index in indices if not self._is_invariant(index)]
        self._passed = [
            i for i in indices if i not in self._changing and _is_handle(loop.results[i])
        ]
        self._carried = [index for index in indices if index not in self._passed]
        self._on_device: list[Operation] = []
        self._on_host: list[Operation] = []
        self._logged: list[Value] = []

    def supply(self) -> bool:
        """Supply the loop's facts, if its logs may leave it."""
        if not (self._may_leave() and self._split() and self._keeps_shapes()):
            return False
        facts, sites, loop = self._context.facts, self._context.sites, self._loop
        site, trips = sites.site[loop], trip_count(loop, self._producer)
        size = sum([static_bytes(value.type) or 0 for value in self._logged])
        facts["only-logs"].append((site, 0))
        facts["row-size"].append((site, -1 if trips is None else trips, min(size, 2**62), 1))
        following = self._body.operations[-1].operands
        facts["carried-on"].extend([(site, i, sites.value(following[i])) for i in self._carried])
        if not any(types.element_kind(value.type) == types.VARIANT for value in loop.results):
            facts["resumable"].append((site,))
        marked = [op for each in self._on_host for op in each.walk() if MARKER in op.attributes]
        for table, numbers in {
            "stays-in-loop": [sites.site[op] for op in self._on_device],
            "replayed": [sites.site[op] for op in self._on_host],
            "replayed-marker": [sites.site[op] for op in marked],
            "passed-through": self._passed,
        }.items():
            facts[table].extend([(site, number) for number in numbers])
        for value in self._logged:
            shape, zero = value.type[len("tensor<") : -1], _ZEROS[types.element_type(value.type)]
            facts["recorded"].append((site, sites.value(value), shape, zero))
        return True

    def _is_invariant(self, index: int) -> bool:
        start, value = self._loop.operands[index], self._body.operations[-1].operands[index]
        while (op := self._producer.get(value)) and op.name == "tf.Identity" and op.operands:
            value = op.operands[0]
        return value is self._body.arguments[index] and start.type == self._loop.results[index].type

    def _may_leave(self) -> bool:
        """Whether the device could run the loop alone, as far as its condition and state go."""
        loop, (predicate, *forwarded) = self._loop, self._condition.operations[-1].operands
        tests = [op for each in self._condition.operations for op in each.walk()]
        return (
            not any(map(is_marked, [loop, *self._context.sites.ancestors(loop), *tests]))
            and not any(MAP_MARKER in op.attributes for op in loop.walk())
            and predicate.type == "tensor<i1>"
            and forwarded in ([], list(self._condition.arguments))
            and not any(_is_handle(loop.results[index]) for index in self._carried)
            and all(map(self._is_self_contained, tests))
            and not any(self._ops.has(op.name, "collective") for op in tests)
            and not any(map(self._context.effects.has_effects, tests))
        )

    def _split(self) -> bool:
        """Give each op of the body to the loops that need it, unless the device needs the host."""
        *ops, end = self._body.operations
        for_device = {end.operands[index] for index in self._carried}
        for_host: dict[Value, None] = {}
        for op in reversed(ops):
            host_needs = not for_host.keys().isdisjoint(op.results)
            device_needs = not for_device.isdisjoint(op.results)
            if any(map(is_marked, op.walk())):
                if device_needs or not self._can_replay(op, is_on_host=False):
                    return False
                host_needs = True
            elif op.name not in ("tf.Const", "tf.Identity"):
                host_needs, device_needs = False, True
            if host_needs:
                self._on_host.append(op)
                for_host.update(dict.fromkeys(captured(op)))
            if device_needs:
                self._on_device.append(op)
                for_device.update(captured(op))
        changing = {self._body.arguments[index] for index in self._carried}
        changing.update(*[op.results for op in set(self._on_device).difference(self._on_host)])
        self._logged = [value for value in for_host if value in changing]
        device = [op for each in self._on_device for op in each.walk()]
        return all(map(_can_record, self._logged)) and all(map(self._is_self_contained, device))

    def _can_replay(self, op: Operation, is_on_host: bool) -> bool:
        """A branch goes whole, so the device's ops in it must be ones that may change sides."""
        is_on_host = is_on_host or is_marked(op)
        if op.name in (IF, CASE):
            inner = [each for block in op.blocks for each in block.operations]
            return all(self._can_replay(each, is_on_host) for each in inner)
        if op.name in _LOGS or op.name in _TRIVIAL:
            return is_on_host or op.name in _TRIVIAL
        info = self._ops[op.name]
        if info.effect_class != "pure" or len(op.results) != 1 or op.regions or callees(op):
            return False
        form = Form.of(op, self._producer, self._ops)
        return not form.can_fail() if is_on_host else bool(info.kind) and form.may_move()

    def _is_self_contained(self, op: Operation) -> bool:
        """Whether a device op is sure to end without an error, and no log can tell when it ran."""
        if op.name in (IF, CASE, "tf.NoOp", "tf.RngReadAndSkip", "tf.Yield"):
            return True
        if op.name == WHILE:
            return trip_count(op, self._producer) is not None
        info = self._ops[op.name]
        is_known = info.effect_class in ("pure", "declared") and not callees(op)
        return is_known and _PRIVATE_EFFECTS.fullmatch(info.effects) is not None

    def _keeps_shapes(self) -> bool:
        """Whether every trip has the same shapes, without which XLA cannot compile the loop."""
        varying = {block.arguments[i] for block in self._loop.blocks for i in self._changing}
        ops = [op for each in reversed(self._on_device) for op in each.walk()]
        varying.update(*[block.arguments for op in ops for block in op.blocks])
        if any(map(_has_open_shape, varying)):
            return False
        for op in [*self._condition.operations, *ops]:
            sources = [value for value in captured(op) if value in varying]
            sizes = [v for v in sources if op.name == "tf.Range" or not _is_float(v)]
            if (sizes or op.regions) and any(map(_has_open_shape, op.results)):
                return False
            is_measure = self._ops[op.name].kind == "measure"
            if (sources and not is_measure) or self._context.effects.has_effects(op):
                varying.update(op.results)
        return True


def _is_float(value: Value) -> bool:
    return types.element_type(value.type) in _FLOATS


def _is_handle(value: Value) -> bool:
    """Or a string: neither can cross, so both loops take it from outside."""
    return types.element_kind(value.type) in (types.RESOURCE, types.STRING)


def _has_open_shape(value: Value) -> bool:
    is_opaque = types.element_kind(value.type) in (types.RESOURCE, types.VARIANT)
    return not is_opaque and types.is_dynamic(value.type)


def _can_record(value: Value) -> bool:
    tensor = types.as_tensor(value.type)
    if tensor is None or str(tensor) != value.type or not tensor.element_count:
        return False
    return tensor.element in _ZEROS and len(tensor.shape or ()) <= _HIGHEST_RANK
