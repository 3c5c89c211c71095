"""`eqsat opt` as a process: its streams, files and exit status."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WORKLOAD = ROOT / "examples/workloads/eval_numpy_metrics.mlir"
WRAP = "-tf-outside-compiled-to-host-launch"
UNDEFINED = '"tf.Neg"(%nothing) : (tensor<f32>) -> ()\n'


def eqsat(*arguments, stdin="", **options):
    options.setdefault("stdout", subprocess.PIPE)
    command = [sys.executable, "-m", "eqsat", *map(str, arguments)]
    return subprocess.run(command, input=stdin, stderr=subprocess.PIPE, encoding="utf-8", **options)


def test_flags_take_one_dash_or_two_on_either_side_of_the_file(tmp_path):
    piped = eqsat("opt", WRAP, stdin=WORKLOAD.read_text(encoding="utf-8"))
    written = eqsat("opt", WORKLOAD, f"-{WRAP}", "-o", tmp_path / "out put.mlir")
    assert (piped.returncode, written.returncode, written.stdout) == (0, 0, "")
    assert "tf_device.launch" in piped.stdout
    assert (tmp_path / "out put.mlir").read_text(encoding="utf-8") == piped.stdout


@pytest.mark.parametrize(
    ("text", "flag", "status", "message"),
    [
        (WORKLOAD.read_text(encoding="utf-8")[:3000], WRAP, 1, "in.mlir:"),
        (UNDEFINED, WRAP, 1, "in.mlir:1:10: error: use of undeclared"),
        ("", "-tf-outside-compiled-to-host-lunch", 2, f"did you mean '{WRAP}'"),
        ("", "--disable-rule=nothing", 2, "no rule is named 'nothing'"),
        (None, WRAP, 1, "in.mlir:1:1: error: cannot read the file"),
    ],
    ids=["truncated", "undefined", "unknown pass", "unknown rule", "missing"],
)
def test_bad_input_gets_one_message_and_no_output(tmp_path, text, flag, status, message):
    if text is not None:
        (tmp_path / "in.mlir").write_text(text, encoding="utf-8")
    run = eqsat("opt", "in.mlir", flag, "-o", "out.mlir", cwd=tmp_path)
    assert (run.returncode, run.stderr.count("error:")) == (status, 1)
    assert message in run.stderr and "Traceback" not in run.stderr
    assert {path.name for path in tmp_path.iterdir()} <= {"in.mlir"}


def test_a_part_that_fails_is_reported_at_its_line_in_the_whole_file():
    run = eqsat("opt", "-split-input-file", stdin=f'"tf.First"() : () -> ()\n// -----\n{UNDEFINED}')
    assert run.returncode == 1
    assert "tf.First" in run.stdout
    assert run.stderr.startswith("<stdin>:3:10: error:")


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        (f"// expected-error @+1 {{{{undeclared}}}}\n{UNDEFINED}", 0, ""),
        (f"{UNDEFINED}// expected-error-re @above {{{{use of {{{{un[a-z]+}}}}}}}}\n", 0, ""),
        (f"// expected-error {{{{undeclared}}}}\n{UNDEFINED}", 1, "unexpected error"),
        ("// expected-error {{anything}}\n", 1, "was not produced"),
    ],
)
def test_expected_errors(text, status, message):
    run = eqsat("opt", "-verify-diagnostics", stdin=text)
    assert run.returncode == status
    assert message in run.stderr


def test_a_shared_function_is_reported_and_the_module_still_printed():
    case = (ROOT / "tests/lit/wrap.mlir").read_text(encoding="utf-8").split("// -----")[-1]
    run = eqsat("opt", WRAP, stdin=case)
    assert run.returncode == 1
    assert "multiple TPU Clusters" in run.stderr
    assert "tf_device.launch" in run.stdout


def test_encode_then_decode():
    decoded = eqsat("decode", stdin=eqsat("encode", WORKLOAD).stdout)
    assert "tf_device.cluster" in decoded.stdout
    assert decoded.stdout == eqsat("opt", WORKLOAD, "--syntax=2022").stdout


def test_text_survives_a_c_locale():
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run = eqsat("opt", stdin='"tf.Say"() {text = "é"} : () -> () // ü', env=environment)
    assert (run.returncode, run.stderr) == (0, "")
    assert '"\\C3\\A9"' in run.stdout


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    run = eqsat("opt", WORKLOAD, stdout=writer)
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_gets_one_message():
    with open("/dev/full", "w") as full:
        run = eqsat("opt", WORKLOAD, stdout=full)
    assert (run.returncode, run.stderr) == (1, "eqsat: error: No space left on device\n")


def test_a_write_that_fails_half_way_keeps_the_old_file(tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "out.mlir").write_text("old")
    run = eqsat(
        *("opt", WORKLOAD, "-o", tmp_path / "out.mlir"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert run.returncode == 1 and "cannot write the file" in run.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
