"""The slips that people make on a command line, across the subcommands."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from eqsat.cli import main
from eqsat.egraph.rulefiles import RuleOptions, rules_directory

EXAMPLES = Path(__file__).parents[2] / "examples"
WRAP = "-tf-outside-compiled-to-host-launch"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "workloads/algebra/quantised_table.mlir", "in.mlir")
    shutil.copy(EXAMPLES / "rules/gather-first.egg", "values.egg")
    shutil.copy(EXAMPLES / "rules/drop-identity.egg", "statements.egg")


def status_of(command):
    try:
        return main(shlex.split(command))
    except SystemExit as usage:
        return usage.code


def shell(command, **environment):
    line = f"{shlex.quote(sys.executable)} -m eqsat {command}"
    return subprocess.run(line, shell=True, capture_output=True, env=os.environ | environment)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("opt in.mlir -o ''", 2, "-o is empty"),
        ("opt in.mlir -o new/", 1, "Is a directory"),
        ("opt in.mlir --rule values.egg", 2, "did you mean '--rules'"),
        ("opt in.mlir --stats-json -", 2, "the same place"),
        ("opt in.mlir --stats-json ./in.mlir", 2, "would overwrite the input"),
        ("opt in.mlir -eqsat-saturate --rules values.egg -o values.egg", 2, "would overwrite"),
        ("partition in.mlir --report in.mlir", 2, "would overwrite the input"),
        ("partition in.mlir --report ./out -o out", 2, "the same place"),
        (f"partition in.mlir {WRAP}", 2, "is a pass"),
        ("partition in.mlir --rules statements.egg", 1, "statement view"),
        ("batch in.mlir --out out -- partition --rules statements.egg", 1, "statement view"),
        ("fuzz --partition --rules statements.egg", 1, "statement view"),
        ("fuzz --out in.mlir/failures", 2, "'in.mlir' is not a folder"),
        ("rules test values.egg --out in.mlir", 2, "'in.mlir' is not a folder"),
        ("rules lint -", 2, "/dev/stdin"),
        ("explain in.mlir --why-not nothing", 2, "no rule is named"),
    ],
)
def test_a_slip_gets_one_message_and_changes_no_file(capfd, command, status, message):
    before = contents()
    assert status_of(command) == status
    errors = capfd.readouterr().err
    assert message in errors and errors.count("error:") == 1
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("batch in.mlir --out out -- --help", "usage: eqsat batch"),
        ("help explain", "usage: eqsat explain"),
        ("rules test values.egg --examples 1 statements.egg", "'drop-identity'"),
        ("opt in.mlir -o in.mlir --stats-json -", "eqsat-statistics"),
        (f"opt in.mlir -o {os.devnull} --stats-json {os.devnull}", ""),
        ("opt -- in.mlir", "tf.GatherV2"),
    ],
)
def test_what_is_no_slip(capfd, command, output):
    assert status_of(command) == 0
    assert output in capfd.readouterr().out


@pytest.mark.parametrize(
    ("flag", "path"),
    [("--rules=statements.egg", "statements.egg"), ("--rules-dir=r", "r/passes/launch/wrap.egg")],
)
def test_a_broken_rule_file_leaves_the_outputs_of_a_batch(capfd, flag, path):
    shutil.copytree(rules_directory(RuleOptions()), "r")
    command = f"batch in.mlir --out out -j 1 -- opt {WRAP} {flag}"
    assert status_of(command) == 0
    with open(path, "a") as file:
        file.write("(rule ((op site)) ())")
    before = contents()
    assert status_of(command) == 1
    assert capfd.readouterr().err.startswith(f"{path}:")
    assert contents() == before


def test_the_tables_of_the_algebra_need_free_placement(capfd):
    Path("total.egg").write_text('(total "tf.Erf")')
    assert status_of("partition in.mlir --rules total.egg") == 1
    assert "--placement free" in capfd.readouterr().err
    assert status_of("partition in.mlir --rules total.egg --placement free") == 0


def test_a_failure_that_cannot_be_saved_is_printed(capfd):
    Path("wrong.egg").write_text('(rule ((op s "tf.Neg" _)) ((union (Source s) (Erased s))))')
    os.symlink("nowhere", "out")
    assert status_of("fuzz -eqsat-saturate --rules wrong.egg --fail-fast --out out") == 1
    assert '"tf.Neg"(' in capfd.readouterr().out


def test_files_saved_on_windows_give_the_same_result(capfd):
    Path("ops.toml").write_text('[ops."tf.MatMul"]\ndevice = false\n')
    Path("costs.toml").write_text("round_trip = 250\n")
    command = "partition in.mlir --rules values.egg --ops ops.toml --cost-model costs.toml"
    clean = status_of(command), capfd.readouterr()
    for path, text in contents().items():
        path.write_text(text.decode(), "utf-8-sig", newline="\r\n")
    assert (status_of(command), capfd.readouterr()) == clean
    assert clean[0] == 0


def test_closed_streams():
    no_output, no_errors = shell("opt in.mlir >&-"), shell("opt missing.mlir 2>&-")
    assert (no_output.returncode, no_output.stderr) == (1, b"eqsat: error: Bad file descriptor\n")
    assert (no_errors.returncode, no_errors.stdout) == (1, b"")
    assert shell("opt in.mlir -o out.mlir >&- 2>&-").returncode == 0


def test_output_to_a_stream_is_added_to_the_log_behind_it():
    Path("log").write_text("earlier\n")
    assert shell("opt in.mlir -o /dev/stdout >> log").returncode == 0
    assert Path("log").read_text().startswith("earlier\nmodule")


def test_names_are_printed_in_any_locale():
    rule = '(rewrite (Op1 "tf.Neg" x a t) (Op1 "tf.Neg" x a t) :name "é")'
    Path("mine.egg").write_text(rule, encoding="utf-8")
    run = shell("fuzz -eqsat-saturate --rules mine.egg --examples 5", PYTHONIOENCODING="ascii")
    assert (run.returncode, run.stderr) == (0, b"")
    assert "mine.egg: é" in run.stdout.decode()
