"""Which host ops need an edge from a receive or to a reply, for a plan's order to hold.

TensorFlow's executor orders a transfer with other ops by data alone. Where no data does so already,
extract.egg gates the op: it runs in an If on a dummy input, for which a dummy output waits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from eqsat.egraph.sites import captured
from eqsat.ir.core import Block, Operation, Value
from eqsat.ops.calls import callee
from eqsat.targets.tpu.passes.context import PassContext
from eqsat.targets.tpu.passes.ordering import Ordering
from eqsat.targets.tpu.passes.plan import Group, Plan


def supply_gates(context: PassContext, plan: Plan) -> None:
    sites = context.sites
    blocks: defaultdict[Block, dict[int, Group]] = defaultdict(dict)
    for number, group in enumerate(plan.groups):
        blocks[sites.block_of[group.before]][number] = group
    clusters: defaultdict[Operation, list[Block]] = defaultdict(list)
    for block in blocks:
        around = sites.ancestors(block.operations[0])
        clusters[next(op for op in around if op.name == "tf_device.cluster")].append(block)
    for cluster, own in clusters.items():
        mirrors = {sites.owner[block] for block in own} - {cluster}
        host = {op for block in own for g in blocks[block].values() for op in g.ops} - mirrors
        ordering = Ordering(context, cluster, host, mirrors, plan.promise)
        for block in own:
            _Gates(context, block, blocks[block], host, ordering).supply(plan.gated)


class _Gates:
    """The gates of one block. Groups go by their numbers, which rise with time."""

    def __init__(
        self,
        context: PassContext,
        block: Block,
        groups: dict[int, Group],
        host: set[Operation],
        ordering: Ordering,
    ) -> None:
        self._context = context
        self._block = block
        self._groups = groups
        self._host = host
        self._ordering = ordering
        self._index = {op: index for index, op in enumerate(block.operations)}
        self._waiting = {n for n, g in groups.items() if g.waits and not g.inputs}
        self._acknowledging = {n for n, g in groups.items() if g.acknowledges and not g.outputs}

    def supply(self, gated: Collection[Operation]) -> None:
        facts, site = self._context.facts, self._context.sites.site
        replies = self._replies() if self._ordering.before else {}
        gates = {}
        if replies or gated or self._ordering.after:
            gates = self._gates({*replies, *gated})
        facts["gate"].extend([(site[op], number) for op, number in gates.items()])
        facts["reply-awaits"].extend([(number, site[op]) for op, number in replies.items()])
        facts["group-waits"].extend([(number,) for number in sorted(self._waiting)])
        facts["group-acknowledges"].extend([(number,) for number in sorted(self._acknowledging)])

    def _replies(self) -> dict[Operation, int]:
        """The ops that the device must wait for and no output waits for, each with a reply."""
        found = {}
        told: dict[Value, int] = {}
        """The first reply that depends on a value."""
        nearest = None
        for number, group in reversed(self._groups.items()):
            outputs = self._outputs(group)
            told.update(dict.fromkeys(outputs, number))
            nearest = number if outputs or group.acknowledges else nearest
            for op in reversed([op for op in group.ops if op in self._host]):
                reply = min([told[value] for value in op.results if value in told], default=None)
                if op in self._ordering.before:
                    limit = self._place(self._ordering.before[op], len(self._index))
                    if reply is None or self._position(reply) > limit:
                        if nearest is None or self._position(nearest) > limit:
                            nearest = number
                        reply = found[op] = nearest
                        self._acknowledging.add(nearest)
                if reply is not None:
                    told.update({v: min(reply, told.get(v, reply)) for v in self._awaited(op)})
        return found

    def _gates(self, gated: set[Operation]) -> dict[Operation, int]:
        """`gated`, and the ops that must wait for the device and do not, each with a receive."""
        found = {}
        heard: dict[Value, int] = {}
        """The last receive that a value depends on."""
        seen: set[Value] = set()
        message = dummy = None
        for number, group in self._groups.items():
            inputs = self._inputs(group, seen)
            heard.update(dict.fromkeys(inputs, number))
            message = number if inputs or group.waits else message
            dummy = number if number in self._waiting else dummy
            for op in [op for op in group.ops if op in self._host]:
                receives = [heard[value] for value in self._awaited(op) if value in heard]
                after = self._ordering.after.get(op)
                limit = -1 if after is None else self._place(after, -1)
                is_late = bool(receives) and self._position(max(receives)) > limit
                if op in gated or (after is not None and not is_late):
                    limit = -1 if is_late else limit
                    sources = [n for n in (dummy, message) if n is not None]
                    dummy = next((n for n in sources if self._position(n) > limit), number)
                    message = max([*sources, dummy])
                    found[op] = dummy
                    self._waiting.add(dummy)
                    receives.append(dummy)
                if receives:
                    heard.update(dict.fromkeys(op.results, max(receives)))
        return found

    def _position(self, number: int) -> int:
        """The first op of the block that the device runs after a group's exchange."""
        return self._index[self._groups[number].before]

    def _place(self, op: Operation, outside: int) -> int:
        around = (op, *self._context.sites.ancestors(op))
        return next((self._index[each] for each in around if each in self._index), outside)

    def _inputs(self, group: Group, seen: set[Value]) -> Collection[Value]:
        """A derived group receives at least the device's values that no earlier one has used."""
        if not group.derived:
            return group.inputs
        new = [value for op in group.ops for value in captured(op) if value not in seen]
        seen.update(new)
        producer = self._context.sites.producer
        made = [v for v in new if v in producer and self._is_on_device(producer[v])]
        return [*made, *[value for value in new if value in self._block.arguments]]

    def _outputs(self, group: Group) -> Collection[Value]:
        """A derived group sends at least the results that the device uses."""
        if not group.derived:
            return group.outputs
        results = [value for op in group.ops if op in self._host for value in op.results]
        return [v for v in results if any(map(self._is_on_device, self._context.sites.users[v]))]

    def _is_on_device(self, op: Operation) -> bool:
        around = [op, *self._context.sites.ancestors(op)]
        inside = [each for each in around[1:] if each.name == "tf_device.cluster"]
        is_ours = bool(inside) and inside[0] is self._ordering.cluster
        return is_ours and op is not inside[0].body.operations[-1] and self._host.isdisjoint(around)

    def _awaited(self, op: Operation) -> Iterable[Value]:
        """The operands that `op` is sure to wait for, however TensorFlow simplifies it."""
        may_fold = op.regions or callee(op) or self._context.settings.ops.has(op.name, "folds")
        return () if may_fold else op.operands
