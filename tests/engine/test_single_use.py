"""Compiling only the rules that could match changes no result."""

from pathlib import Path

import pytest

from eqsat.passes.job import Settings
from eqsat.passes.lit import optimise_text
from eqsat.passes.pipeline import pass_name

CASES = sorted((Path(__file__).parents[1] / "lit").glob("*.mlir"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_a_single_use_database_gives_what_a_warm_one_does(case):
    text = case.read_text(encoding="utf-8")
    command = next(line for line in text.splitlines() if line.startswith("// RUN:"))
    passes = [word for word in command.split() if pass_name(word)]
    assert passes
    single_use = Settings()
    single_use.single_use = True
    outcomes = [optimise_text(text, "in", passes, s, split=True) for s in (Settings(), single_use)]
    assert outcomes[0] == outcomes[1]
