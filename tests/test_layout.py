"""The shape of the code base: which package may import which, and how rules are written."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import eqsat
from eqsat.egraph.database import Database
from eqsat.egraph.rulefiles import RuleOptions, all_files, built_in_files
from eqsat.ir.core import Module, Operation
from eqsat.targets.tpu.passes.registry import PASSES, load_pass
from eqsat.targets.tpu.passes.runner import PRELUDE

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"signals"},
    {"process"},
    {"ir"},
    {"ops"},
    {"syntax"},
    {"files"},
    {"semantics"},
    {"extract"},
    {"egraph"},
    {"proof"},
    {"partition"},
    {"targets"},
    {"api"},
    {"dtensor"},
    {"fuzz", "report", "batch", "workbench"},
    {"cli", "tensorflow", "jax"},
    {"__main__"},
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


def test_only_egraph_touches_egglog():
    assert {package for _, package, name in imports() if name.startswith("egglog")} == {"egraph"}


def test_the_interpreter_shares_no_analysis_with_the_passes():
    used = {name.split(".")[2] for _, p, name in imports() if p == "semantics" and ".ops." in name}
    assert "table" in used
    assert used.isdisjoint({"op_effects", "resources"})


def test_the_extractors_import_nothing_else():
    used = {name.split(".")[1] for _, p, name in imports() if p == "extract" and "eqsat." in name}
    assert used == {"extract"}


def test_no_import_circle():
    """An import inside a function counts. One that only serves annotations does not."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "eqsat").rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        tree = ast.parse(path.read_text(encoding="utf-8"))
        tree.body = [
            n for n in tree.body if ast.unparse(getattr(n, "test", tree.body[0])) != "TYPE_CHECKING"
        ]
        names = [
            (n.module, a.name)
            for n in ast.walk(tree)
            if isinstance(n, ast.ImportFrom)
            for a in n.names
        ]
        graph[module] = {f"{at}.{name}" if f"{at}.{name}" in paths else at for at, name in names}
    TopologicalSorter(graph).prepare()


def test_every_rule_has_a_name_of_its_own():
    names = Counter(rule.name for file in all_files(RuleOptions()) for rule in file.rules)
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1 or ".egg:" in name] == []


def test_every_rule_says_what_it_does():
    assert [rule.name for rule in eqsat.list_rules() if not rule.law] == []


def test_a_law_is_an_equality():
    paragraphs = [each for file in all_files(RuleOptions()) for each in file.text.split("\n\n")]
    laws = [each for each in paragraphs if re.search(r"^;; Law:", each, re.MULTILINE)]
    assert len(laws) > 50
    assert [each for each in laws if not re.search(r"\((union|rewrite|birewrite)\b", each)] == []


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
