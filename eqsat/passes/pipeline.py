"""The passes by name, and running several in order."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from eqsat.engine.rulefiles import RuleOptions, all_files, built_in_files
from eqsat.engine.views import declared, views_of
from eqsat.ir.core import Module, Syntax
from eqsat.ir.diagnostics import Location, error_at
from eqsat.ir.memory import deep_recursion as deep_recursion
from eqsat.ir.verifier import verify_cluster_results
from eqsat.passes.job import Pass, Settings
from eqsat.passes.runner import Runner
from eqsat.tf.calls import functions
from eqsat.tf.releases import imported_before


class Entry(NamedTuple):
    module: str
    """The file in this package that defines `PASS`. It is imported when the pass is asked for."""
    summary: str


WRAP = "tf-outside-compiled-to-host-launch"
HOIST = "tf-device-host-launch-to-outside-compiled"
CLUSTER = "tf-tpu-outside-compilation-cluster"
INLINE = "eqsat-inline-host-calls"
MARK = "tf-mark-ops-for-outside-compilation"
EXPANSION = "tf-tpu-host-computation-expansion"
HEAD_TAIL = "tf-extract-head-tail-outside-compilation"
EXTRACT = "tf-extract-outside-compilation"
OUTLINE = "eqsat-outline-device"
TOKENS = "xla-legalize-tf-communication"
SIMPLIFY = "eqsat-simplify-tokens"
SPMD = "dtensor-spmd-expansion"
LOWER = "dtensor-lower-send-recv"
SATURATE = "eqsat-saturate"

PASSES = {
    WRAP: Entry("wrap", "put each marked op in a launch on the host"),
    HOIST: Entry("hoist", "turn launches on the host into marked ops"),
    CLUSTER: Entry("cluster", "give equal markers to ops of one unit"),
    INLINE: Entry("inline", "inline the functions that take a cluster to a host op"),
    MARK: Entry("mark", "mark what the device cannot compile"),
    EXPANSION: Entry("expansion", "mark trivial ops that feed the host"),
    HEAD_TAIL: Entry("head_tail", "move marked ops to launches before and after the cluster"),
    EXTRACT: Entry("extract", "split clusters into host and device"),
    OUTLINE: Entry("outline", "turn clusters into functions that tokens can thread"),
    SIMPLIFY: Entry("simplify_tokens", "apply the laws of mhlo.after_all"),
    TOKENS: Entry("tokens", "lower transfers to mhlo.send and mhlo.recv"),
    SPMD: Entry("dtensor.spmd", "lower the transfers between DTensor meshes"),
    LOWER: Entry("dtensor.send_recv", "lower one-to-one pairs to XLA's ops"),
    SATURATE: Entry("saturate", "run the rules of --rules alone, or else the built-in algebra"),
}

_OLD_NAMES = {
    "tf-tpu-extract-head-tail-outside-compilation": HEAD_TAIL,
    "tf-tpu-extract-outside-compilation": EXTRACT,
}


def pass_name(spelling: str) -> str | None:
    """The current name of a pass, which may be written with dashes in front."""
    name = spelling.removeprefix("-").removeprefix("-")
    name = _OLD_NAMES.get(name, name)
    return name if name in PASSES else None


def unknown_pass_message(spelling: str) -> str:
    from difflib import get_close_matches

    close = get_close_matches(spelling.lstrip("-"), PASSES, n=1)
    return f"unknown pass '{spelling}'" + (f"; did you mean '-{close[0]}'?" if close else "")


def pass_names(spellings: str | Iterable[str], where: Location) -> tuple[str, ...]:
    """The current names of one pass or several. An unknown one is an error at `where`."""
    names = []
    for spelling in [spellings] if isinstance(spellings, str) else spellings:
        if (name := pass_name(spelling)) is None:
            raise error_at(where, unknown_pass_message(spelling))
        names.append(name)
    return tuple(names)


def load_pass(name: str) -> Pass:
    found: Pass = importlib.import_module(f"eqsat.passes.{PASSES[name].module}").PASS
    return found


def passes_declaring(names: set[str], module: Module, options: RuleOptions) -> list[str]:
    """Few passes whose rule files, in the module's era, declare those of `names` that any does."""
    everywhere = names & declared(all_files(options._replace(files=(), edit=None)))
    offers = {
        name: declared(built_in_files(load_pass(name).files(module), options)) & everywhere
        for name in (PASSES if everywhere else ())
    }
    chosen = []
    while any(offers.values()):
        chosen.append(max(offers, key=lambda name: len(offers[name])))
        offers = {name: offer - offers[chosen[-1]] for name, offer in offers.items()}
    return chosen


def require_readers(passes: Sequence[str], options: RuleOptions) -> None:
    """Refuse a user's rule file that none of `passes` would run."""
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
        from eqsat.passes.inline import HostCalls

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
            module = runner.run(each, module)
    return module
