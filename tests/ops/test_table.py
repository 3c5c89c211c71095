"""The table is well formed, and a declared trait or default reaches whatever reads it."""

from pathlib import Path
from typing import get_args

import pytest

import eqsat
from eqsat.ops import table
from eqsat.ops.declarations import load_ops
from eqsat.ops.forms import CONDITIONS, Form
from eqsat.ops.shapes import RULES
from eqsat.syntax.forms import form_of

T = "tensor<2xf32>"
PROGRAM = f"""func.func @main(%x: {T}) -> {T} {{
  %r = "tf_device.cluster"() ({{
    %a = "tf.Mine"(%x) : ({T}) -> {T}
    %b = "tf.Neg"(%a) {{_xla_outside_compilation = "0"}} : ({T}) -> {T}
    tf_device.return %b : {T}
  }}) : () -> {T}
  return %r : {T}
}}"""


def declared(folder, fields):
    (folder / "ops.toml").write_text(f'[ops."tf.Mine"]\n{fields}')
    return load_ops(folder / "ops.toml")


def test_each_row_names_only_what_exists():
    text = Path(table.__file__).with_name("ops.tsv").read_text(encoding="utf-8")
    header, *rows = (line.split("\t") for line in text.splitlines())
    assert header == ["name", *table.OpInfo._fields]
    traits = set()
    for name, *fields in rows:
        info = table.built_in(name)
        assert len(fields) == len(info) and info.defaults is not None
        assert info.shape in (*RULES, "any", "") and {info.fails, info.differs} <= {*CONDITIONS}
        assert bool(form_of(name)) == bool(info.form)
        assert bool(form_of(name, True)) == bool(info.form_2020)
        traits |= info.traits
    assert traits == set(get_args(table.Trait))


def test_a_declared_trait_changes_a_pass(tmp_path):
    def markers(ops):
        passes = ["-tf-tpu-host-computation-expansion"]
        result = eqsat.run_passes(eqsat.parse(PROGRAM), passes, ops=ops)
        return [op.name for op in result.op.walk() if table.is_marked(op)]

    assert markers(table.BUILT_IN_OPS) == ["tf.Neg"]
    assert markers(declared(tmp_path, 'traits = ["trivial"]')) == ["tf.Mine", "tf.Neg"]


@pytest.mark.parametrize(("flag", "is_default"), [("true", True), ("false", False)])
def test_the_checker_knows_a_declared_default(tmp_path, flag, is_default):
    ops = declared(tmp_path, 'pure = true\ndefaults = {exact = "true"}')
    spelled = PROGRAM.replace("(%x) :", f"(%x) {{exact = {flag}}} :")
    verdict = eqsat.check(eqsat.parse(PROGRAM), eqsat.parse(spelled), ops=ops).verdict
    assert (verdict == "no difference found") == is_default


def test_a_declared_shape_rule_reads_declared_defaults(tmp_path):
    ops = declared(tmp_path, 'signature = "T*>T"\nshape = "pack"\ndefaults = {axis = "1 : i64"}')
    assert Form("tf.Mine", {}, [T] * 3, "", ops=ops).shape() == [2, 3]
    assert Form("tf.Mine", {"axis": "0 : i64"}, [T] * 3, "", ops=ops).shape() == [3, 2]


@pytest.mark.parametrize("field", ['traits = ["fast"]', "defaults = {a = 1}", 'shape = "round"'])
def test_a_bad_field_is_refused(tmp_path, field):
    with pytest.raises(eqsat.EqsatError, match=r"2:1: error: '\w+' of 'tf.Mine' must be"):
        declared(tmp_path, field)
