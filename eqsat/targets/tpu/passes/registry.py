"""The passes by name."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import NamedTuple

from eqsat.egraph.rulefiles import RuleOptions, all_files, built_in_files
from eqsat.egraph.views import claimed, declared, files_in
from eqsat.ir.core import Module
from eqsat.ir.diagnostics import Location, error_at
from eqsat.targets.tpu.passes.context import Pass


class Entry(NamedTuple):
    module: str
    """The file in this package that defines the pass. It is imported when the pass is asked for."""
    summary: str
    variable: str = "PASS"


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
    WRAP: Entry("launches", "put each marked op in a launch on the host", "WRAP"),
    HOIST: Entry("launches", "turn launches on the host into marked ops", "HOIST"),
    CLUSTER: Entry("cluster", "give equal markers to ops of one unit"),
    INLINE: Entry("inline", "inline the functions that take a cluster to a host op"),
    MARK: Entry("mark", "mark what the device cannot compile"),
    EXPANSION: Entry("mark", "mark trivial ops that feed the host", "EXPANSION"),
    HEAD_TAIL: Entry("head_tail", "move marked ops to launches before and after the cluster"),
    EXTRACT: Entry("extract", "split clusters into host and device"),
    OUTLINE: Entry("outline", "turn clusters into functions that tokens can thread"),
    SIMPLIFY: Entry("tokens", "apply the laws of mhlo.after_all", "SIMPLIFY"),
    TOKENS: Entry("tokens", "lower transfers to mhlo.send and mhlo.recv"),
    SPMD: Entry("dtensor.passes", "lower the transfers between DTensor meshes", "SPMD"),
    LOWER: Entry("dtensor.passes", "lower one-to-one pairs to XLA's ops", "LOWER"),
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
    module = importlib.import_module(f"{__package__}.{PASSES[name].module}")
    found: Pass = getattr(module, PASSES[name].variable)
    return found


def names_of_passes(module: Module, options: RuleOptions) -> dict[str, set[str]]:
    """What the rule files of each pass declare, in the module's era."""
    return {n: declared(built_in_files(load_pass(n).files(module), options)) for n in PASSES}


def passes_declaring(names: set[str], module: Module, options: RuleOptions) -> list[str]:
    """Few passes whose rule files, in the module's era, declare those of `names` that any does.

    One that declares a name which the user's files have for something else comes last.
    """
    everywhere = names & declared(all_files(options._replace(files=(), edit=None)))
    own = names_of_passes(module, options) if everywhere else {}
    offers = {name: own[name] & everywhere for name in own}
    taken = claimed(files_in("statement", options)) if everywhere else set()
    chosen = []
    while useful := [name for name in offers if offers[name]]:
        chosen.append(max(useful, key=lambda n: (taken.isdisjoint(own[n]), len(offers[n]))))
        offers = {name: offer - offers[chosen[-1]] for name, offer in offers.items()}
    return chosen
