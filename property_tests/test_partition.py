"""The optimiser against brute force, on clusters small enough to try every placement."""

from itertools import product
from typing import NamedTuple

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

import eqsat
from eqsat.egraph.rulefiles import RuleOptions, rules_directory
from eqsat.ops.table import BUILT_IN_OPS, OpTable
from property_tests.profile import examples
from tests.partition.programs import HOST, cluster

MODEL = eqsat.CostModel()
WIDTH = {"f32": 4, "i16": 2, "i64": 8}
PLACES = ({"host"}, {"device"}, {"host", "device"})


class Tensor(NamedTuple):
    count: int
    element: str

    def __str__(self):
        return f"tensor<{self.count}x{self.element}>"

    @property
    def size(self):
        return self.count * WIDTH[self.element]


class Step(NamedTuple):
    """Value 0 is the function's argument, and each step makes the next."""

    name: str
    operands: tuple[int, ...]
    type: Tensor
    side: str


@st.composite
def programs(draw):
    types = [Tensor(draw(st.sampled_from([8, 60_000, 400_000])), "f32")]
    steps = []
    for _ in range(draw(st.integers(3, 8))):
        name = draw(st.sampled_from(["Lgamma", "Tanh", "Tanh", "Cast", "Sum", "AddV2"]))
        name = "Lgamma" if len(steps) == 1 else name
        # Each step uses the one before, so that none is dead.
        operands, type = [len(steps)], types[-1]
        if name == "Cast":
            type = type._replace(
                element=draw(st.sampled_from(sorted(WIDTH.keys() - {type.element})))
            )
        elif name == "Sum":
            type = type._replace(count=1)
        elif name == "AddV2":
            alike = [i for i, each in enumerate(types) if each.element == type.element]
            operands.append(draw(st.sampled_from(alike)))
            type = max(type, types[operands[1]])
        fixed = {"Lgamma": "host", "Tanh": "device"}
        side = fixed.get(name) or draw(st.sampled_from(["host", "device"]))
        steps.append(Step(name, tuple(operands), type, side))
        types.append(type)
    return types, steps


def as_module(types, steps):
    lines = []
    for number, step in enumerate(steps, 1):
        operands = [(f"%v{each}", str(types[each])) for each in step.operands]
        attributes = [HOST] if step.side == "host" else []
        if step.name == "Sum":
            operands.append(("%axis", "tensor<i32>"))
            attributes.append("keep_dims = true")
        names, taken = (", ".join(column) for column in zip(*operands, strict=True))
        result = "%out" if number == len(steps) else f"%v{number}"
        lines.append(
            f'{result} = "tf.{step.name}"({names}) {{{", ".join(attributes)}}}'
            f" : ({taken}) -> {step.type}"
        )
    axis = '%axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>'
    return cluster(f"%v0: {types[0]}", "\n".join(lines), str(types[-1]), before=axis)


def cost_of(types, steps, places):
    """The cost and the round trips when each step runs on the sides that `places` gives it."""
    level = {(0, "host"): -1}
    crossed, work, trips = set(), 0, 0

    def have(value, side):
        nonlocal trips
        if (value, side) not in level:
            crossed.add(value)
            if side == "host":
                level[value, side] = level[value, "device"]
            else:
                level[value, side] = level[value, "host"] + 1
                trips = max(trips, level[value, side])
        return level[value, side]

    for number, (step, place) in enumerate(zip(steps, places, strict=True), 1):
        for side in sorted(place):
            level[number, side] = max(have(each, side) for each in step.operands)
        if "host" in place:
            work += sum(types[each].size for each in (number, *step.operands))
            work += 4 * (step.name == "Sum")
    have(len(steps), "host")
    link = sum(MODEL.tensor + MODEL.link_byte * types[value].size for value in crossed)
    return MODEL.round_trip * trips + link + MODEL.host_byte * work, trips


@examples(30)
@given(programs())
def test_the_solver_finds_what_brute_force_does(program):
    types, steps = program
    module = as_module(types, steps)
    note(eqsat.print_module(module))
    options = [[{s.side}] if s.name in ("Lgamma", "Tanh") else PLACES for s in steps]
    found = [cost_of(types, steps, places) for places in product(*options)]
    # Naming a folder of rules puts every op in the search, however far it is from the host.
    everything = rules_directory(RuleOptions())
    ops = OpTable({name: BUILT_IN_OPS[name]._replace(kind="") for name in ("tf.Lgamma", "tf.Tanh")})
    result = eqsat.partition_module(
        module, placement="free", algebra=False, rules_dir=everything, ops=ops
    )
    assert result.lower_bound == min(trips for _, trips in found)
    assert result.traffic.cost <= result.baseline.cost
    cheapest, trips = min(found)
    if trips <= result.baseline.round_trips:
        assert result.traffic.cost == pytest.approx(cheapest, abs=0.02)
