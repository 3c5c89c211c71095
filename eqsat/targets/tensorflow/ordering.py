"""The orders that a split of one block must keep, beyond those of its data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from eqsat.egraph.sites import captured
from eqsat.extract.graph import children_first
from eqsat.ir.core import Block, Operation, Value
from eqsat.ops.table import BUILT_IN_OPS
from eqsat.targets.tensorflow.tensors import is_variant
from eqsat.targets.tensorflow.trace import Trace

_FORMATS = ("tf.AsString", "tf.StringFormat", "tf.StringJoin")
_LISTS = "it uses a list that cannot stay inside one XLA call"


def is_log(name: str) -> bool:
    return name in (
        "tf.PrintV2",
        "tf.WriteSummary",
        "tf.WriteScalarSummary",
        "tf.FlushSummaryWriter",
    )


class Ordering:
    """Ops go by their index in the block, and sets of them are bits of an integer."""

    def __init__(self, trace: Trace, block: Block, reasons: dict[Operation, str]) -> None:
        """Adds to `reasons`."""
        self._trace, self._block, self._reasons = trace, block, reasons
        self._ops = ops = block.operations[:-1]
        self._maker = {value: i for i, op in enumerate(ops) for value in op.results}
        self._uses = [list(captured(op)) for op in ops]
        self._data = [{self._maker[v] for v in used if v in self._maker} for used in self._uses]
        self._index = {op.offset: i for i, op in enumerate(ops)}
        self._control = [self._edges(op) for op in ops]
        self._pass_logs()
        groups = self._list_groups()
        while any(map(self._keep_together, groups)):
            pass

    def _edges(self, op: Operation) -> set[int]:
        return {self._index[each] for each in self._trace.after[op.offset] if each in self._index}

    def after(self) -> dict[Operation, list[Operation]]:
        """For each op, and for the block's end, the ops that are done before it starts."""
        edges = [*self._control, self._edges(self._block.operations[-1])]
        pairs = zip(self._block.operations, edges, strict=True)
        return {op: [self._ops[i] for i in sorted(before)] for op, before in pairs}

    def _pass_logs(self) -> None:
        """Only the host's other effects can tell when a log was written. Any other op waits for
        what the log waits for instead, so that a print in a nested function costs no XLA call."""
        stateful = self._trace.stateful
        is_logging = [op.offset in stateful and self._only_logs(op) for op in self._ops]
        last_logs: list[int] = []
        behind: list[int] = []
        for i, op in enumerate(self._ops if any(is_logging) else ()):
            control, is_host = self._control[i], op in self._reasons
            logs = _union(last_logs[each] for each in self._data[i] | control)
            others = _union(behind[each] for each in self._data[i] | control)
            if is_host and op.offset in stateful:
                control.update(_members(logs))
            else:
                passed = {each for each in control if is_logging[each]}
                control -= passed
                control.update(_members(_union(behind[each] for each in passed)))
            counts = op.offset in stateful or (is_host and op.name not in _FORMATS)
            last_logs.append(1 << i if is_logging[i] else logs)
            behind.append(1 << i if counts and not is_logging[i] else others)

    def _only_logs(self, op: Operation) -> bool:
        others = [x for x in op.walk() if not (x.regions or is_log(x.name) or x.name in _FORMATS)]
        stateful = self._trace.stateful
        return all(x.offset not in stateful and BUILT_IN_OPS[x.name].on_device for x in others)

    def _list_groups(self) -> list[set[int]]:
        """The ops that share lists. -1 stands for whatever is outside the block."""
        users: defaultdict[Value, set[int]] = defaultdict(set)
        for i, used in [*enumerate(self._uses), (-1, self._block.operations[-1].operands)]:
            for value in filter(is_variant, used):
                users[value].update([i, self._maker.get(value, -1)])
        for value in filter(is_variant, self._maker):
            users[value].add(self._maker[value])
        groups: list[set[int]] = []
        for group in users.values():
            joined = group.union(*[each for each in groups if each & group])
            groups = [*[each for each in groups if not each & group], joined]
        return groups

    def _keep_together(self, group: set[int]) -> bool:
        """No list enters or leaves an XLA call. So each op of a group waits for the host ops that
        any waits for, or else all are the host's. True if that has changed anything."""
        ops = [self._ops[i] for i in sorted(group) if i >= 0]
        if all(op in self._reasons for op in ops):
            return False
        if -1 not in group and not any(op in self._reasons for op in ops):
            before = self._ancestors()
            members, awaited = _union(1 << i for i in group), _union(before[i] for i in group)
            hosts = [i for i in _members(awaited) if self._ops[i] in self._reasons]
            if not any(before[i] & members for i in hosts):
                missing = {i: [h for h in hosts if not before[i] >> h & 1] for i in group}
                for i, new in missing.items():
                    self._control[i].update(new)
                return any(missing.values())
        for op in ops:
            self._reasons.setdefault(op, _LISTS)
        return True

    def _ancestors(self) -> dict[int, int]:
        needs = {i: sorted(self._data[i] | self._control[i]) for i in range(len(self._ops))}
        before: dict[int, int] = {}
        for i in children_first(needs, needs.__getitem__):
            before[i] = _union(before[each] | 1 << each for each in needs[i])
        return before


def _union(sets: Iterable[int]) -> int:
    union = 0
    for each in sets:
        union |= each
    return union


def _members(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1
