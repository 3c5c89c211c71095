import re
from pathlib import Path

import pytest

from eqsat.ir.diagnostics import EqsatError
from eqsat.ops.declarations import load_ops
from eqsat.ops.table import BUILT_IN_OPS
from eqsat.syntax import parse
from eqsat.targets.tpu.analysis.effects import Effects


def load(folder, text):
    path = folder / "ops.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_ops(path)


def test_the_manuals_example_changes_the_order(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "ops.md").read_text(encoding="utf-8")
    ops = load(tmp_path, re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    module = parse(
        """func.func @main(%t: tensor<!tf_type.resource>) {
          "tf.MyLookup"(%t) : (tensor<!tf_type.resource>) -> ()
          "tf.MyLookup"(%t) : (tensor<!tf_type.resource>) -> ()
          "tf.MyHash"() : () -> ()
          "tf.LookupTableInsertV2"(%t) : (tensor<!tf_type.resource>) -> ()
          func.return
        }""",
        "in.mlir",
    )
    block = module.op.body.operations[0].body
    first, second, hashed, insert, _ = block.operations
    assert Effects(module).order(block) == [(first, second), (second, hashed), (hashed, insert)]
    assert Effects(module, ops).order(block) == [(first, insert), (second, insert)]
    assert ops["tf.MyLookup"].on_cpu and not ops["tf.MyLookup"].on_device


def test_a_declaration_overrides_only_its_fields(tmp_path):
    ops = load(tmp_path, '[ops."tf.MatMul"]\ndevice = false\n[ops."tf.Neg"]\npure = false')
    assert ops["tf.MatMul"] == BUILT_IN_OPS["tf.MatMul"]._replace(on_device=False)
    assert ops["tf.Neg"] == BUILT_IN_OPS["tf.Neg"]._replace(effect_class="unknown")
    assert ops["tf.AddV2"] == BUILT_IN_OPS["tf.AddV2"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[ops."tf.X"]\npure = yes', "2:8: error: invalid TOML: Invalid value"),
        ('[ops."tf.X"]\neffects = [', "2:12: error: invalid TOML"),
        ("a = " + "[" * 5000, "1:1: error: invalid TOML: values are nested too deeply"),
        (b"\xff", "1:1: error: cannot read the op declarations: the file is not UTF-8"),
        ('\n[op."tf.X"]', "2:2: error: expected the table 'ops', got key 'op'"),
        ("ops = 1", "1:1: error: expected the table 'ops'"),
        ("[ops.tf.X]\npure = true", "1:6: error: 'tf' is not an op's full name"),
        ('[ops]\n"tf.X" = 1', "2:2: error: the declaration of 'tf.X' must be a table"),
        ('[ops."tf.X"] # tpu\ntpu = true', "2:1: error: unknown field 'tpu'"),
        ('[ops."tf.XY"]\ncpu = true\n[ops."tf.X"]\ncpu = 1', "4:1: error: 'cpu' of 'tf.X' must be true or false"),
        ('[ops."tf.X"]\nkind = "cheap"', "2:1: error: 'kind' of 'tf.X' must be one of elementwise"),
        ('[ops."tf.X"]\nhost_types = ["float32"]', "2:1: error: 'host_types' of 'tf.X' must be a list"),
        ('[ops."tf.X"]\nsignature = "T*T*>T"', "2:1: error: 'signature' of 'tf.X' must be like"),
        ('[ops."tf.X"]\nhost_rank = true', "2:1: error: 'host_rank' of 'tf.X' must be a rank"),
        ('[ops."tf.X"]\neffects = []', "2:1: error: 'effects' of 'tf.X' must be a list"),
        ('[ops."tf.X"]\neffects = [\n"peek:T@in0"]', "3:2: error: effect 'peek:T@in0' of 'tf.X' is not of the form"),
        ('[ops."tf.X"]\npure = true\neffects = ["read:T@op"]', "3:1: error: 'tf.X' cannot be pure and have effects"),
    ],
    ids=lambda value: str(value)[:30],
)  # fmt: skip
def test_a_bad_file_gets_a_located_error(tmp_path, text, expected):
    with pytest.raises(EqsatError, match=re.escape(f"ops.toml:{expected}")):
        load(tmp_path, text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(EqsatError, match=r"absent.toml:1:1: error: cannot read"):
        load_ops(tmp_path / "absent.toml")
