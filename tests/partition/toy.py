"""A whole target, for a machine of integers: it shows what the optimiser needs of a runtime."""

import operator
from itertools import pairwise

from eqsat.egraph.rulefiles import RuleOptions
from eqsat.egraph.saturation import Limits
from eqsat.egraph.values import saturate_values
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.partition.cost import Traffic, priced
from eqsat.partition.problem import DEVICE, HOST, ClusterShape, Effects, Problem, Traits
from eqsat.partition.schedule import Exchange
from eqsat.partition.target import Emitted, Variant

NUMBER = "tensor<i64>"
CHEAP = {"add": operator.add, "negate": operator.neg}
DEVICE_ONLY = {"multiply": operator.mul}
HOST_ONLY = {"ask": lambda x: 3 * x + 1, "log": lambda x: x}


def parse(text):
    """`b = ask a; c = add a b`. The argument is `x`, and the last value the result."""
    values, ops = {"x": Value(NUMBER)}, []
    for line in text.split(";"):
        name, _, op, *operands = line.split()
        ops.append(Operation(op, [values[each] for each in operands], [Value(NUMBER)]))
        values[name] = ops[-1].results[0]
    body = Block([], [*ops, Operation("end", ops[-1].results)])
    return Operation("cluster", [], [Value(NUMBER)], regions=[Region([body])]), values["x"]


class Toy:
    """Its programs are a head, the device's steps, a tail and a result."""

    constant = "constant"

    def __init__(self, text, model, has_host_program):
        self.cluster, self.argument = parse(text)
        self.model, self.has_host_program = model, has_host_program
        *self.ops, self.end = self.cluster.body.operations

    def can_cross(self, type):
        return True

    def host_work(self, op):
        return 0

    def has_kernels(self, op):
        return op.name in CHEAP

    def can_pack(self, type):
        return True

    def pack(self, scalars, origin):
        vector = [Value(f"tensor<{len(scalars)}xi64>")]
        unpacked = [Value(NUMBER) for _ in scalars]
        return Operation("pack", scalars, vector), Operation("unpack", vector, unpacked)

    def baseline(self):
        """One round trip for each host op."""
        steps = [
            Exchange([*op.operands], [op], [*op.results]) if op.name in HOST_ONLY else op
            for op in self.ops
        ]
        calls = [step for step in steps if isinstance(step, Exchange)]
        crossing = [(NUMBER, 1) for call in calls for _ in (*call.inputs, *call.outputs)]
        traffic = priced(Traffic(round_trips=len(calls)), crossing, self.model)
        return Emitted(([], steps, [], self.end.operands[0]), traffic)

    def variants(self, options):
        shape = ClusterShape(self.cluster, {op for op in self.ops if op.name in HOST_ONLY})
        logs = [op for op in self.ops if op.name == "log"]
        pure = [op for op in self.ops if op.name != "log"]
        graph = saturate_values(Module(self.cluster), pure, [], RuleOptions(), Limits())
        traits = {n: Traits("elementwise" * (n.name in CHEAP)) for n in graph.node_of.values()}
        effects = Effects(follows={later: [earlier] for earlier, later in pairwise(logs)})
        outer, wanted = {self.argument: DEVICE}, {self.cluster.results[0]: DEVICE}
        problem = Problem(shape, {shape.root: 1}, effects, outer, wanted, graph, traits)
        yield Variant([problem], self.emit)

    def emit(self, schedules):
        (plan,) = schedules
        steps, (result,) = plan.bodies[self.cluster.body]
        return Emitted((plan.head, steps, plan.tail, result), plan.traffic)

    def run(self, program, x):
        """The result and the log. Each side sees only its own memory."""
        head, steps, tail, result = program
        memory, log = {HOST: {self.argument: x}, DEVICE: {self.argument: x}}, []

        def execute(ops, side):
            kernels = CHEAP | (HOST_ONLY if side is HOST else DEVICE_ONLY)
            kernels |= {"pack": lambda *xs: xs, "unpack": lambda xs: xs}
            for op in ops:
                value = kernels[op.name](*[memory[side][each] for each in op.operands])
                log.extend([value] * (op.name == "log"))
                memory[side].update(
                    zip(op.results, value if op.name == "unpack" else [value], strict=True)
                )

        assert self.has_host_program or not (head or tail)
        execute(head, HOST)
        memory[DEVICE] |= memory[HOST]
        for step in steps:
            if isinstance(step, Exchange):
                kept = memory[HOST] if self.has_host_program else {}
                memory[HOST] = kept | {value: memory[DEVICE][value] for value in step.inputs}
                execute(step.ops, HOST)
                memory[DEVICE] |= {value: memory[HOST][value] for value in step.outputs}
            else:
                execute([step], DEVICE)
        if self.has_host_program:
            memory[HOST] |= memory[DEVICE]
            execute(tail, HOST)
        return memory[HOST if self.has_host_program else DEVICE][result], log
