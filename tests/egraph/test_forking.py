"""Scripts that fork. Each runs in a process group of its own, so that a hang can be ended."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

WORKLOADS = Path(__file__).parents[2] / "examples" / "workloads"
PRELUDE = """
import multiprocessing, os, sys, threading
from concurrent.futures import ProcessPoolExecutor
import eqsat
from eqsat.fuzz.campaign import run_campaign
from eqsat.fuzz.target import Target

def split(name="eval_numpy_metrics"):
    module = eqsat.parse_file(f"{sys.argv[1]}/{name}.mlir")
    return eqsat.print_module(eqsat.partition_module(module, placement="free").module)

def pool():
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))

def in_a_fork(function, *arguments):
    with pool() as workers:
        return workers.submit(function, *arguments).result()
"""


def printed_by(script):
    command = [sys.executable, "-c", PRELUDE + dedent(script), WORKLOADS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            output, _ = process.communicate(timeout=120)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0
    return output.split()


def test_a_fork_before_and_after_the_first_use_gives_the_same_text():
    script = "print(in_a_fork(split) == split() == in_a_fork(split) == split())"
    assert printed_by(script) == ["True"]


def test_a_fork_of_a_fork_works():
    script = """
        def twice():
            return split(), in_a_fork(split)
        print(in_a_fork(twice) == (split(), split()))
    """
    assert printed_by(script) == ["True"]


def test_a_child_ends_in_order_though_two_threads_held_databases():
    script = """
        ready, done = threading.Event(), threading.Event()
        threading.Thread(target=lambda: (split(), ready.set(), done.wait())).start()
        ready.wait()
        expected = split()
        if os.fork() == 0:
            sys.exit(7 if split() == expected else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        done.set()
    """
    assert printed_by(script) == ["7"]


def test_the_solver_works_after_it_had_threads_in_the_parent():
    script = """
        import highspy
        solver = highspy.Highs()
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("threads", 8)
        solver.run()
        names = [f"algebra/{name[:-5]}" for name in sorted(os.listdir(f"{sys.argv[1]}/algebra"))]
        def split_all():
            return [split(name) for name in [*names, "mlp_inline_checks", "gradient_through_host"]]
        print(split_all() == in_a_fork(split_all))
    """
    assert printed_by(script) == ["True"]


def test_a_campaign_runs_on_a_pool_of_forks():
    script = """
        target = Target(("tf-extract-outside-compilation",))
        with pool() as workers:
            forked = run_campaign(target, examples=5, executor=workers)
        print(forked.count(), forked.outcomes == run_campaign(target, examples=5).outcomes)
    """
    assert printed_by(script) == ["5", "True"]


def test_a_broken_rule_is_a_located_error_in_a_fork(tmp_path):
    rules = tmp_path / "mine.egg"
    rules.write_text("\n(rule ((no-such-table x)) ())\n")
    script = f"""
        def line_of_error():
            try:
                eqsat.run_passes(eqsat.parse(""), "eqsat-saturate", rules=[{str(rules)!r}])
            except eqsat.EqsatError as error:
                return error.diagnostics[0].location.line
        print(in_a_fork(line_of_error))
    """
    assert printed_by(script) == ["2"]
