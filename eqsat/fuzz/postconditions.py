"""What each pass owes beyond keeping the meaning. Each function yields the ops at fault, and why.

Without these, a pass that did nothing would pass every test.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from eqsat.fuzz.survey import LAUNCH, Survey
from eqsat.ir import types
from eqsat.ir.attributes import as_string
from eqsat.ir.core import Operation
from eqsat.ops.calls import callees
from eqsat.ops.table import MAP_MARKER, MARKER, is_marked
from eqsat.targets.tpu.analysis.effects import Effects

Faults = Iterator[tuple[Operation, str]]

TRANSFERS = ("tf._XlaHostComputeMlir", "tf.XlaSendToHost", "tf.XlaRecvFromHost")

_TRIVIAL = ("tf.Identity", "tf.Cast")


def nothing(before: Survey, after: Survey) -> Faults:
    yield from ()


def wrapped(before: Survey, after: Survey) -> Faults:
    for cluster in after.clusters:
        yield from ((op, "keeps its marker") for op in after.reached(cluster) if is_marked(op))


def launched_on_host(before: Survey, after: Survey) -> Faults:
    """Launches that the pass made next to a cluster, or in it, name that cluster's host."""
    known = {op.attributes.get("device") for op in before.named(LAUNCH)}
    new = [op for op in after.named(LAUNCH) if op.attributes.get("device") not in known]
    hosts = {after.host(cluster) for cluster in after.clusters} if new else set()
    for op in new:
        if as_string(op.attributes.get("device")) not in hosts:
            yield op, "is not on the host of a cluster"


def hoisted(before: Survey, after: Survey) -> Faults:
    for cluster in after.clusters:
        for op in after.reached(cluster):
            if op.name == LAUNCH and as_string(op.attributes.get("device")) == after.host(cluster):
                yield op, "is still on the host"


def inlined(before: Survey, after: Survey) -> Faults:
    for op in [op for cluster in after.clusters for op in after.inside(cluster)]:
        if not after.on_host(op) and any(map(is_marked, after.with_callees([op], False))):
            yield op, "still leads to a marked op"


def marked(before: Survey, after: Survey) -> Faults:
    for cluster in after.clusters:
        for op in after.inside(cluster):
            if after.is_unsupported(op) and not after.on_host(op):
                yield op, "cannot run on the device, and is not marked"
    for op in after.ops:
        if is_marked(op) and after.is_below_marker(op):
            yield op, "has a marker below another"
    yield from _variants_stay(after)


def marked_sparingly(before: Survey, after: Survey) -> Faults:
    for op in _newly_marked(before, after):
        if not (after.is_unsupported(op) or handles_variant(op)) or after.is_terminator(op):
            yield op, "is marked for no reason"


def expanded(before: Survey, after: Survey) -> Faults:
    def only_feeds_host(op: Operation) -> bool:
        users = after.users_of(op.results)
        return op.name in _TRIVIAL and bool(users) and all(map(is_marked, users))

    for op in _newly_marked(before, after):
        if not only_feeds_host(op):
            yield op, "is marked for no reason"
    for cluster in after.clusters:
        for op in cluster.body.operations:
            if not is_marked(op) and only_feeds_host(op) and not _inputs(after, op):
                yield op, "only feeds the host, and is not marked"


def grouped(before: Survey, after: Survey) -> Faults:
    """Groups have their names, and merging each into one node leaves no cycle."""
    # The variant closure adds ops to a group without asking whether it can take them.
    added = set(_newly_marked(before, after))
    effects = Effects(after.module, after.table)
    for cluster in after.clusters:
        ops = after.inside(cluster)
        node: dict[Operation, object] = {op: op for op in ops}
        for op in filter(is_marked, ops):
            if not re.fullmatch(r'"cluster\d+"', op.attributes[MARKER]):
                yield op, "is in no group"
            if op not in added:
                node[op] = op.attributes[MARKER]
        edges = [(maker, op) for op in ops for maker in after.producers_of([op])]
        for op in (*ops, cluster):
            for block in op.blocks:
                edges += [*effects.order(block), (block.operations[-1], op)]
        graph = defaultdict(list)
        for earlier, later in edges:
            if earlier in node and later in node and node[earlier] != node[later]:
                graph[node[later]].append(node[earlier])
        try:
            TopologicalSorter(graph).prepare()
        except CycleError:
            yield cluster, "holds a group that would wait for itself"
    yield from _variants_stay(after)


def head_and_tail_taken(before: Survey, after: Survey) -> Faults:
    yield from launched_on_host(before, after)
    for cluster in after.clusters:
        *ops, end = cluster.body.operations
        # A loop or a call can hide a conflict from TensorFlow, and then the effect must stay.
        hides = any("While" in each.name or callees(each) for each in after.inside(cluster))
        for op in ops:
            if not is_marked(op) or MAP_MARKER in op.attributes:
                continue
            is_pure = after.table[op.name].effect_class == "pure" and not op.regions
            if hides and not is_pure:
                continue
            if (is_pure or op is ops[0]) and not _inputs(after, op):
                yield op, "could run before the cluster"
            if (is_pure or op is ops[-1]) and {*after.users_of(op.results)} <= {end}:
                yield op, "could run after the cluster"


def unmarked(before: Survey, after: Survey) -> Faults:
    yield from ((op, "keeps its marker") for op in after.ops if MARKER in op.attributes)


def outlined(before: Survey, after: Survey) -> Faults:
    yield from ((op, "cannot be given a token where it stands") for op in unthreadable(after))


def legalised(before: Survey, after: Survey) -> Faults:
    yield from ((op, "is not lowered") for op in after.named(*TRANSFERS))


def simplified(before: Survey, after: Survey) -> Faults:
    for op in after.named("mhlo.after_all"):
        if len(op.operands) == 1 or len(set(op.operands)) < len(op.operands):
            yield op, "joins a token with itself"


def pairs_lowered(before: Survey, after: Survey) -> Faults:
    yield from ((op, "is not lowered") for op in after.named("tf.DTensorSend", "tf.DTensorRecv"))


def unthreadable(survey: Survey) -> list[Operation]:
    """The transfers below an op that has no form with a token."""
    threaded = ("mhlo.if", "mhlo.while", "func.func", "builtin.module")
    transfers = survey.named(*TRANSFERS)
    return [op for op in transfers if any(up.name not in threaded for up in survey.ancestors(op))]


def _inputs(survey: Survey, op: Operation) -> list[Operation]:
    """The ops of `op`'s own block whose results it uses, at any depth."""
    block = survey.block_of[op]
    return [each for each in survey.producers_of(op.walk()) if survey.block_of[each] is block]


def handles_variant(op: Operation) -> bool:
    return any(types.VARIANT in value.type for value in (*op.operands, *op.results))


def _variants_stay(after: Survey) -> Faults:
    for cluster in after.clusters:
        for maker, user, type in after.crossings(cluster):
            if types.VARIANT in type and not (
                after.is_terminator(user) or after.is_terminator(maker)
            ):
                yield user, "takes a variant from the other side"


def _newly_marked(before: Survey, after: Survey) -> list[Operation]:
    """For a pass that changes nothing but markers, so that the ops pair up in order."""
    pairs = zip(before.ops, after.ops, strict=False)
    return [new for old, new in pairs if is_marked(new) and not is_marked(old)]
