"""Which of a user's rules made a pass's output invalid: those without which it is not."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy

from eqsat.egraph.invalid import InvalidOutput
from eqsat.egraph.rulefiles import Form, RuleFile, RuleOptions, all_files, user_files
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location
from eqsat.targets.tpu.passes.context import Settings


def blame(error: InvalidOutput, settings: Settings, run: Callable[[Settings], object]) -> None:
    """Move the error to the rules at fault. `run` runs the pass again."""
    options = settings.rules

    def recurs(rules: RuleOptions) -> bool:
        trial = copy(settings)
        trial.rules, trial.statistics, trial.diagnostics = rules, None, []
        try:
            run(trial)
        except EqsatError as other:
            return other.diagnostics == error.diagnostics
        return False

    suspects = _suspects(options)
    innocent = most_of(
        list(suspects), lambda names: recurs(options._replace(disabled=options.disabled | {*names}))
    )
    needed = {name: place for name, place in suspects.items() if name not in innocent}
    # The others only derive facts for these.
    guilty = {n: (f, r) for n, (f, r) in needed.items() if r.head != "rule" or "union" in r.atoms}
    culprits = [(f"the rule '{n}'", f.locate(r.start)) for n, (f, r) in (guilty or needed).items()]
    for path in () if culprits else options.files:
        if not recurs(options._replace(files=tuple([p for p in options.files if p != path]))):
            culprits.append(("a fact of this file", Location(path)))
    if not culprits:
        return
    (first, place), *others = culprits
    cause = error.diagnostics[0]
    notes = [Diagnostic(at, f"together with {other}", "note") for other, at in others]
    notes.append(Diagnostic(cause.location, "the op that fails was written for this one", "note"))
    help = "`eqsat opt --print-invalid` shows the output" * (error.output is not None)
    message = f"{first} made invalid output: {cause.message}"
    error.diagnostics = (Diagnostic(place, message, notes=tuple(notes), help=help),)
    error.rules = tuple(guilty or needed)


def _suspects(options: RuleOptions) -> dict[str, tuple[RuleFile, Form]]:
    """The user's rules, and those that `--rules-dir` has changed or added."""
    files = user_files(options) if options.directory is None else all_files(options)
    built_in = all_files(RuleOptions()) if options.directory is not None else []
    shipped = {file.text[rule.start : rule.end] for file in built_in for rule in file.rules}
    return {
        rule.name: (file, rule)
        for file in files
        for rule in file.rules
        if file.is_users or file.text[rule.start : rule.end] not in shipped
        if rule.name not in options.disabled
    }


def most_of(items: list[str], holds: Callable[[list[str]], bool]) -> list[str]:
    """A subset for which `holds` is true, and to which no other item can be added."""
    chosen: list[str] = []
    pending = [items] if items else []
    while pending:
        part = pending.pop()
        if holds([*chosen, *part]):
            chosen += part
        elif len(part) > 1:
            pending += [part[: len(part) // 2], part[len(part) // 2 :]]
    return chosen
