"""Running several passes in order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from eqsat.egraph.invalid import InvalidOutput
from eqsat.egraph.rulefiles import RuleOptions
from eqsat.egraph.views import views_of
from eqsat.ir.core import Module, Syntax
from eqsat.ir.diagnostics import Location, error_at
from eqsat.ir.memory import deep_recursion
from eqsat.ir.verifier import verify_cluster_results
from eqsat.ops.calls import functions
from eqsat.targets.tpu.analysis.releases import imported_before
from eqsat.targets.tpu.passes.context import Pass, Settings
from eqsat.targets.tpu.passes.registry import (
    EXTRACT,
    HEAD_TAIL,
    HOIST,
    INLINE,
    MARK,
    SATURATE,
    WRAP,
    load_pass,
    pass_name,
    pass_names,
)
from eqsat.targets.tpu.passes.runner import Runner


def require_readers(passes: Sequence[str], options: RuleOptions) -> None:
    """Refuse a user's rule file that none of `passes` would run."""
    if options.library and SATURATE not in map(pass_name, passes):
        message = "no pass here runs the library of tensor laws"
        raise error_at(Location("--library"), message, f"add -{SATURATE}, or use `eqsat partition`")
    for file, views in views_of(options):
        saturates = SATURATE in map(pass_name, passes) and views != ("placement",)
        if file.forms and not saturates and ("statement" not in views or not passes):
            raise error_at(
                file.locate([*file.rules, *file.forms][0].start),
                f"no pass here runs this file, which is written in the {views[0]} view",
                help=f"add -{SATURATE}, or " * ("placement" not in views)
                + "use `eqsat partition --rules`",
            )


def default_syntax(written: Syntax, names: Sequence[str]) -> Syntax:
    """Input of 2022 and of 2024 can look alike. Only wrap and hoist have tests in the former."""
    return 2024 if written == 2022 and not {*names} <= {WRAP, HOIST} else written


def with_inlining(names: Sequence[str], module: Module, settings: Settings) -> list[str]:
    """Extraction cannot split a function, so the passes that lead up to it may need one more."""
    if EXTRACT in names and INLINE not in names and len(functions(module)) > 1:
        from eqsat.targets.tpu.passes.inline import HostCalls

        if HostCalls(module, settings.ops, MARK in names).inlined:
            first = min([names.index(each) for each in (MARK, HEAD_TAIL, EXTRACT) if each in names])
            return [*names[:first], INLINE, *names[first:]]
    return list(names)


def run_pipeline(
    module: Module, passes: Sequence[str], settings: Settings, syntax: Syntax | None = None
) -> Module:
    """Run `passes` on a verified module, in the era `syntax` or else the default one."""
    names = pass_names(passes, Location(module.source.name))
    if not {*names} <= {WRAP, MARK}:
        verify_cluster_results(module)
    if syntax is None and imported_before(module, 16):
        syntax = module.syntax
    module = module.replace(syntax=syntax or default_syntax(module.syntax, names))
    loaded = [load_pass(name) for name in with_inlining(names, module, settings)]
    runner = Runner(loaded, module, settings)
    with deep_recursion():
        for each in loaded:
            try:
                module = runner.run(each, module)
            except InvalidOutput as error:
                from eqsat.targets.tpu.passes.blame import blame

                blame(error, settings, partial(_run_alone, each, module))
                raise
    return module


def _run_alone(pass_: Pass, module: Module, settings: Settings) -> Module:
    return Runner([pass_], module, settings).run(pass_, module)
