"""What the optimiser says about its own inputs and outputs."""

from pathlib import Path

import pytest

import eqsat

WORKLOAD = Path(__file__).parents[2] / "examples/workloads/text_preprocessing.mlir"


def test_a_rule_file_in_the_statement_view_is_refused(tmp_path):
    rules = tmp_path / "mine.egg"
    rules.write_text('\n(rule ((op site "tf.Neg" _)) ((warn site "negation")))')
    with pytest.raises(eqsat.EqsatError, match=r"mine.egg:2:1: error: .* statement view"):
        eqsat.partition_module(eqsat.parse_file(WORKLOAD), rules=rules)


def test_the_report_names_its_format():
    report = eqsat.partition_module(eqsat.parse_file(WORKLOAD)).report()
    assert (report["format"], report["version"]) == ("eqsat-partition-report", 1)
