"""Modules as they come from TensorFlow, or from a slip of the hand."""

import json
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
