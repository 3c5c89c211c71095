"""`eqsat.run_batch`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from eqsat.api import Path, rule_options
from eqsat.batch.recipe import Passes, Recipe
from eqsat.batch.run import Progress, Summary, run_recipe
from eqsat.ir.core import Syntax
from eqsat.ir.diagnostics import Location, error_at
from eqsat.passes.job import Settings
from eqsat.passes.pipeline import pass_name, unknown_pass_message
from eqsat.tf.meshes import Mesh, parse_host_mesh
from eqsat.tf.ops import BUILT_IN_OPS, OpTable


def run_batch(
    inputs: Path | Iterable[Path],
    out: Path,
    passes: str | Sequence[str] = (),
    *,
    syntax: Syntax | None = None,
    rules: Path | Iterable[Path] = (),
    rules_dir: Path | None = None,
    disable_rules: str | Iterable[str] = (),
    ops: OpTable = BUILT_IN_OPS,
    host_mesh: Mesh | str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    force: bool = False,
    overwrite_inputs: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """Transform files, folders or globs into a mirrored tree under `out`, as `eqsat batch` does.

    A file that fails is a record in the summary. `EqsatError` means that the batch as a whole could
    not run. `progress` is called with each record and the number of files.
    """
    settings = Settings(rule_options(rules, rules_dir, disable_rules), ops)
    if host_mesh is not None:
        settings.host_mesh = parse_host_mesh(str(host_mesh))
    names = tuple(map(_checked, [passes] if isinstance(passes, str) else passes))
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return run_recipe(
        Recipe(Passes(names, syntax), settings),
        [os.fspath(path) for path in paths],
        os.fspath(out),
        jobs=jobs,
        scheduler=scheduler,
        timeout=timeout,
        force=force,
        overwrite_inputs=overwrite_inputs,
        progress=progress,
    )


def _checked(spelling: str) -> str:
    if (name := pass_name(spelling)) is None:
        raise error_at(Location("eqsat batch"), unknown_pass_message(spelling))
    return name
