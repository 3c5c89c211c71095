"""Runs each file of tests/lit by its RUN lines, as LLVM's lit would."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

CASES = sorted(Path(__file__).with_name("lit").glob("*.mlir"))
PYTHON = shlex.quote(sys.executable)
TOOLS = f"""
eqsat() {{ {PYTHON} -m eqsat "$@"; }}
FileCheck() {{ {PYTHON} -m filecheck "$@"; }}
not() {{ ! "$@"; }}
"""


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_lit(case):
    commands = re.findall(r"^// RUN: (.*)", case.read_text(encoding="utf-8"), re.MULTILINE)
    assert commands
    for command in commands:
        script = TOOLS + command.replace("%s", shlex.quote(str(case)))
        run = subprocess.run(
            ["bash", "-o", "pipefail", "-c", script], capture_output=True, text=True
        )
        assert run.returncode == 0, f"{command}\n{run.stdout}{run.stderr}"
