"""`eqsat rules test`: make each of a user's rules fire, and check what it does."""

from __future__ import annotations

import math
import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, count, islice
from random import Random
from typing import Literal, NamedTuple

from eqsat.egraph.forms import Rule, calls, head, rules_in
from eqsat.egraph.rulefiles import RuleFile, built_in_files, library_names
from eqsat.egraph.saturation import Limits, Statistics
from eqsat.egraph.sexpressions import Term
from eqsat.egraph.value_rules import FAST_MATH
from eqsat.egraph.values import reach_of, require_known
from eqsat.egraph.views import ALGEBRA, View
from eqsat.fuzz.shards import draw, programs_for
from eqsat.fuzz.shrink import shrink
from eqsat.fuzz.target import Target
from eqsat.ir.core import Module
from eqsat.ir.diagnostics import Location
from eqsat.report.markup import counted
from eqsat.targets.tpu.passes.blame import most_of
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.registry import SATURATE
from eqsat.workbench.campaigns import Tested, fuzz_files, fuzzed_targets
from eqsat.workbench.instances import FLOATS, INTEGERS, Instance, Style, instance
from eqsat.workbench.loading import compiled, passes_named, rerun
from eqsat.workbench.patterns import Derivations
from eqsat.workbench.signatures import open_indices
from eqsat.workbench.trials import Counterexample, Trial, try_statements, try_values

EXAMPLES = 60
LIMITS = Limits(nodes=2_000, iterations=12, seconds=5.0, megabytes=256)
"""The programs are small, and a wrong rule shows in its first steps."""

_DRAWS = 10
"""Attempts to fill in a pattern, for one program."""
_PATIENCE = 60
"""Attempts in a row that may give no new program on which the rule fires."""
_GENERAL_EVERY = 4
"""One program in so many may come from the fuzzer's own strategies."""
_TURNS_ALONE = 2
"""A rule that needs no other has shown by then what it does."""
_SEARCHED = 2
"""On so many programs of a value rule, the checker's solver looks for an input too."""
_SURVEYED = 10
"""Programs of each other kind that are tried once a rule is refuted."""
_STYLES = (Style(FLOATS, False), Style(INTEGERS, False), Style(FLOATS + INTEGERS, True))

_FLOATS, _INTEGERS, _DYNAMIC = "floats", "integers", "`?` shapes"
_REALS = "finite floats with rounding allowed"
_KINDS = {_FLOATS: _STYLES[0], _INTEGERS: _STYLES[1], _REALS: _STYLES[0], _DYNAMIC: _STYLES[2]}
"""Of programs, the plainest first, and how to draw each."""

Status = Literal["passed", "refuted", "never fired", "undecided"]


class RuleResult(NamedTuple):
    name: str
    location: Location
    fired: int
    """On how many programs."""
    undecided: int
    counterexample: Counterexample | None
    unknown_ops: tuple[str, ...] = ()
    """The ops without a kernel on which a difference rests."""
    reason: str = ""
    """Where a refuted rule fails, or why any other had fewer programs than were asked for."""
    rounds: bool = False
    """It has the guard `(fast-math)`, so differences by rounding were allowed."""

    @property
    def status(self) -> Status:
        if self.counterexample is not None:
            return "refuted"
        if not self.fired:
            return "never fired"
        return "undecided" if self.unknown_ops or self.undecided == self.fired else "passed"

    def __str__(self) -> str:
        reason = f"; {self.reason}" * bool(self.reason)
        programs = counted(self.fired, "program") + ", with rounding allowed" * self.rounds
        undecided = f" ({self.undecided:,} undecided)" * bool(self.undecided)
        doubt = f"the check could judge none of {programs}"
        if self.unknown_ops:
            doubt = f"there is no kernel for {', '.join(self.unknown_ops)}; --kernels can give one"
        detail = {
            "passed": f"no counterexample in {programs}{undecided}{reason}",
            "undecided": f"undecided: {doubt}",
            "never fired": f"never fired{reason}; `eqsat explain --why-not` tries your program",
            "refuted": f"refuted {self.reason}".rstrip(),
        }[self.status]
        return f"{self.location}: '{self.name}': {detail}"


def check_rules(
    settings: Settings,
    passes: Sequence[str] = (),
    examples: int = EXAMPLES,
    seconds: float | None = None,
    seed: int = 0,
    only: Collection[str] | None = None,
    static: bool = False,
) -> list[RuleResult]:
    """Try each rule of the user's, or `only` these, on `examples` programs on which it fires.

    `static` leaves out programs with a `?` among their sizes.
    Rules in the statement view run beside `passes`, or else beside those whose tables they read.
    """
    settings = rerun(settings, settings.statistics, on_trial=True)
    loaded = compiled(settings.rules)
    if "value" in loaded:
        require_known(reach_of((*loaded["value"],), settings.rules.disabled).names, settings.ops)
    allowed = math.inf if seconds is None else seconds
    results: dict[Location, RuleResult] = {}
    for target, files in fuzzed_targets(settings, passes).items():
        for each in fuzz_files(target, files, examples, allowed, seed):
            results[each.location] = _result(each, examples)
        if target.partition or target.syntax:
            del loaded["placement" if target.partition else "statement"]
    for view, files in loaded.items():
        beside = [SATURATE] if view == "value" else list(passes) or passes_named(settings.rules)
        tester = _Tester(view, files, beside, settings, seed, static)
        for result in tester.run(only, examples, time.monotonic() + allowed / len(loaded)):
            if result.location not in results or result.counterexample is not None:
                results[result.location] = result
    return [each for each in results.values() if only is None or each.name in only]


def _result(tested: Tested, examples: int) -> RuleResult:
    name, location, fired, undecided, failure = tested
    if failure is None:
        reason = f"it was tried on up to {examples:,} of the fuzzer's, and none can be built for it"
        return RuleResult(name, location, fired, undecided, None, (), reason * (fired < examples))
    found = Counterexample(
        (name,), failure.program, failure.outcome.output, failure.outcome.message
    )
    return RuleResult(name, location, fired, undecided, found)


class _Tester:
    def __init__(
        self,
        view: View,
        files: list[RuleFile],
        passes: list[str],
        settings: Settings,
        seed: int,
        static: bool,
    ) -> None:
        self._view, self._passes, self._settings, self._seed = view, passes, settings, seed
        self._is_static = static
        self._rules: dict[str, list[Rule]] = {}
        for rule in rules_in([file for file in files if file.is_users]):
            if rule.name not in settings.rules.disabled:
                self._rules.setdefault(rule.name, []).append(rule)
        options = settings.rules
        library = built_in_files(library_names(options), options) if options.library else []
        self._library = {rule.name for file in library for rule in file.rules} - self._rules.keys()
        read = [file for file in files if file.is_users or file.path.endswith(f"{ALGEBRA}.egg")]
        read += library
        self._derivations = Derivations(read, view)
        self._refuted: dict[str, Counterexample] = {}
        self._random = Random(seed)
        self._general = self._general_programs()
        self._beside: list[str] = []
        """The rules that run while one is tested, that one included."""
        self._rounds = self._is_alone = False

    def run(
        self, only: Collection[str] | None, examples: int, deadline: float
    ) -> Iterator[RuleResult]:
        names = [name for name in self._rules if only is None or name in only]
        results = []
        for done, name in enumerate(names):
            now = time.monotonic()
            results.append(self._test(name, examples, now + (deadline - now) / (len(names) - done)))
        for result in results:
            found = self._refuted.get(result.name)
            is_late = found is not None and result.counterexample is None
            result = result._replace(counterexample=found, reason="") if is_late else result
            for place in dict.fromkeys([rule.location for rule in self._rules[result.name]]):
                yield result._replace(location=place)

    def _test(self, name: str, examples: int, deadline: float) -> RuleResult:
        self._begin(name)
        rules = self._rules[name]
        result = RuleResult(name, rules[0].location, 0, 0, None, rounds=self._rounds)
        programs, misses = self._programs(rules), Counter[str]()
        while result.fired < examples and name not in self._refuted:
            if misses.total() == _PATIENCE:
                reason = f"in the last {_PATIENCE} attempts, {misses.most_common(1)[0][0]}"
                return result._replace(reason=reason)
            if (result.fired or misses) and time.monotonic() > deadline:
                return result._replace(reason="the time ran out")
            program = next(programs)
            if isinstance(program, str):
                misses[program] += 1
                continue
            searches = result.fired < _SEARCHED and self._kind(program) != _DYNAMIC
            trial = self._judge(name, program, self._rounds, searches)
            if trial is None:
                misses["it did not fire on what was built for it"] += 1
                continue
            misses.clear()
            result = result._replace(
                fired=result.fired + 1,
                undecided=result.undecided + (not trial.is_decided),
                unknown_ops=(*dict.fromkeys([*result.unknown_ops, *trial.unknown_ops]),),
            )
            if trial.fault is not None:
                reason, program, fault = self._survey(name, programs, program, trial.fault)
                found = self._counterexample(program, fault)
                self._refuted.update(dict.fromkeys(found.guilty or [name], found))
                if name in self._refuted:
                    return result._replace(counterexample=found, reason=reason)
        return result

    def _begin(self, name: str) -> None:
        """A value rule runs alone, but for those that fill or spell out tables that it needs."""
        tables = self._derivations.tables

        def names_table(terms: Iterable[Term]) -> bool:
            return any(head(call) in tables for call in calls(((), *terms)))

        def helps(rule: Rule) -> bool:
            inner = [part for each in rule.conditions if isinstance(each, tuple) for part in each]
            return names_table([*rule.actions, *inner])

        needs = any(names_table([*each.conditions, *each.actions]) for each in self._rules[name])
        self._beside = [
            other
            for other, rules in self._rules.items()
            if other == name or self._view != "value" or (needs and any(map(helps, rules)))
        ]
        self._is_alone = not needs
        self._rounds = any(FAST_MATH in rule.conditions for rule in self._rules[name])
        self._random.seed(f"{self._seed} {name}")

    def _programs(self, rules: Sequence[Rule]) -> Iterator[Instance | str]:
        """New programs. In place of one that could not be had comes the reason."""
        seen, has_built = set(), False
        for turn in count():
            is_general = turn % _GENERAL_EVERY == _GENERAL_EVERY - 1
            if is_general and not (self._view == "value" and has_built):
                program: Instance | None = Instance(next(self._general))
            else:
                style = _STYLES[turn % len(_STYLES)]
                program = self._built(self._random.choice(rules), style, turn)
                has_built |= program is not None
            if program is None or (self._is_static and self._kind(program) == _DYNAMIC):
                yield "no program could be built that meets its conditions"
            elif program.module.source.text in seen:
                yield "only programs came up that had been tried"
            else:
                seen.add(program.module.source.text)
                yield program

    def _built(self, rule: Rule, style: Style, turn: int = 0) -> Instance | None:
        in_cluster = self._view == "statement" and (self._passes != [SATURATE] or turn % 2 == 1)
        style = Style(style.elements, style.is_dynamic and not self._is_static, in_cluster)
        for _ in range(_DRAWS):
            pattern = self._derivations.pattern(rule, self._random)
            seed = self._random.getrandbits(64)
            if pattern and (program := instance(pattern, seed, self._settings.ops, style)):
                return program
        return None

    def _general_programs(self) -> Iterator[Module]:
        strategy = programs_for(Target(tuple(self._passes)))
        while True:
            yield from draw(strategy, self._random.getrandbits(64), 9)

    def _try(
        self, program: Instance, without: Sequence[str], rounds: bool, searches: bool
    ) -> tuple[Trial, Statistics]:
        """The rules already refuted are left out."""
        others = self._library | self._rules.keys() - self._beside
        disabled = self._settings.rules.disabled.union(others, self._refuted, without)
        statistics = Statistics()
        settings = rerun(self._settings, statistics, disabled=disabled, fast_math=self._rounds)
        if self._view == "value":
            if self._is_alone and settings.limits:
                turns = min(settings.limits.iterations, _TURNS_ALONE)
                settings.limits = settings.limits._replace(iterations=turns)
            return try_values(program, settings, rounds, searches), statistics
        return try_statements(program.module, self._passes, settings), statistics

    def _judge(self, name: str, program: Instance, rounds: bool, searches: bool) -> Trial | None:
        """None if the rule did nothing, or the passes refuse the program by themselves."""
        trial, statistics = self._try(program, (), rounds, searches)
        if trial.fault is not None:
            return None if self._try(program, self._beside, rounds, searches)[0].fault else trial
        is_idle = trial.is_idle and all(map(_states_equality, self._rules[name]))
        return trial if statistics.matches[name] and not is_idle else None

    def _survey(
        self, name: str, programs: Iterator[Instance | str], first: Instance, fault: Counterexample
    ) -> tuple[str, Instance, Counterexample]:
        """On which kinds of program a value rule fails, and the failure of the plainest kind."""
        if self._view != "value" or not fault.after:
            return "", first, fault
        faults, passes = {self._kind(first): (first, fault)}, Counter[str]()
        alike = [first.redrawn(style) for style in _STYLES[:2]]
        for program in chain(alike, islice(programs, _PATIENCE)):
            if not isinstance(program, Instance):
                continue
            kind = self._kind(program)
            kind = _REALS if kind == _FLOATS and kind in faults else kind
            if kind not in faults and passes[kind] < _SURVEYED:
                trial = self._judge(name, program, self._rounds or _FLOATS in faults, False)
                if trial is not None and trial.fault is not None:
                    faults[kind] = program, trial.fault
                passes[kind] += trial is not None and trial.is_decided
        failed = [kind for kind in _KINDS if kind in faults]
        held = [kind for kind in _KINDS if passes[kind] == _SURVEYED and kind not in faults]
        return _scope(failed, held), *faults[failed[0]]

    def _kind(self, program: Instance) -> str:
        text = program.module.source.text
        if re.search(r"[<x][?*]x", text):
            return _DYNAMIC
        if re.search(r"[<x]b?f\d+>", text):
            return _REALS if self._rounds else _FLOATS
        return _INTEGERS

    def _counterexample(self, program: Instance, fault: Counterexample) -> Counterexample:
        def fault_of(
            candidate: Instance, without: Sequence[str], searches: bool = True
        ) -> Counterexample | None:
            found = self._try(candidate, without, self._rounds, searches)[0].fault
            return found if found is not None and bool(found.after) == bool(fault.after) else None

        def still_fails(candidate: Instance) -> bool:
            is_fair = open_indices(candidate.module) <= open_indices(program.module)
            return (
                is_fair
                and bool(fault_of(candidate, innocent, False))
                and not fault_of(candidate, names, False)
            )

        names = [name for name in self._beside if name not in self._refuted]
        innocent = (
            most_of(names, lambda without: bool(fault_of(program, without))) if names[1:] else []
        )
        needed = [rule for name in names if name not in innocent for rule in self._rules[name]]
        guilty = [*filter(_states_equality, needed)] or needed
        # Deleting ops leaves their types as they are, so first look among fresh programs.
        kind = self._kind(program)
        drawn = (self._built(rule, _KINDS[kind]) for rule in guilty[:1] for _ in range(2 * _DRAWS))
        smaller = [x for x in drawn if x and _size(x) < _size(program) and self._kind(x) == kind]
        smallest = next(filter(still_fails, sorted(smaller, key=_size)), program)
        if self._view != "value" or smallest.inputs is None:
            smallest = Instance(
                shrink(smallest.module, lambda each: [still_fails(Instance(x)) for x in each])
            )
        shrunk = fault_of(smallest, innocent) or fault
        return shrunk._replace(guilty=tuple(dict.fromkeys([rule.name for rule in guilty])))


def _scope(failed: list[str], held: list[str]) -> str:
    """Once a rule has failed on floats, it was allowed to round on `?` shapes."""
    if _FLOATS in failed:
        failed = [kind for kind in failed if kind != _REALS]
        held = [kind for kind in held if kind != _DYNAMIC]
    text = "on " + " and on ".join(filter(None, [", on ".join(failed[:-1]), failed[-1]]))
    if not held:
        return text
    known = " of known sizes" * (_DYNAMIC in failed)
    each = " each" * (len(held) > 1)
    return (
        f"{text}; no counterexample in {_SURVEYED} programs{known}{each} on {' and on '.join(held)}"
    )


def _states_equality(rule: Rule) -> bool:
    return "union" in map(head, rule.actions)


def _size(program: Instance) -> int:
    return len(program.module.source.text)
