from pathlib import Path

import pytest

from eqsat.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def table():
    return EXAMPLES / "workloads/algebra/quantised_table.mlir"


@pytest.fixture
def example():
    return lambda name: EXAMPLES / "rules" / f"{name}.egg"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into the current folder, which is a fresh one."""
    monkeypatch.chdir(tmp_path)

    def write(text, name="mine.egg"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return name

    return write


@pytest.fixture
def run(capfd):
    """Runs a command, and gives its status, its output and its errors."""

    def run(*arguments):
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as usage:
            status = usage.code
        return status, *capfd.readouterr()

    return run
