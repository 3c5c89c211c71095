"""The strategies stay rich, and shrink."""

import re
import statistics

import pytest
from hypothesis import find, settings

import eqsat
from eqsat.fuzz import strategies
from eqsat.fuzz.shards import draw
from eqsat.ops.table import MARKER

CLUSTER_FEATURES = {
    "several results": r"%\w+:2 = \"tf\.",
    "no results": r"^ *\"tf\.op",
    "variables": "tf.AssignVariableOp",
    "aliases": "tf.VarHandleOp",
    "tables": "tf.LookupTableFindV2",
    "outfeeds": "tf.OutfeedEnqueueTuple",
    "host asserts": rf"tf.Assert.*{MARKER}",
    "host ops with no operands": r'"tf.EagerPyFunc"\(\)',
    "large batches in control flow": r"^ {8,}.*tf.IteratorGetNext",
    "variants": "tf_type.variant",
    "strings": "tf.AsString",
    "dynamic shapes": r"tensor<\?",
    "unknown ranks": r"tensor<\*",
    "empty tensors": "tensor<0xf32>",
    "branches": "tf.IfRegion",
    "cases": "tf.CaseRegion",
    "nested loops": r"^ {8,}.*tf.WhileRegion",
    "host ops in control flow": rf"^ {{10,}}.*{MARKER}",
    "calls": "@callee",
    "replication": "tf_device.replicate",
    "two cores": "num_cores_per_replica = 2",
}
TOKEN_FEATURES = {
    "joined receives": r":[23] = \"tf._XlaHostComputeMlir",
    "transfers in control flow": r"^ {6,}.*tf.XlaSendToHost",
    "loops": "mhlo.while",
    "public callees": "func @callee",
    "private callees": "private",
}
DTENSOR_FEATURES = {"pairs": "tf.DTensorRecv", "TPUs": "TPU:", "shards": "sharding_specs:x"}


@pytest.mark.parametrize(
    ("strategy", "features"),
    [
        (strategies.clusters(), CLUSTER_FEATURES),
        (strategies.token_programs(), TOKEN_FEATURES),
        (strategies.token_programs(syntax=2020), {"tuples": "mhlo.tuple"}),
        (strategies.dtensor_programs(), DTENSOR_FEATURES),
    ],
    ids=["clusters", "tokens", "tokens-2020", "dtensor"],
)
def test_programs_are_not_trivial(strategy, features):
    programs = draw(strategy, 0, 200)
    assert len(programs) == 200
    assert statistics.median(len(list(each.op.walk())) for each in programs) >= 15
    for name, pattern in features.items():
        having = [p for p in programs if re.search(pattern, p.source.text, re.MULTILINE)]
        assert len(having) >= 6, name


def test_hypothesis_shrinks_a_program_to_the_ops_that_matter():
    def has_host_read(module):
        ops = module.op.walk()
        return any(op.name == "tf.ReadVariableOp" and MARKER in op.attributes for op in ops)

    seeded = settings(derandomize=True, database=None, max_examples=500)
    smallest = find(strategies.clusters(), has_host_read, settings=seeded)
    (cluster,) = [op for op in smallest.op.walk() if op.name == "tf_device.cluster"]
    assert [op.name for op in cluster.body.operations] == ["tf.ReadVariableOp", "tf_device.return"]
    assert (
        eval(repr(smallest), {"eqsat": eqsat}).source.text.strip() == smallest.source.text.strip()
    )
