"""A real `dask scheduler` and two `dask worker` processes on loopback.

They run in a folder of their own, where the batch's relative paths lead nowhere.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from eqsat import EqsatError
from eqsat.batch import cluster as cluster_module
from eqsat.batch.workers import open_workers
from eqsat.cli import main
from eqsat.process import TimedOut, WorkerLost
from tests.batch.support import (
    EXTRACT,
    ROOT,
    WORKLOADS,
    WRAP,
    batch,
    outputs_exist,
    program,
    records,
    single_runs,
    start_batch,
    statuses,
    tree,
    wait_for,
    write,
    write_many,
)

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    common = [*loopback, "--scheduler-file=scheduler.json"]
    worker = ["worker", *common, "--nthreads=1", "--no-nanny", "--local-directory=."]
    with ExitStack() as stack:
        log = stack.enter_context(open(folder / "log", "w"))
        processes = []
        for arguments in (["scheduler", *common, "--port=0"], worker, worker):
            command = [sys.executable, "-m", "dask", *arguments]
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        file = folder / "scheduler.json"
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]


@pytest.fixture
def address(cluster):
    return cluster[0]


def test_outputs_are_those_of_single_runs(cluster):
    address, workers = cluster
    write_many(8)
    write("in/mine.mlir", program("tf.Mine").replace('{_xla_outside_compilation = "c"}', ""))
    shutil.copy(WORKLOADS / "dynamic_detection_boxes.mlir", "in/boxes.mlir")
    write("ops.toml", '[ops."tf.Mine"]\npure = true\ndevice = true')
    run = ["opt", *EXTRACT, "--ops=ops.toml"]
    assert batch("--scheduler", address, run=run) == 0
    assert tree("out") == single_runs(*run) != single_runs("opt", *EXTRACT)
    assert all(psutil.Process(worker.pid).children() for worker in workers)
    assert batch(run=run) == 0
    assert {*statuses().values()} == {"skipped"}


def test_rules_travel(address):
    write_many(2)
    shutil.copytree(ROOT / "rules", "rules")
    warning = '(rule ((op site "{0}" _)) ((warn site "saw {0}")) {1} :name "saw {0}")'
    text = Path("rules/passes/launch/wrap.egg").read_text() + warning.format(
        "tf.Abs", ":ruleset wrap"
    )
    write("rules/passes/launch/wrap.egg", text)
    write("mine.egg", warning.format("tf.Exp", ""))
    run = ["opt", WRAP, "--rules-dir=rules", "--rules=mine.egg"]
    assert batch("--scheduler", address, run=run) == 0
    assert [each["message"] for each in records()[0]["diagnostics"]] == ["saw tf.Abs", "saw tf.Exp"]
    write("mine.egg", '\n(rule ((op site "tf.Exp" _)) ((panic "broken")))')
    assert batch("--scheduler", address, run=run) == 1
    (error,) = records()[0]["diagnostics"]
    assert (error["file"], error["line"]) == ("mine.egg", 2)


def test_a_cost_model_travels(address):
    write_many(1)
    write("prices.toml", "round_trip = 7")
    run = ["partition", "--cost-model=prices.toml"]
    assert batch("--scheduler", address, run=run) == 0
    assert tree("out") == single_runs(*run)
    assert records()[0]["report"]["cost_model"]["round_trip"] == 7


def test_a_call_that_dies_or_hangs_fails_alone(address):
    with open_workers(scheduler=address, timeout=1) as workers:
        assert workers.size == 2
        calls = [(os._exit, 7), (time.sleep, 600), (abs, -1)]
        died, slept, last = [workers.submit(*call) for call in calls]
        assert (type(died.exception()), type(slept.exception())) == (WorkerLost, TimedOut)
        assert last.result() == 1


def test_another_version_is_reported(address, monkeypatch):
    with open_workers(scheduler=address) as workers:
        monkeypatch.setattr(cluster_module, "version", lambda: "0.0.1")
        with pytest.raises(EqsatError, match=r"tcp://.* has eqsat .*, but the client has 0\.0\.1"):
            workers.submit(abs, -1).result()


def test_fuzzing_gives_what_it_gives_locally(address, capsys):
    outputs = []
    for where in ([], ["--scheduler", address]):
        assert main(["fuzz", WRAP, "--examples=10", *where]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]


def test_the_other_worker_takes_over_from_one_that_is_killed(cluster):
    """This comes last, since it leaves the cluster with one worker."""
    address, workers = cluster
    write_many(40)
    with start_batch("--scheduler", address) as process:
        wait_for(outputs_exist(10))
        workers[0].kill()
        _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert tree("out") == single_runs("opt", WRAP)
