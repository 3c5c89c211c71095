"""`eqsat rules prove`: which rules to prove, and among which files."""

from __future__ import annotations

import os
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
from eqsat.proof.verdicts import Proof
from eqsat.targets.tpu.passes.saturate import value_files
from eqsat.workbench.loading import require_loadable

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
    filled = Definitions(changed, options.disabled).filled()
    laws = [law for file in files if not file.is_edited for law in definitions.laws(file, filled)]
    return definitions, [*laws, *[law for file in changed for law in definitions.laws(file)]]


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
        yield from map(Prover(definitions, ops).prove, laws)
    others = [file for file in others if all(file.text != each.text for each in chosen)]
    for file in [*others, *[file for file, views in views_of(options) if "value" not in views]]:
        for rule in file.rules:
            if rule.name not in options.disabled:
                yield Proof(rule.name, file.locate(rule.start), "undecided", _OTHER_VIEW)
