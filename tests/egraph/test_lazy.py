"""Compiling only the rules that could match changes no result, whatever ran before."""

from pathlib import Path

import pytest

from eqsat.egraph.database import warm_database
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.lit import optimise_text
from eqsat.targets.tpu.passes.registry import pass_name

CASES = sorted((Path(__file__).parents[1] / "lit").glob("*.mlir"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_a_lazy_database_gives_what_a_full_one_does(case, monkeypatch):
    text = case.read_text(encoding="utf-8")
    command = next(line for line in text.splitlines() if line.startswith("// RUN:"))
    passes = [word for word in command.split() if pass_name(word)]
    assert passes
    first, again = (optimise_text(text, "in", passes, Settings(), split=True) for _ in range(2))
    monkeypatch.setattr(
        "eqsat.egraph.running.warm_database", lambda *given, lazy: warm_database(*given)
    )
    assert first == again == optimise_text(text, "in", passes, Settings(), split=True)
