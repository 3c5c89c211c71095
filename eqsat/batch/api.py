"""`eqsat.run_batch`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Literal

from eqsat.api import Path, checked_host_mesh, rule_options
from eqsat.batch.recipe import Optimiser, Passes, Recipe
from eqsat.batch.run import Batch, Progress, Summary
from eqsat.egraph.saturation import Limits
from eqsat.ir.core import Syntax
from eqsat.ir.diagnostics import Location
from eqsat.ops.meshes import Mesh
from eqsat.ops.table import BUILT_IN_OPS, OpTable
from eqsat.partition.cost import CostModel
from eqsat.partition.problem import Options
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.registry import pass_names


def run_batch(
    inputs: Path | Iterable[Path],
    out: Path,
    passes: str | Sequence[str] = (),
    *,
    partition: bool = False,
    placement: Literal["keep", "free"] = "keep",
    algebra: bool = True,
    strict_order: bool = False,
    move_floats: bool = True,
    move_gathers: bool = True,
    sink_logs: bool = False,
    cost_model: CostModel | None = None,
    check: bool = False,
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
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    force: bool = False,
    overwrite_inputs: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """Transform files, folders or globs into a mirrored tree under `out`, as `eqsat batch` does.

    Each file gets `passes`, or with `partition` the optimiser, whose options are those of
    `partition_module`.

    A file that fails is a record in the summary. `EqsatError` means that the batch as a whole could
    not run. `progress` is called with each record and the number of files.
    """
    chosen = rule_options(rules, rules_dir, disable_rules, library, fast_math, approximate)
    settings = Settings(chosen, ops, limits)
    settings.host_mesh = checked_host_mesh(host_mesh)
    names = pass_names(passes, Location("eqsat batch"))
    model = cost_model or CostModel()
    options = Options(placement, algebra, strict_order, move_floats, model, move_gathers, sink_logs)
    if names if partition else check or options != Options():
        raise ValueError("give either passes, or partition=True and the optimiser's options")
    options.validate()
    step = Optimiser(options, syntax, check) if partition else Passes(names, syntax)
    batch = Batch(Recipe(step, settings), os.fspath(out), jobs, scheduler, timeout, force, progress)
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return batch.run([os.fspath(path) for path in paths], overwrite_inputs)
