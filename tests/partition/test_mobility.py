"""Ops that do not mean the same on both sides. Each has a like case that does move."""

import pytest

from tests.partition.programs import HOST, cluster, partition, sides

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
    own, other = (HOST, "tf.Invert") if side == "host" else ("", "tf.Host")
    first = taken[0]
    body = f"""%s = "tf.Invert"(%x) : ({first}) -> {first} %d = "{other}"(%s) : ({first}) -> {first}
      %h = "{name}"({operands}) {{{own}}} : ({", ".join(taken)}) -> {given}
      %out = "{other}"(%h) : ({given}) -> {given} {others}"""
    before = f"{constants(zero=0, two=2)} {before}"
    return free(cluster(f"%x: {first}, %i: {INT}", body, given, before=before), **options)


def gather(side, **options):
    return amid(side, "tf.GatherV2", "%d, %i, %zero", [INTS, INT, INT], INT, **options)


def test_a_gather_that_leaves_the_host_is_pointed_out_and_can_be_kept():
    moved = gather("host")
    assert sides(moved, "tf.GatherV2") == ["device"]
    (note,) = moved.notes
    assert "out of range" in note.message
    assert note.location.line == 6
    assert moved.proven_optimal
    kept = gather("host", move_gathers=False)
    assert sides(kept, "tf.GatherV2") == ["host"]
    assert not kept.notes


def test_a_gather_does_not_move_to_the_host():
    assert sides(gather("device"), "tf.GatherV2") == ["device"]


@pytest.mark.parametrize(("rows", "side"), [(100000, "host"), (200000, "device")])
def test_a_gather_follows_one_of_the_hosts_only_if_they_fail_together(rows, side):
    table = f"tensor<{rows}xi32>"
    others = f"""%t = "tf.Host"() : () -> {table}
      %g = "tf.GatherV2"(%t, %i, %zero) {{{HOST}}} : ({table}, {INT}, {INT}) -> {INT}
      "tf.Host"(%g) : ({INT}) -> ()"""
    assert sorted(sides(gather("device", others=others), "tf.GatherV2")) == [side, "host"]


@pytest.mark.parametrize("side", ["host", "device"])
@pytest.mark.parametrize(("divisor", "moves"), [("%i", False), ("%zero", False), ("%two", True)])
def test_a_division_changes_sides_only_if_it_cannot_fail(side, divisor, moves):
    result = amid(side, "tf.FloorDiv", f"%d, {divisor}", [INT, INT], INT)
    assert (sides(result, "tf.FloorDiv") != [side]) == moves


@pytest.mark.parametrize(("is_guarded", "side"), [(False, "host"), (True, "device")])
def test_a_division_does_not_follow_one_that_the_host_makes_under_a_condition(is_guarded, side):
    others = f"""%t = "tf.Host"() : () -> {INT}
      %q = "tf.FloorDiv"(%t, %i) {{{HOST}}} : ({INT}, {INT}) -> {INT}
      "tf.Host"(%q) : ({INT}) -> ()"""
    if is_guarded:
        others = f"""%p = "tf.NotEqual"(%i, %zero) : ({INT}, {INT}) -> tensor<i1>
          "tf.IfRegion"(%p) ({{ {others} "tf.Yield"() : () -> () }}, {{ "tf.Yield"() : () -> () }})
            {{is_stateless = false}} : (tensor<i1>) -> ()"""
    result = amid("device", "tf.FloorDiv", "%d, %i", [INT, INT], INT, others=others)
    assert sorted(sides(result, "tf.FloorDiv")) == [side, "host"]


@pytest.mark.parametrize(("begin", "side"), [("%i", "device"), ("%size", "host")])
def test_algebra_takes_a_slice_to_the_host_only_with_constant_bounds(begin, side):
    names, one, few = "tensor<100000x!tf_type.string>", "tensor<1xi32>", "tensor<4xi64>"
    body = f"""%h = "tf.StringToHashBucketFast"(%x) {{num_buckets = 10 : i64}}
        : ({names}) -> tensor<100000xi64>
      %s = "tf.Slice"(%h, {begin}, %size) : (tensor<100000xi64>, {one}, {one}) -> {few}
      %out = "tf.Invert"(%s) : ({few}) -> {few}"""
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


@pytest.mark.parametrize(("element", "side"), [("f32", "device"), ("f64", "host"), ("i32", "host")])
def test_the_device_takes_no_f64_and_no_mean_of_integers(element, side):
    taken = [f"tensor<100000x{element}>", INT]
    result = amid("host", "tf.Mean", "%d, %zero", taken, f"tensor<{element}>")
    assert sides(result, "tf.Mean") == [side]


@pytest.mark.parametrize(("algebra", "shapes"), [(False, ["device"]), (True, [])])
def test_the_device_never_receives_a_shape_that_it_could_know(algebra, shapes):
    floats = "tensor<1000x8xf32>"
    body = f"""%d = "tf.Invert"(%x) : ({INT}) -> {INT}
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


def test_a_kept_gather_runs_even_if_only_its_rank_is_used():
    body = f"""%g = "tf.GatherV2"(%x, %i, %zero) {{{HOST}}} : ({INTS}, {INT}, {INT}) -> {INT}
      %out = "tf.Rank"(%g) : ({INT}) -> {INT}"""
    module = cluster(f"%x: {INTS}, %i: {INT}", body, INT, before=constants(zero=0))
    assert sides(free(module), "tf.GatherV2") == []
    assert sides(free(module, move_gathers=False), "tf.GatherV2") == ["host"]
