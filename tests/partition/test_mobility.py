"""Ops that do not mean the same on both sides. Each has a like case that does move."""

from pathlib import Path

import pytest

import eqsat
from tests.partition.programs import HOST, cluster, partition, sides, workload

INT, INTS = "tensor<i32>", "tensor<100000xi32>"


def constants(type=INT, **numbers):
    return " ".join(
        f'%{name} = "tf.Const"() {{value = dense<{number}> : {type}}} : () -> {type}'
        for name, number in numbers.items()
    )


def free(module, **options):
    return partition(module, placement="free", **options)


def amid(side, name, operands, taken, given, before="", others="", **options):
    """An op on `side`, whose `%d` the other side makes and whose result the other side uses."""
    own, other = (HOST, "tf.XlaSort") if side == "host" else ("", "tf.Host")
    first = taken[0]
    body = f"""%s = "tf.XlaSort"(%x) : ({first}) -> {first} %d = "{other}"(%s) : ({first}) -> {first}
      %h = "{name}"({operands}) {{{own}}} : ({", ".join(taken)}) -> {given}
      %out = "{other}"(%h) : ({given}) -> {given} {others}"""
    before = f"{constants(zero=0, two=2)} {before}"
    return free(cluster(f"%x: {first}, %i: {INT}", body, given, before=before), **options)


def sample(name):
    return eqsat.parse_file(Path(__file__).parent / "moves" / f"{name}.mlir")


def named(result, name):
    return [op for op in result.module.op.walk() if op.name == name]


def in_branches(result):
    return {op.name for branch in named(result, "tf.IfRegion") for op in branch.walk()}


@pytest.mark.parametrize(
    ("name", "op", "side"),
    [("mean_f16", "tf.Mean", "device"), ("transpose_negative", "tf.Transpose", "host")],
)
def test_an_op_stays_where_it_works(name, op, side):
    assert sides(free(sample(name)), op) == [side]


@pytest.mark.parametrize(("narrow", "sliced"), [("i4", "i32"), ("i8", "i8")])
def test_the_algebra_makes_only_ops_that_have_a_kernel(narrow, sliced):
    text = eqsat.print_module(sample("slice_i4")).replace("xi4>", f"x{narrow}>")
    (cut,) = named(free(eqsat.parse(text)), "tf.Slice")
    assert cut.results[0].type == f"tensor<2x64x{sliced}>"


def test_an_op_that_can_fail_does_not_sink_into_a_branch():
    result = free(sample("fail_used_in_branch"))
    assert sides(result, "tf.GatherV2|tf.FloorDiv") == ["host", "host"]
    assert in_branches(result).isdisjoint(["tf.GatherV2", "tf.FloorDiv"])


def test_every_elementwise_op_is_cheap():
    result = free(sample("cheap"))
    assert (result.baseline.round_trips, result.traffic.round_trips) == (1, 0)


@pytest.mark.parametrize("side", ["host", "device"])
@pytest.mark.parametrize(("index", "moves"), [("%i", False), ("%far", False), ("%two", True)])
def test_a_gather_changes_sides_only_if_its_indices_are_known_to_be_in_range(side, index, moves):
    operands, far = f"%d, {index}, %zero", constants(far=100000)
    result = amid(side, "tf.GatherV2", operands, [INTS, INT, INT], INT, far)
    assert (sides(result, "tf.GatherV2") != [side]) == moves
    assert not result.notes


def test_gathers_can_be_kept_as_written():
    kept = amid("host", "tf.GatherV2", "%d, %two, %zero", [INTS, INT, INT], INT, move_gathers=False)
    assert sides(kept, "tf.GatherV2") == ["host"]


def test_the_algebra_still_rewrites_a_gather_on_the_host():
    result = free(workload("algebra/quantised_table"))
    (gather,) = named(result, "tf.GatherV2")
    assert gather.results[0].type == "tensor<4096x64xi8>"
    assert sides(result, "tf.GatherV2") == ["host"]
    assert "_xla_outside_compilation" not in gather.attributes


@pytest.mark.parametrize(
    ("name", "taken", "constant", "given", "moves"),
    [
        ("tf.Transpose", "3x4", [1, 0], "4x3", True),
        ("tf.Sum", "3x4", [-1, 0], "", True),
        ("tf.Sum", "3x4", [1, -1], "3", False),
        ("tf.Sum", "3x4", [0, 2], "4", False),
        ("tf.ReverseV2", "3x4", [1, 1], "3x4", False),
        ("tf.Reshape", "3x4", [-1, 6], "2x6", True),
        ("tf.Reshape", "3x4", [-1, 5], "2x5", False),
        ("tf.Tile", "3x4", [2, -1], "6x4", False),
        ("tf.BroadcastTo", "3x4", [3, 8], "3x8", False),
    ],
)
def test_constant_operands_must_be_in_range(name, taken, constant, given, moves):
    taken, given = (f"tensor<{sizes and sizes + 'x'}i32>" for sizes in (taken, given))
    pair = "tensor<2xi32>"
    body = f"""%d = "tf.XlaSort"(%x) : ({taken}) -> {taken}
      %h = "{name}"(%d, %c) {{{HOST}}} : ({taken}, {pair}) -> {given}
      %out = "tf.XlaSort"(%h) : ({given}) -> {given}"""
    module = cluster(f"%x: {taken}", body, given, before=constants(pair, c=constant))
    result = eqsat.partition_module(module, placement="free")
    assert sides(result, name) == ["device" if moves else "host"]


@pytest.mark.parametrize("side", ["host", "device"])
@pytest.mark.parametrize(("divisor", "moves"), [("%i", False), ("%zero", False), ("%two", True)])
def test_a_division_changes_sides_only_if_it_cannot_fail(side, divisor, moves):
    result = amid(side, "tf.FloorDiv", f"%d, {divisor}", [INT, INT], INT)
    assert (sides(result, "tf.FloorDiv") != [side]) == moves


@pytest.mark.parametrize(("begin", "side"), [("%i", "device"), ("%size", "host")])
def test_algebra_takes_a_slice_to_the_host_only_with_constant_bounds(begin, side):
    names, one, few = "tensor<100000x!tf_type.string>", "tensor<1xi32>", "tensor<4xi64>"
    body = f"""%h = "tf.StringToHashBucketFast"(%x) {{num_buckets = 10 : i64}}
        : ({names}) -> tensor<100000xi64>
      %s = "tf.Slice"(%h, {begin}, %size) : (tensor<100000xi64>, {one}, {one}) -> {few}
      %out = "tf.XlaSort"(%s) : ({few}) -> {few}"""
    module = cluster(f"%x: {names}, %i: {one}", body, few, before=constants(one, size=4))
    assert sides(free(module), "tf.Slice") == [side]


@pytest.mark.parametrize(
    ("element", "bounds", "side"),
    [
        ("i32", "%low, %high", "host"),
        ("ui32", "%low, %high", "device"),
        ("i32", "%high, %low", "device"),
        ("i32", "%low, %i", "device"),
    ],
)
def test_a_clip_needs_a_kernel_and_ordered_bounds(element, bounds, side):
    type = f"tensor<{element}>"
    before = constants(type, low=3, high=7)
    result = amid("device", "tf.ClipByValue", f"%d, {bounds}", [type] * 3, type, before)
    assert sides(result, "tf.ClipByValue") == [side]


@pytest.mark.parametrize(("rank", "side"), [(5, "host"), (6, "device")])
def test_the_host_takes_no_op_of_high_rank(rank, side):
    type = f"tensor<{'2x' * rank}i32>"
    assert sides(amid("device", "tf.Mul", "%d, %d", [type] * 2, type), "tf.Mul") == [side]


@pytest.mark.parametrize(
    ("element", "side"),
    [("f32", "device"), *[(each, "host") for each in ("f64", "i32", "f16", "bf16")]],
)
def test_the_device_takes_no_f64_and_no_mean_that_the_host_adds_differently(element, side):
    taken = [f"tensor<100000x{element}>", INT]
    result = amid("host", "tf.Mean", "%d, %zero", taken, f"tensor<{element}>")
    assert sides(result, "tf.Mean") == [side]


@pytest.mark.parametrize(("algebra", "shapes"), [(False, ["device"]), (True, [])])
def test_the_device_never_receives_a_shape_that_it_could_know(algebra, shapes):
    floats = "tensor<1000x8xf32>"
    body = f"""%d = "tf.XlaSort"(%x) : ({INT}) -> {INT}
      %h = "tf.Host"(%d) : ({INT}) -> {floats}
      %s = "tf.Shape"(%h) : ({floats}) -> tensor<2xi32>
      %out = "tf.RandomUniform"(%s) : (tensor<2xi32>) -> {floats}"""
    result = free(cluster(f"%x: {INT}", body, floats), algebra=algebra)
    assert sides(result, "tf.Shape") == shapes


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("tf.FloorDiv", "%d, %i", ["device", "host"]),
        ("tf.ClipByValue", "%d, %zero, %i", ["device", "host"]),
        ("tf.Maximum", "%d, %i", ["device"]),
    ],
)
def test_the_device_does_a_host_ops_work_only_if_it_does_the_same(name, operands, expected):
    taken = [INT] * len(operands.split(", "))
    others = f"""%t = "{name}"({operands}) : ({", ".join(taken)}) -> {INT}
      "tf.OutfeedEnqueueTuple"(%t) : ({INT}) -> ()"""
    assert sorted(sides(amid("host", name, operands, taken, INT, others=others), name)) == expected


FAILING = [
    ("tf.GatherV2", "%x, %i, %zero", f"({INTS}, {INT}, {INT}) -> {INT}"),
    ("tf.FloorMod", "%i, %i", f"({INT}, {INT}) -> {INT}"),
    ("tf.Pow", "%i, %i", f"({INT}, {INT}) -> {INT}"),
    ("tf.GatherNd", "%x, %at", f"({INTS}, tensor<1xi32>) -> {INT}"),
    ("tf.Reshape", "%any, %none", f"(tensor<?xi32>, tensor<0xi32>) -> {INT}"),
]


def failing(name, operands, signature, rest):
    """A host op that can fail and gives `%g`. In `rest`, AGAIN is the same op."""
    op = f'"{name}"({operands}) {{{HOST}}} : {signature}'
    arguments = f"%x: {INTS}, %i: {INT}, %at: tensor<1xi32>, %any: tensor<?xi32>, %p: tensor<i1>"
    before = f"{constants(zero=0)} {constants('tensor<0xi32>', none='')}"
    module = cluster(arguments, f"%g = {op} {rest.replace('AGAIN', op)}", INT, before=before)
    return eqsat.partition_module(module, placement="free")


@pytest.mark.parametrize("op", FAILING)
def test_an_op_that_can_fail_is_not_dropped(op):
    assert sides(failing(*op, f'%out = "tf.Neg"(%i) : ({INT}) -> {INT}'), op[0]) == ["host"]
    measured = failing(*op, f'%out = "tf.Rank"(%g) : ({INT}) -> {INT}')
    assert sides(measured, op[0]) == ["host"]
    assert named(measured, "tf.Rank")


@pytest.mark.parametrize("op", FAILING)
def test_an_op_that_can_fail_is_not_merged_with_its_like_in_a_branch(op):
    rest = f""""tf.IfRegion"(%p) ({{
        %h = AGAIN
        "tf.Host"(%g, %h) : ({INT}, {INT}) -> ()
        "tf.Yield"() : () -> ()
      }}, {{ "tf.Yield"() : () -> () }}) {{is_stateless = false}} : (tensor<i1>) -> ()
      %out = "tf.Neg"(%i) : ({INT}) -> {INT}"""
    assert sides(failing(*op, rest), op[0]) == ["host", "host"]


@pytest.mark.parametrize(("narrow", "sliced"), [("i4", "i32"), ("i8", "i8")])
def test_saturation_alone_makes_only_ops_that_have_a_kernel(narrow, sliced, tmp_path):
    rules = tmp_path / "dear.egg"
    rules.write_text("""(total "tf.Cast")
      (rule ((Op3 "tf.Slice" x at size attrs t) (= t (Tensor _ "i32")))
            ((set (cost3 "tf.Slice" x at size attrs t) 100)) :name "dear")""")
    text = eqsat.print_module(sample("slice_i4")).replace("xi4>", f"x{narrow}>")
    module = eqsat.run_passes(eqsat.parse(text), ["eqsat-saturate"], rules=rules)
    (cut,) = [op for op in module.op.walk() if op.name == "tf.Slice"]
    assert cut.results[0].type == f"tensor<2x64x{sliced}>"


@pytest.mark.parametrize(("element", "side"), [("i32", "device"), ("i64", "host")])
def test_a_declared_op_moves_on_the_types_that_it_lists(element, side, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "ops.md").read_text(encoding="utf-8")
    path = tmp_path / "ops.toml"
    path.write_text(manual.split("```toml")[2].split("```")[0])
    type = f"tensor<{element}>"
    body = f"""%d = "tf.XlaSort"(%x) : ({type}) -> {type}
      %h = "tf.MyMix"(%d) {{{HOST}}} : ({type}) -> {type}
      %out = "tf.XlaSort"(%h) : ({type}) -> {type}"""
    ops = eqsat.load_ops(path)
    result = eqsat.partition_module(cluster(f"%x: {type}", body, type), placement="free", ops=ops)
    assert sides(result, "tf.MyMix") == [side]
