"""`eqsat rules prove`: which rules to prove, and among which files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from eqsat.egraph.forms import Rule
from eqsat.egraph.rulefiles import (
    RuleFile,
    RuleOptions,
    built_in_files,
    library_names,
    rules_directory,
    user_files,
)
from eqsat.egraph.running import require_compiling
from eqsat.egraph.values import reach_of, require_known
from eqsat.egraph.views import ALGEBRA, views_of
from eqsat.ops.table import OpTable
from eqsat.proof.unfolding import Definitions
from eqsat.proof.verdicts import Proof, Refutation
from eqsat.report.markup import counted
from eqsat.semantics.results import Kind
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.saturate import value_files
from eqsat.workbench.loading import require_loadable

_EXAMPLES = 16
_OTHER_VIEW = ": only value rules can be proved; try `eqsat rules test`"


def built_in_laws(options: RuleOptions) -> list[RuleFile]:
    return built_in_files([ALGEBRA, "identities", *library_names(options)], options)


def own_laws(options: RuleOptions, ops: OpTable) -> tuple[Definitions, list[list[Rule]]]:
    """The laws that the user has written, and the built-in ones whose tables those add to."""
    options = options._replace(edit=None)
    own = [file for file, views in views_of(options) if "value" in views]
    shipped = built_in_laws(options)
    running = value_files(options)
    require_known(reach_of(tuple(running), options.disabled).names, ops)
    require_compiling(running, options.disabled)
    loaded = {file.path for file in running}
    if any(file.is_edited for file in shipped):
        loaded |= {file.path for file in shipped if options.library or file in shipped[:2]}
    files = [file for file in shipped if file.path in loaded]
    definitions = Definitions([*files, *own], options.disabled)
    changed = [file for file in files if file.is_edited] + own
    filled = definitions.filled([file.path for file in changed])
    laws = [law for file in files if not file.is_edited for law in definitions.laws(file, filled)]
    for file in changed:
        laws += [*definitions.trait_laws(file, ops), *definitions.laws(file)]
    return definitions, laws


def tested(proof: Proof, options: RuleOptions, ops: OpTable) -> Proof:
    """An undecided verdict, after `eqsat rules test` has tried static shapes and then any."""
    from eqsat.workbench import testing

    settings, passed = Settings(options, ops, testing.LIMITS), 0
    for static in (True, False):
        for result in testing.check_rules(
            settings, (), _EXAMPLES, only=[proof.name], static=static
        ):
            if (found := result.counterexample) is not None and found.after:
                is_dynamic = not static and bool(re.search(r"tensor<[\dx]*[?*]", found.before))
                fails = f"[{Kind.VALUE.value}]" not in found.message
                shown = Refutation(*found[1:3], (), found.message, frozenset(), is_dynamic, fails)
                return proof._replace(
                    status="refuted", detail=f" {result.reason}", counterexample=shown
                )
            passed = max(passed, result.fired * (result.status == "passed"))
    detail = f"; no counterexample in {counted(passed, 'program')}" * bool(passed)
    return proof._replace(detail=proof.detail + detail, is_tested=bool(passed))


def prove_rules(options: RuleOptions, ops: OpTable) -> Iterator[Proof]:
    """For the user's files, or else the built-in laws. A built-in file is read in its place."""
    from eqsat.proof.prover import Prover

    folder, shipped = os.path.realpath(rules_directory(options)), built_in_laws(options)
    named = {os.path.realpath(path) for path in options.files}
    chosen = [file for file in shipped if not named or os.path.realpath(file.path) in named]
    inside = [path for path in options.files if os.path.realpath(path).startswith(folder + os.sep)]
    others = user_files(options._replace(files=tuple(inside)))
    options = options._replace(files=tuple([path for path in options.files if path not in inside]))
    require_loadable(options)
    if chosen:
        prover = Prover(definitions := Definitions(shipped, options.disabled), ops)
        yield from (prover.prove(law) for file in chosen for law in definitions.laws(file))
    if options.files:
        definitions, laws = own_laws(options, ops)
        for proof in map(Prover(definitions, ops).prove, laws):
            yield tested(proof, options, ops) if proof.status == "undecided" else proof
    others = [file for file in others if all(file.text != each.text for each in chosen)]
    for file in [*others, *[file for file, views in views_of(options) if "value" not in views]]:
        for rule in file.rules:
            if rule.name not in options.disabled:
                yield Proof(rule.name, file.locate(rule.start), "undecided", _OTHER_VIEW)
