"""A user's value rules are proved or tested before they run, and the verdicts are kept."""

import subprocess
import sys
from pathlib import Path

import pytest

import eqsat
from eqsat.cli import main
from eqsat.proof.prover import Prover
from eqsat.workbench import first_use
from tests.egraph.programs import ops_of, program

ROOT = Path(__file__).parents[2]
WORKLOAD = str(ROOT / "examples/workloads/mlp_print_loss.mlir")
RIGHT = '(rewrite (tf.Neg (tf.Neg x)) x :name "right")'
WRONG = '\n  (rewrite (tf.Neg x) x :name "wrong")'


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(first_use, "_remembered", {})
    return tmp_path / "cache/eqsat"


@pytest.fixture
def proved(monkeypatch):
    """The names of the rules that the prover is given."""
    names, prove = [], Prover.prove

    def recording(self, rules, **options):
        names.append(rules[0].name)
        return prove(self, rules, **options)

    monkeypatch.setattr(Prover, "prove", recording)
    return names


def run(formula, rules, **options):
    first_use._remembered.clear()
    return ops_of(eqsat.run_passes(program(formula), "eqsat-saturate", rules=rules, **options))


@pytest.mark.parametrize(
    "command",
    [
        ["opt", WORKLOAD, "-eqsat-saturate"],
        ["partition", WORKLOAD],
        ["explain", WORKLOAD],
        ["explain", WORKLOAD, "--partition"],
        ["batch", WORKLOAD, "--out", "out", "--", "partition"],
    ],
    ids=lambda command: " ".join(command[:1] + command[2:]),
)
def test_a_refuted_rule_stops_every_command(command, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("mine.egg").write_text(WRONG)
    assert main([*command, "--rules", "mine.egg"]) == 1
    out, err = capfd.readouterr()
    assert (out, list(tmp_path.rglob("*.mlir"))) == ("", [])
    assert err.startswith("mine.egg:2:3: error: the rule 'wrong' is refuted")
    assert '"tf.Neg"(%arg0)' in err
    assert "was -1 and is now 1" in err


def test_a_rule_may_be_approximate_or_disabled_or_guarded():
    assert run("Neg(x_3)", WRONG, approximate="wrong") == []
    assert run("Neg(x_3)", WRONG, disable_rules="wrong") == ["Neg"]
    guarded = "(rewrite (tf.Neg x) x :when ((fast-math)))"
    assert run("Neg(x_3)", guarded) == ["Neg"]
    with pytest.raises(eqsat.EqsatError, match="refuted"):
        run("Neg(x_3)", guarded, fast_math=True)
    with pytest.raises(eqsat.EqsatError, match="'wrong' is refuted"):
        run("Neg(x_3)", RIGHT + WRONG, approximate="right")


def test_a_failure_on_an_unknown_size_stops_only_a_program_that_has_one():
    rules = "(rewrite (tf.BitwiseXor (tf.BitwiseXor x y) y) x :when ((static x)))"
    with pytest.warns(UserWarning, match="this program has none"):
        assert run("BitwiseXor(BitwiseXor(x_3_i32, y_3_i32), y_3_i32)", rules) == []
    with pytest.raises(eqsat.EqsatError, match=r"refuted on a `\?` shape"):
        run("Neg(x_N)", rules)
    with pytest.raises(eqsat.EqsatError, match=r"refuted on a `\?` shape"):
        run("Neg(x_3)", ROOT / "tests/workbench/inputs/dynamic-shape.egg")


def test_an_undecided_rule_is_tested():
    assert run("Neg(x_3)", ROOT / "tests/workbench/inputs/erf.egg") == ["Neg"]
    with pytest.warns(UserWarning, match="neither proved nor tested: it rests on tf.Lgamma"):
        run("Neg(x_3)", "(rewrite (tf.Lgamma x) x)")
    with pytest.raises(eqsat.EqsatError, match="refuted"):
        run("Neg(x_3)", "(rewrite (tf.Cumsum x a) x)")


def test_a_verdict_is_kept_by_content_and_by_version(proved, monkeypatch):
    listed = '(relation twice (String)) (twice "tf.{}") (rewrite (apply f (apply f x)) x :when ((twice f)) :name "it")'
    run("Neg(x_3)", RIGHT)
    run("Neg(x_3)", f";; Moved.\n{listed.format('Invert')} {RIGHT}")
    assert proved == ["right", "it"]
    for _ in range(2):
        with pytest.raises(eqsat.EqsatError, match=r"(?s)'it' is refuted.*is now"):
            run("Neg(x_3)", listed.format("Abs"))
    monkeypatch.setattr(first_use, "version", lambda: "another")
    run("Neg(x_3)", RIGHT)
    assert proved == ["right", "it", "it", "right"]


@pytest.mark.parametrize("damage", [b"", b"\xff{", b"7", b'["", "proved", "", ""]', b"[" * 9999])
def test_a_damaged_verdict_is_found_again(cache, damage):
    for _ in range(2):
        with pytest.raises(eqsat.EqsatError, match="refuted"):
            run("Neg(x_3)", WRONG)
        (entry,) = cache.iterdir()
        assert entry.read_bytes() != damage
        entry.write_bytes(damage)


def test_a_cache_that_cannot_be_written_is_done_without(cache):
    cache.parent.write_text("not a folder")
    assert run("Neg(Neg(x_3))", RIGHT) == []


def test_a_kept_verdict_needs_no_z3():
    run("Neg(x_3)", RIGHT)
    script = f"""import sys, eqsat
eqsat.run_passes(eqsat.parse_file({WORKLOAD!r}), "eqsat-saturate", rules={RIGHT!r})
sys.exit("z3" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_a_rule_is_proved_again_for_a_program_of_a_higher_rank():
    rule = "(rewrite (tf.ReverseV2 x [3]) x :when ((= 1 (size x -1))))"
    assert run("ReverseV2(x_2x2x2x1, [3])", rule) == []
    with pytest.raises(eqsat.EqsatError, match="is refuted"):
        run("ReverseV2(x_2x2x2x2x1, [3])", rule)


@pytest.mark.filterwarnings("ignore:.*is not proved for this rank")
@pytest.mark.parametrize(("rank", "left"), [(5, []), (7, ["ReverseV2"] * 2)])
def test_a_rule_fires_only_up_to_the_rank_of_its_proof(rank, left):
    rule = "(rewrite (tf.ReverseV2 (tf.ReverseV2 x [0]) [0]) x)"
    assert run(f"ReverseV2(ReverseV2(x_{'x'.join('2' * rank)}, [0]), [0])", rule) == left


@pytest.mark.parametrize("command", [["opt", "-eqsat-saturate"], ["partition"]])
@pytest.mark.parametrize(("element", "sums"), [("i32", 1), ("!tf_type.string", 2)])
def test_a_law_of_numbers_leaves_strings_alone(tmp_path, capsys, command, element, sums):
    t, host = f"tensor<{element}>", '{_xla_outside_compilation = "0"}'
    (tmp_path / "swap.egg").write_text('(rewrite (Op2 "tf.Add" x y a t) (Op2 "tf.Add" y x a t))')
    (tmp_path / "in.mlir").write_text(f"""
    module attributes {{tf.devices = ["/job:w/replica:0/task:0/device:CPU:0",
        "/job:w/replica:0/task:0/device:TPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0"]}} {{
      func.func @main() {{
        "tf_device.cluster"() ({{
          %x, %y = "tf.Read"() {host} : () -> ({t}, {t})
          %a = "tf.Add"(%x, %y) {host} : ({t}, {t}) -> {t}
          %b = "tf.Add"(%y, %x) {host} : ({t}, {t}) -> {t}
          "tf.Write"(%a, %b) {host} : ({t}, {t}) -> ()
          tf_device.return
        }}) {{num_cores_per_replica = 1, topology = "", device_assignment = []}} : () -> ()
        return
      }}
    }}""")
    assert main([*command, str(tmp_path / "in.mlir"), "--rules", str(tmp_path / "swap.egg")]) == 0
    assert capsys.readouterr().out.count("tf.Add") == sums


def test_a_rule_that_is_wrong_only_on_an_empty_tensor_is_refuted():
    rule = "(rewrite (tf.Max (tf.Relu x) a) (tf.Relu (tf.Max x a)) :when ((floating x)))"
    with pytest.raises(eqsat.EqsatError, match="is refuted"):
        run("Max(Relu(x_2x3), [0])", rule)
