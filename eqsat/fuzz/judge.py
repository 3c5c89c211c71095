"""Running a target on programs, and deciding whether it did right by each."""

from __future__ import annotations

import re
import textwrap
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from eqsat.api import parse
from eqsat.egraph.rulefiles import rules_directory
from eqsat.egraph.saturation import Statistics
from eqsat.fuzz import subject
from eqsat.fuzz.contracts import BASELINE, CONTRACTS, PARTITION, Contract, Postcondition
from eqsat.fuzz.survey import Survey
from eqsat.fuzz.target import Outcome, Partition, Target
from eqsat.ir.core import Module
from eqsat.ir.diagnostics import EqsatError
from eqsat.ir.memory import deep_recursion
from eqsat.partition.problem import Options
from eqsat.semantics import check
from eqsat.syntax import print_module
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.pipeline import default_syntax, run_pipeline, with_inlining
from eqsat.targets.tpu.passes.registry import load_pass
from eqsat.targets.tpu.passes.runner import Runner
from eqsat.targets.tpu.result import Partitioned
from eqsat.targets.tpu.verdict import promised_ops

OUTPUT = "<output>"
"""Stands for the transformed program in messages."""

REPEATS = _UNSTABLE, _NOT_IDEMPOTENT = "unstable", "not idempotent"
"""The kinds of failure that only `repeat` finds."""

_OWN_FAULT = re.compile(r"eqsat\.(egraph\.\w+|process|ir\.(verifier|structure))")
"""An error from these modules is about what the rules made, and not about the input.

`process` raises again what the rules' worker raised.
"""


@dataclass
class _Decided(Exception):
    outcome: Outcome


def contracts_of(target: Target) -> list[Contract]:
    return [PARTITION] if target.partition else [CONTRACTS[name] for name in target.passes]


def in_era(target: Target, module: Module) -> Module:
    """The module in the era in which the target treats it."""
    return module.replace(syntax=target.syntax or default_syntax(module.syntax, target.passes))


def judge(
    target: Target,
    programs: Sequence[Module],
    generated: bool = True,
    repeat: bool = True,
    statistics: Statistics | None = None,
) -> list[Outcome]:
    """An outcome for each program. A `generated` one may be refused only for a known cause.

    With `repeat`, the passes also run a second time, and on their own output.
    """
    trials = [
        _Trial(target, in_era(target, each), generated, repeat, statistics) for each in programs
    ]
    if target.subject is None:
        return [trial.outcome(None) for trial in trials]
    texts = [print_module(trial.program) for trial in trials]
    replies = subject.transform(target.subject, target.passes, texts)
    return [trial.outcome(reply) for trial, reply in zip(trials, replies, strict=True)]


def gist(message: str) -> str:
    """A message's first line, without what differs from one program to the next."""
    line = re.sub(r"^(.*?error: )?('[^']*' op )?", "", message.strip().partition("\n")[0])
    return textwrap.shorten(
        re.sub(r"'[^']*'|\"[^\"]*\"|[%@][\w#]+|tensor<\S*>|tf\.\w+|\d+", "_", line),
        80,
        placeholder=" ...",
    )


@dataclass
class _Trial:
    """One program under one target. A step that decides the outcome raises `_Decided`."""

    target: Target
    program: Module
    generated: bool
    repeat: bool
    statistics: Statistics | None
    output: str = ""

    def __post_init__(self) -> None:
        self.contracts = contracts_of(self.target)
        self.is_exact = not self.target.rules.files and self.target.subject is None
        """Only built-in rules run, so more is known of the result than its meaning."""
        self.repeat &= self.is_exact

    def outcome(self, reply: subject.Reply | None) -> Outcome:
        try:
            with deep_recursion():
                if reply is not None:
                    return self._judge_reply(reply)
                return self._judge_partition() if self.target.partition else self._judge_passes()
        except _Decided as decided:
            return decided.outcome
        except Exception as error:
            kind = f"crash: {type(error).__name__}"
            return Outcome("failed", kind, traceback.format_exc().rstrip(), self.output)

    def _fail(self, kind: str, message: object) -> NoReturn:
        raise _Decided(Outcome("failed", kind, str(message), self.output))

    def _refuse(self, message: str, has_cause: bool) -> NoReturn:
        if self.generated and not self.target.rules.files and not has_cause:
            self._fail(f"refused: {gist(message)}", message)
        raise _Decided(Outcome("refused", gist(message), message))

    def _blame(self, error: EqsatError, has_cause: bool) -> NoReturn:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if _OWN_FAULT.fullmatch(frame.f_globals["__name__"]):
            self._fail(f"invalid: {gist(str(error))}", error)
        self._refuse(str(error), has_cause)

    def _survey(self, module: Module) -> Survey:
        return Survey(module, self.target.ops)

    def _hold(self, postcondition: Postcondition, before: Module, after: Module) -> None:
        for op, fault in postcondition(self._survey(before), self._survey(after)):
            self.output = self.output or print_module(after)
            self._fail(f"illegal: {fault}", after.diagnose(op, f"'{op.name}' op {fault}"))

    def _reread(self, text: str) -> Module:
        self.output = text
        try:
            return parse(text, OUTPUT).replace(syntax=self.program.syntax)
        except EqsatError as error:
            self._fail(f"invalid: {gist(str(error))}", error)

    def _compare(self, result: Module) -> Outcome:
        target = self.target
        strict = target.strict_order or all(each.strict_order for each in self.contracts)
        same_side = not target.rules.files and all(each.same_side for each in self.contracts)
        ops = promised_ops(self.program, target.ops) if target.partition else target.ops
        found = check(self.program, result, strict_order=strict, same_side=same_side, ops=ops)
        if found.findings:
            self._fail(found.findings[0].kind.value, "\n".join(map(str, found.findings[:3])))
        if found.undecided:
            reason = re.sub(r"^\S*:\d+:\d+: ", "", found.undecided[0])
            return Outcome("undecided", gist(reason), found.undecided[0], self.output)
        return Outcome("passed")

    def _judge_reply(self, reply: subject.Reply) -> Outcome:
        if reply.status < 0:
            self._fail("crash", f"the command died of signal {-reply.status}\n{reply.errors}")
        if reply.status or not reply.output.strip():
            # What earlier passes made of the program cannot be seen, so any cause must do.
            has_cause = any(each.may_refuse(self._survey(self.program)) for each in self.contracts)
            self._refuse(reply.errors.strip() or "the command printed nothing", has_cause)
        result = self._reread(reply.output)
        self._hold(self.contracts[-1].illegal, self.program, result)
        return self._compare(result)

    def _judge_passes(self) -> Outcome:
        module, settings = self.program, self.target.settings(self.statistics)
        names = with_inlining(self.target.passes, module, settings)
        passes = [load_pass(name) for name in names]
        runner = Runner(passes, module, settings)
        for each, contract in zip(passes, [CONTRACTS[name] for name in names], strict=True):
            before = module
            try:
                module = runner.run(each, before)
                if errors := [found for found in settings.diagnostics if found.severity == "error"]:
                    raise EqsatError(errors)
            except EqsatError as error:
                self._blame(error, contract.may_refuse(self._survey(before)))
            self._hold(contract.illegal, before, module)
            if self.is_exact:
                self._hold(contract.missed, before, module)
        result = self._reread(print_module(module))
        outcome = self._compare(result)
        if self.repeat:
            self._repeat(result)
        return outcome

    def _repeat(self, result: Module) -> None:
        """Naming a folder of rules, as any rule file does, puts every op in the database."""
        passes, everything = self.target.passes, self.target.settings()
        everything.rules = everything.rules._replace(directory=rules_directory(everything.rules))
        if self._text(self.program, passes, everything) != self.output:
            self._fail(_UNSTABLE, "a second run, with every op in the database, differs")
        if self.contracts[-1].idempotent:
            again = self._text(result, passes[-1:], self.target.settings())
            if again != print_module(result):
                self._fail(_NOT_IDEMPOTENT, f"-{passes[-1]} turns its own output into:\n{again}")

    def _text(self, module: Module, passes: Sequence[str], settings: Settings) -> str:
        try:
            return print_module(run_pipeline(module, passes, settings, module.syntax))
        except EqsatError as error:
            return str(error)

    def _judge_partition(self) -> Outcome:
        try:
            found = self._partition(self.target.settings(self.statistics))
        except EqsatError as error:
            self._blame(error, self._baseline_refuses())
        self._hold(PARTITION.illegal, self.program, found.module)
        outcome = self._compare(self._reread(print_module(found.module)))
        ours, baseline = found.traffic.cost, found.baseline.cost
        if ours > baseline:
            self._fail("cost", f"the plan costs {ours}, and the baseline {baseline}")
        again = self._partition(self.target.settings()) if self.repeat else None
        if again and print_module(again.module) != self.output:
            self._fail(_UNSTABLE, "a second run gives another plan")
        return outcome

    def _partition(self, settings: Settings) -> Partitioned:
        from eqsat.targets.tpu.planning import partition_with

        placement, algebra = self.target.partition or Partition()
        options = Options(placement, algebra, self.target.strict_order)
        return partition_with(self.program, options, settings, self.program.syntax)

    def _baseline_refuses(self) -> bool:
        baseline = Target(BASELINE, syntax=self.program.syntax, ops=self.target.ops)
        return judge(baseline, [self.program], repeat=False)[0].status == "refused"
