"""Running one pass: encode, saturate, extract, decode, verify."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from eqsat.egraph.database import Snapshot
from eqsat.egraph.decode import decode
from eqsat.egraph.encode import encode
from eqsat.egraph.extract import Extraction
from eqsat.egraph.invalid import verified
from eqsat.egraph.joint_rules import JointRules, may_be_joint
from eqsat.egraph.lateness import late_rules
from eqsat.egraph.rulefiles import RuleFile, built_in_files
from eqsat.egraph.running import require_compiling, saturated
from eqsat.egraph.saturation import Stage, Stops
from eqsat.egraph.views import SCHEMAS, borrowed, declared, files_in
from eqsat.ir.core import Module
from eqsat.ir.diagnostics import Diagnostic, EqsatError
from eqsat.ir.memory import collector_paused
from eqsat.targets.tpu.passes.context import Pass, PassContext, Settings
from eqsat.targets.tpu.passes.registry import load_pass, passes_declaring

PRELUDE = SCHEMAS["statement"]
_LAST_RULESET = "expand"
_DEFAULT_RULESET = ""


class Runner:
    """Runs the passes of a pipeline. A user's rules share one database with all of them.

    A subclass can watch or change the stages `rewrite_values`, `extract` and `decode`.
    """

    def __init__(self, passes: Sequence[Pass], module: Module, settings: Settings) -> None:
        names = dict.fromkeys([*PRELUDE, *(name for each in passes for name in each.files(module))])
        self.settings = settings
        self._files = dict(zip(names, built_in_files(names, settings.rules), strict=True))
        self._user_files = files_in("statement", settings.rules)
        if self._user_files:
            self._declare_tables_of_other_passes(module)

    def _declare_tables_of_other_passes(self, module: Module) -> None:
        """A user's rules may name the tables of a pass that does not run. Those stay empty."""
        missing = borrowed(self._user_files) - declared(self._files.values())
        for other in passes_declaring(missing, module, self.settings.rules):
            names = load_pass(other).files(module)
            self._files.update(zip(names, built_in_files(names, self.settings.rules), strict=True))

    @collector_paused()
    def run(self, pass_: Pass, module: Module) -> Module:
        if pass_.rewrite_values is not None:
            module = self.rewrite_values(pass_.rewrite_values, module)
            if not self._user_files and not pass_.rules:
                return module
        files = [self._files[name] for name in (*PRELUDE, *pass_.files(module))]
        context = PassContext(module, self.settings)
        focus = pass_.prepare(context)
        context.supply_traits()
        if self._is_built_in:
            encode(
                context.sites, context.facts, focus, frozenset().union(*[f.words for f in files])
            )
        else:
            encode(context.sites, context.facts)
        loaded, settings = files if self._is_built_in else self.files, self.settings
        stages = self._stages(files, context)
        if may_be_joint(self._user_files):
            loaded = self._with_chosen_matches(context, stages, bool(pass_.files(module)))
        run = saturated(loaded, settings.rules.disabled, context.facts, stages, settings.statistics)
        with run as (snapshot, stops):
            self._report(stops, module)
            self._report_late_rules(stages, snapshot)
            self._raise_refusals(snapshot, context)
            result = self.decode(context, snapshot)
        return module if result is module else verified(result)

    def _with_chosen_matches(
        self, context: PassContext, stages: list[Stage], has_own_rules: bool
    ) -> list[RuleFile]:
        """The files to run, once it is known which matches that rewrite several ops are applied."""
        from eqsat.egraph.matches import choose_matches

        disabled = self.settings.rules.disabled
        require_compiling(self.files, disabled)
        joint = JointRules(self.files, disabled)
        if not joint.rules:
            return self.files
        with saturated(joint.offering(), disabled, context.facts, stages) as (snapshot, _):
            extraction = self.extract(context, snapshot)
            remarks = choose_matches(
                joint.rules, extraction, context.sites, context.facts, has_own_rules
            )
        if self.settings.statistics is not None:
            self.settings.statistics.remarks |= remarks
        return joint.acting()

    def _report_late_rules(self, stages: list[Stage], snapshot: Snapshot) -> None:
        for late in late_rules(self.files, self.settings.rules.disabled, stages, snapshot.changes):
            if self.settings.statistics is not None:
                self.settings.statistics.remarks[late.rule] = late.remark
            if late.warning not in self.settings.diagnostics:
                self.settings.diagnostics.append(late.warning)

    @property
    def files(self) -> list[RuleFile]:
        """What the database of the statement view holds."""
        return [*self._files.values(), *self._user_files]

    @property
    def _is_built_in(self) -> bool:
        return not self._user_files and self.settings.rules._replace(files=()).built_in_only

    def rewrite_values(
        self, rewrite: Callable[[Module, Settings], Module], module: Module
    ) -> Module:
        return rewrite(module, self.settings)

    def decode(self, context: PassContext, snapshot: Snapshot) -> Module:
        return decode(context.module, context.sites, self.extract(context, snapshot))

    def extract(self, context: PassContext, snapshot: Snapshot) -> Extraction:
        return Extraction(snapshot, context.sites)

    def _stages(self, files: list[RuleFile], context: PassContext) -> list[Stage]:
        """The pass's rulesets in turn. A user's rules run before, between and after them."""
        phases = [name for file in files for name in file.rulesets if name != _LAST_RULESET]
        size = len(context.sites.ops) + len(context.sites.values)
        limits = None if self._is_built_in else self.settings.limits.widened(size)
        stages = [Stage([name], limits, must_finish=True) for name in (*phases, _LAST_RULESET)]
        if not self._user_files:
            return stages
        own = [_DEFAULT_RULESET, *(name for file in self._user_files for name in file.rulesets)]
        users = Stage(own, self.settings.limits, is_optional=True)
        stages.append(stages[-1]._replace(is_optional=True))
        return [each for stage in stages for each in (users, stage)]

    def _report(self, stops: Stops, module: Module) -> None:
        """What a user's rules found until a limit holds. Half an analysis gives a wrong result."""
        for stage, stop in stops:
            if stage.must_finish:
                raise module.error(module.op, f"in the ruleset '{stage.rulesets[0]}', {stop}")
            self.settings.diagnostics.append(stop.warning(module.locate(module.op)))

    def _raise_refusals(self, snapshot: Snapshot, context: PassContext) -> None:
        def at(site: int, message: str, help: str = "") -> Diagnostic:
            op = (
                context.sites.ops[site] if 0 <= site < len(context.sites.ops) else context.module.op
            )
            return context.module.diagnose(op, message, help)

        def rows(table: str) -> list[Diagnostic]:
            return [at(*row) for row in sorted([row[:-1] for row in snapshot.rows(table)])]

        self.settings.diagnostics += rows("report")
        self.settings.diagnostics += [each._replace(severity="warning") for each in rows("warn")]
        if refusals := rows("refuse"):
            raise EqsatError(refusals)
