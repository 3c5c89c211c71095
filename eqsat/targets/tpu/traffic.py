"""Counting what crosses between host and device in a module that has been split."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import fsum

from eqsat.egraph.sites import Sites
from eqsat.ir.core import Block, Module, Operation, Value
from eqsat.ops.table import BUILT_IN_OPS
from eqsat.partition.cost import CostModel, Traffic, priced, static_bytes
from eqsat.partition.problem import ClusterShape
from eqsat.targets.tpu.analysis.trips import trip_count
from eqsat.targets.tpu.loops import CASE, IF, WHILE, region_runs

CLUSTER = "tf_device.cluster"
HOST_COMPUTE = "tf._XlaHostComputeMlir"
RECEIVES_AT_HOST = ("tf._XlaRecvAtHost", "tf._XlaRecvAtHostV2")
SENDS_FROM_HOST = ("tf._XlaSendFromHost", "tf._XlaSendFromHostV2")

DEVICE_TRANSFERS = frozenset({HOST_COMPUTE, "tf.XlaSendToHost", "tf.XlaRecvFromHost"})
_VARIABLE_OPS = ("tf.ReadVariableOp", "tf.AssignVariableOp")
_LAUNCH = "tf_device.launch"
_WRAPPERS = ("tf_device.parallel_execute", _LAUNCH, "tf_device.replicate")
_FORWARDERS = ("tf_device.return", "tf_device.replicate", "tf.Identity")


class Survey:
    """Where each op of a module runs and how often, and where each value comes from."""

    def __init__(self, module: Module, model: CostModel, sites: Sites) -> None:
        self.module = module
        self.model = model
        self.sites = sites
        self.runs: dict[Block, float] = {}
        self.inside: set[Block] = set()
        """The blocks of clusters, at any depth."""
        self.forwarded: dict[Value, Value] = {}
        """For a value that is only another one passed on, that other one."""
        self.trips = {loop: trip_count(loop, sites.producer) for loop in sites.named(WHILE)}
        self._owner = {value: op for block, op in sites.owner.items() for value in block.arguments}
        # A host loop that receives its predicate runs as often as the device's.
        by_key = {k: n for loop, n in self.trips.items() if n is not None for k in _keys(loop)}
        for op in reversed([op for op in sites.ops if op.regions]):
            trips = self.trips.get(op)
            if op.name == WHILE and trips is None:
                trips = next((by_key[key] for key in _keys(op) if key in by_key), None)
            for region, factor in zip(
                op.regions, region_runs(op, trips, module, model), strict=True
            ):
                self.runs.update(dict.fromkeys(region.blocks, self.runs_of(op) * factor))
            if op.name == CLUSTER or sites.block_of.get(op) in self.inside:
                self.inside.update(op.blocks)
        self.outer_ops = [op for op in sites.ops if sites.block_of.get(op) not in self.inside]
        for op in self.outer_ops:
            if op.name in _WRAPPERS or op.name == "tf.Identity":
                self._forward(op)

    def _forward(self, op: Operation) -> None:
        given = [value for block in op.blocks for value in block.operations[-1].operands]
        given = given if op.regions else list(op.operands)
        for index, result in enumerate(op.results if given else ()):
            self.forwarded[result] = self.origin(given[index * len(given) // len(op.results)])

    def origin(self, value: Value) -> Value:
        return self.forwarded.get(value, value)

    def runs_of(self, op: Operation) -> float:
        return self.runs[self.sites.block_of[op]] if op in self.sites.block_of else 1.0

    def work_inside(self, op: Operation) -> float:
        """What the ops in the regions of `op` read and write, each time that it runs."""
        return fsum([self.runs_of(each) * host_work(each) for each in op.walk()]) / (
            self.runs_of(op) or 1
        )

    def on_device(self, op: Operation) -> bool:
        """Variables live on the device, so reading or writing one happens there."""
        in_cluster = self.sites.block_of.get(op) in self.inside
        return in_cluster or op.name == CLUSTER or op.name in _VARIABLE_OPS

    def lives_on_device(self, value: Value) -> bool:
        value = self.origin(value)
        return self.on_device(self.sites.producer.get(value) or self._owner[value])

    def is_constant(self, value: Value) -> bool:
        op = self.sites.producer.get(self.origin(value))
        return op is not None and op.name == "tf.Const"

    def outer_uses(self) -> Iterator[tuple[Value, Operation]]:
        """Each value's origin, with each op outside clusters that does more than pass it on."""
        for op in self.outer_ops:
            if op.name not in _FORWARDERS:
                for value in op.operands:
                    yield self.origin(value), op


def _keys(loop: Operation) -> list[str]:
    return [op.attributes["key"] for op in loop.body.operations if "key" in op.attributes]


def count_traffic(module: Module, model: CostModel) -> Traffic:
    survey = Survey(module, model, Sites(module))
    edge = edge_crossings(survey)
    for_tail = {value for value, users in edge.items() if _are_launched(users, survey.sites)}
    held = [_held_bytes(op.body, for_tail, survey, op) for op in survey.sites.named(CLUSTER)]
    return _count(survey, edge)._replace(held_bytes=max(held, default=0))


def traffic_outside(survey: Survey, clusters: Sequence[ClusterShape]) -> Traffic:
    """What a module costs apart from these clusters and the values at their edges."""
    theirs = {v for each in clusters for v in (*each.outer_values, *each.cluster.results)}
    theirs = set(map(survey.origin, theirs))
    return _count(
        survey, {v: users for v, users in edge_crossings(survey).items() if v not in theirs}
    )


def _count(survey: Survey, edge: dict[Value, list[Operation]]) -> Traffic:
    sites, runs_of = survey.sites, survey.runs_of
    transfers = sites.named(*DEVICE_TRANSFERS)
    moved = [(v.type, runs_of(op)) for op in transfers for v in (*op.operands, *op.results)]
    moved += [(v.type, runs_of(sites.producer[v]) if v in sites.producer else 1.0) for v in edge]
    on_host = [op for op in survey.outer_ops if not survey.on_device(op)]
    back = [v for v, users in edge.items() if is_written_back(v, users, survey)]
    counts = Traffic(
        round_trips=fsum([runs_of(op) for op in transfers if op.results]),
        one_way=fsum([runs_of(op) for op in transfers if not op.results]),
        host_work=fsum([runs_of(op) * host_work(op) for op in on_host]),
        write_backs=fsum([runs_of(sites.producer[value]) for value in back]),
        write_back_transfers=fsum(map(runs_of, {launch_of(value, sites) for value in back})),
    )
    return priced(counts, moved, survey.model)


def host_work(op: Operation) -> int:
    if op.regions or BUILT_IN_OPS.has(op.name, "no-work"):
        return 0
    return work_bytes(op.name, [value.type for value in (*op.operands, *op.results)])


def work_bytes(name: str, value_types: Sequence[str]) -> int:
    """What an op with operands and results of these types reads and writes."""
    is_free = BUILT_IN_OPS.has(name, "no-work")
    return 0 if is_free else sum([static_bytes(type) or 0 for type in value_types])


def is_data(type: str) -> bool:
    """Whether the model charges for such a value at a cluster's edge: not strings or handles."""
    return "!tf_type." not in type


def edge_crossings(survey: Survey) -> dict[Value, list[Operation]]:
    """The values that cross other than by a transfer, with their users outside clusters."""
    users: dict[Value, list[Operation]] = {}
    for value, op in survey.outer_uses():
        users.setdefault(value, []).append(op)
    inner = [op for block in survey.inside for op in block.operations]
    taken = {value for op in inner for value in op.operands}
    taken.difference_update(*[op.results for op in inner])
    on_device = {survey.origin(value) for value in taken}
    on_device.update([value for value, ops in users.items() if any(map(survey.on_device, ops))])
    on_host = {value for value, ops in users.items() if not all(map(survey.on_device, ops))}
    return {
        value: users.get(value, [])
        for value in on_device | on_host
        if value in (on_host if survey.lives_on_device(value) else on_device)
        and is_data(value.type)
        and not survey.is_constant(value)
    }


def is_written_back(value: Value, users: list[Operation], survey: Survey) -> bool:
    producer = survey.sites.producer.get(value)
    if producer is None or survey.on_device(producer):
        return False
    return any(map(survey.on_device, users)) and _are_launched([producer], survey.sites)


def launch_of(value: Value, sites: Sites) -> Operation:
    """The launch in which a written-back value is made."""
    return next(op for op in sites.ancestors(sites.producer[value]) if op.name == _LAUNCH)


def _are_launched(users: list[Operation], sites: Sites) -> bool:
    return bool(users) and all(any(op.name == _LAUNCH for op in sites.ancestors(u)) for u in users)


def _held_bytes(block: Block, for_tail: set[Value], survey: Survey, owner: Operation) -> float:
    """The peak, over the block's ops, of the bytes that are only waiting to be sent."""
    last_use: dict[Value, int] = {}
    sent: dict[Value, int] = {}
    nested: list[float] = []
    *ops, end = block.operations
    leaving = {v for op in ops if op.name in DEVICE_TRANSFERS for v in op.operands}
    results = owner.results if owner.name == CLUSTER else ()
    kept = [v for i, v in enumerate(end.operands) if not results or results[i] not in for_tail]
    leaving = leaving.union(end.operands).difference(kept)
    for op in ops:
        if op.name in DEVICE_TRANSFERS:
            sent.update(dict.fromkeys(op.operands, len(nested)))
        elif op.name == "tf.Const":
            continue
        else:
            blocks = op.blocks if op.name in (IF, CASE, WHILE) else ()
            nested.append(max([0, *[_held_bytes(b, for_tail, survey, op) for b in blocks]]))
            for inner in op.walk() if op.regions else (op,):
                if not leaving.isdisjoint(inner.operands):
                    last_use.update({v: len(nested) for v in inner.operands if v in last_use})
        if not leaving.isdisjoint(op.results):
            last_use.update(dict.fromkeys(leaving.intersection(op.results), len(nested)))
    sent.update(dict.fromkeys(end.operands, len(nested)))
    changes = [0.0] * (len(nested) + 1)
    for value, position in sent.items():
        if last_use.get(value, position) < position:
            changes[last_use[value]] += survey.model.priced_bytes(value.type)
            changes[position] -= survey.model.priced_bytes(value.type)
    return max(map(sum, zip(accumulate(changes), nested, strict=False)), default=0)
