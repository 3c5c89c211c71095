"""The rules of rules/partition/ decide the plan, and a user's join them."""

import shutil

import pytest

import eqsat
from eqsat import cli
from tests.partition.programs import EXAMPLES, HOST, cluster, partition, sides, workload

V, M = "tensor<8xf32>", "tensor<4x4xf32>"
CHEAP = EXAMPLES / "placement/cheap.mlir"
PRODUCT = EXAMPLES / "placement/product.mlir"
ERF_ON_HOST = '(pinned "tf.Erf" "host")'
CROSSING = "(rule ((may-transfer side b v) (opposite side other)) ((union (On side b v) {})))"


@pytest.fixture
def own(tmp_path):
    def write(text):
        (tmp_path / "mine.egg").write_text(text)
        return tmp_path / "mine.egg"

    return write


def free(path, **options):
    return partition(eqsat.parse_file(path), placement="free", **options)


def test_every_elementwise_op_may_move(own):
    assert free(CHEAP).traffic.round_trips == 0
    result = free(CHEAP, rules=own(ERF_ON_HOST))
    assert (sides(result, "tf.Tanh|tf.Erf"), result.traffic.round_trips) == (["host", "host"], 0)


def test_a_rule_pins_an_op():
    result = free(CHEAP, rules=EXAMPLES / "placement/pin.egg")
    assert (sides(result, "tf.Tanh"), result.traffic.round_trips) == (["device"], 1)
    assert "pin.egg" in result.table()
    assert "pin.egg" in result.report()["optimal_among"]


@pytest.mark.parametrize("placement", ["keep", "free"])
def test_a_rule_makes_a_small_product_movable(placement):
    module, rules = eqsat.parse_file(PRODUCT), EXAMPLES / "placement/small-products.egg"
    assert partition(module, placement=placement).traffic.round_trips == 2
    result = partition(module, placement=placement, rules=rules)
    assert (sides(result, "tf.MatMul"), result.traffic.round_trips) == (["host"], 1)
    large = eqsat.parse(PRODUCT.read_text().replace("4x4", "64x64"))
    assert sides(partition(large, placement=placement, rules=rules), "tf.MatMul") == ["device"]


def test_the_guards_hold_for_what_a_user_makes_movable(own):
    index, three = "tensor<i32>", "tensor<3xi32>"
    body = f"""%a = "tf.Device"(%x) : ({three}) -> {three}
      %q = "tf.FloorDiv"(%a, %d) {{{HOST}}} : ({three}, {index}) -> {three}
      %out = "tf.Device"(%q) : ({three}) -> {three}"""
    module, rules = (
        cluster(f"%x: {three}, %d: {index}", body, three),
        "(rule ((computes n _ _)) ((movable n)))",
    )
    assert sides(partition(module, rules=own(rules)), "tf.FloorDiv") == ["host"]
    (why,) = eqsat.explain(module, placement="free", names="tf.FloorDiv")
    assert "it can fail on the host" in str(why)


def test_a_rule_adds_a_way_to_cross():
    module, rules = workload("cnn_image_summaries"), EXAMPLES / "placement/halves.egg"
    slow_link = eqsat.CostModel(link_byte=0.001)
    plain = eqsat.partition_module(module, cost_model=slow_link)
    halved = eqsat.partition_module(module, cost_model=slow_link, rules=rules)
    assert halved.traffic.bytes < 0.8 * plain.traffic.bytes
    assert "bf16" in eqsat.print_module(halved.module)
    assert "bf16" not in eqsat.print_module(plain.module)


@pytest.mark.parametrize(
    ("name", "placement", "rule"),
    [
        ("cnn_image_summaries", "free", "move-rearrangement"),
        ("cnn_image_summaries", "free", "move-unless-barred"),
        ("gradient_through_host", "free", "move-elementwise"),
        ("transformer_like", "free", "move-reduction"),
        ("mlp_layer_summaries", "free", "pack-scalars"),
        ("retrieval_code_lookups", "keep", "transfer-value"),
        ("loop_steps_with_summaries", "keep", "inherit"),
    ],
)
def test_a_plan_is_dearer_without_a_rule(name, placement, rule):
    from benchmarks.shapes import reductions

    module = eqsat.parse(reductions(10)) if name == "transformer_like" else workload(name)
    without = eqsat.partition_module(module, placement=placement, disable_rules=rule)
    assert (
        without.traffic.cost > eqsat.partition_module(module, placement=placement).traffic.cost + 1
    )


def test_without_its_guard_a_pin_does_nothing():
    pinned = {"rules": EXAMPLES / "placement/pin.egg"}
    result = free(CHEAP, **pinned, disable_rules="guard-pinned")
    assert result.traffic.round_trips == 0
    assert "guards.egg without guard-pinned" in result.among


def test_the_reach_is_a_guard(tmp_path, own):
    lines = [f'%v{i + 1} = "tf.Neg"(%v{i}) : ({V}) -> {V}' for i in range(10)]
    lines += [f'%h = "tf.Host"(%v10) : ({V}) -> {V}', f'%out = "tf.Softmax"(%h) : ({V}) -> {V}']
    module = cluster(f"%v0: {V}", "\n".join(lines), V)
    assert partition(module, placement="free").traffic.round_trips == 1
    assert partition(module, placement="free", rules=own(ERF_ON_HOST)).traffic.round_trips == 1
    further = own("(set (most-hops) 10)")
    assert partition(module, placement="free", rules=further).traffic.round_trips == 0
    folder = shutil.copytree(EXAMPLES.parent / "rules", tmp_path / "rules")
    guards = folder / "partition/guards.egg"
    guards.write_text(guards.read_text().replace("(set (most-hops) 8)", "(set (most-hops) 10)"))
    assert partition(module, placement="free", rules_dir=folder).traffic.round_trips == 0


def test_with_nothing_to_gain_nothing_moves():
    zero = eqsat.CostModel(round_trip=0, one_way=0, tensor=0, link_byte=0, host_byte=0)
    assert sides(free(CHEAP), "tf.Tanh|tf.Erf") in (["device"] * 2, ["host"] * 2)
    assert free(CHEAP, cost_model=zero).traffic.round_trips == 1


def test_explain_says_what_moved_an_op_and_what_kept_one():
    module, rules = eqsat.parse_file(CHEAP), EXAMPLES / "placement/pin.egg"
    (moved,) = eqsat.explain(module, placement="free", names="tf.Erf")
    assert moved.record()["decisions"][0]["summary"] == "moves to the device"
    assert "digraph" in moved.dot()
    tanh, _, softmax = eqsat.explain(module, placement="free", rules=rules, lines=range(20))
    assert "stays on the device: a rule pins it" in str(tanh)
    assert "comes from the device  [transfer-value]" in str(tanh)
    assert "stays on the device: no rule makes it movable" in str(softmax)


def test_a_converted_value_is_not_said_to_be_computed_twice(tmp_path, capsys):
    slow = tmp_path / "slow.toml"
    slow.write_text("link_byte = 0.001")
    file, rules = EXAMPLES / "placement/scale.mlir", EXAMPLES / "placement/halves.egg"
    flags = ["--partition", "--line", "4", "--cost-model", str(slow), "--rules", str(rules)]
    assert cli.main(["explain", str(file), *flags]) == 0
    text = capsys.readouterr().out
    assert "stays on the device" in text and "host: compute tf.Cast  [send-halves]" in text


def test_why_not_and_the_statistics_cover_the_placement_rules():
    module, statistics = eqsat.parse_file(CHEAP), eqsat.Statistics()
    (answer,) = eqsat.why_not(module, "move-reduction", placement="free")
    assert 'nothing matches (op-kind n "reduction")' in str(answer)
    with pytest.raises(eqsat.EqsatError, match="is not run"):
        eqsat.why_not(module, "move-reduction", placement="keep")
    eqsat.partition_module(module, statistics=statistics)
    assert statistics.matches["transfer-value"] == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('(rule ((On "host" b v)) ((On "moon" b v)))', "no side, block or node"),
        ('(rule ((On "host" b v)) ((On "host" b 999)))', None),
        ('(rule ((= p (On "host" b v))) ((union p (On "device" b v))))', "unites two"),
        (
            '(rule ((= p (On "host" b v))) ((union p (Transfer (On "device" b 0)))))',
            "unites two|wrong side, block or value",
        ),
        ('(rule ((op-work n w)) ((op-work n (+ w 1))) :name "grow")', "'grow' grew most"),
        ('(pinned "tf.Tanh" "TPU")', "mine.egg.* no side"),
        ('(rule ((= p (On "host" b v))) ((union p (Inherit (On "device" b v) b))))', "wrong side"),
        (
            '(rule ((returned-to r s b v) (computes _ "tf.Tanh" t)) ((union (Result r) (Return (On s b t) r))))',
            "wrong side",
        ),
        (CROSSING.format("(InVector (On other b v))"), "not `packable`"),
        (CROSSING.format('(Converted (On other b v) "tf.Cast" "f7")'), "no kernel"),
        (CROSSING.format('(Converted (On other b v) "tf.Nope" "f16")'), "no kernel"),
        ('(rule ((may-run n "host")) ((barred n "host" "slow")))', r"bars the host \(slow\)"),
    ],
)
def test_a_mistaken_rule_is_refused_or_harmless(own, text, message):
    if message is None:
        assert free(CHEAP, rules=own(text)).traffic.round_trips == 0
        return
    with pytest.raises(eqsat.EqsatError, match=message):
        free(CHEAP, rules=own(text))


def test_only_the_optimiser_runs_placement_rules(own):
    with pytest.raises(eqsat.EqsatError, match="placement view"):
        eqsat.run_passes(eqsat.parse_file(CHEAP), "eqsat-saturate", rules=own(ERF_ON_HOST))
    assert eqsat.lint_rules(own(ERF_ON_HOST)) == []
