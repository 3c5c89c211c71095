"""Workers that hang or die, and a batch that is killed."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from eqsat.batch.workers import open_workers
from eqsat.process import TimedOut, WorkerLost
from tests.batch.support import (
    ROOT,
    STALLING_RULE,
    WRAP,
    batch,
    outputs_exist,
    program,
    single_runs,
    start_batch,
    statuses,
    tree,
    wait_for,
    write,
    write_many,
)

FILES = 80


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stalling_run():
    shutil.copytree(ROOT / "rules", "rules")
    write(
        "rules/passes/launch/wrap.egg",
        Path("rules/passes/launch/wrap.egg").read_text() + STALLING_RULE,
    )
    return ["opt", WRAP, "--rules-dir=rules"]


def test_a_worker_is_warm_and_a_call_fails_alone():
    with open_workers(1, timeout=1) as workers:
        first = workers.submit(os.getpid).result()
        with pytest.raises(ValueError, match="invalid literal"):
            workers.submit(int, "x").result()
        assert workers.submit(os.getpid).result() == first != os.getpid()
        calls = [(os._exit, 7), (time.sleep, 600), (print, "stray"), (abs, -1)]
        died, slept, _, last = [workers.submit(*call) for call in calls]
        with pytest.raises(WorkerLost, match="exit status 7"):
            died.result()
        with pytest.raises(TimedOut):
            slept.result()
        assert last.result() == 1
        os.kill(workers.submit(os.getpid).result(), signal.SIGKILL)
        assert workers.submit(abs, -2).result() == 2


def test_a_file_times_out_inside_egglog():
    write("in/a.mlir", program("tf.Stall"))
    write("in/b.mlir", program())
    assert batch("-j", "1", "--timeout", "3", run=stalling_run()) == 1
    assert statuses() == {"a.mlir": "timeout", "b.mlir": "ok"}


def test_killing_a_worker_costs_at_most_its_file():
    write_many(FILES)
    with start_batch("-j", "2") as process:
        wait_for(outputs_exist(FILES // 4))
        psutil.Process(process.pid).children()[0].kill()
        process.communicate()
    others = [status for status in statuses().values() if status != "ok"]
    assert (len(statuses()), others, process.returncode) in [(FILES, ["crash"], 1), (FILES, [], 0)]
    assert batch("-j", "1") == 0
    assert tree("out") == single_runs("opt", WRAP)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_rerun_completes_a_batch_that_was_killed(how):
    write_many(FILES)
    with start_batch("-j", "2") as process:
        wait_for(outputs_exist(FILES // 4))
        process.send_signal(how)
        _, errors = process.communicate()
    assert (process.returncode, errors) == (130 if how == signal.SIGINT else -how, "")
    assert batch("-j", "1") == 0
    assert list(statuses().values()).count("skipped") >= FILES // 4
    assert tree("out") == single_runs("opt", WRAP)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a worker finishes its file first")
def test_a_busy_worker_ends_with_its_batch():
    write("in/0/a.mlir", program())
    write("in/0/b.mlir", program("tf.Stall"))
    with start_batch("-j", "1", run=stalling_run()) as process:
        wait_for(outputs_exist(1))
        (worker,) = psutil.Process(process.pid).children()
        process.kill()
        wait_for(lambda: has_ended(worker))
