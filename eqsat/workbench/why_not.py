"""`eqsat explain --why-not`: the first of a rule's conditions that matched nothing.

Beside the rule run probes without actions, one for each prefix of its conditions. They run when it
does, so they see what it sees.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from eqsat.egraph.forms import (
    Rule,
    calls,
    head,
    is_named_op,
    is_variable,
    replaced,
    rewritten,
    rules_of,
    show,
    term_of,
    variables,
)
from eqsat.egraph.placement import placement_files
from eqsat.egraph.rulefiles import OWN, Form, RuleFile, RuleOptions, all_files, built_in_files
from eqsat.egraph.saturation import Statistics
from eqsat.egraph.sexpressions import Term
from eqsat.egraph.views import SCHEMAS, declared, files_in
from eqsat.ir.core import Module, Syntax
from eqsat.ir.diagnostics import Location, error_at
from eqsat.partition.offers import rule_files
from eqsat.partition.problem import Options
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.pipeline import require_readers, run_pipeline, with_inlining
from eqsat.targets.tpu.passes.registry import SATURATE, load_pass, pass_names
from eqsat.targets.tpu.passes.saturate import value_files
from eqsat.targets.tpu.planning import plan
from eqsat.targets.tpu.problems import value_rules
from eqsat.workbench.loading import rerun
from eqsat.workbench.trace import node_constructors

_PART = f"{OWN}part"
_BUILDS = "a right side that is well formed, has the left side's type, and drops no check"
"""The last condition of a rule that names its ops."""


class Condition(NamedTuple):
    text: str
    matches: int
    """Of this condition together with all those before it."""


class WhyNot(NamedTuple):
    rule: str
    location: Location
    conditions: Sequence[Condition]
    """Up to the first that matched nothing."""
    remark: str = ""
    """Why some of its matches had no effect."""

    def __str__(self) -> str:
        if self.remark:
            verdict = f"matched, but {self.remark}"
        elif not self.conditions or self.conditions[-1].matches:
            verdict = "matched; `eqsat explain --line` shows what its result costs"
        else:
            verdict = f"did not fire: nothing matches {self.conditions[-1].text}"
        rows = [f"{each.matches:>10,}  {each.text}" for each in self.conditions]
        legend = f"{'matches':>10}  condition, with those above it"
        return "\n".join([f"{self.location}: '{self.rule}' {verdict}", legend, *rows])

    def record(self) -> dict[str, object]:
        conditions = [each._asdict() for each in self.conditions]
        place, remark = self.location._asdict(), {"remark": self.remark} if self.remark else {}
        return {"rule": self.rule, "source": place, "conditions": conditions, **remark}


def why_not(
    module: Module,
    job: Sequence[str] | Options,
    name: str,
    settings: Settings,
    syntax: Syntax | None,
) -> list[WhyNot]:
    """One answer for each rule of this name that runs, and for each of its directions.

    `job` is some passes, or the options of `eqsat partition`.
    """

    def run(settings: Settings) -> Module:
        if isinstance(job, Options):
            return plan(module, job, settings, syntax)[0].marked
        require_readers(job, settings.rules)
        return run_pipeline(module, job, settings, syntax)

    options = settings.rules
    found = _find(
        name, _running(module.replace(syntax=run(settings).syntax), job, settings), options
    )
    splitter = _Splitter(node_constructors(options), declared(all_files(options)))
    probes: dict[tuple[str, Form], list[Term]] = {}
    asked: list[tuple[Rule, list[Term], list[str]]] = []
    for file, form in found:
        for rule in rules_of(file, form):
            conditions = splitter.in_order(rule)
            names = [f"{OWN}probe {len(asked)} {index}" for index in range(len(conditions))]
            probes.setdefault((file.path, form), [term_of(file, form)])[1:1] = [
                Rule(probe, rule.location, (*conditions[: index + 1],), (), rule.options).term
                for index, probe in enumerate(names)
            ]
            if "union" in map(head, rule.actions) and rule.names_ops(declared(all_files(options))):
                conditions, names = [*conditions, _BUILDS], [*names, f"{OWN}probe {len(asked)}"]
                probes[file.path, form].insert(1, rule._replace(name=names[-1]).term)
            asked.append((rule, conditions, names))

    def probed(file: RuleFile) -> RuleFile:
        return rewritten(file, lambda form: probes.get((file.path, form)))

    run(rerun(settings, statistics := Statistics(), edit=probed))
    answers = []
    for rule, conditions, names in asked:
        counts = [statistics.matches[probe] for probe in names]
        shown = [*counts, 0].index(0) + 1
        rows = [Condition(_show(c), n) for c, n in zip(conditions, counts, strict=True)]
        remark = statistics.remarks.get(name, "") if all(counts) else ""
        answers.append(WhyNot(rule.name, rule.location, rows[:shown], remark))
    return answers


def _running(module: Module, job: Sequence[str] | Options, settings: Settings) -> list[RuleFile]:
    options = settings.rules
    if isinstance(job, Options):
        values = built_in_files([*SCHEMAS["value"], *value_rules(job, options)], options)
        return (
            values + files_in("value", options) + placement_files(rule_files(job, options), options)
        )
    names = with_inlining(pass_names(job, Location(module.source.name)), module, settings)
    own = built_in_files(
        [file for each in names for file in load_pass(each).files(module)], options
    )
    return own + files_in("statement", options) + value_files(options) * (SATURATE in names)


def _find(name: str, running: list[RuleFile], options: RuleOptions) -> list[tuple[RuleFile, Form]]:
    everywhere = [(f, form) for f in all_files(options) for form in f.rules if form.name == name]
    if not everywhere:
        message = f"no rule is named '{name}'"
        raise error_at(Location("--why-not"), message, "`eqsat rules list` shows the names")
    found = [(file, form) for file, form in everywhere if file in running]
    file, form = everywhere[0]
    if name in options.disabled or not found:
        cause = "is disabled" if name in options.disabled else "is not run by these passes"
        raise error_at(file.locate(form.start), f"the rule '{name}' {cause}")
    return found


def _show(condition: Term) -> str:
    """An inner op, which is a condition of its own, is shown as a number."""
    return show(replaced(condition, lambda name: name.replace(_PART, "#")))


class _Splitter:
    def __init__(self, nodes: set[str], tables: set[str]) -> None:
        self._nodes = nodes
        self._tables = tables

    def in_order(self, rule: Rule) -> list[Term]:
        """As they were written, but that a primitive waits until its arguments are bound."""
        numbers = count(1)
        waiting = [part for each in rule.conditions for part in self._split(each, numbers)]
        ordered: list[Term] = []
        while waiting:
            bound = variables(tuple(ordered))
            ready = (each for each in waiting if self._needs(each) <= bound)
            ordered.append(next(ready, waiting[0]))
            waiting.remove(ordered[-1])
        return ordered

    def _split(self, condition: Term, numbers: Iterator[int]) -> list[Term]:
        """A pattern of nested ops as one condition for each, outermost first."""
        inner: list[Term] = []

        def cut(term: Term, is_operand: bool) -> Term:
            if isinstance(term, str):
                return term
            is_node = head(term) in self._nodes or is_named_op(head(term), self._tables)
            if is_node and is_operand:
                name = f"{_PART}{next(numbers)}"
                inner.append(("=", name, term))
                return name
            return tuple([cut(part, is_node) for part in term])

        outer = cut(condition, False)
        return [outer, *[part for each in inner for part in self._split(each, numbers)]]

    def _needs(self, condition: Term) -> set[str]:
        if head(condition) == "=" and all(map(is_variable, condition[1:])):
            return variables(condition)
        found = [call for call in calls(condition) if head(call) != "="]
        ops = [call for call in found if is_named_op(head(call), self._tables)]
        lists = [call for call in calls(tuple(ops)) if head(call) == "vec-of"]
        tables = [call for call in found if head(call) in self._tables] + ops + lists
        own = {part for call in tables for part in call[1:] if isinstance(part, str)}
        return variables(tuple([call for call in found if call not in tables])) - own
