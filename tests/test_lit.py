"""Runs each file of tests/lit by its RUN lines, as LLVM's lit would.

eqsat runs in this process, so that the rules which a case fires count as tested.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from eqsat.cli import main

CASES = sorted(Path(__file__).with_name("lit").glob("*.mlir"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_lit(case, capfd):
    commands = re.findall(r"^// RUN: (.*)", case.read_text(encoding="utf-8"), re.MULTILINE)
    assert commands
    for command in commands:
        line = command.replace("%s", shlex.quote(str(case)))
        arguments, check = re.fullmatch(r"eqsat (.*?)(?: \| FileCheck (.*))?", line).groups()
        status = main(shlex.split(arguments))
        output, errors = capfd.readouterr()
        assert status == 0, f"{command}\n{errors}"
        if check:
            filecheck = [sys.executable, "-m", "filecheck", *shlex.split(check)]
            run = subprocess.run(filecheck, input=output, capture_output=True, text=True)
            assert run.returncode == 0, f"{command}\n{run.stdout}{run.stderr}"
