"""Rules that never end are stopped and named, and what comes out is still right."""

import os
import signal
import subprocess
import sys
import time

import pytest

import eqsat
from eqsat import Limits

SATURATE = "-eqsat-saturate"
COUNT = """
(relation number (i64))
(rule ((Op2 "tf.Mul" _ _ _ _)) ((number 1)) :name "start")
(rule ((number n) (< n 4096)) ((number (* 2 n)) (number (+ 1 (* 2 n)))) :name "count")
"""
CUBE = """
(relation triple (i64 i64 i64))
(rule ((number 8191) (number a) (number b) (number c)) ((triple a b c)) :name "guilty")
"""
SEARCH = (
    '(rule ((number 8191) (number a) (number b) (number c) (< (+ a (+ b c)) 0)) () :name "guilty")'
)
DOUBLE = """
(relation text (String)) (text "ab")
(rule ((text s) (scalar _)) ((text (+ s s))) :name "guilty")
"""
DEEPEN = """
(relation chain (Stmts i64))
(rule ((op s "tf.Mul" _)) ((chain (Edited s (Attributes s)) s)))
(rule ((chain inner s))
      ((let longer (Seq (Op s "tf.NoOp" (NoValues) (NoValues) (NoAttributes)) inner))
       (let same (Seq (Erased s) (Source s)))
       (chain longer s) (union (Source s) same) (union (Source s) (Seq longer (Source s))))
      :name "guilty")
"""


@pytest.mark.parametrize(
    ("rules", "limits", "limit"),
    [
        (COUNT + CUBE, Limits(megabytes=64), "memory"),
        (COUNT + SEARCH, Limits(seconds=2, megabytes=4096), "time"),
        (DOUBLE, Limits(megabytes=64), "memory"),
        (DEEPEN, Limits(), "iterations"),
        (DEEPEN, Limits(nodes=500, iterations=10**6), "nodes"),
    ],
    ids=["one huge step", "one endless step", "long strings", "deep terms", "many terms"],
)
def test_a_limit_stops_the_rules_and_names_one(write, table, rules, limits, limit):
    before, said = eqsat.parse_file(table), []
    after = eqsat.run_passes(before, SATURATE, rules=write(rules), limits=limits, diagnostics=said)
    assert [each.message for each in said] == [
        f"the rules stopped at the limit on {limit}; 'guilty' grew most"
    ]
    assert said[0].location.file == "mine.egg"
    assert not eqsat.check(before, after).findings


def test_extraction_does_not_recurse_along_a_long_chain(write, table):
    chain = """
    (relation chain (Stmts i64 i64))
    (rule ((op s "tf.Mul" _)) ((chain (Erased s) s 0)))
    (rule ((chain inner s n) (< n 40))
          ((let longer %s) (chain longer s (+ n 1)) (union (Source s) (Seq longer (Source s)))))
    """ % ("(Seq (Erased s) " * 150 + "inner" + ")" * 150)
    before = eqsat.parse_file(table)
    after = eqsat.run_passes(before, SATURATE, rules=write(chain))
    assert eqsat.print_module(after) == eqsat.print_module(before.replace(syntax=2024))


def test_what_was_found_before_the_limit_is_used(write, table, example):
    rules = [example("gather-first"), example("cost-by-shape"), write(COUNT + CUBE)]
    with pytest.warns(UserWarning, match="limit on memory"):
        limits = Limits(megabytes=64)
        after = eqsat.run_passes(eqsat.parse_file(table), SATURATE, rules=rules, limits=limits)
    assert "50000x64xf32" not in eqsat.print_module(after)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_the_default_limits_fit_in_two_gigabytes(table, example):
    command = [sys.executable, "-m", "eqsat", "opt", SATURATE, table, "--rules", example("explode")]
    capped = ["bash", "-c", 'ulimit -v 2000000; exec "$@"', "bash", *command]
    done = subprocess.run(capped, capture_output=True, encoding="utf-8")
    assert done.returncode == 0
    assert "'pair-everything' grew most" in done.stderr
    assert not eqsat.check(eqsat.parse_file(table), eqsat.parse(done.stdout)).findings


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)])
def test_a_signal_ends_a_step_that_would_take_hours(write, table, sent, status):
    rules = "--rules", write(COUNT + SEARCH), "--max-seconds=600", "--max-megabytes=4096"
    command = [sys.executable, "-m", "eqsat", "opt", SATURATE, table, *rules, "-o", "out.mlir"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            child = busy_child(process.pid)
            process.send_signal(sent)
            assert process.communicate(timeout=60) == (None, b"")
        finally:
            process.kill()
    assert process.returncode == status
    assert not os.path.exists(f"/proc/{child}")
    assert not os.path.exists("out.mlir")


def busy_child(pid):
    """The child of a process, once it has had a second of processor time."""
    while True:
        time.sleep(0.05)
        with open(f"/proc/{pid}/task/{pid}/children") as children:
            for child in children.read().split():
                with open(f"/proc/{child}/stat") as stat:
                    if int(stat.read().rpartition(")")[2].split()[11]) > os.sysconf("SC_CLK_TCK"):
                        return child
