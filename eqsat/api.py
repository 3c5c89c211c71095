"""Parsing, transforming and printing modules from Python."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from eqsat import syntax as _syntax
from eqsat.egraph.rulefiles import RuleOptions, rules_directory
from eqsat.egraph.saturation import Limits, Statistics
from eqsat.egraph.selection import UnknownRule, with_approximate, with_disabled, with_rules
from eqsat.files import read_module
from eqsat.ir.core import Module, Syntax
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location, error_at
from eqsat.ir.verifier import verify
from eqsat.ops.meshes import Mesh, parse_host_mesh
from eqsat.ops.table import BUILT_IN_OPS, OpTable
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.pipeline import require_readers, run_pipeline

if TYPE_CHECKING:
    from eqsat.partition.cost import CostModel
    from eqsat.targets.tpu.result import Partitioned

Path = str | os.PathLike[str]


def parse(text: str, name: str = "<string>") -> Module:
    """The verified module in MLIR `text`. `name` stands for the file in messages."""
    module = _syntax.parse(text, name)
    verify(module)
    return module


def parse_file(path: Path) -> Module:
    """The verified module in a file."""
    return read_module(os.fspath(path))


def print_module(module: Module, *, syntax: Syntax | None = None) -> str:
    """The module's MLIR text, in its own era or in `syntax`."""
    return _syntax.print_module(module.replace(syntax=syntax))


def run_passes(
    module: Module,
    passes: str | Sequence[str],
    *,
    syntax: Syntax | None = None,
    rules: Path | Iterable[Path] = (),
    rules_dir: Path | None = None,
    disable_rules: str | Iterable[str] = (),
    library: bool = False,
    fast_math: bool = False,
    approximate: str | Iterable[str] = (),
    ops: OpTable = BUILT_IN_OPS,
    host_mesh: Mesh | str | None = None,
    limits: Limits | None = None,
    statistics: Statistics | None = None,
    diagnostics: list[Diagnostic] | None = None,
) -> Module:
    """A new module: `module` after one pass or several, named as for `eqsat opt`.

    Each of `rules` is a path or the text of rules. Each of `disable_rules` is the name of a rule or
    of a file, or a glob. `library` adds the built-in tensor laws, and `fast_math` allows the value
    rules that hold only over the reals.

    Warnings, and errors that do not stop a pass, are appended to `diagnostics`. Without that list,
    such errors raise `EqsatError` like any other, and warnings go to `warnings.warn`.
    """
    options = rule_options(rules, rules_dir, disable_rules, library, fast_math, approximate)
    passes = [passes] if isinstance(passes, str) else passes
    require_readers(passes, options)
    settings = Settings(options, ops, limits, statistics, checked_host_mesh(host_mesh))
    result = run_pipeline(module, passes, settings, syntax)
    deliver(settings.diagnostics, diagnostics)
    return result


def partition_module(
    module: Module,
    *,
    placement: Literal["keep", "free"] = "keep",
    algebra: bool = True,
    strict_order: bool = False,
    move_floats: bool = True,
    move_gathers: bool = True,
    sink_logs: bool = False,
    cost_model: CostModel | None = None,
    syntax: Syntax | None = None,
    rules: Path | Iterable[Path] = (),
    rules_dir: Path | None = None,
    disable_rules: str | Iterable[str] = (),
    library: bool = False,
    fast_math: bool = False,
    approximate: str | Iterable[str] = (),
    ops: OpTable = BUILT_IN_OPS,
    limits: Limits | None = None,
    statistics: Statistics | None = None,
    diagnostics: list[Diagnostic] | None = None,
) -> Partitioned:
    """Split the clusters of `module` between host and device, as `eqsat partition` does.

    The result holds the new module, its traffic, and the same for the TensorFlow-compatible
    pipeline. The arguments from `rules` on are those of `run_passes`.
    """
    from eqsat.partition.cost import CostModel
    from eqsat.partition.problem import Options
    from eqsat.targets.tpu.planning import partition_with

    model = cost_model or CostModel()
    options = Options(placement, algebra, strict_order, move_floats, model, move_gathers, sink_logs)
    options.validate()
    chosen = rule_options(rules, rules_dir, disable_rules, library, fast_math, approximate)
    settings = Settings(chosen, ops, limits, statistics)
    result = partition_with(module, options, settings, syntax)
    deliver(settings.diagnostics, diagnostics)
    return result


def rule_options(
    rules: Path | Iterable[Path],
    rules_dir: Path | None,
    disable_rules: str | Iterable[str],
    library: bool = False,
    fast_math: bool = False,
    approximate: str | Iterable[str] = (),
) -> RuleOptions:
    """The arguments that every function which runs rules takes, checked."""
    paths: Iterable[Path] = [rules] if isinstance(rules, str | os.PathLike) else rules
    directory = None if rules_dir is None else os.fspath(rules_dir)
    options = with_rules(RuleOptions((), directory, library=library, fast_math=fast_math), paths)
    disabled, inexact = ([x] if isinstance(x, str) else x for x in (disable_rules, approximate))
    try:
        return with_approximate(with_disabled(options, disabled), inexact)
    except UnknownRule as error:
        raise error_at(Location(rules_directory(options)), str(error)) from None


def checked_host_mesh(mesh: Mesh | str | None) -> Mesh | None:
    return None if mesh is None else parse_host_mesh(str(mesh))


def deliver(found: list[Diagnostic], wanted: list[Diagnostic] | None) -> None:
    """Hand over the diagnostics that did not stop a run."""
    if wanted is not None:
        wanted += found
    elif any(each.severity == "error" for each in found):
        raise EqsatError(found)
    else:
        for each in found:
            warnings.warn(str(each), stacklevel=3)
