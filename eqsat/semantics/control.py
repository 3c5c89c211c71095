"""Ops that run other ops: calls, branches, loops, clusters, launches and replication."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Sequence
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from eqsat.ir import types
from eqsat.ir.attributes import as_array, as_int, as_string, as_symbol
from eqsat.ir.core import Operation, Region
from eqsat.ops.calls import callee
from eqsat.ops.table import MAP_MARKER
from eqsat.semantics import dtensor
from eqsat.semantics.paths import BOOLEAN
from eqsat.semantics.program import CALLS, CLUSTERS, Step, is_token
from eqsat.semantics.terms import FREE, UNFINISHED, Term, head
from eqsat.semantics.threads import Datum, Environment, Task, all_ready
from eqsat.semantics.trace import DEVICE, HOST, ClusterRun, Context

if TYPE_CHECKING:
    from eqsat.semantics.interpreter import Interpreter

_MOST_CORES = 4096
_SMALL_PROGRAM = 500
"""Up to this many ops, eight replicas run on a path. Above it, two do."""

Body = Region | str | None
"""A region, or the name of a function."""


def run(
    machine: Interpreter, step: Step, operands: list[Datum], env: Environment, at: Context
) -> Task:
    if step.may_move and not at.may_move:
        at = at._replace(may_move=True)
    if MAP_MARKER in step.op.attributes:
        at = at._replace(mapped=True)
    if step.name.startswith("tf.DTensor"):
        return dtensor.collective(machine, step, operands, at)
    if step.is_stateless:
        # Its condition tells a branch from others, in both programs.
        is_branch = _HANDLERS.get(step.name) is _branch and operands
        kind = head(step.name.removesuffix("Region"))
        claim = operands[0][0] if is_branch else machine.terms.apply(kind)
        machine.trace.claims.setdefault(claim, None)
        at = at._replace(stateless=claim)
    return _HANDLERS.get(step.name, _call)(Site(machine, step, env), operands, at)


def enter(
    machine: Interpreter, function: Operation, arguments: Sequence[Datum], at: Context
) -> Task:
    name = as_string(function.attributes.get("sym_name")) or ""
    name = machine.program.origins.get(name, name)
    machine.active[name] += 1
    at = at._replace(calls=(name, at.calls))
    results: list[Datum] = yield machine.block(function.body, arguments, {}, at)
    machine.active[name] -= 1
    return results


class Site:
    """An op in the middle of being run."""

    def __init__(self, machine: Interpreter, step: Step, env: Environment) -> None:
        self.machine = machine
        self.step = step
        self.op = step.op
        self.env = env

    def bodies(self, *attributes: str) -> Sequence[Body]:
        """The op's regions, or else the functions that `attributes` name."""
        if self.op.regions:
            return self.op.regions
        texts = [self.op.attributes.get(attribute, "") for attribute in attributes]
        return [as_symbol(item) for text in texts for item in as_array(text) or [text]]

    def run(self, body: Body, arguments: Sequence[Datum], at: Context) -> Task:
        if isinstance(body, Region):
            if not body.blocks:
                raise self.machine.cannot_run(self.op, "a region is empty")
            return self.machine.block(body.blocks[0], arguments, self.env, at)
        return self._call(body or "", arguments, at)

    def _call(self, name: str, arguments: Sequence[Datum], at: Context) -> Task:
        machine = self.machine
        function = machine.program.functions.get(name)
        origin = machine.program.origins.get(name, name)
        depth, calls = 0, at.calls
        while calls and machine.active[origin]:
            depth, calls = depth + (calls[0] == origin), calls[1]
        if function is None or not function.blocks:
            return self._unknown_call(origin, arguments, at)
        if depth >= (1 if machine.path.induction else machine.question.limits.open_trips):
            machine.path.recursive.add(origin)
            machine.note_gap(self.op, f"recursion more than {depth} deep")
            return self._unknown_call(origin, arguments, at)
        if len(arguments) != len(function.body.arguments):
            raise machine.cannot_run(self.op, f"@{name} takes another number of arguments")
        results: list[Datum] = yield enter(
            machine, function, arguments, at._replace(in_callee=True)
        )
        return results

    def _unknown_call(self, name: str, arguments: Sequence[Datum], at: Context) -> list[Datum]:
        machine, step = self.machine, self.step
        if step.name not in CALLS:
            raise machine.cannot_run(self.op, f"the body of @{name} is missing or recursive")
        if "stateless-call" in step.traits:
            return machine.pure(step, list(arguments), at)
        tokens = [datum for datum in arguments if is_token(datum[0].head.type)]
        tensors = [datum for datum in arguments if not is_token(datum[0].head.type)]
        results = machine.effect(step, tensors, at, head(f"@{name}"))
        return [datum for datum in results if not is_token(datum[0].head.type)] + tokens

    def truth(self, term: Term) -> Term:
        """A condition as a boolean."""
        while term.head.name == "tf.ToBool" and term.arguments:
            term = term.arguments[0]
        if types.element_type(term.head.type) == "i1":
            return term
        return self.machine.terms.apply(head("tf.ToBool", "tensor<i1>"), (term,))

    def first(self, data: Sequence[Datum]) -> Datum:
        if not data:
            raise self.machine.cannot_run(self.op, "it has no condition")
        return data[0]

    def test(
        self, condition: Body, carried: list[Datum], at: Context
    ) -> Generator[Any, Any, tuple[Term, list[Datum]]]:
        """Runs a loop's condition. Gives its answer, and the values that it hands on."""
        # No token leaves a condition, so what follows need only come after what preceded it.
        latest = at.cluster.latest
        at.cluster.latest = list(latest)
        answer = yield self.run(condition, carried, at)
        at.cluster.latest = latest
        term = self.truth(self.first(answer)[0])
        if at.loop:
            at.loop.tested(term)
        return term, answer[1:] or carried


def _call(site: Site, operands: list[Datum], at: Context) -> Task:
    return site.run(callee(site.op), operands, at)


def _branch(site: Site, operands: list[Datum], at: Context) -> Task:
    machine, (selector, chosen) = site.machine, site.first(operands)
    is_if = "if" in site.step.name.lower()
    bodies = site.bodies("then_branch", "else_branch") if is_if else site.bodies("branches")
    if not bodies:
        raise machine.cannot_run(site.op, "it has no branch")
    selector = site.truth(selector) if is_if else selector
    if at.loop:
        at.loop.branched(site.op, selector)
    # In the tuple form of mhlo, each branch has an operand of its own.
    runs = [
        partial(
            site.run, body, operands[1 + index : 2 + index] if site.op.regions else operands[1:]
        )
        for index, body in enumerate(bodies)
    ]
    if machine.path.induction and machine.equality.scalar(selector) is None:
        results = yield machine.path.induction.branch(site, selector, runs, at)
    else:
        options = BOOLEAN if is_if else machine.question.case_indices
        outcome = machine.path.decide(selector, options, site.op)
        index = int(not outcome) if is_if else outcome
        results = yield runs[index if 0 <= index < len(runs) else -1](at)
    return [(term, ready | chosen) for term, ready in results]


def _loop(site: Site, carried: list[Datum], at: Context) -> Task:
    machine, limits = site.machine, site.machine.question.limits
    if len(site.bodies("cond", "body")) != 2:
        raise machine.cannot_run(site.op, "it needs a condition and a body")
    condition, body = site.bodies("cond", "body")
    if machine.path.induction:
        return (yield from machine.path.induction.loop(site, condition, body, carried, at))
    earlier = carried
    for trips in count():
        term, carried = yield from site.test(condition, carried, at)
        counted = term.closed and machine.equality.scalar(term) is not None
        limit = limits.counted_trips if counted else limits.open_trips
        if trips >= limit and machine.equality.scalar(term) != 0:
            machine.note_gap(site.op, f"more than {trips} trips of this loop")
            if machine.path.decide(term, BOOLEAN, site.op, trips, forced=0):
                machine.trace.cuts.add(term)
                rest = partial(machine.terms.map, partial(_unfinished, machine))
                pairs = zip(carried, earlier, strict=False)
                return [(rest(now, was), ready) for (now, ready), (was, _) in pairs]
        if not machine.path.decide(term, BOOLEAN, site.op, trips):
            break
        earlier = carried
        carried = yield site.run(body, carried, at)
    return carried


def _unfinished(machine: Interpreter, now: Term, was: Term) -> Term:
    if now is was or is_token(now.head.type) or types.RESOURCE in now.head.type:
        return now
    return machine.terms.apply(head(UNFINISHED, now.head.type), (now,))


def _cores(cluster: Operation) -> int:
    return min(max(as_int(cluster.attributes.get("num_cores_per_replica")) or 1, 1), _MOST_CORES)


def _cluster(site: Site, operands: list[Datum], at: Context) -> Task:
    if site.op.regions and "_mesh" in site.op.attributes and not at.mesh:
        return dtensor.cluster(site.machine, site.op, site.env, at)
    cluster = ClusterRun(_cores(site.op), site.op.attributes.get("allow_soft_placement") == "true")
    inside = at._replace(cluster=cluster, side=DEVICE, around=False, in_callee=False)
    return site.run(site.bodies("func")[0], operands, inside)


def _launch(site: Site, operands: list[Datum], at: Context) -> Task:
    device = as_string(site.op.attributes.get("device")) or ""
    if "CPU" in device or "HOST" in device:
        at = at._replace(side=HOST)
    elif "TPU" in device or "GPU" in device:
        at = at._replace(side=DEVICE)
    return site.run(site.bodies("func")[0], operands, at)


def _parallel_execute(site: Site, operands: list[Datum], at: Context) -> Task:
    scheduler = site.machine.scheduler
    clusters = [
        next(
            (op for block in region.blocks for op in block.operations if op.name in CLUSTERS), None
        )
        for region in site.op.regions
    ]
    cores = max((_cores(cluster) for cluster in clusters if cluster), default=1)
    threads, graphs = [], [at.graph.branch() for _ in clusters]
    for position, (region, cluster) in enumerate(zip(site.op.regions, clusters, strict=True)):
        core = position if cluster is None and position < cores else 0
        name = "the device" if cluster else f"the host of core {core}" if core else "the host"
        inside = at._replace(around=False, core=at.core + core, cluster=ClusterRun())
        inside = inside._replace(graph=graphs[position])
        threads.append(scheduler.fork(name, site.run(region, (), inside)))
    yield from scheduler.join(threads)
    at.graph.merge(graphs)
    return [datum for thread in threads for datum in thread.results]


def _replicate(site: Site, operands: list[Datum], at: Context) -> Task:
    machine, op = site.machine, site.op
    replicas = as_int(op.attributes.get("n")) or 1
    # Each replicated argument takes `replicas` operands, and each packed one takes one.
    lists = (len(operands) - len(op.body.arguments)) // max(replicas - 1, 1)
    induction = machine.path.induction
    if induction and not _shares_handles(site, operands[: lists * replicas]):
        columns = [operands[i * replicas : (i + 1) * replicas] for i in range(lists)]
        arguments = [(induction.replicated([t for t, _ in c]), all_ready(c)) for c in columns]
        inside = at._replace(replica=(*at.replica, -replicas))
        results = yield site.run(op.regions[0], arguments + operands[lists * replicas :], inside)
        return [_in_replica(machine, i, each, []) for each in results for i in range(replicas)]
    outputs: list[list[Datum]] = []
    most = 8 if machine.question.first.size <= _SMALL_PROGRAM else 2
    for replica in range(replicas):
        arguments = [
            *operands[replica : lists * replicas : replicas],
            *operands[lists * replicas :],
        ]
        if induction or replica < most:
            inside = at._replace(replica=(*at.replica, replica))
            outputs.append((yield site.run(op.regions[0], arguments, inside)))
        else:
            machine.note_gap(op, f"replicas {most} to {replicas - 1}")
            if not op.results:
                break
            outputs.append([_in_replica(machine, replica, each, arguments) for each in outputs[0]])
    return [datum for column in zip(*outputs, strict=True) for datum in column]


def _shares_handles(site: Site, replicated: list[Datum]) -> bool:
    """Whether some replica may know one resource by two names, so that it is unlike the others."""
    handles = [term for term, _ in replicated if types.RESOURCE in term.head.type]
    if not handles:
        return False
    used = [value for op in site.op.walk() for value in op.operands]
    names = Counter(site.env[value][0] for value in used if value in site.env)
    return any(names[handle] > 1 or handle.head.name != FREE for handle in handles)


def _in_replica(machine: Interpreter, replica: int, first: Datum, arguments: list[Datum]) -> Datum:
    """Stands for a result of a replica that did not run."""
    stand_in = head("replica", first[0].head.type, index=replica)
    data = [first, *arguments]
    return machine.terms.apply(stand_in, tuple(term for term, _ in data)), all_ready(data)


_HANDLERS = {
    **dict.fromkeys(("tf.If", "tf.IfRegion", "mhlo.if"), _branch),
    **dict.fromkeys(("tf.Case", "tf.CaseRegion", "mhlo.case"), _branch),
    **dict.fromkeys(("tf.While", "tf.WhileRegion", "mhlo.while"), _loop),
    **dict.fromkeys(CLUSTERS, _cluster),
    **dict.fromkeys(("tf_device.launch", "tf_device.launch_func"), _launch),
    "tf_device.parallel_execute": _parallel_execute,
    "tf_device.replicate": _replicate,
}
