"""The workbench, from Python. The shared keyword arguments are those of `run_passes`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

from eqsat.api import Path, deliver, rule_options
from eqsat.egraph.rulefiles import all_files, user_files
from eqsat.egraph.saturation import Limits
from eqsat.files import display_name, read_text
from eqsat.ir.core import Module, Syntax
from eqsat.ir.diagnostics import Diagnostic, Source
from eqsat.ops.table import BUILT_IN_OPS, OpTable
from eqsat.partition.problem import Options
from eqsat.proof.verdicts import Proof
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.registry import SATURATE
from eqsat.workbench import catalogue, egraphs, lint, proving, testing
from eqsat.workbench import explain as explaining
from eqsat.workbench import why_not as probing
from eqsat.workbench.tables import Table, tables

Rules = Path | Iterable[Path]


def list_rules(rules: Rules = (), *, rules_dir: Path | None = None) -> list[catalogue.Entry]:
    """The name, place and law of each rule in these files, or else of each built-in one."""
    options = rule_options(rules, rules_dir, ())
    return catalogue.entries(user_files(options) or all_files(options))


def lint_rules(
    rules: Rules, *, rules_dir: Path | None = None, ops: OpTable = BUILT_IN_OPS
) -> list[Diagnostic]:
    """The errors in these files, or else all the warnings."""
    return lint.lint(rule_options(rules, rules_dir, ()), ops)


def check_rules(
    rules: Rules,
    passes: str | Sequence[str] = (),
    *,
    examples: int = testing.EXAMPLES,
    seconds: float | None = None,
    seed: int = 0,
    rules_dir: Path | None = None,
    disable_rules: str | Iterable[str] = (),
    ops: OpTable = BUILT_IN_OPS,
    limits: Limits = testing.LIMITS,
) -> list[testing.RuleResult]:
    """A result for each rule in these files, as from `eqsat rules test`."""
    settings = Settings(rule_options(rules, rules_dir, disable_rules), ops, limits)
    return testing.check_rules(settings, _listed(passes), examples, seconds, seed)


def prove_rules(
    rules: Rules = (),
    *,
    rules_dir: Path | None = None,
    disable_rules: str | Iterable[str] = (),
    library: bool = False,
    ops: OpTable = BUILT_IN_OPS,
) -> list[Proof]:
    """A verdict on each law in these files, or else on each built-in one."""
    return list(proving.prove_rules(rule_options(rules, rules_dir, disable_rules, library), ops))


def explain(
    module: Module,
    passes: str | Sequence[str] = SATURATE,
    *,
    placement: Literal["keep", "free"] | None = None,
    lines: Sequence[int] = (),
    names: str | Sequence[str] = (),
    syntax: Syntax | None = None,
    rules: Rules = (),
    rules_dir: Path | None = None,
    disable_rules: str | Iterable[str] = (),
    library: bool = False,
    fast_math: bool = False,
    approximate: str | Iterable[str] = (),
    ops: OpTable = BUILT_IN_OPS,
    limits: Limits | None = None,
    diagnostics: list[Diagnostic] | None = None,
) -> list[explaining.Explanation]:
    """How the ops from these source lines and with these names came about, or all that changed.

    With `placement`, the subject is `partition_module` and not the passes.
    """
    chosen = rule_options(rules, rules_dir, disable_rules, library, fast_math, approximate)
    settings = Settings(chosen, ops, limits)
    found = explaining.explanations(module, _job(passes, placement), settings, syntax)
    deliver(settings.diagnostics, diagnostics)
    return explaining.select(found, lines, _listed(names))


def serialize_egraph(
    module: Module,
    passes: str | Sequence[str] = SATURATE,
    *,
    syntax: Syntax | None = None,
    rules: Rules = (),
    rules_dir: Path | None = None,
    disable_rules: str | Iterable[str] = (),
    library: bool = False,
    fast_math: bool = False,
    approximate: str | Iterable[str] = (),
    ops: OpTable = BUILT_IN_OPS,
    limits: Limits | None = None,
    diagnostics: list[Diagnostic] | None = None,
) -> dict[str, Any]:
    """The e-graph that `-eqsat-saturate` extracts from, as the JSON data of egraph-serialize."""
    chosen = rule_options(rules, rules_dir, disable_rules, library, fast_math, approximate)
    settings = Settings(chosen, ops, limits)
    egraph = explaining.egraph_of(module, _listed(passes), settings, syntax)
    deliver(settings.diagnostics, diagnostics)
    return egraph


def extract_egraph(
    egraph: Path | Mapping[str, Any],
    extractor: egraphs.Extractor = "exact",
    *,
    roots: str | Sequence[str] = (),
    max_work: int | None = None,
) -> egraphs.Extracted:
    """A node for each class that the roots need. `egraph` is a file of JSON, or its data."""
    if extractor not in get_args(egraphs.Extractor):
        raise ValueError(f"extractor must be 'greedy' or 'exact', not {extractor!r}")
    if isinstance(egraph, Mapping):
        source = Source("<egraph>", json.dumps(dict(egraph)))
    else:
        source = Source(display_name(os.fspath(egraph)), read_text(os.fspath(egraph)))
    return egraphs.extracted(source, extractor, _listed(roots), max_work)


def why_not(
    module: Module,
    rule: str,
    passes: str | Sequence[str] = SATURATE,
    *,
    placement: Literal["keep", "free"] | None = None,
    syntax: Syntax | None = None,
    rules: Rules = (),
    rules_dir: Path | None = None,
    disable_rules: str | Iterable[str] = (),
    library: bool = False,
    fast_math: bool = False,
    approximate: str | Iterable[str] = (),
    ops: OpTable = BUILT_IN_OPS,
    limits: Limits | None = None,
    diagnostics: list[Diagnostic] | None = None,
) -> list[probing.WhyNot]:
    """The conditions of a rule up to the first that matched nothing, for each of its directions."""
    chosen = rule_options(rules, rules_dir, disable_rules, library, fast_math, approximate)
    settings = Settings(chosen, ops, limits)
    found = probing.why_not(module, _job(passes, placement), rule, settings, syntax)
    deliver(settings.diagnostics, diagnostics)
    return found


def rule_tables(
    passes: str | Sequence[str] = SATURATE,
    module: Module | None = None,
    *,
    placement: Literal["keep", "free"] | None = None,
    names: str | Sequence[str] = (),
    syntax: Syntax | None = None,
    rules: Rules = (),
    rules_dir: Path | None = None,
    disable_rules: str | Iterable[str] = (),
    approximate: str | Iterable[str] = (),
    ops: OpTable = BUILT_IN_OPS,
    limits: Limits | None = None,
    diagnostics: list[Diagnostic] | None = None,
) -> list[Table]:
    """The tables of the last pass that fit the globs `names`, and with `module` their rows.

    With `placement`, those of `partition_module`.
    """
    settings = Settings(
        rule_options(rules, rules_dir, disable_rules, approximate=approximate), ops, limits
    )
    found = tables(_job(passes or SATURATE, placement), settings, module, syntax, _listed(names))
    deliver(settings.diagnostics, diagnostics)
    return found


def _job(
    passes: str | Sequence[str], placement: Literal["keep", "free"] | None
) -> Sequence[str] | Options:
    if placement is None:
        return _listed(passes)
    Options(placement).validate()
    return Options(placement)


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
