"""Small programs, and ways to run batches and to watch their processes."""

import json
import subprocess
import sys
import time
from pathlib import Path

from eqsat.cli import main

ROOT = Path(__file__).parents[2]
WORKLOADS = ROOT / "examples" / "workloads"
WRAP = "-tf-outside-compiled-to-host-launch"
EXTRACT = ["-tf-mark-ops-for-outside-compilation", "-tf-extract-outside-compilation"]
RECORDS = "eqsat-batch.jsonl"
EQSAT = [sys.executable, "-m", "eqsat"]

# Counts without end on a module that holds a `tf.Stall`, in a ruleset that has no limits.
STALLING_RULE = """
(relation ticks (i64))
(rule ((op _ "tf.Stall" _)) ((ticks 0)) :ruleset wrap :name "stall")
(rule ((ticks a) (ticks b) (ticks c)) ((ticks (+ 1 (+ a (+ b c))))) :ruleset wrap :name "tick")
"""


def program(op="tf.Neg"):
    devices = ", ".join(
        f'"/job:worker/replica:0/task:0/device:{name}:0"' for name in ("CPU", "TPU_SYSTEM", "TPU")
    )
    return f"""module attributes {{tf.devices = [{devices}]}} {{
  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
    %0 = "tf_device.cluster"() ({{
      %1 = "tf.Abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>
      %2 = "{op}"(%1) {{_xla_outside_compilation = "c"}} : (tensor<4xf32>) -> tensor<4xf32>
      %3 = "tf.Exp"(%2) : (tensor<4xf32>) -> tensor<4xf32>
      tf_device.return %3 : tensor<4xf32>
    }}) {{allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1, topology = ""}} : () -> tensor<4xf32>
    func.return %0 : tensor<4xf32>
  }}
}}
"""


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_many(count):
    for index in range(count):
        write(f"in/{index % 3}/{index}.mlir", program(f"tf.Op{index}"))


def tree(folder):
    """The contents of every file in a folder, but for the records."""
    files = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != RECORDS]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def records(folder="out"):
    return [json.loads(line) for line in Path(folder, RECORDS).read_text().splitlines()]


def statuses(folder="out"):
    return {record["output"]: record["cause"] or record["status"] for record in records(folder)}


def batch(*options, run=("opt", WRAP), inputs=("in",), out="out"):
    return main(["batch", *inputs, "--out", out, *options, "--", *run])


def single_runs(*run):
    """The tree that a run for each file of the folder `in` gives."""
    found = {}
    for name in tree("in"):
        assert main([*run, f"in/{name}", "-o", "single.mlir"]) == 0
        found[name] = Path("single.mlir").read_bytes()
    return found


def start_batch(*options, run=("opt", WRAP)):
    command = [*EQSAT, "batch", "in", "--out", "out", *options, "--", *run]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def outputs_exist(count):
    return lambda: len(list(Path("out").glob("*/*.mlir"))) >= count
