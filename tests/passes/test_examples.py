"""The bridge on real programs, and on those that TensorFlow gets wrong."""

from pathlib import Path

import pytest

import eqsat

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = [p for p in sorted(EXAMPLES.glob("workloads/*.mlir")) if p.stat().st_size < 100_000]
FAULTS = sorted(EXAMPLES.glob("tensorflow-faults/*.mlir"))
SPLIT = [
    "tf-mark-ops-for-outside-compilation",
    "tf-extract-head-tail-outside-compilation",
    "tf-extract-outside-compilation",
]
TO_TOKENS = ["eqsat-outline-device", "xla-legalize-tf-communication", "eqsat-simplify-tokens"]


@pytest.mark.parametrize("path", SMALL + FAULTS, ids=lambda path: path.stem)
def test_the_chain_from_marks_to_tokens_keeps_the_meaning(path):
    source = eqsat.parse_file(path)
    split = eqsat.run_passes(source, SPLIT)
    exchanges = [op for op in split.op.walk() if op.name == "tf._XlaHostComputeMlir"]
    if any({"?", "*"} & {*value.type} for op in exchanges for value in op.results):
        with pytest.raises(eqsat.EqsatError, match="which mhlo does not accept here"):
            eqsat.run_passes(split, TO_TOKENS)
        assert not eqsat.check(source, split).findings
        return
    tokens = eqsat.run_passes(split, TO_TOKENS)
    names = {op.name for op in tokens.op.walk()}
    assert "tf_device.launch" in names
    assert names.isdisjoint({"tf_device.cluster", "tf._XlaHostComputeMlir", "tf.XlaSendToHost"})
    for result in (split, tokens):
        outcome = eqsat.check(source, result)
        assert not outcome.findings and not outcome.undecided, str(outcome)


def test_an_assertion_follows_its_message_to_the_host():
    source = eqsat.parse_file(EXAMPLES / "tensorflow-faults/assert_formatted_message.mlir")
    launches = [
        op for op in eqsat.run_passes(source, SPLIT).op.walk() if op.name.endswith("launch")
    ]
    assert "tf.Assert" in {op.name for launch in launches for op in launch.walk()}
