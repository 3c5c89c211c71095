"""How many small files a second `eqsat batch` wraps, and whether it gives what single runs give.

python benchmarks/batch.py [--files 2000] [--scheduler ADDRESS]
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from shapes import MARK, op, program

from eqsat.cli import main as eqsat

WRAP = ["opt", "-tf-outside-compiled-to-host-launch"]


def small_program(index: int) -> str:
    """10 to 40 ops, of which every fifth is marked. No two files are alike."""
    size = 10 + index % 31
    lines = [op("%v0", "tf.Neg", ["%x"], f"{{file = {index} : i64}}")]
    for n in range(1, size):
        lines.append(op(f"%v{n}", "tf.AddV2", [f"%v{n - 1}", "%x"], "" if n % 5 else MARK))
    return program(lines, f"%v{size - 1}")


def measure(out: str, options: list[str], expected: dict[str, bytes]) -> float:
    """Print a row, and return the rate. Start-up is included."""
    before, start = os.times(), time.perf_counter()
    command = [sys.executable, "-m", "eqsat", "batch", "in", "--out", out, *options, "--", *WRAP]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    wall, after = time.perf_counter() - start, os.times()
    local = sum(after[2:4]) - sum(before[2:4])
    records = [json.loads(line) for line in Path(out, "eqsat-batch.jsonl").read_text().splitlines()]
    working = sum(record["cpu_seconds"] for record in records)
    if any(Path(out, name).read_bytes() != text for name, text in expected.items()):
        sys.exit(f"{out} differs from the single runs")
    files = len(records)
    print(
        f"{out if working else 'rerun':<8}{files / wall:>9.0f}{1000 * working / files:>16.2f}"
        f"{1000 * local / files:>15.2f}{local / wall:>12.2f}"
    )
    return files / wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--scheduler", metavar="ADDRESS")
    options = parser.parse_args()
    expected = {}
    for index in range(options.files):
        name = f"{index % 20}/{index}.mlir"
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_text(small_program(index))
        eqsat([*WRAP, f"in/{name}", "-o", "single.mlir"])
        expected[name] = Path("single.mlir").read_bytes()
    print(
        f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores; CPU times are per file"
    )
    print(f"{'':<8}{'files/s':>9}{'worker CPU, ms':>16}{'local CPU, ms':>15}{'cores used':>12}")
    one = measure("j1", ["-j", "1"], expected)
    two = measure("j2", ["-j", "2"], expected)
    measure("j2", ["-j", "2"], expected)
    if options.scheduler:
        measure("dask", ["--scheduler", options.scheduler], expected)
    print(f"two workers are {two / one:.2f} times as fast as one")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
