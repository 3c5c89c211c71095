"""What a run leaves behind in its process and its streams, when something cuts across it."""

import gc
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from eqsat.ir.memory import collector_paused, deep_recursion

WORKLOAD = Path(__file__).parents[2] / "examples" / "workloads" / "eval_numpy_metrics.mlir"
EQSAT = [sys.executable, "-m", "eqsat"]


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    "command",
    [["opt", WORKLOAD], ["partition", "-q", WORKLOAD], ["rules", "list"], ["opt", "--help"]],
    ids=["opt", "partition", "rules", "help"],
)
def test_a_short_write_fails(tmp_path, command, unbuffered):
    with open(tmp_path / "out", "wb") as out:
        done = subprocess.run(
            [*EQSAT, *command],
            stdout=out,
            stderr=subprocess.PIPE,
            env={**os.environ, "PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        )
    assert (done.returncode, done.stderr) == (1, b"eqsat: error: File too large\n")


def test_an_interrupt_while_egglog_loads_is_no_panic():
    script = """if True:
        import signal, sys
        from eqsat.cli import run

        def interrupt(event, arguments):
            if event == "import" and "egglog.bindings" in sys.modules and not sent:
                sent.append(arguments[0])
                signal.raise_signal(signal.SIGINT)

        sent = []
        sys.addaudithook(interrupt)
        run()
    """
    command = [sys.executable, "-c", script, "partition", WORKLOAD]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")


@pytest.mark.parametrize("jobs", [[], ["-j2"]])
def test_termination_ends_the_command_that_is_being_fuzzed(tmp_path, jobs):
    subject = f"sh -c 'echo $$ > {tmp_path}/pid; exec sleep 600'"
    os.mkfifo(tmp_path / "pid")
    command = [*EQSAT, "fuzz", "-tf-extract-outside-compilation", "--subject", subject, *jobs]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        child = int((tmp_path / "pid").read_text())
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not psutil.pid_exists(child)


def test_threads_that_overlap_leave_the_interpreter_as_it_was():
    def settings():
        return sys.getrecursionlimit(), gc.isenabled()

    entered, first_left, seen = threading.Event(), threading.Event(), []

    def second():
        with deep_recursion(), collector_paused():
            entered.set()
            first_left.wait()
            seen.append(settings())

    before, thread = settings(), threading.Thread(target=second)
    with deep_recursion(), collector_paused():
        inside = settings()
        thread.start()
        entered.wait()
    first_left.set()
    thread.join()
    assert seen == [inside]
    assert settings() == before != inside
