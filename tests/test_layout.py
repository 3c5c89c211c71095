"""The shape of the code base: which package may import which, and how rules are written."""

import ast
from collections import Counter
from pathlib import Path

import pytest

import eqsat
from eqsat.engine.database import Database
from eqsat.engine.rulefiles import RuleOptions, all_files, built_in_files
from eqsat.ir.core import Module, Operation
from eqsat.passes.pipeline import PASSES, load_pass
from eqsat.passes.runner import PRELUDE

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"ir", "extract", "signals", "process"},
    {"tf"},
    {"syntax"},
    {"semantics", "files"},
    {"engine"},
    {"partition"},
    {"passes"},
    {"api", "dtensor"},
    {"targets"},
    {"fuzz", "report", "batch", "workbench"},
    {"cli", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports():
    """Every (importing file, its package, imported module), wherever the import stands."""
    for path in sorted((ROOT / "eqsat").rglob("*.py")):
        package = path.relative_to(ROOT / "eqsat").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.name, package, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path.name, package, f"{node.module}.{a.name}") for a in node.names)


def test_imports_point_up_the_layers():
    wrong = [
        (file, name)
        for file, package, name in imports()
        if package != "__init__"
        and name.startswith("eqsat.")
        and name != "eqsat.__version__"
        and LEVEL[name.split(".")[1]] > LEVEL[package]
    ]
    assert wrong == []


def test_only_the_engine_touches_egglog():
    assert {package for _, package, name in imports() if name.startswith("egglog")} == {"engine"}


def test_the_interpreter_shares_no_analysis_with_the_passes():
    used = {name.split(".")[2] for _, p, name in imports() if p == "semantics" and ".tf." in name}
    assert "ops" in used
    assert used.isdisjoint({"effects", "footprints", "aliases", "op_effects", "resources"})


def test_every_rule_has_a_name_of_its_own():
    names = Counter(rule.name for file in all_files(RuleOptions()) for rule in file.rules)
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1 or ".egg:" in name] == []


def test_every_rule_states_its_law():
    lawless = [rule.name for rule in eqsat.list_rules() if not rule.law]
    assert lawless == []


def test_rule_files_keep_to_100_columns():
    lines = [line for file in all_files(RuleOptions()) for line in file.text.splitlines()]
    assert [line for line in lines if len(line) > 100] == []


@pytest.mark.parametrize("syntax", [2020, 2024])
@pytest.mark.parametrize("order", [list, reversed])
def test_any_passes_can_share_a_database(syntax, order):
    """egglog refuses a variable that has the name of a table, even one from another pass."""
    module = Module(Operation("builtin.module"), syntax=syntax)
    passes = [load_pass(name) for name in order(list(PASSES))]
    names = dict.fromkeys([*PRELUDE, *(name for each in passes for name in each.files(module))])
    assert "Source" in Database(built_in_files(names, RuleOptions())).sizes()
