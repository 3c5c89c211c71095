import pytest

import eqsat
from tests.partition.programs import partition, workload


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
        eqsat.partition_module(workload("mlp_print_loss"), cost_model=eqsat.CostModel(link_byte=-1))
