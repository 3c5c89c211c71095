import pytest

import eqsat
from eqsat.report.activity import Activity
from tests.partition.programs import HOST, partition, workload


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
    for price, counts in ((0, (0, 4)), (100, (1, 0)), (None, (1, 0))):
        model = eqsat.CostModel(write_back=price)
        traffic = partition(module, placement="free", cost_model=model).traffic
        assert (traffic.round_trips, traffic.write_backs) == counts


@pytest.mark.parametrize("placement", ["keep", "free"])
def test_write_backs_travel_together_at_the_price_of_a_round_trip(placement):
    scalar, variable = "tensor<f32>", "tensor<!tf_type.resource<tensor<f32>>>"
    module = eqsat.parse(f"""module attributes {{tf.devices = ["/job:a/replica:0/task:0/device:CPU:0"]}} {{
      func.func @main(%x: {scalar}, %v: {variable}, %w: {variable}) {{
        %r:2 = "tf_device.cluster"() ({{
          %d = "tf.Softmax"(%x) : ({scalar}) -> {scalar}
          %h:2 = "tf.Host"(%d) {{{HOST}}} : ({scalar}) -> ({scalar}, {scalar})
          tf_device.return %h#0, %h#1 : {scalar}, {scalar}
        }}) : () -> ({scalar}, {scalar})
        "tf.AssignVariableOp"(%v, %r#0) : ({variable}, {scalar}) -> ()
        "tf.AssignVariableOp"(%w, %r#1) : ({variable}, {scalar}) -> ()
        return
      }}
    }}""")
    unpriced, priced = (
        partition(module, placement=placement, cost_model=eqsat.CostModel(250, write_back=price))
        for price in (0, None)
    )
    assert priced.traffic.cost == pytest.approx(unpriced.traffic.cost + 250)
    assert priced.baseline.cost == priced.traffic.cost
    assert (priced.traffic.write_backs, priced.traffic.write_back_transfers) == (2, 1)
    # Packed into one tensor, they would cost a little less as the reply of a round trip.
    beaten = "a cheaper plan has more round trips than the baseline"
    assert priced.solver == (beaten if placement == "free" else "solved")
    drawn = Activity(priced.module, priced.options.model).transfers
    assert sum(transfer.cost for transfer in drawn) == pytest.approx(priced.traffic.cost, abs=0.01)


def test_a_guessed_size_is_named_wherever_the_cost_is_shown():
    model = eqsat.CostModel(unknown_bytes=1000)
    guessed = eqsat.partition_module(workload("dynamic_detection_boxes"), cost_model=model)
    known = eqsat.partition_module(workload("eval_numpy_metrics"))
    for text in (guessed.table(), guessed.report()["guessed_sizes"], eqsat.html_report(guessed)):
        assert "guessed at 1,000 bytes" in text
    assert "guess" not in known.table() + eqsat.html_report(known)
    assert known.report()["guessed_sizes"] is None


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
