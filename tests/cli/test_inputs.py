"""Modules as they come from TensorFlow, or from a slip of the hand."""

import json
import re
from pathlib import Path

import pytest

from eqsat.cli import main

INPUTS = Path(__file__).with_name("inputs")
WORKLOADS = Path(__file__).parents[2] / "examples" / "workloads"
MARK = "-tf-mark-ops-for-outside-compilation"
SPLIT = [MARK, "-tf-extract-head-tail-outside-compilation", "-tf-extract-outside-compilation"]


@pytest.fixture
def run(capfd):
    def run(*arguments):
        return main(list(map(str, arguments))), *capfd.readouterr()

    return run


@pytest.mark.parametrize("command", [["partition"], ["opt", *SPLIT]])
def test_a_module_of_2_12_keeps_its_syntax(run, command):
    status, output, _ = run(*command, INPUTS / "from_2_12.mlir")
    assert (status, "<{" in output, "tf_device.launch" in output) == (0, False, True)
    assert "<{" in run(*command, INPUTS / "from_2_12.mlir", "--syntax=2024")[1]


@pytest.mark.parametrize(("producer", "host"), [(1395, "HOST"), (1575, "HOST_0")])
def test_a_replicated_host_has_the_name_that_the_release_knows(run, tmp_path, producer, host):
    text = (WORKLOADS / "towers_host_embeddings.mlir").read_text()
    (tmp_path / "in.mlir").write_text(text.replace("producer = 1575", f"producer = {producer}"))
    output = run("partition", tmp_path / "in.mlir")[1]
    assert output.count(f'"TPU_REPLICATED_{host}"') == output.count('"tf_device.launch"') > 0


def test_a_module_with_no_cluster_is_not_called_optimal(run, tmp_path):
    report = tmp_path / "report.json"
    status, output, messages = run("partition", INPUTS / "no_cluster.mlir", "--report", report)
    assert (status, output) == (0, run("opt", INPUTS / "no_cluster.mlir")[1])
    assert "no tf_device.cluster" in messages
    assert "-tf-tpu-cluster-formation" in messages
    assert "optimal" not in messages
    assert json.loads(report.read_text())["proven_optimal"] is False


@pytest.mark.parametrize(
    "command", [["partition"], *[["opt", each] for each in (*SPLIT[1:], "-eqsat-outline-device")]]
)
@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ("", "expected 1 values from tf_device.return, but found 0"),
        ("%r, %r : tensor<4xf32>, tensor<4xf32>", "but found 2"),
    ],
)
def test_a_cluster_must_return_its_results(run, tmp_path, command, returned, cause):
    text = (INPUTS / "cluster_returns_too_few.mlir").read_text()
    (tmp_path / "in.mlir").write_text(text.replace("device.return", f"device.return {returned}"))
    status, output, messages = run(*command, tmp_path / "in.mlir")
    assert (status, output) == (1, "")
    assert "in.mlir:3:12: error: 'tf_device.cluster' op" in messages
    assert cause in messages


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        ('"tf_device.launch"() ({tf_device.return}) {device = ""} : () -> F', "but found 0"),
        ('"tf_device.launch"() ({tf_device.return %p : P}) {device = ""} : () -> F', "not fit"),
        ('"tf_device.cluster"() ({^b(%a: F): tf_device.return %a : F}) : () -> F', "no arguments"),
        (
            '"tf.CaseRegion"(%p) ({"tf.Yield"(%p) : (P) -> ()}) : (P) -> F',
            "'tensor<i1>', which does not fit",
        ),
        ('"tf.PartitionedCall"(%p) {f = @f} : (P) -> F', "expected 1 arguments of @f"),
        ('"tf.While"(%p, %p) {cond = @f, body = @f} : (P, P) -> F', "expected 1 results of @f"),
    ],
)
def test_other_ops_must_fit_their_regions_and_functions(run, tmp_path, op, cause):
    text = f"func.func @f(%x: F, %p: P) {{\n%r = {op}\nreturn\n}}"
    text = re.sub(r"\bP\b", "tensor<i1>", re.sub(r"\bF\b", "tensor<f32>", text))
    (tmp_path / "in.mlir").write_text(text)
    status, _, messages = run("opt", tmp_path / "in.mlir")
    assert (status, "in.mlir:2:6: error:" in messages, cause in messages) == (1, True, True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("", "", "DEVICE_TO_HOST when is_host_transfer is true"),
        (", is_host_transfer = true", "", "DEVICE_TO_DEVICE when is_host_transfer is false"),
        ("type = 3", "type = 2", None),
    ],
)
def test_a_send_needs_a_channel_in_its_direction(run, tmp_path, old, new, cause):
    (tmp_path / "in.mlir").write_text(
        (INPUTS / "wrong_direction.mlir").read_text().replace(old, new)
    )
    status, _, messages = run("opt", tmp_path / "in.mlir")
    assert status == (cause is not None)
    assert not cause or f":3:8: error: 'mhlo.send' op channel_type should be {cause}" in messages


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("chlo_generic", "chlo.broadcast_add %arg0, %arg0 : (tensor<4xf32>, tensor<4xf32>) -> t"),
        ("conversion_cast", "unrealized_conversion_cast %arg0 : tensor<4xf32> to tensor<?xf32>"),
    ],
)
def test_a_module_reads_back_as_tensorflow_prints_it(run, tmp_path, name, line):
    printed = run("opt", INPUTS / f"{name}.mlir")[1]
    assert line in printed
    (tmp_path / "again.mlir").write_text(printed)
    assert run("opt", tmp_path / "again.mlir") == (0, printed, "")


@pytest.mark.parametrize(
    "written",
    [
        "chlo.erf %arg0 {a = 1 : i64} : tensor<4xf32> -> tensor<4xf32>",
        "chlo.zeta %arg0, %arg0 : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>",
        "chlo.constant dense<1.000000e+00> : tensor<4xf32>",
        "arith.addf %arg0, %arg0 : tensor<4xf32>",
        "shape.shape_of %arg0 : tensor<4xf32> -> tensor<1xindex>",
        "builtin.unrealized_conversion_cast to i32, i1 {a = 1 : i64}",
        "chlo.top_k(%arg0, k = 2) : tensor<4xf32> -> (tensor<2xf32>, tensor<2xi32>)",
    ],
)
def test_custom_forms(run, tmp_path, written):
    (tmp_path / "in.mlir").write_text(
        f"func.func @f(%arg0: tensor<4xf32>) {{\n{written}\nreturn\n}}"
    )
    assert f" = {written}\n" in run("opt", tmp_path / "in.mlir")[1]
