"""The check of two modules: which functions to run, on which paths, and what to report."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from eqsat.ir.attributes import as_array
from eqsat.ir.core import Module, Operation
from eqsat.ops.table import BUILT_IN_OPS, OpTable
from eqsat.semantics import dtensor
from eqsat.semantics.channels import Wiring, compatible, handle_faults
from eqsat.semantics.comparison import Comparison
from eqsat.semantics.interpreter import OutOfSteps, Question
from eqsat.semantics.matching import Policy
from eqsat.semantics.paths import Explorer, Route
from eqsat.semantics.program import Program, is_private, is_token
from eqsat.semantics.results import CannotDecide, CheckResult, Difference, Finding, Kind, Limits
from eqsat.semantics.settings import changed_settings

_DEFAULT_LIMITS = Limits()
_MOST_PAIRINGS = 128
_SMALL_INTEGER = re.compile(r"dense<([0-9]{1,9})> : tensor<i(32|64)>")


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
    """Proves that `after` does what `before` does, or looks for an input on which it does not.

    Both modules must have passed the verifier. `strict_order` also holds effects on different
    sides to their order. `same_side` forbids moving even a pure op between host and device.
    """
    checker = _Checker(Program(before, ops), Program(after, ops), limits)
    for function in checker.entries():
        question = checker.pose(function, strict_order, same_side, seed)
        if question is not None:
            checker.decide(question)
    for fault in () if checker.findings else changed_settings(checker.first, checker.second):
        checker.report(fault)
    return checker.result()


class _Checker:
    def __init__(self, first: Program, second: Program, limits: Limits) -> None:
        self.first = first
        self.second = second
        self.limits = limits
        self.findings: dict[object, Finding] = {}
        self.undecided: dict[str, None] = {}
        self.gaps: dict[str, None] = {}
        self.recursive: set[str] = set()
        self.proven = True
        self.paths = 0
        self.steps = 0
        for name in second.functions.keys() - first.functions.keys():
            origin = re.sub(r"_\d+$", "", name)
            if origin in first.functions:
                second.origins[name] = origin
        cases = (op for op in first.ops() if "ase" in op.name)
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
            if name not in called:
                continue
            if new is None or not new.blocks:
                is_due = not is_private(old)
            else:
                has_run = old.body in first.entered and (
                    new.body in second.entered or is_private(old)
                )
                is_due = name in self.recursive or not has_run
            if is_due and self.steps > budget:
                self.undecided[f"{first.where(old)}: no steps were left for @{name}"] = None
            elif is_due:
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
        options = self.limits, strict_order, same_side, seed
        return Question(first, second, name, *options, self.case_indices, was.one_ended)

    def decide(self, question: Question) -> None:
        """Compares the terms of all paths at once. Where they differ, hunts for an input."""
        overruns: list[int] = []
        try:
            found = self._compare(question, Route(None, Counter()))
        except CannotDecide as reason:
            doubts = [str(reason)]
        else:
            self.recursive |= found.path.recursive
            self.undecided.update(dict.fromkeys(found.lasting))
            overruns = found.overruns
            doubts = [*map(self._unshown, found.differences), *found.undecided]
            if found.source_fault:
                doubts.append(
                    f"the first program's own transfers may not pair up: {found.source_fault}"
                )
            if not (doubts or found.path.gaps or found.is_partial or overruns):
                self.paths += 1
                self.proven &= not found.equality.sampled
                return
        known, limits = len(self.findings), question.limits
        longer = self._longer_loops(limits) if doubts else []
        longer += sorted({trips for trips in overruns if trips <= limits.counted_trips})[-1:]
        probe = _limited(question, steps=limits.steps // 10)
        # With one trip of each, nested loops are as quick to run as their text is long.
        if longer and self.hunt(_limited(probe, open_trips=1), stays_in_loops=True):
            return
        if self.hunt(question):
            return
        self.proven = False
        probes = [_limited(probe, open_trips=trips) for trips in longer]
        if doubts and any("trips of this loop" in gap for gap in self.gaps):
            probes.append(_limited(probe, counted_trips=16 * limits.counted_trips))
        for each in probes:
            if len(self.findings) == known:
                self.hunt(each, stays_in_loops=True)
        if len(self.findings) == known:
            self.undecided.update(dict.fromkeys(doubts))

    def _unshown(self, difference: Difference) -> str:
        program = self.second if difference.after else self.first
        where = program.where(difference.after or difference.before or program.module.op)
        return f"{where}: no input that was tried shows it, but {difference.message}"

    def _longer_loops(self, limits: Limits) -> list[int]:
        """Trip counts that go past the programs' own small integers."""
        if not any("while" in name.lower() for name in self.first.op_names | self.second.op_names):
            return []
        ops = (*self.first.ops(), *self.second.ops())
        texts = (_SMALL_INTEGER.fullmatch(op.attributes.get("value", "")) for op in ops)
        numbers = {int(text[1]) + 2 for text in texts if text} | {2 * limits.open_trips + 2}
        longest = max((each for each in numbers if each <= limits.counted_trips), default=0)
        return sorted({min(longest, 16), longest} - {*range(limits.open_trips + 1)})

    def hunt(self, question: Question, stays_in_loops: bool = False) -> bool:
        """Runs one path after another. Says whether that settled the question.

        A hunt that `stays_in_loops` as long as it may is only a probe for a finding.
        """
        where = self.first.where(self.first.functions[question.function])
        gaps: dict[str, None] = {}
        explorer = Explorer(1 if stays_in_loops else self.limits.paths)
        script: Sequence[int] | None = ()
        budget, paths = self.steps + question.limits.steps, self.paths
        fault, is_general = "", True
        while script is not None:
            try:
                found = self._compare(question, Route(script, explorer.taken, stays_in_loops))
            except CannotDecide as reason:
                limits = question.limits
                if stays_in_loops:
                    return False
                if isinstance(reason, OutOfSteps) and limits.counted_trips > limits.open_trips:
                    question = _limited(question, counted_trips=limits.open_trips)
                    continue
                self.undecided[str(reason)] = None
                return False
            found.confirm()
            gaps |= found.path.gaps
            fault = found.source_fault or fault
            is_general &= found.path.is_general
            self.proven &= not found.equality.sampled
            self.paths += not found.source_fault
            self.undecided.update(dict.fromkeys(() if stays_in_loops else found.undecided))
            for difference in found.differences:
                self.report(difference, question.function)
            if found.differences:
                self.gaps.update(gaps)
                return True
            explorer.record(script, found.path.decisions)
            if self.steps > budget or (found.equality.is_spent and found.undecided):
                break
            script = explorer.next_script()
        if not explorer.exhausted:
            gaps[f"{where}: some combinations of branches in @{question.function}"] = None
        if stays_in_loops:
            return False
        self.gaps.update(gaps)
        if fault:
            notes = self.gaps if self.paths > paths else self.undecided
            notes[f"{where}: paths on which the first program itself fails: {fault}"] = None
            self.proven = False
        return is_general and not gaps

    def _compare(self, question: Question, route: Route) -> Comparison:
        """A difference counts only if no way of pairing look-alike events avoids it."""
        policies, seen = deque([Policy()]), {Policy()}
        failed: list[Comparison] = []
        budget = self.steps + self.limits.steps // 4
        while policies and len(failed) < _MOST_PAIRINGS:
            comparison = Comparison(question, route, policies.popleft())
            self.steps += comparison.steps
            if not comparison.differences:
                return comparison
            failed.append(comparison)
            policies += [each for each in comparison.alternatives if each not in seen]
            seen.update(comparison.alternatives)
            if comparison.equality.is_spent or (len(failed) >= 2 and self.steps > budget):
                break
        closest = min(failed, key=_distance)
        if route.script is not None and (policies or any(each.is_truncated for each in failed)):
            closest.doubt_pairing()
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
            gaps += [*_never_run(self.first), *(() if self.proven else _never_run(self.second))]
            has_code = any(function.blocks for function in self.second.functions.values())
            if has_code and not self.paths and not self.undecided:
                self.undecided["the first program has no function to run"] = None
        findings = tuple(self.findings.values())
        proven = self.proven and not findings and not self.undecided
        unexplored = tuple(dict.fromkeys(gaps))
        return CheckResult(findings, tuple(self.undecided), unexplored, self.paths, proven)


def _distance(comparison: Comparison) -> tuple[int, int]:
    """Of two pairings, the one that keeps the values is likelier to name the cause."""
    kinds = [difference.kind for difference in comparison.differences]
    return kinds.count(Kind.VALUE), len(kinds)


def _limited(question: Question, **limits: int) -> Question:
    return question._replace(limits=question.limits._replace(**limits))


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
