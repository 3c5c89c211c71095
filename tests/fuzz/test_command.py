"""`eqsat fuzz`, as a user runs it."""

import re
import shlex
import subprocess
import sys

import pytest

import eqsat
from eqsat.cli import main
from eqsat.fuzz import subject
from eqsat.ops.meshes import parse_mesh

WRAP = "-tf-outside-compiled-to-host-launch"
EQSAT = shlex.join([sys.executable, "-m", "eqsat"])

WRONG_RULE = """
(rule ((op site "tf.ReadVariableOp" _) (result site 0 read) (op other "tf.AssignVariableOp" _)
       (operand other 1 written) (op other _ body) (op site _ body) (< other site))
      ((union (Source other) (Erased other))) :name "drop-write")
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(tmp_path, body):
    (tmp_path / "tool.py").write_text(f"import os, sys\ntext = open(sys.argv[1]).read()\n{body}\n")
    return shlex.join([sys.executable, "-S", "tool.py"])


def test_a_clean_campaign_counts_firings_and_leaves_no_files(tmp_path, capsys):
    assert main(["fuzz", WRAP, "--examples", "8"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"[1-9]\d*  wrap.egg: wrap\n", printed)
    assert " 0  reach.egg: shared-function\n" in printed
    assert printed.endswith("8 programs from seed 0: 8 passed, 0 refused, 0 undecided, 0 failed\n")
    assert not list(tmp_path.iterdir())


def test_the_host_mesh_reaches_the_passes_and_the_replay_command(monkeypatch):
    targets = []
    monkeypatch.setattr("eqsat.cli.fuzz._replay", lambda target, _: targets.append(target))
    replay = ["fuzz", "--replay", "program.mlir"]
    main([*replay, "-dtensor-spmd-expansion", "--host-mesh", "h|x=2|*CPU"])
    main([*replay, *shlex.split(targets[0].flags())])
    assert [each.settings().host_mesh for each in targets] == [parse_mesh("h|x=2|*CPU")] * 2


def test_processes_change_nothing(tmp_path, capsys):
    main(["fuzz", WRAP, "--examples", "8"])
    command = [*shlex.split(EQSAT), "fuzz", WRAP, "--examples", "8", "-j", "2"]
    assert (
        subprocess.run(command, capture_output=True, text=True, check=True).stdout
        == capsys.readouterr().out
    )
    assert not list(tmp_path.iterdir())


def test_a_wrong_rule_gives_a_small_file_that_replays(tmp_path, capsys):
    (tmp_path / "my rules.egg").write_text(WRONG_RULE)
    flags = ["-tf-tpu-host-computation-expansion", "--rules", "my rules.egg", "--fail-fast"]
    assert main(["fuzz", *flags, "--out", "found"]) == 1
    assert "my rules.egg: drop-write" in capsys.readouterr().out
    (failure,) = (tmp_path / "found").glob("*.mlir")
    names = [op.name for op in eqsat.parse_file(failure).op.walk() if op.name.startswith("tf.")]
    assert names == ["tf.AssignVariableOp", "tf.ReadVariableOp"]
    replay = shlex.split(failure.read_text().partition("// Replay: eqsat ")[2])
    assert main(replay) == 1
    (tmp_path / "my rules.egg").write_text("")
    assert main(replay) == 0


def test_a_subject_that_is_right_passes(capsys):
    assert main(["fuzz", WRAP, "--subject", f"{EQSAT} opt", "--examples", "8"]) == 0
    assert "8 passed" in capsys.readouterr().out


def test_a_subject_that_does_nothing_fails(tmp_path, capsys):
    assert (
        main(["fuzz", WRAP, "--subject", script(tmp_path, "print(text)"), "--examples", "4"]) == 1
    )
    assert "keeps its marker" in capsys.readouterr().out


def test_a_crash_is_traced_to_its_program(tmp_path):
    command = script(tmp_path, "os.kill(os.getpid(), 9) if 'bad' in text else print(text)")
    replies = subject.transform(command, [], ["a\n", "bad\n", "c\n"])
    assert [(reply.output.strip(), reply.status) for reply in replies] == [
        ("a", 0),
        ("", -9),
        ("c", 0),
    ]


def test_an_error_goes_to_the_program_that_holds_its_line(tmp_path):
    command = script(tmp_path, "print('a\\n// -----'); sys.exit(sys.argv[1] + ':5:2: error: no')")
    replies = subject.transform(command, [], ["a\na\n", "b\nb\n"])
    assert [(reply.errors, reply.status) for reply in replies] == [
        ("", 0),
        ("programs.mlir:2:2: error: no\n", 1),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([WRAP, "--subject", "./missing"], "cannot run './missing'"),
        ([WRAP, "--subject", "false"], "fails on an empty function"),
        ([WRAP, "--subject", "'open"], "No closing quotation"),
        ([WRAP, "--rules", "missing.egg"], "cannot read the rules"),
        (["--rules", "missing.egg"], "cannot read the rules"),
        ([WRAP, "--replay", "missing.mlir"], "cannot read the file"),
    ],
)
def test_a_broken_set_up_is_one_error(arguments, message, tmp_path, capsys):
    assert main(["fuzz", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        ["-tf-nothing"],
        ["--examples", "0"],
        ["--time", "nan"],
        ["--partition", WRAP],
        ["--no-algebra"],
        ["--subject", "tf-opt"],
        [WRAP, "--subject", "tf-opt", "--disable-rule", "wrap"],
    ],
)
def test_wrong_usage(arguments):
    with pytest.raises(SystemExit) as stop:
        main(["fuzz", *arguments])
    assert stop.value.code == 2


def test_ctrl_c_keeps_the_failures_found_so_far(tmp_path, monkeypatch, capsys):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("eqsat.fuzz.campaign.shrink_failure", interrupt)
    assert (
        main(["fuzz", WRAP, "--disable-rule", "wrap", "--examples", "8", "--out", "found"]) == 130
    )
    assert "8 programs from seed 0" in capsys.readouterr().out
    assert list((tmp_path / "found").glob("*.mlir"))
