"""The passes by name, and running several in order."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from eqsat.engine.rulefiles import RuleOptions, all_files, built_in_files
from eqsat.engine.views import declared, views_of
from eqsat.ir.core import Module, Syntax
from eqsat.ir.diagnostics import Location, error_at
from eqsat.passes.job import Pass, Runner, Settings

_RECURSION_LIMIT = 10_000
"""Enough for the deepest nesting that the parser accepts, with a launch round every level."""


class Entry(NamedTuple):
    module: str
    """The file in this package that defines `PASS`. It is imported when the pass is asked for."""
    summary: str


WRAP = "tf-outside-compiled-to-host-launch"
HOIST = "tf-device-host-launch-to-outside-compiled"
SATURATE = "eqsat-saturate"

PASSES = {
    WRAP: Entry("wrap", "put each marked op in a launch on the host"),
    HOIST: Entry("hoist", "turn launches on the host into marked ops"),
    "tf-tpu-outside-compilation-cluster": Entry("cluster", "give equal markers to ops of one unit"),
    "tf-mark-ops-for-outside-compilation": Entry("mark", "mark what the device cannot compile"),
    "tf-tpu-host-computation-expansion": Entry("expansion", "mark trivial ops that feed the host"),
    "tf-extract-head-tail-outside-compilation": Entry(
        "head_tail", "move marked ops to launches before and after the cluster"
    ),
    "tf-extract-outside-compilation": Entry("extract", "split clusters into host and device"),
    "eqsat-outline-device": Entry("outline", "turn clusters into functions that tokens can thread"),
    "eqsat-simplify-tokens": Entry("simplify_tokens", "apply the laws of mhlo.after_all"),
    "xla-legalize-tf-communication": Entry("tokens", "lower transfers to mhlo.send and mhlo.recv"),
    "dtensor-spmd-expansion": Entry("dtensor.spmd", "lower the transfers between DTensor meshes"),
    "dtensor-lower-send-recv": Entry("dtensor.send_recv", "lower one-to-one pairs to XLA's ops"),
    SATURATE: Entry("saturate", "run the rules of --rules alone, or else the built-in algebra"),
}

_OLD_NAMES = {
    "tf-tpu-extract-head-tail-outside-compilation": "tf-extract-head-tail-outside-compilation",
    "tf-tpu-extract-outside-compilation": "tf-extract-outside-compilation",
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
        if (
            file.forms
            and SATURATE not in map(pass_name, passes)
            and ("statement" not in views or not passes)
        ):
            raise error_at(
                file.locate([*file.rules, *file.forms][0].start),
                f"no pass here runs this file, which is written in the {views[0]} view",
                help=f"add -{SATURATE}, or use `eqsat partition --rules`",
            )


def default_syntax(written: Syntax, names: Sequence[str]) -> Syntax:
    """Input of 2022 and of 2024 can look alike. Only wrap and hoist have tests in the former."""
    return 2024 if written == 2022 and not {*names} <= {WRAP, HOIST} else written


def run_pipeline(
    module: Module, passes: Sequence[str], settings: Settings, syntax: Syntax | None = None
) -> Module:
    """Run `passes` on a verified module, in the era `syntax` or else the default one."""
    names = []
    for spelling in passes:
        if (name := pass_name(spelling)) is None:
            raise error_at(Location(module.source.name), unknown_pass_message(spelling))
        names.append(name)
    module = module.replace(syntax=syntax or default_syntax(module.syntax, names))
    loaded = [load_pass(name) for name in names]
    runner = Runner(loaded, module, settings)
    with deep_recursion():
        for each in loaded:
            module = runner.run(each, module)
    return module


@contextmanager
def deep_recursion() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
