"""The check of two modules: which functions to run, on which paths, and what to report."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Sequence

from eqsat.ir.attributes import as_array
from eqsat.ir.core import Module, Operation
from eqsat.semantics import dtensor
from eqsat.semantics.channels import Wiring, compatible, handle_faults
from eqsat.semantics.comparison import Comparison, Question
from eqsat.semantics.interpreter import OutOfSteps, Setting
from eqsat.semantics.matching import Policy
from eqsat.semantics.paths import Explorer
from eqsat.semantics.program import CHECK, Program, is_private, is_token
from eqsat.semantics.results import CannotDecide, CheckResult, Difference, Finding, Kind, Limits
from eqsat.tf.ops import BUILT_IN_OPS, OpTable

_DEFAULT_LIMITS = Limits()
_MOST_PAIRINGS = 128
_SMALL_PROGRAM = 500
"""Up to this many ops, eight replicas run. Above it, two do."""


def check(
    before: Module,
    after: Module,
    *,
    strict_order: bool = False,
    same_side: bool = False,
    ops: OpTable = BUILT_IN_OPS,
    seed: int = 0,
    limits: Limits = _DEFAULT_LIMITS,
) -> CheckResult:
    """Looks for an input on which `after` does not do what `before` does.

    Both modules must have passed the verifier. `strict_order` also holds effects on different
    sides to their order. `same_side` forbids moving even a pure op between host and device.
    """
    checker = _Checker(Program(before, ops), Program(after, ops), limits)
    for function in checker.entries():
        question = checker.pose(function, strict_order, same_side, seed)
        if question is not None:
            checker.explore(question)
    return checker.result()


class _Checker:
    def __init__(self, first: Program, second: Program, limits: Limits) -> None:
        self.first = first
        self.second = second
        self.limits = limits
        self.findings: dict[object, Finding] = {}
        self.undecided: dict[str, None] = {}
        self.gaps: dict[str, None] = {}
        self.paths = 0
        self.steps = 0
        for name in second.functions.keys() - first.functions.keys():
            origin = re.sub(r"_\d+$", "", name)
            if origin in first.functions:
                second.origins[name] = origin
        cases = (op for ops in first.contents.values() for op in ops if "ase" in op.name)
        self.case_indices = (*range(max(map(_branch_count, cases), default=2) + 1), -1)
        old, new = ([t for each in p.transfers.values() for t in each] for p in (first, second))
        inherited = {fault.message for fault in handle_faults(old)}
        for fault in handle_faults(new):
            if fault.message not in inherited:
                self.report(fault)

    def entries(self) -> Iterator[str]:
        """Functions that nothing calls, and then any that have not run in both programs."""
        first, second = self.first, self.second
        called = {name for names in first.references.values() for name in names}
        defined = [name for name, function in first.functions.items() if function.blocks]
        yield from (name for name in defined if name not in called)
        budget = self.steps + self.limits.steps
        for name in defined:
            old, new = first.functions[name], second.functions.get(name)
            if name not in called or self.steps > budget:
                continue
            if new is None or not new.blocks:
                if not is_private(old):
                    yield name
            elif old.body not in first.entered or not (
                new.body in second.entered or is_private(old)
            ):
                yield name
        outside = (op for block in first.module.op.blocks for op in block.operations)
        for op in outside:
            if op.name != "func.func" and (op.regions or op.results):
                self.undecided[f"{first.where(op)}: {op.name} is outside any function"] = None

    def pose(self, name: str, strict_order: bool, same_side: bool, seed: int) -> Question | None:
        """Reports what is wrong with a function on its face. `None` if it cannot be run."""
        first, second = self.first, self.second
        old, new = first.functions[name], second.functions.get(name)
        if new is None or not new.blocks:
            if not is_private(old):
                self.report(Difference(Kind.SIGNATURE, f"@{name} is gone"), name)
            return None
        if not _same_arguments(old, new):
            self.report(Difference(Kind.SIGNATURE, f"@{name} takes other arguments"), name)
            return None
        was, now = (
            Wiring(t for each in program.reachable(name) for t in program.transfers[each])
            for program in (first, second)
        )
        inherited = {(channel, fault.kind) for channel, fault in was.faults()}
        for channel, fault in now.faults():
            if (channel, fault.kind) not in inherited:
                self.report(fault, name)
        replicas = 8 if first.size <= _SMALL_PROGRAM else 2
        follows_checks = CHECK in first.op_names
        setting = Setting(
            self.limits, replicas, self.case_indices, was.one_ended, follows_checks, self.gaps
        )
        return Question(first, second, name, setting, strict_order, same_side, seed)

    def explore(self, question: Question) -> None:
        where = self.first.where(self.first.functions[question.function])
        explorer = Explorer(self.limits.paths)
        script: Sequence[int] | None = ()
        budget, paths = self.steps + self.limits.steps, self.paths
        fault, lacks_witness = "", False
        while script is not None:
            try:
                comparison = self._compare(question, script, explorer)
            except CannotDecide as reason:
                limits = question.setting.limits
                if isinstance(reason, OutOfSteps) and limits.counted_trips > limits.open_trips:
                    question = _limited(question, counted_trips=limits.open_trips)
                    continue
                self.undecided[str(reason)] = None
                return
            fault = comparison.source_fault or fault
            lacks_witness |= comparison.lacks_witness
            self.paths += not comparison.source_fault
            self.undecided.update(dict.fromkeys(comparison.undecided))
            for difference in comparison.differences:
                self.report(difference, question.function)
            if comparison.differences:
                return
            explorer.record(script, comparison.path.decisions)
            if self.steps > budget or (comparison.is_spent and comparison.undecided):
                break
            script = explorer.next_script()
        if not explorer.exhausted:
            self.gaps[f"{where}: some combinations of branches in @{question.function}"] = None
        if fault:
            notes = self.gaps if self.paths > paths else self.undecided
            notes[f"{where}: paths on which the first program itself fails: {fault}"] = None
        if lacks_witness and question.setting.limits.open_trips > 1:
            # An input is easier to find for a path with fewer conditions.
            self.explore(_limited(question, open_trips=1))

    def _compare(self, question: Question, script: Sequence[int], explorer: Explorer) -> Comparison:
        """One path. A difference counts only if no way of pairing look-alike events avoids it."""
        policies, seen = deque([Policy()]), {Policy()}
        failed: list[Comparison] = []
        budget = self.steps + self.limits.steps // 4
        while (
            policies and len(failed) < _MOST_PAIRINGS and (len(failed) < 2 or self.steps < budget)
        ):
            comparison = Comparison(question, script, explorer.taken, policies.popleft())
            comparison.run()
            self.steps += comparison.steps
            if not comparison.differences:
                return comparison
            failed.append(comparison)
            policies += [each for each in comparison.alternatives if each not in seen]
            seen.update(comparison.alternatives)
        closest = min(failed, key=_distance)
        closest.confirm()
        return closest

    def report(self, difference: Difference, function: str = "") -> None:
        kind, message, old, new, input = difference
        before, after = (
            program.module.locate(op or program.functions.get(function) or program.module.op)
            for program, op in ((self.first, old), (self.second, new))
        )
        key = (kind, old, new) if old or new else message
        self.findings.setdefault(key, Finding(kind, message, before, after, input))

    def result(self) -> CheckResult:
        gaps = list(self.gaps)
        if not self.findings:
            gaps += [*_never_run(self.first), *_never_run(self.second)]
            has_code = any(function.blocks for function in self.second.functions.values())
            if has_code and not self.paths and not self.undecided:
                self.undecided["the first program has no function to run"] = None
        findings = tuple(self.findings.values())
        return CheckResult(findings, tuple(self.undecided), tuple(dict.fromkeys(gaps)), self.paths)


def _distance(comparison: Comparison) -> tuple[int, int]:
    """Of two pairings, the one that keeps the values is likelier to name the cause."""
    kinds = [difference.kind for difference in comparison.differences]
    return kinds.count(Kind.VALUE), len(kinds)


def _limited(question: Question, **limits: int) -> Question:
    setting = question.setting
    return question._replace(setting=setting._replace(limits=setting.limits._replace(**limits)))


def _branch_count(op: Operation) -> int:
    return len(op.regions or as_array(op.attributes.get("branches")) or ())


def _same_arguments(old: Operation, new: Operation) -> bool:
    """A function may gain a token, and SPMD expansion gives its arguments their shards' types."""
    was, now = (
        list(map(dtensor.whole_type, each.body.arguments, dtensor.argument_attributes(each)))
        for each in (old, new)
    )
    fits = all(compatible(a, b, per_core=False) for a, b in zip(was, now, strict=False))
    return fits and len(now) >= len(was) and all(map(is_token, now[len(was) :]))


def _never_run(program: Program) -> Iterator[str]:
    """The outermost blocks that no path entered, but for those that only return."""
    for name, function in program.functions.items():
        if function.blocks and function.body not in program.entered:
            yield f"{program.where(function)}: @{name}"
            continue
        stack = [function]
        while stack:
            op = stack.pop()
            for position, block in enumerate(op.blocks):
                if block in program.entered:
                    stack += [nested for nested in block.operations if nested.regions]
                elif (
                    any(nested.operands or nested.results for nested in block.operations)
                    or block.operations[1:]
                ):
                    yield f"{program.where(op)}: region {position} of {op.name}"
