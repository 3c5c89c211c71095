"""What the optimiser answers for one problem: ops in order, the exchanges between, the price."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.egraph.sites import captured, substitute
from eqsat.egraph.value_graph import Node
from eqsat.ir.core import Block, Operation, Value
from eqsat.partition.chains import Chain, chains
from eqsat.partition.cost import Traffic, priced
from eqsat.partition.graph import CONSTANT, RETURN, TAKE, UP, PlacementGraph
from eqsat.partition.levels import Levelled
from eqsat.partition.problem import BOTH, DEVICE, CannotOptimise, Problem, Side
from eqsat.partition.scheduler import Turn, put_in_order

_SIGNAL = "tensor<i1>"
"""What a message is priced as if it has no value to carry."""


class Exchange(NamedTuple):
    """The device sends `inputs`, the host runs `ops`, and the device waits for `outputs`.

    A value that has crossed is the same `Value` on both sides.
    """

    inputs: list[Value]
    ops: list[Operation]
    outputs: list[Value]
    waits: bool = False
    """The host must hear from the device here, even with no inputs."""
    acknowledges: bool = False
    """The device must hear from the host, even with no outputs."""


class Body(NamedTuple):
    steps: list[Operation | Exchange]
    """What the device does in turn. The blocks of an op may have bodies of their own."""
    results: list[Value]


class Schedule(NamedTuple):
    problem: Problem
    constants: list[Operation]
    """Both sides can use these."""
    head: list[Operation]
    """What a host with a program of its own runs before the device starts."""
    bodies: dict[Block, Body]
    tail: list[Operation]
    results: dict[Value, tuple[Value, Side]]
    """For each result of the cluster that is used, its value and the side that gives it."""
    predicates: dict[Block, Value]
    """By a branch's first block, the host's value of its predicate, if the host follows it."""
    traffic: Traffic
    """Without held bytes, and without what a target adds as it emits."""
    chains: list[Chain]


def schedule(graph: PlacementGraph, chosen: Levelled) -> Schedule:
    """Raises `CannotOptimise`."""
    return _Builder(graph, chosen).build()


class _Builder:
    def __init__(self, graph: PlacementGraph, chosen: Levelled) -> None:
        self._graph, self._shape, self._chosen = graph, graph.shape, chosen
        self._choices = chosen.choices
        self._order = put_in_order(graph, chosen)
        self._made: dict[int, Value] = {}
        self._sources: dict[Operation, Operation] = {}
        self._constants: dict[int, Operation] = {}
        self._bodies: dict[Block, Body] = {}
        self._predicates: dict[Block, Value] = {}
        self._steps: list[Operation | Exchange] = []
        self._busy: set[Block] = set()
        """The blocks that hold an exchange, at any depth."""

    def build(self) -> Schedule:
        graph, order, root = self._graph, self._order, self._shape.root
        head, unpacking = self._exchange(order.head)
        self._steps += unpacking
        self._run(root)
        tail, _ = self._exchange(order.tail)
        sources = {r: self._choices[c].children[0] for r, c in graph.results.items()}
        results = {r: (self._value(c), graph.classes[c].side) for r, c in sources.items()}
        self._bodies[root] = Body(self._steps, [value for value, _ in results.values()])
        for body in () if graph.machine.has_host_program else self._bodies.values():
            self._resend([step for step in body.steps if isinstance(step, Exchange)])
            body.steps[:] = [s for s in body.steps if not isinstance(s, Exchange) or s.ops]
        return Schedule(
            graph.problem,
            list(self._constants.values()),
            head.ops,
            self._bodies,
            tail.ops,
            results,
            self._predicates,
            self._price(head, tail),
            list(chains(graph, self._chosen, order)),
        )

    def _run(self, block: Block) -> None:
        for step in self._order.steps[block]:
            if isinstance(step, Turn):
                exchange, unpacking = self._exchange(step)
                self._steps += [exchange, *unpacking]
                self._busy.add(block)
            else:
                op = self._operation(step)
                self._steps.append(op)

    def _exchange(self, turn: Turn) -> tuple[Exchange, list[Operation]]:
        """With it come the ops that the device runs just after."""
        inputs, packing, ops = self._cross(turn.ups)
        self._steps += packing
        ops += [self._operation(eclass) for eclass in turn.work]
        outputs, packing, unpacking = self._cross(turn.downs)
        waits, acknowledges = (not all(map(self._graph.type_of, c)) for c in (turn.ups, turn.downs))
        return Exchange(inputs, ops + packing, outputs, waits, acknowledges), unpacking

    def _cross(
        self, classes: Sequence[int]
    ) -> tuple[list[Value], list[Operation], list[Operation]]:
        """The values that cross, the ops that pack some of them, and those that unpack them."""
        tensors: defaultdict[int | str, list[int]] = defaultdict(list)
        for eclass in classes:
            if type := self._graph.type_of(eclass):
                tensors[type if self._choices[eclass].is_new else eclass].append(eclass)
        values, packing, unpacking = [], [], []
        for members in tensors.values():
            sent = [self._value(eclass) for eclass in members]
            if len(members) > 1:
                pack, unpack = self._graph.machine.pack(sent, self._shape.cluster)
                self._made.update(zip(members, unpack.results, strict=True))
                packing.append(pack)
                unpacking.append(unpack)
                sent = [*pack.results]
            values += sent
        return values, packing, unpacking

    def _operation(self, eclass: int) -> Operation:
        graph, node = self._graph, self._choices[eclass]
        source = graph.source_op(eclass, node)
        if isinstance(node.subject, Node):
            operands = [self._value(child) for child in node.children]
            op = node.subject.build(operands, source or self._shape.cluster)
            self._made[eclass] = op.results[0]
            return op
        assert source is not None
        side, block, _ = graph.classes[eclass]
        new = {v: self._find(v, min(side, DEVICE), block) for v in self._shape.operands(source)}
        if side is not BOTH:
            op = substitute(source, {was: now for was, now in new.items() if was is not now})
            self._sources.update({op: source} if op.regions else {})
            return op
        outer = self._steps
        for inner in source.blocks:
            self._steps = []
            self._run(inner)
            results = [self._find(v, DEVICE, inner) for v in inner.operations[-1].operands]
            self._bodies[inner] = Body(self._steps, results)
        self._steps = outer
        if not self._busy.isdisjoint(source.blocks):
            self._busy.add(block)
            if eclass in graph.predicates:
                self._predicates[source.body] = self._value(graph.predicates[eclass])
        return source.replace(operands=[new[value] for value in source.operands])

    def _find(self, value: Value, side: Side, block: Block) -> Value:
        if self._graph.is_at_hand(value, side, block):
            return value
        return self._value(self._graph.find(value, side, block))

    def _value(self, eclass: int) -> Value:
        while eclass not in self._made and self._choices[eclass].kind not in (TAKE, CONSTANT):
            eclass = self._choices[eclass].children[0]
        if eclass not in self._made:
            subject = self._choices[eclass].subject
            self._made[eclass] = subject if isinstance(subject, Value) else self._constant(eclass)
        return self._made[eclass]

    def _constant(self, eclass: int) -> Value:
        side, _, number = self._graph.classes[eclass]
        assert number is not None
        form = self._graph.constants[number]
        if isinstance(form, Value):
            return form
        if isinstance(form, Node):
            op = form.build((), self._shape.cluster)
        else:
            op = form.replace(results=[Value(form.results[0].type)])
        if side is DEVICE and self._graph.machine.can_cross(op.results[0].type):
            self._steps.append(op)
            return op.results[0]
        return self._constants.setdefault(number, op).results[0]

    def _resend(self, exchanges: list[Exchange]) -> None:
        """A host without a program keeps nothing, so the device hands it all that it uses."""
        constants = {op.results[0] for op in self._constants.values()}
        constants.update(self._graph.problem.constants)
        maker: dict[Value, Exchange] = {}
        for exchange in exchanges:
            made = {value for op in exchange.ops for value in op.results}
            used = [value for op in exchange.ops for value in captured(op)]
            exchange.inputs[:] = dict.fromkeys(
                [v for v in used if not (v in made or v in constants)]
            )
            late = [value for value in exchange.outputs if value not in made]
            exchange.outputs[:] = [value for value in exchange.outputs if value in made]
            for value in (*exchange.inputs, *late):
                if not self._graph.machine.can_cross(value.type):
                    raise CannotOptimise(self._shape.cluster, f"a {value.type} spans two calls")
                if value in maker and value not in maker[value].outputs:
                    maker[value].outputs.append(value)
            maker.update(dict.fromkeys(made, exchange))

    def _price(self, head: Exchange, tail: Exchange) -> Traffic:
        graph, problem, machine = self._graph, self._graph.problem, self._graph.machine
        once = problem.runs[self._shape.root]
        edge = [value.type for value in (*head.outputs, *tail.inputs)]
        sent, written = set(self._order.tail.ups), 0
        sent.update(*[s.ups for s in self._order.steps[self._shape.root] if isinstance(s, Turn)])
        for eclass, node in self._choices.items():
            is_root_up = node.kind is UP and graph.has_edge(graph.classes[eclass].block)
            if node.bytes and (node.kind in (TAKE, RETURN) or (is_root_up and eclass not in sent)):
                edge.append(graph.type_of(eclass))
                written += node.kind is RETURN
        crossing = [(type, once) for type in edge]
        work = once * self._work([*head.ops, *tail.ops])
        round_trips = one_way = 0.0
        for block, (steps, results) in self._bodies.items():
            runs, owner = problem.runs[block], self._shape.owner[block]
            exchanges = [step for step in steps if isinstance(step, Exchange)]
            if block in problem.announced and not self._busy.isdisjoint(owner.blocks):
                exchanges.append(Exchange(results[:1], [], []))
            for inputs, ops, outputs, waits, acknowledges in exchanges:
                ups = [value.type for value in inputs] or [_SIGNAL] * waits
                downs = [value.type for value in outputs] or [_SIGNAL] * acknowledges
                round_trips += runs * bool(downs)
                one_way += runs * (not downs and (bool(ups) or not machine.has_host_program))
                crossing += [(type, runs) for type in (*ups, *downs)]
                work += runs * self._work(ops)
        counts = Traffic(round_trips, one_way, host_work=work, write_backs=once * written)
        counts = counts._replace(write_back_transfers=once * bool(written))
        return priced(counts, crossing, graph.model)

    def _work(self, ops: list[Operation]) -> float:
        given, machine = self._graph.problem.work, self._graph.machine
        return sum([given.get(self._sources.get(op, op), machine.host_work(op)) for op in ops])
