"""Outputs, records, failures and reruns, on local workers."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import eqsat
from eqsat.batch import recipe
from eqsat.batch.records import open_journal
from eqsat.cli import main
from tests.batch.support import (
    EQSAT,
    EXTRACT,
    RECORDS,
    ROOT,
    WORKLOADS,
    WRAP,
    batch,
    program,
    records,
    single_runs,
    statuses,
    tree,
    write,
    write_many,
)


def test_outputs_are_those_of_single_runs(capsys):
    write_many(4)
    shutil.copy(WORKLOADS / "dynamic_detection_boxes.mlir", "in/1/boxes.mlir")
    assert batch("-j", "2", run=["opt", *EXTRACT]) == 0
    assert "5 ok, 0 skipped, 0 failed" in capsys.readouterr().out
    assert tree("out") == single_runs("opt", *EXTRACT)
    assert b"in/1/boxes.mlir" in tree("out")["1/boxes.mlir"]
    for record in records():
        assert record["format"] == 1
        for field, path in ("input", record["input"]), ("output", f"out/{record['output']}"):
            assert record[f"{field}_sha256"] == hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_the_optimiser_gives_what_single_runs_give():
    write("in/a.mlir", (WORKLOADS / "algebra" / "hash_chosen_names.mlir").read_text())
    write("in/b.mlir", (WORKLOADS / "retrieval_code_lookups.mlir").read_text())
    write("prices.toml", "round_trip = 7")
    run = ["partition", "--placement=free", "--check", "--cost-model=prices.toml"]
    assert batch("-j", "1", run=run) == 0
    assert tree("out") == single_runs(*run)
    assert main([*run, "in/b.mlir", "--report", "report.json"]) == 0
    assert records()[1]["report"] == json.loads(Path("report.json").read_text())
    for price, status in (7, "skipped"), (8, "ok"):
        model = eqsat.CostModel(round_trip=price)
        eqsat.run_batch("in", "out", partition=True, placement="free", check=True, cost_model=model)
        assert statuses() == {"a.mlir": status, "b.mlir": status}


def test_bad_files_fail_alone(capsys):
    write("in/good.mlir", program())
    write("in/syntax.mlir", program().replace("(%1)", "(%nowhere)"))
    write("in/blocked/a.mlir", program())
    write("out/blocked", "a file where a folder should be")
    Path("in/binary.mlir").write_bytes(b"\xff\x00")
    os.mkfifo("in/pipe.mlir")
    assert batch("-j", "1", inputs=["in", "missing.mlir"]) == 1
    assert statuses() == {
        "binary.mlir": "refused",
        "blocked/a.mlir": "unwritable",
        "good.mlir": "ok",
        "missing.mlir": "unreadable",
        "pipe.mlir": "unreadable",
        "syntax.mlir": "refused",
    }
    assert {*tree("out")} == {"good.mlir", "blocked"}
    (error,) = records()[-1]["diagnostics"]
    assert (error["file"], error["line"]) == ("in/syntax.mlir", 5)
    assert f"in/syntax.mlir:5:{error['column']}: error: " in capsys.readouterr().err


def test_a_rerun_does_only_what_changed():
    for name in ("same", "touched", "edited", "missing", "altered", "z-torn"):
        write(f"in/{name}.mlir", program())
    assert batch("-j", "1") == 0
    os.utime("in/touched.mlir", (0, 0))
    write("in/edited.mlir", program("tf.Sin"))
    os.unlink("out/missing.mlir")
    write("out/altered.mlir", "")
    write("out/.eqsat-0123456789ab.tmp", "half a write")
    write(f"out/{RECORDS}", "[]\n7\n{}\n" + Path("out", RECORDS).read_text()[:-40])
    assert batch("-j", "1") == 0
    skipped = [name for name, status in statuses().items() if status == "skipped"]
    assert skipped == ["same.mlir", "touched.mlir"]
    assert len(records()) == 6
    assert tree("out") == single_runs("opt", WRAP)


def test_options_rules_declarations_and_version_all_count(monkeypatch):
    write("in/a.mlir", program())
    write("mine.egg", "(relation mine (i64))")
    write("ops.toml", '[ops."tf.Mine"]\npure = true')
    shutil.copytree(ROOT / "rules", "rules")
    run = ["opt", WRAP, "--rules=mine.egg", "--ops=ops.toml", "--rules-dir=rules"]
    options = []
    for change in [
        lambda: None,
        lambda: run.append("--syntax=2024"),
        lambda: write("mine.egg", "(relation other (i64))"),
        lambda: write("ops.toml", '[ops."tf.Mine"]\npure = false'),
        lambda: write(
            "rules/passes/launch/wrap.egg",
            Path("rules/passes/launch/wrap.egg").read_text() + ";; more\n",
        ),
        lambda: monkeypatch.setattr(recipe, "version", lambda: "99"),
    ]:
        change()
        for expected in ("ok", "skipped"):
            assert batch(*options, run=run) == 0
            assert statuses() == {"a.mlir": expected}
    assert batch("--force", run=run) == 0
    assert statuses() == {"a.mlir": "ok"}


def test_a_file_that_now_fails_has_no_output():
    for name in ("ours", "edited"):
        write(f"in/{name}.mlir", program())
    assert batch("-j", "1") == 0
    write("out/edited.mlir", "the user's work")
    for name in ("ours", "edited"):
        write(f"in/{name}.mlir", "nonsense")
    assert batch("-j", "1") == 1
    assert tree("out") == {"edited.mlir.stale": b"the user's work"}
    assert [record["output_sha256"] for record in records()] == [None, None]


def test_inputs_are_overwritten_only_when_asked_and_only_once():
    write("in/a.mlir", program())
    expected = single_runs("opt", WRAP) | {"bad.mlir": b"nonsense"}
    write("in/bad.mlir", "nonsense")
    before = tree("in")
    assert batch(out="in") == 1
    assert tree("in") == before
    for status in ("ok", "skipped"):
        assert batch("--overwrite-inputs", "-j", "1", out="in") == 1
        assert statuses("in") == {"a.mlir": status, "bad.mlir": "refused"}
        assert tree("in") == expected


def test_awkward_names_stay_text():
    name = "</script>\"\\'\n\u2028\udcff $(x).mlir"
    write(f"in/{name}", '"tf.</script>\\"\\\\"(%y) : (i1) -> ()')
    write(f"in/ok/{name}", program())
    done = subprocess.run(
        [*EQSAT, "batch", "in", "--out", "out", "-j1", "--", "opt", WRAP], capture_output=True
    )
    assert (done.returncode, b"Traceback" in done.stderr) == (1, False)
    assert statuses() == {name: "refused", f"ok/{name}": "ok"}
    assert records()[0]["diagnostics"][0]["file"] == f"in/{name}"


def test_the_python_function():
    write_many(2)
    write("in/bad.mlir", "nonsense")
    seen = []
    summary = eqsat.run_batch(Path("in"), "out", WRAP, jobs=1, progress=lambda *a: seen.append(a))
    assert [record.input for record in summary.failed] == ["in/bad.mlir"]
    assert sorted(seen) == sorted((record, 3) for record in summary.records)
    assert str(summary).endswith("2 ok, 0 skipped, 1 failed")
    with pytest.raises(eqsat.EqsatError, match="unknown pass"):
        eqsat.run_batch("in", "out", "no-such-pass")


def test_a_terminal_gets_a_progress_bar():
    import pty
    import termios

    write_many(2)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [*EQSAT, "batch", "in", "--out", "out", "-j1", "--", "opt"]
    subprocess.run(command, stderr=terminal, check=True, env=os.environ | {"TQDM_MININTERVAL": "0"})
    assert b" 2/2 " in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)


def test_two_batches_cannot_share_a_folder(capsys):
    write_many(1)
    with open_journal("out"):
        assert batch() == 1
    assert "another batch is writing" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments",
    [
        "in --out out",
        "in --out out -- check",
        "in -- opt",
        "in --out out -j 0 -- opt",
        "in --out out --timeout -1 -- opt",
        "in --out out -- opt -no-such-pass",
        "in --out out -- opt file.mlir",
        "in --out out -- opt -o file.mlir",
        "in --out out -- partition --report file.html",
    ],
)
def test_wrong_usage(arguments):
    with pytest.raises(SystemExit) as stop:
        main(["batch", *arguments.split()])
    assert stop.value.code == 2
    assert not os.path.exists("out")
