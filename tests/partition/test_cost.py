import pytest

import eqsat
from eqsat.engine.sites import Sites
from eqsat.partition.loops import trip_count
from tests.partition.programs import cluster, partition, workload


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("cond_loss_spike_report", (0, 5, 10, 33057, 22)),
        ("decode_host_constraints", (64, 65, 196, 8202369, 2048)),
        ("dynamic_detection_boxes", (6, 0, 43, 1063080, 80040)),
        ("towers_host_embeddings", (6, 0, 27, 433156, 221960)),
    ],
)
def test_the_baseline_has_tensorflows_own_traffic(name, counts):
    assert eqsat.partition_module(workload(name)).baseline[:5] == counts


def loop(start, stop, step):
    integer = "tensor<i32>"
    constants = [
        f'%{name} = "tf.Const"() {{value = dense<{value}> : {integer}}} : () -> {integer}'
        for name, value in {"start": start, "stop": stop, "step": step}.items()
    ]
    body = f"""%out = "tf.WhileRegion"(%start) ({{
      ^bb0(%i: {integer}):
        %more = "tf.Less"(%i, %stop) : ({integer}, {integer}) -> tensor<i1>
        "tf.Yield"(%more) : (tensor<i1>) -> ()
      }}, {{
      ^bb0(%i: {integer}):
        "tf.Host"(%i) : ({integer}) -> ()
        %next = "tf.AddV2"(%i, %step) : ({integer}, {integer}) -> {integer}
        "tf.Yield"(%next) : ({integer}) -> ()
      }}) {{is_stateless = false}} : ({integer}) -> {integer}"""
    return cluster("", body, integer, before=" ".join(constants))


@pytest.mark.parametrize(
    ("bounds", "trips"),
    [
        ((0, 10, 3), 4),
        ((-3, 3, 2), 3),
        ((5, 0, 1), 0),
        ((0, 10, 0), None),
        ((0, 10, -1), None),
        ((0, 2**31 - 1, 2), None),
        ((2**31 - 8, 2**31 - 3, 5), 1),
    ],
)
def test_trip_counts(bounds, trips):
    sites = Sites(loop(*bounds))
    assert trip_count(sites.named("tf.WhileRegion")[0], sites.producer) == trips


def test_a_loops_trips_can_be_given_by_its_line(tmp_path):
    path = tmp_path / "model.toml"
    path.write_text("one_way = 1\nunknown_trips = 3\n[trips]\n5 = 20\n")
    model = eqsat.CostModel.from_toml(path)
    assert model == eqsat.CostModel(one_way=1, unknown_trips=3, trips={5: 20})
    assert eqsat.partition_module(loop(0, 10, 0), cost_model=model).traffic.one_way == 41


def test_a_price_on_write_backs_keeps_the_update_on_the_device():
    module = workload("eval_numpy_metrics")
    free = partition(module, placement="free").traffic
    assert (free.round_trips, free.write_backs) == (0, 4)
    priced = partition(module, placement="free", cost_model=eqsat.CostModel(write_back=100)).traffic
    assert (priced.round_trips, priced.write_backs) == (1, 0)


def test_odds_weigh_the_branches():
    rare = eqsat.CostModel(then_odds=0.01)
    result = partition(workload("cnn_image_summaries"), placement="free", cost_model=rare)
    assert result.traffic.one_way == pytest.approx(1.01)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tensor = 1\nround_trips = 5", r"toml:2:1: error: the cost model has no 'round_trips'"),
        ("tensor = -1", "'tensor' must be a number from 0"),
        ("tensor = nan", "'tensor' must be a number from 0"),
        ("tensor = true", "'tensor' must be a number from 0"),
        ("then_odds = 2", "from 0 to 1,"),
        ("[odds]\nfirst = 0.5", "line numbers"),
        ("\ntensor = ", r"toml:\d+:\d+: error: the cost model is not valid TOML"),
    ],
)
def test_a_bad_model_is_refused(tmp_path, text, message):
    path = tmp_path / "model.toml"
    path.write_text(text)
    with pytest.raises(eqsat.EqsatError, match=message):
        eqsat.CostModel.from_toml(path)


def test_a_bad_model_from_python_is_refused():
    with pytest.raises(ValueError, match="link_byte"):
        eqsat.partition_module(loop(0, 1, 1), cost_model=eqsat.CostModel(link_byte=-1))
