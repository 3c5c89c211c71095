import pytest

import eqsat
from benchmarks.shapes import chain, reductions
from eqsat.extract.program import Program
from tests.partition.programs import EXAMPLES, HOST, cluster, partition, sides, workload

F, BIG = "tensor<f32>", "tensor<100000xf32>"
VARIABLE = "tensor<!tf_type.resource<tensor<f32>>>"
AXIS = '%axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>'


@pytest.mark.parametrize(
    ("name", "placement", "round_trips", "cost"),
    [
        ("decode_host_constraints", "keep", 64, 7482.5),
        ("dynamic_detection_boxes", "keep", 1, 227.2),
        ("gradient_through_host", "keep", 2, 344.9),
        ("retrieval_code_lookups", "keep", 2, 243.6),
        ("cond_loss_spike_report", "keep", 0, 36.3),
        ("cnn_image_summaries", "free", 0, 345.6),
        ("loop_steps_with_summaries", "free", 0, 1936.8),
        ("mlp_inline_checks", "free", 1, 673.5),
        ("mlp_layer_summaries", "free", 0, 67.1),
        ("text_preprocessing", "free", 0, 9.9),
        ("towers_host_embeddings", "free", 0, 88.6),
        ("algebra/crop_after_normalise", "free", 0, 499.3),
        ("algebra/hash_chosen_names", "free", 1, 112.3),
        ("algebra/quantised_table", "free", 0, 205.8),
        ("algebra/tiled_context_hash", "free", 1, 109.0),
    ],
)
def test_workloads_meet_the_lower_bound(name, placement, round_trips, cost):
    result = partition(workload(name), placement=placement)
    assert result.traffic.round_trips == result.lower_bound == round_trips
    assert result.traffic.cost < cost + 0.1
    assert result.proven_optimal
    assert sum(trip.runs for trip in result.round_trips) == round_trips


def test_a_round_trip_is_kept_where_avoiding_it_costs_more():
    huge = "tensor<10000000xf32>"
    body = f"""%d = "tf.Sum"(%x, %axis) : ({huge}, tensor<i32>) -> {F}
      %h = "tf.Host"(%d) : ({F}) -> {F}
      %out = "tf.XlaSort"(%h) : ({F}) -> {F}"""
    module = cluster(
        f"%x: {huge}", body + f' "tf.OutfeedEnqueue"(%x) : ({huge}) -> ()', before=AXIS
    )
    result = partition(module, placement="free")
    assert (result.lower_bound, result.traffic.round_trips) == (0, 1)
    result = partition(module, placement="free", cost_model=eqsat.CostModel(round_trip=10000))
    assert result.traffic.round_trips == 0


def test_no_algebra_only_moves_ops():
    result = partition(workload("algebra/tiled_context_hash"), placement="free", algebra=False)
    assert result.traffic.cost == pytest.approx(364.9, abs=0.1)


@pytest.mark.parametrize("path", sorted((EXAMPLES / "tensorflow-faults").glob("*.mlir")))
def test_programs_that_tensorflow_gets_wrong(path):
    result = partition(eqsat.parse_file(path), placement="free", strict_order=True)
    assert result.traffic.cost <= result.baseline.cost
    assert not result.notes


def reduced_on_host(name):
    body = f"""%d = "tf.Tanh"(%x) : ({BIG}) -> {BIG}
      %s = "tf.{name}"(%d, %axis) {{{HOST}}} : ({BIG}, tensor<i32>) -> {F}
      %out = "tf.Host"(%s) : ({F}) -> {F}"""
    return cluster(f"%x: {BIG}", body, before=AXIS)


@pytest.mark.parametrize(
    ("options", "side"),
    [
        ({}, "host"),
        ({"placement": "free"}, "device"),
        ({"placement": "free", "move_floats": False}, "host"),
    ],
)
def test_float_arithmetic_moves_only_when_allowed(options, side):
    assert sides(partition(reduced_on_host("Sum"), **options), "tf.Sum") == [side]


@pytest.mark.parametrize(("limit", "side"), [(None, "host"), (1000, "device")])
def test_a_limit_on_the_work_that_moves_to_the_host(limit, side):
    body = f"""%h = "tf.Host"(%x) : ({BIG}) -> {BIG}
      %s = "tf.Max"(%h, %axis) : ({BIG}, tensor<i32>) -> {F}
      %out = "tf.Tanh"(%s) : ({F}) -> {F}"""
    model = eqsat.CostModel(max_moved_bytes=limit)
    result = partition(cluster(f"%x: {BIG}", body, before=AXIS), placement="free", cost_model=model)
    assert sides(result, "tf.Max") == [side]


def test_a_small_op_on_the_host_does_not_lift_the_limit_for_a_large_one():
    half = "tensor<100000xbf16>"
    body = f"""%small = "tf.Cast"(%y) {{{HOST}}} : (tensor<i32>) -> {F}
      %large = "tf.Cast"(%x) : ({BIG}) -> {half}
      %out = "tf.Host"(%small, %large) : ({F}, {half}) -> {F}"""
    module = cluster(f"%x: {BIG}, %y: tensor<i32>", body)
    assert sides(partition(module, placement="free"), "tf.Cast") == ["host", "host"]
    limited = partition(module, placement="free", cost_model=eqsat.CostModel(max_moved_bytes=100))
    assert sorted(sides(limited, "tf.Cast")) == ["device", "host"]


def test_the_host_works_out_a_predicate_that_it_can():
    body = f"""%p = "tf.Less"(%x, %y) : ({F}, {F}) -> tensor<i1>
      %out = "tf.IfRegion"(%p) ({{
        %t = "tf.XlaSort"(%x) : ({F}) -> {F}
        "tf.Host"(%t) : ({F}) -> ()
        "tf.Yield"(%t) : ({F}) -> ()
      }}, {{
        "tf.Yield"(%y) : ({F}) -> ()
      }}) {{is_stateless = false}} : (tensor<i1>) -> {F}"""
    result = partition(cluster(f"%x: {F}, %y: {F}", body), placement="free")
    assert sides(result, "tf.Less") == ["host", "device"]
    assert result.traffic.one_way == 0.5


CHECKED = f"""%a = "tf.XlaSort"(%x) : ({F}) -> {F}
      %b = "tf.CheckNumerics"(%a) {{{HOST}, message = "a"}} : ({F}) -> {F}
      %c = "tf.XlaSort"(%b) : ({F}) -> {F}
      %d = "tf.CheckNumerics"(%c) {{{HOST}, message = "c"}} : ({F}) -> {F}
      %out = "tf.XlaSort"(%d) : ({F}) -> {F}"""


@pytest.mark.parametrize(
    ("after", "round_trips"),
    [
        ("", 0),
        (f'"tf.AssignVariableOp"(%v, %r) : ({VARIABLE}, {F}) -> ()', 1),
        (f'"tf.SaveV2"(%r) : ({F}) -> ()', 1),
    ],
)
def test_only_a_write_waits_for_the_checks(after, round_trips):
    result = partition(cluster(f"%x: {F}, %v: {VARIABLE}", CHECKED, after=after), placement="free")
    assert result.traffic.round_trips == round_trips
    assert sides(result, "tf.CheckNumerics") == ["host", "host"]
    assert sides(result, "tf.IdentityN") == ["host"] * round_trips


@pytest.mark.parametrize(
    ("name", "waits"),
    [
        ("tf.SaveV2", True),
        ("tf.LookupTableInsertV2", True),
        ("tf.WriteScalarSummary", False),
    ],
)
def test_a_host_op_that_stores_a_checked_value_waits_for_the_check(name, waits):
    handle = "tensor<!tf_type.resource>"
    body = f'{CHECKED}\n"{name}"(%t, %b, %b) {{{HOST}}} : ({handle}, {F}, {F}) -> ()'
    result = partition(cluster(f"%x: {F}, %t: {handle}", body), placement="free")
    ops = list(result.module.op.walk())
    (store,) = [op for op in ops if op.name == name]
    checked = [op.results[0] for op in ops if op.name == "tf.CheckNumerics"]
    assert (store.operands[1] in checked) == waits


def test_a_write_inside_the_cluster_keeps_its_checks_in_line():
    body = f'{CHECKED}\n"tf.AssignVariableOp"(%v, %out) : ({VARIABLE}, {F}) -> ()'
    result = partition(cluster(f"%x: {F}, %v: {VARIABLE}", body), placement="free")
    assert result.traffic.round_trips == 2


@pytest.mark.parametrize(("strict", "round_trips"), [(False, 0), (True, 1)])
def test_an_outfeed_waits_for_a_print_only_under_strict_order(strict, round_trips):
    body = f"""%out = "tf.Tanh"(%x) : ({F}) -> {F}
      %same = "tf.Print"(%out) : ({F}) -> {F}
      "tf.OutfeedEnqueueTuple"(%out) : ({F}) -> ()"""
    result = partition(cluster(f"%x: {F}", body), strict_order=strict)
    assert result.traffic.round_trips == round_trips


def test_a_late_device_read_still_precedes_a_host_write_in_a_branch():
    body = f"""%a = "tf.Tanh"(%x) : ({F}) -> {F}
      %q = "tf.Cast"(%a) {{{HOST}}} : ({F}) -> tensor<i1>
      %out = "tf.IfRegion"(%q) ({{
        %read = "tf.ReadVariableOp"(%v) : ({VARIABLE}) -> {F}
        "tf.Yield"(%read) : ({F}) -> ()
      }}, {{
        "tf.Yield"(%x) : ({F}) -> ()
      }}) {{is_stateless = false}} : (tensor<i1>) -> {F}
      "tf.IfRegion"(%p) ({{
        "tf.AssignVariableOp"(%v, %x) : ({VARIABLE}, {F}) -> ()
        "tf.Yield"() : () -> ()
      }}, {{
        "tf.Yield"() : () -> ()
      }}) {{is_stateless = false}} : (tensor<i1>) -> ()"""
    result = partition(cluster(f"%x: {F}, %p: tensor<i1>, %v: {VARIABLE}", body))
    assert sides(result, "tf.ReadVariableOp|tf.AssignVariableOp") == ["host", "device"]
    assert (result.traffic.round_trips, result.traffic.one_way) == (1, 0.5)


def test_a_cap_on_held_bytes_makes_the_device_send_early():
    lines = [
        f'%v{i + 1} = "tf.Tanh"(%v{i}) : ({BIG}) -> {BIG}\n"tf.Host"(%v{i + 1}) : ({BIG}) -> ()'
        for i in range(6)
    ]
    lines.append(f'%out = "tf.Max"(%v6, %axis) : ({BIG}, tensor<i32>) -> {F}')
    module = cluster(f"%v0: {BIG}", "\n".join(lines), before=AXIS)
    assert partition(module).traffic.held_bytes == 5 * 400_000
    capped = partition(module, cost_model=eqsat.CostModel(max_held_bytes=800_000))
    assert 0 < capped.traffic.held_bytes <= 800_000
    assert capped.traffic.one_way == 1
    assert "max_held_bytes" in capped.notes[0].message


def test_a_mapped_op_falls_back_and_says_so():
    shard = "tensor<2xf32>"
    body = f"""%s = "tf.XlaSharding"(%x) {{_XlaSharding = "s", sharding = "s"}} : ({shard}) -> {shard}
      %h = "tf.Host"(%s) {{{HOST}, _xla_map_outside_compilation = true}} : ({shard}) -> {shard}
      %out = "tf.Tanh"(%h) : ({shard}) -> {shard}"""
    result = eqsat.partition_module(cluster(f"%x: {shard}", body, shard))
    assert eqsat.print_module(result.module) == eqsat.print_module(result.baseline_module)
    (note,) = result.notes
    assert "baseline's grouping" in note.message
    assert note.location.line == 6
    assert not result.proven_optimal


def test_if_branching_finds_nothing_the_best_other_plan_stands(monkeypatch):
    module = eqsat.parse(chain(40))
    run = Program._run
    monkeypatch.setattr(
        Program, "_run", lambda it, parts, branch: not branch and run(it, parts, branch)
    )
    result = partition(module, placement="free", cost_model=eqsat.CostModel(host_byte=0.01))
    assert "limit on the solver's work" in result.solver
    assert not result.proven_optimal
    assert result.traffic.round_trips == 0
    assert result.traffic.cost < result.baseline.cost / 2


def test_the_cost_of_a_block_does_not_rise_with_their_number():
    results = {n: partition(eqsat.parse(reductions(10 * n)), placement="free") for n in (1, 4, 16)}
    each = [result.traffic.cost / n for n, result in results.items()]
    assert each == sorted(each, reverse=True)
    assert all(result.proven_optimal for result in results.values())


HOST_NEGATIONS = f"""%a = "tf.Tanh"(%x) : ({F}) -> {F}
      %b = "tf.Neg"(%a) {{{HOST}}} : ({F}) -> {F}
      %c = "tf.Neg"(%b) {{{HOST}}} : ({F}) -> {F}
      %out = "tf.Tanh"(%c) : ({F}) -> {F}"""


@pytest.mark.parametrize("placement", ["keep", "free"])
def test_a_users_rule_is_applied(tmp_path, placement):
    rules = tmp_path / "mine.egg"
    rules.write_text('(rewrite (Op1 "tf.Neg" (Op1 "tf.Neg" x _ _) _ _) x)')
    result = partition(cluster(f"%x: {F}", HOST_NEGATIONS), placement=placement, rules=rules)
    assert sides(result, "tf.Neg") == []
    assert result.traffic.round_trips == 0


def test_a_users_price_chooses_between_equal_ops(tmp_path):
    rules = tmp_path / "mine.egg"
    rules.write_text("""(rewrite (Op2 "tf.Mul" x x attrs t) (Op1 "tf.Square" x attrs t))
                        (set (price "tf.Mul") 5)""")
    module = cluster(f"%x: {F}", f'%out = "tf.Mul"(%x, %x) : ({F}, {F}) -> {F}')
    assert sides(partition(module, rules=rules), "tf.Square") == ["device"]


def test_rules_that_never_end_are_stopped_and_named(tmp_path):
    rules = tmp_path / "mine.egg"
    rules.write_text("""(rule ((= v (Op1 "tf.Neg" x attrs t))) ((Op1 "tf.Neg" v attrs t))
                              :name "ever-more")""")
    result = partition(cluster(f"%x: {F}", HOST_NEGATIONS), placement="free", rules=rules)
    assert "limit" in result.saturation
    assert not result.proven_optimal


def test_nothing_is_packed_without_the_rule():
    module = workload("cond_loss_spike_report")
    assert sides(partition(module, placement="free"), "tf.Pack")
    assert not sides(partition(module, placement="free", disable_rules="pack-scalars"), "tf.Pack")


def test_a_round_trip_is_not_traded_for_many_bytes_and_a_write_back():
    wide = "tensor<10000xf32>"
    variable = f"tensor<!tf_type.resource<{wide}>>"
    body = f"""%d = "tf.Softmax"(%x) : ({wide}) -> {wide}
      %h = "tf.Host"(%d) : ({wide}) -> {wide}
      %out = "tf.Sub"(%w, %h) : ({wide}, {wide}) -> {wide}"""
    module = cluster(
        f"%x: {wide}, %v: {variable}",
        body,
        wide,
        before=f'%w = "tf.ReadVariableOp"(%v) : ({variable}) -> {wide}',
        after=f'"tf.AssignVariableOp"(%v, %r) : ({variable}, {wide}) -> ()',
    )
    module = eqsat.parse(
        eqsat.print_module(module).replace("\n    return %1", "\n    return %arg0")
    )
    model = eqsat.CostModel(write_back=0)
    result = partition(module, placement="free", cost_model=model)
    assert result.traffic.bytes <= result.baseline.bytes
    assert "extra_bytes" in result.solver
    assert not result.proven_optimal
    lavish = partition(module, placement="free", cost_model=model._replace(extra_bytes=10))
    assert lavish.traffic.round_trips == 0
    assert lavish.traffic.bytes > lavish.baseline.bytes


def test_a_line_of_the_cost_model_that_names_no_op_is_pointed_out():
    module = workload("decode_host_constraints")
    [line] = [module.locate(op).line for op in module.op.walk() if op.name == "tf.WhileRegion"]
    model = eqsat.CostModel(trips={line: 64}, odds={line: 0.1})
    [note] = eqsat.partition_module(module, cost_model=model).notes
    assert f"odds for line {line}, which has no tf.IfRegion" in note.message


def test_trips_for_a_loop_that_gives_its_own_count_are_pointed_out():
    module = workload("decode_host_constraints")
    [line] = [module.locate(op).line for op in module.op.walk() if op.name == "tf.WhileRegion"]
    [note] = eqsat.partition_module(module, cost_model=eqsat.CostModel(trips={line: 3})).notes
    assert (note.location.line, "makes 64 trips" in note.message) == (line, True)


def test_a_tensor_of_unknown_size_is_not_sent_before_the_host_can_use_it():
    some = "tensor<?xf32>"
    body = f"""%a = "tf.Tanh"(%x) : ({some}) -> {some}
      %b = "tf.Sin"(%x) : ({some}) -> {some}
      %h = "tf.Host"(%a) : ({some}) -> {F}
      %c = "tf.Tanh"(%h) : ({F}) -> {F}
      %g = "tf.Host"(%b, %c) : ({some}, {F}) -> {some}
      %out = "tf.Tanh"(%g) : ({some}) -> {some}"""
    result = partition(cluster(f"%x: {some}", body, some))
    assert not result.notes
    exchanges = [op for op in result.module.op.walk() if op.name == "tf._XlaHostComputeMlir"]
    assert [len(op.operands) for op in exchanges] == [1, 2]


def test_a_tensor_of_unknown_size_is_not_held_for_a_message_of_its_own():
    some = "tensor<?xf32>"
    body = f"""%b = "tf.Sin"(%x) : ({some}) -> {some}
      %a = "tf.Tanh"(%y) : ({F}) -> {F}
      %p = "tf.Host"(%a) : ({F}) -> tensor<i1>
      "tf.IfRegion"(%p) ({{
        "tf.Host"(%b) : ({some}) -> ()
        "tf.Yield"() : () -> ()
      }}, {{
        "tf.Host"(%b, %b) : ({some}, {some}) -> ()
        "tf.Yield"() : () -> ()
      }}) {{is_stateless = false}} : (tensor<i1>) -> ()
      %out = "tf.Cos"(%a) : ({F}) -> {F}"""
    traffic = partition(cluster(f"%x: {some}, %y: {F}", body)).traffic
    assert (traffic.round_trips, traffic.one_way) == (1, 0)
