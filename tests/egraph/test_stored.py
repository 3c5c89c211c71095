"""`encode` and `decode`. The files in stored/ were written by released versions: never edit them."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eqsat
from eqsat.egraph.database import Database
from eqsat.egraph.encode import encode as encode_facts
from eqsat.egraph.facts import Facts
from eqsat.egraph.rulefiles import RuleOptions, built_in_files, read_rule_file
from eqsat.egraph.sites import Sites
from eqsat.targets.tpu.passes.runner import PRELUDE

STORED = Path(__file__).with_name("stored")
EXAMPLES = Path(__file__).parents[2] / "examples"
FORMAT_1 = (STORED / "format-1.egg").read_text(encoding="utf-8")
MODULE_TABLES = ("op", "arity", "operand", "result", "attribute", "block", "argument", "value-type")


def test_format_1_opens_whole():
    expected = eqsat.print_module(eqsat.parse_file(STORED / "format-1.mlir"))
    assert eqsat.print_module(eqsat.decode(FORMAT_1)) == expected


@pytest.mark.parametrize("name", ["loop_steps_with_summaries", "text_preprocessing"])
def test_a_workload_comes_back(name):
    module = eqsat.parse_file(EXAMPLES / f"workloads/{name}.mlir")
    assert eqsat.print_module(eqsat.decode(eqsat.encode(module))) == eqsat.print_module(module)


def test_the_text_builds_the_database_that_the_passes_load(tmp_path):
    module = eqsat.parse_file(STORED / "format-1.mlir")
    (tmp_path / "module.egg").write_text(eqsat.encode(module), encoding="utf-8")
    from_text = Database([read_rule_file(str(tmp_path / "module.egg"))]).snapshot()
    facts = Facts()
    encode_facts(Sites(module), facts)
    database = Database(built_in_files(PRELUDE, RuleOptions()))
    database.load(facts)
    loaded = database.snapshot()
    for table in MODULE_TABLES:
        rows = {row[:-1] for row in loaded.rows(table)}
        assert rows
        assert rows == {row[:-1] for row in from_text.rows(table)}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(eqsat-format 1)", "(eqsat-format 2)", "has format 2"),
        ("(syntax 2024)", "(syntax 2019)", "must be 2020"),
        ("(op-count", "; (op-count", "cut short"),
        ("(syntax 2024)", "(syntax 2024) (operand 77 0 0)", "belongs to no op"),
        ("(syntax 2024)", '(syntax "new")', "other fields"),
        ('"i1")', '"tensor<")', "in this text"),
        ('"i1")', '"i1 i1")', "goes on after"),
    ],
)
def test_damage_is_reported(old, new, message):
    assert old in FORMAT_1
    with pytest.raises(eqsat.EqsatError, match=message):
        eqsat.decode(FORMAT_1.replace(old, new))


def test_mlir_is_not_an_encoded_module():
    with pytest.raises(eqsat.EqsatError, match="reads what `eqsat encode` prints"):
        eqsat.decode("module {}")


EDITS = st.tuples(
    st.integers(FORMAT_1.index("(eqsat-format 1"), len(FORMAT_1)),
    st.integers(0, 12),
    st.sampled_from(
        ["", "0", "1", "3", "-1", "9" * 30, "(", ")", '"', "\\", "'", "[", "t", " ", "1.5"]
    ),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_any_edit_gives_a_valid_module_or_a_located_error(edits):
    text = FORMAT_1
    for start, length, replacement in edits:
        text = text[:start] + replacement + text[start + length :]
    try:
        module = eqsat.decode(text, "edited.egg")
    except eqsat.EqsatError as error:
        assert error.diagnostics[0].location.file == "edited.egg"
    else:
        assert eqsat.parse(eqsat.print_module(module)).op.name == "builtin.module"
