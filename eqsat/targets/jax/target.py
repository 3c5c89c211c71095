"""The optimiser's view of a JAX function: one problem, whose host ops are the marked callbacks."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from eqsat.egraph.sites import captured
from eqsat.egraph.value_graph import ValueGraph
from eqsat.ir import types
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ops.table import MARKER
from eqsat.partition.chains import Chain
from eqsat.partition.cost import CostModel, Traffic, priced, static_bytes
from eqsat.partition.optimiser import Outcome, optimise
from eqsat.partition.problem import DEVICE, ClusterShape, Effects, Options, Problem
from eqsat.partition.schedule import Body, Exchange, Schedule
from eqsat.partition.target import Emitted, Variant
from eqsat.targets.jax.arrays import OPAQUE
from eqsat.targets.jax.ordering import follows
from eqsat.targets.jax.program import PACK, UNPACK, WHEN, WHILE, Program, body_of, most_trips
from eqsat.targets.tpu.passes.context import Settings


class Plan(NamedTuple):
    """A function, with its host calls. A host op that no schedule placed is a call by itself."""

    program: Program
    root: Block
    bodies: Mapping[Block, Body] = {}
    chains: Sequence[Chain] = ()

    def body(self, block: Block) -> Body:
        *ops, end = block.operations
        steps, results = self.bodies.get(block, (ops, end.operands))
        return Body([self._alone(step) for step in steps], list(results))

    def _alone(self, step: Operation | Exchange) -> Operation | Exchange:
        if isinstance(step, Exchange) or not self.program.is_host(step):
            return step
        return Exchange(list(dict.fromkeys(captured(step))), [step], list(step.results))

    def steps(
        self, model: CostModel, block: Block | None = None, runs: float = 1, most: float = math.inf
    ) -> Iterator[tuple[Operation | Exchange, Block, float]]:
        """At any depth, each with its block and how often that is expected to run."""
        block = block or self.root
        for step in self.body(block).steps:
            yield step, block, runs
            if isinstance(step, Operation) and step.regions:
                counts, limit = self._counts(step, model, most)
                for inner, count in zip(step.blocks, counts, strict=True):
                    yield from self.steps(model, inner, runs * count, limit)

    def _counts(self, op: Operation, model: CostModel, most: float) -> tuple[list[float], float]:
        """How often each block runs when `op` does, and the most trips of a chunk in them."""
        line = self.program.locate(op.offset).line if model.trips or model.odds else 0
        if op.name != WHILE:
            odds, count = model.odds.get(line, model.then_odds), len(op.blocks)
            return [1 - odds, odds] if count == 2 else [1 / count] * count, math.inf
        trips: float | None = most_trips(op)
        guess = model.trips.get(line, model.unknown_trips)
        if "_in_chunks" in op.attributes:
            rows = max(
                [most_trips(x) or 1 for x in op.blocks[1].operations if x.offset == op.offset]
            )
            chunks = guess // rows + 1
            return [chunks + 1, chunks], guess / chunks
        trips = (
            guess
            if trips is None
            else min(trips, most)
            if "_most_trips" in op.attributes
            else trips
        )
        return [trips + 1, trips], math.inf

    def traffic(self, model: CostModel, odds: float = 1) -> Traffic:
        """`odds` is how likely a guarded log is to run."""
        calls, crossing = [0.0, 0.0], list[tuple[str, float]]()
        for step, _, runs in self.steps(model):
            if isinstance(step, Exchange):
                inputs, outputs = ([v.type for v in vs] for vs in (step.inputs, step.outputs))
                made = [(inputs, outputs, runs * self.chance(step, odds))]
            else:
                made = [
                    (_raw(eqn.invars), _raw(eqn.outvars), runs * each * model.unknown_trips**whiles)
                    for eqn, each, whiles in self.program.origin(step).hidden
                ]
            for inputs, outputs, count in made:
                calls[not outputs] += count
                crossing += [(type, count) for type in (*inputs, *outputs)]
        return priced(Traffic(calls[0], calls[1]), crossing, model)

    def chance(self, call: Exchange, odds: float) -> float:
        """A call that has only the logs of branches is not made unless one of them runs."""
        is_guarded = all(x.name == WHEN and self.program.primitive(x) == "cond" for x in call.ops)
        return 1 - (1 - odds) ** len(call.ops) if is_guarded else 1


def _raw(atoms: Sequence[Any]) -> list[str]:
    """A type of the same size for each, since a random key has none of its own."""
    sizes = [atom.aval.size * atom.aval.dtype.itemsize for atom in atoms]
    return [f"tensor<{size if type(size) is int else '?'}xi8>" for size in sizes]


def plan(program: Program, module: Module, model: CostModel, settings: Settings) -> Outcome[Plan]:
    """Buffers are bounded by the rules, so the optimiser needs no cap on the bytes that cross."""
    target = JaxTarget(Plan(program, body_of(module)), model)
    held = sum([static_bytes(v.type) or 0 for op in target.host_ops for v in captured(op)])
    cap = model.max_held_bytes if held > (model.max_held_bytes or 0) else None
    # A smaller gain from packing is within the noise of measured prices.
    options = Options("free" if model.packed < model.tensor / 2 else "keep")
    options = options._replace(model=model._replace(extra_bytes=1e12, max_held_bytes=cap))
    return optimise(target, options, settings.rules, settings.limits, settings.statistics)


class JaxTarget:
    has_host_program = False
    constant = "tf.Const"

    def __init__(self, written: Plan, model: CostModel) -> None:
        self._written, self._model = written, model
        ops = written.program.device_ops(written.root)
        self.host_ops = {op for op in ops if MARKER in op.attributes}

    def can_cross(self, type: str) -> bool:
        return type != OPAQUE

    def host_work(self, op: Operation) -> int:
        return 0

    def has_kernels(self, op: Operation) -> bool:
        return False

    def can_pack(self, type: str) -> bool:
        return type == f"tensor<{types.element_type(type)}>"

    def pack(self, scalars: Sequence[Value], origin: Operation) -> tuple[Operation, Operation]:
        vector = [Value(f"tensor<{len(scalars)}x{types.element_type(scalars[0].type)}>")]
        unpacked = [Value(each.type) for each in scalars]
        return Operation(PACK, scalars, vector), Operation(UNPACK, vector, unpacked)

    def baseline(self) -> Emitted[Plan]:
        return Emitted(self._written, self._written.traffic(self._model))

    def variants(self, options: Options) -> Iterator[Variant[Plan]]:
        program, root = self._written.program, self._written.root
        results = [Value(each.type) for each in root.operations[-1].operands]
        shape = ClusterShape(
            Operation("func.func", [], results, {}, [Region([root])]), self.host_ops
        )
        runs = dict.fromkeys(shape.owner, 1.0)
        runs |= {block: count for _, block, count in self._written.steps(self._model)}
        edges = {op: xs for block in shape.owner for op, xs in follows(program, block).items()}
        wanted = dict.fromkeys(results, DEVICE)
        yield Variant(
            [Problem(shape, runs, Effects(edges), {}, wanted, ValueGraph(), {})], self._emit
        )

    def _emit(self, schedules: Sequence[Schedule]) -> Emitted[Plan]:
        result = self._written
        for each in schedules:
            result = result._replace(bodies=each.bodies, chains=each.chains)
        return Emitted(result, result.traffic(self._model))
