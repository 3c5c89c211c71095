"""Which loops the host counts for itself."""

import re

import pytest

import eqsat
from eqsat.egraph.sites import Sites
from eqsat.targets.tpu.analysis.trips import trip_count
from tests.partition.programs import cluster, partition

INT, BOOL = "tensor<i32>", "tensor<i1>"
MOST = 2**31 - 1
RANGE = "LogicalAnd(Less(j, 40), Less(i, 7))"


def loop(test, start=0, step="AddV2(i, 1)", forwarded=""):
    """A loop that carries `i`, a second counter `j` from 0, and an unchanged 6 as `k`."""
    constants = {0: INT, 6: INT, start: INT}

    def spell(expression, lines):
        while call := re.search(r"(\w+)\(([^()]*)\)", expression):
            names = call[2].split(", ")
            constants.update({int(n): INT for n in names if re.fullmatch(r"-?\d+", n)})
            taken = BOOL if call[1].startswith("Logical") else INT
            given = INT if call[1] in ("AddV2", "Sub", "Mul", "Identity") else BOOL
            operands = ", ".join(f"%v{name}" for name in names)
            types = ", ".join([taken] * len(names))
            lines.append(f'%vt{len(lines)} = "tf.{call[1]}"({operands}) : ({types}) -> {given}')
            expression = expression.replace(call[0], f"t{len(lines) - 1}")
        return f"%v{expression}"

    tests, steps = [], []
    more, i, j = spell(test, tests), spell(step, steps), spell("AddV2(j, 1)", steps)
    three = ", ".join([INT] * 3)
    entry = f"^bb0(%vi: {INT}, %vj: {INT}, %vk: {INT}):"
    body = f"""%all:3 = "tf.WhileRegion"(%v{start}, %v0, %v6) ({{
      {entry} {" ".join(tests)}
        "tf.Yield"({more}{forwarded}) : ({BOOL}{f", {three}" if forwarded else ""}) -> ()
      }}, {{
      {entry} {" ".join(steps)}
        "tf.Host"(%vi) : ({INT}) -> ()
        "tf.Yield"({i}, {j}, %vk) : ({three}) -> ()
      }}) {{is_stateless = false}} : ({three}) -> ({three})
      %out = "tf.Neg"(%all#0) : ({INT}) -> {INT}"""
    before = [
        f'%v{name} = "tf.Const"() {{value = dense<{name}> : {type}}} : () -> {type}'
        for name, type in {**constants, "true": BOOL}.items()
    ]
    return cluster(f"%vn: {INT}", body, INT, before=" ".join(before))


def counted(module):
    sites = Sites(module)
    return trip_count(sites.named("tf.WhileRegion")[0], sites.producer)


COUNTED = [
    (("Less(i, 10)", 0, "AddV2(i, 3)"), 4),
    (("Less(i, 3)", -3, "AddV2(i, 2)"), 3),
    (("Less(i, 0)", 5), 0),
    ((f"Less(i, {MOST - 2})", MOST - 7, "AddV2(i, 5)"), 1),
    (("LessEqual(i, 9)", 0, "AddV2(3, i)"), 4),
    (("Greater(5, Identity(i))", 1, "Identity(AddV2(i, 1))"), 4),
    (("Greater(i, 0)", 7, "Sub(i, 2)"), 4),
    (("GreaterEqual(i, -2)", 2, "AddV2(i, -1)"), 5),
    (("LessEqual(0, i)", 3, "Sub(i, 1)"), 4),
    (("Less(i, k)",), 6),
    (("Less(i, 20)", 0, "AddV2(i, k)"), 4),
    ((RANGE,), 7),
    (("LogicalAnd(Less(j, 2), Less(i, 7))",), 2),
    (("LogicalAnd(Less(i, 5), true)",), 5),
    (("Less(i, 3)", 0, "AddV2(i, 1)", ", %vi, %vj, %vk"), 3),
]


@pytest.mark.parametrize(("form", "trips"), COUNTED)
def test_a_counted_loop_sends_no_predicate(form, trips):
    module = loop(*form)
    assert counted(module) == trips
    result = partition(module)
    assert "XlaSendToHost" in eqsat.print_module(result.baseline_module)
    assert "XlaSendToHost" not in eqsat.print_module(result.module)


@pytest.mark.parametrize(
    "form",
    [
        ("Less(i, 10)", 0, "AddV2(i, 0)"),
        ("Less(i, 10)", 0, "AddV2(i, -1)"),
        ("Less(i, 10)", 0, "Sub(1, i)"),
        ("Less(i, 10)", 1, "Mul(i, 2)"),
        ("Less(i, 10)", 0, "AddV2(j, 2)"),
        ("Less(i, 10)", 0, "AddV2(i, j)"),
        (f"Less(i, {MOST})", 0, "AddV2(i, 2)"),
        (f"LessEqual(i, {MOST})", MOST - 3),
        (f"GreaterEqual(i, {-MOST - 1})", -MOST, "Sub(i, 1)"),
        ("Less(i, n)",),
        ("Less(i, j)",),
        ("Less(k, 9)",),
        ("true",),
        ("LogicalAnd(Less(j, 2), Less(i, n))",),
        ("LogicalOr(Less(j, 2), Less(i, 7))",),
        ("Less(i, 3)", 0, "AddV2(i, 1)", ", %vk, %vj, %vi"),
    ],
)
def test_a_loop_whose_end_is_not_certain_is_not_counted(form):
    assert counted(loop(*form)) is None


@pytest.mark.parametrize("test", ["Less(i, 7)", RANGE])
def test_a_counted_loop_and_its_mirror_are_priced_at_their_own_trips(test):
    result = partition(loop(test))
    sites = Sites(result.module)
    loops = sites.named("tf.WhileRegion")
    assert [trip_count(each, sites.producer) for each in loops] == [7, 7]
    assert result.baseline.one_way == 7 + 8


def test_a_loops_trips_can_be_given_by_its_line(tmp_path):
    path = tmp_path / "model.toml"
    path.write_text("one_way = 1\nunknown_trips = 3\n[trips]\n5 = 1000\n")
    model = eqsat.CostModel.from_toml(path)
    assert model == eqsat.CostModel(one_way=1, unknown_trips=3, trips={5: 1000})
    result = partition(loop("Less(i, n)"), cost_model=model)
    assert result.baseline.one_way == 1000 + 1001
    assert result.traffic.host_work >= 1000 * 4
