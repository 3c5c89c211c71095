"""Runs the commands of docs/tutorial.md, and looks for the output that it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BREAK = "=== next block ==="


def test_the_tutorial_says_what_happens(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    steps = re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", page, re.DOTALL)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = 'eqsat() { "$PYTHON" -m eqsat "$@"; }\n'
    script += f"echo '{BREAK}'\n".join(commands for commands, _ in steps)
    done = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=tmp_path,
        env={**os.environ, "PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout
    assert len(steps) > 5
    for (_, shown), output in zip(steps, done.stdout.split(BREAK), strict=True):
        pieces = [re.escape(piece.strip("\n")) for piece in shown.split("...")]
        assert re.search(".*".join(pieces), output, re.DOTALL), output
