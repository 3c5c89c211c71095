"""The lit tests start processes, whose rules conftest.py cannot see. Here they run in this one."""

import re
import shlex
from itertools import takewhile
from pathlib import Path

import pytest

from eqsat.cli import main

CASES = sorted((Path(__file__).parents[1] / "tests" / "lit").glob("*.mlir"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_the_first_command_of_each_run_line(case):
    lines = re.findall(
        r"^// RUN: (not )?eqsat (.*)", case.read_text(encoding="utf-8"), re.MULTILINE
    )
    assert lines
    for must_fail, line in lines:
        words = takewhile(lambda word: not re.match(r"\||2?>", word), shlex.split(line))
        assert main([word.replace("%s", str(case)) for word in words]) == bool(must_fail)
