"""The command, on what TensorFlow 2.21's mark, head-tail and extract passes made of the examples."""

import subprocess
import sys
from pathlib import Path

import pytest

from eqsat.cli.check import main

OUTPUTS = Path(__file__).with_name("tensorflow")
EXAMPLES = Path(__file__).parents[2] / "examples"


def files(name):
    return [str(next(EXAMPLES.glob(f"*/{name}.mlir"))), str(OUTPUTS / f"{name}.mlir")]


@pytest.mark.parametrize(
    "name",
    [
        "cond_loss_spike_report",
        "decode_host_constraints",
        "dynamic_detection_boxes",
        "effects_left_unordered",
        "retrieval_code_lookups",
    ],
)
def test_right_output_is_accepted(name, capsys):
    assert main([*files(name), "--same-side"]) == 0
    assert capsys.readouterr().out.startswith("no difference found")


@pytest.mark.parametrize(
    ("name", "flags", "kind"),
    [
        ("case_left_on_device", [], "placement"),
        ("deadlock", [], "deadlock"),
        ("effects_left_unordered", ["--strict-order"], "order"),
        ("head_stale_lookup", [], "order"),
        ("tail_late_insert", [], "order"),
    ],
)
def test_wrong_output_is_rejected(name, flags, kind, capsys):
    assert main([*files(name), *flags]) == 1
    assert f"[{kind}]" in capsys.readouterr().out


def test_a_limit_makes_the_answer_undecided(tmp_path, capsys):
    before, after = files("retrieval_code_lookups")
    text = Path(before).read_text()
    changed = tmp_path / "changed.mlir"
    changed.write_text(text.replace('"tf.AddV2"', '"tf.Sub"').replace('"tf.ArgMax"', '"tf.ArgMin"'))
    assert main([str(changed), after, "--max-bytes", "10"]) == 3
    assert "undecided" in capsys.readouterr().out
    assert main([str(changed), after]) == 1


def test_numpy_is_not_loaded_for_terms_that_are_the_same():
    script = f"import sys; from eqsat.cli.check import main; main({files('retrieval_code_lookups')}); print('numpy' in sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.endswith("False\n")
