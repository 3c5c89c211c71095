"""A verdict on each value rule: proved, refuted or undecided."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from eqsat.egraph.admission import Extent
from eqsat.egraph.forms import Rule, calls, is_variable, replaced
from eqsat.egraph.sexpressions import quoted
from eqsat.egraph.value_rules import Op, ValueRule, read_value_rule
from eqsat.ir.diagnostics import EqsatError
from eqsat.ops.table import OpTable
from eqsat.proof.counterexample import Search
from eqsat.proof.instance import Context, Instance
from eqsat.proof.unfolding import Definitions
from eqsat.proof.values import Value
from eqsat.proof.verdicts import Proof, Refutation
from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import (
    ELEMENTS,
    FLOATS,
    NUMBERS,
    SIGNED,
    UNSIGNED,
    Case,
    Cases,
    NoMatch,
    OutOfWork,
    Scope,
    Solver,
    Unsupported,
    in_order,
)
from eqsat.semantics.symbolic.equality import Equality, Gap, Scalars
from eqsat.semantics.symbolic.scalars import Answer

RANK = 4
_HIGHEST_RANK = 6
"""Ranks above `RANK` are tried only on request, or while nothing has matched."""
_MOST_WORK = 12_000_000
"""z3's steps for one rule. Finding out for what a refuted rule holds may take as many again."""
_STEPS_OF_A_CASE = 2000
"""What Python's own work on one counts for."""
_MOST_GAPS = 6
"""Places to look for a counterexample, at each rank."""
_SAMPLE_OPS = ["tf.Neg", "tf.Square", "tf.Sub", "tf.Div"]
_KINDS = {
    "booleans": {"i1"},
    "integers": SIGNED | UNSIGNED,
    "signed integers": SIGNED,
    "unsigned integers": UNSIGNED,
    "floats": FLOATS,
}
_STATIC = "where every size is known"

Ways = Sequence[tuple[Rule, Rule]]
"""Each rule, beside one of those that it unfolds to."""


class _Scope(NamedTuple):
    """A part of all that a rule claims."""

    without: frozenset[str] = frozenset()
    """Element types."""
    reals: bool = False
    sizes: Literal["any", "ranked", "static"] = "any"
    is_plain: bool = False
    runs: bool = False
    """Only inputs on which neither side fails on sizes."""


class Prover:
    def __init__(self, definitions: Definitions, ops: OpTable) -> None:
        self._definitions, self._declared = definitions, definitions.declared
        self._context = Context(ops, definitions.own)

    def prove(self, rules: Sequence[Rule], in_full: bool = True, rank: int = 0) -> Proof:
        """`in_full` also finds out for which types a refuted rule holds. `rank` raises `RANK`."""
        name, location = rules[0][:2]
        if self._definitions.defining.issuperset(rules):
            return Proof(name, location, "proved", ": it is the definition of a shorthand")
        ways = [(rule, way) for rule in rules for way in self._definitions.unfolded(rule)]
        try:
            for each in ways:
                self._read(*each)
        except EqsatError as error:
            cause = f": with one row of its tables, {error.diagnostics[0].message}"
            return Proof(name, location, "undecided", cause)
        self._scalars, self._left = Scalars(), _MOST_WORK
        self._rank = min(max(rank, RANK), _HIGHEST_RANK)
        whole = self._attempt(ways, _Scope())
        self._left = _MOST_WORK
        found = whole.refutation
        if found is None:
            if whole.is_proved:
                return Proof(name, location, "proved", f" {whole.extent()}", covers=whole.covers())
            return Proof(name, location, "undecided", f": {whole.cause()}")
        covers = None
        if found.is_dynamic:
            # Best to show is a fault that needs no `?`, then a wrong result, then known ranks.
            static = self._attempt(ways, _Scope(sizes="static"))
            scopes = [_Scope(sizes="ranked", runs=True), _Scope(runs=True), _Scope(sizes="ranked")]
            others = (self._attempt(ways, scope).refutation for scope in scopes)
            found = static.refutation or next(filter(None, others), found)
            covers = static.covers() if static.is_proved else None
        on_floats = not FLOATS.isdisjoint(found.elements)
        if found.is_dynamic:
            where, true = "on a `?` shape", [_STATIC] * (covers is not None)
        else:
            kinds = _kinds(found.elements - {"i1"} or found.elements, is_whole=False)
            where = "over the reals" if whole.reals and on_floats else f"on {kinds}"
            true = list(self._true_parts(ways, on_floats, whole.reals)) if in_full else []
        detail = f" {where}" + "".join([f"; true {each}" for each in true])
        return Proof(name, location, "refuted", detail, found, covers=covers)

    def _true_parts(self, ways: Ways, on_floats: bool, reals: bool) -> Iterator[str]:
        """What is proved of a rule that is refuted on one kind of number."""
        integers = SIGNED | UNSIGNED
        parts = {"on floats": _Scope(integers)}
        if on_floats:
            parts = {"on integers": _Scope(ELEMENTS - integers - {"i1"})}
            parts |= {} if reals else {"over the reals": _Scope(integers, reals=True)}
        for part, scope in parts.items():
            advice = ", so it may have the guard (fast-math)" * scope.reals
            if self._attempt(ways, scope, searches=False).is_proved:
                yield part + advice
            elif self._attempt(ways, scope._replace(sizes="static"), searches=False).is_proved:
                yield f"{part} {_STATIC}{advice}"

    def _attempt(self, ways: Ways, scope: _Scope, searches: bool = True) -> _Attempt:
        attempt = _Attempt(self._context, self._scalars, scope, searches, self._left)
        readings = [self._read(*each) for each in ways]
        self._left = attempt.run(readings, self._rank)
        if searches and not attempt.is_proved and attempt.refutation is None:
            samples = []
            for rule, each in [(x, y) for x, way in ways for y in self._with_sample_ops(way)]:
                with suppress(EqsatError):  # The op takes other operands, or other attributes.
                    samples.append(self._read(rule, each))
            trial = _Attempt(
                self._context,
                self._scalars,
                scope._replace(is_plain=True),
                searches,
                _MOST_WORK // 4,
            )
            trial.run(samples if attempt.is_loose else [], self._rank)
            attempt.refutation = trial.refutation
        return attempt

    def _read(self, rule: Rule, way: Rule) -> ValueRule:
        """The engine compares the types of the two sides only if the rule itself names its ops."""
        found = read_value_rule(way, self._declared)
        if rule.names_ops(self._declared):
            return found
        written = set(calls(way.conditions))
        implied = [("=", ("type-of", left), ("type-of", right)) for left, right in found.equal]
        return found._replace(guards=[x for x in found.guards if x in written or x not in implied])

    def _with_sample_ops(self, rule: Rule) -> Iterator[Rule]:
        """A counterexample needs real ops in place of those whose names are variables."""
        matched = read_value_rule(rule, self._declared).matched
        names = {each.name for each in matched if isinstance(each, Op) and is_variable(each.name)}
        for op in map(quoted, _SAMPLE_OPS[: None if names else 1]):
            conditions, actions = (
                tuple([replaced(x, lambda v: op if v in names else v) for x in each])  # noqa: B023
                for each in rule[2:4]
            )
            yield rule._replace(conditions=conditions, actions=actions)


class _Attempt:
    """All the cases of a rule, by rising rank."""

    def __init__(
        self, context: Context, scalars: Scalars, scope: _Scope, searches: bool, work: int
    ) -> None:
        self._context, self._scalars, self._scope, self._searches = (
            context,
            scalars,
            scope,
            searches,
        )
        self._solver = Solver(work)
        self.refutation: Refutation | None = None
        self.reals = scope.reals
        self._rank: int | None = None
        """The highest at which all cases were tried, or None for any."""
        self._causes: list[str] = []
        self._elements: set[str] = set()
        """Those of the cases that are proved, and known to occur."""
        self._settled: set[str] = set()
        """The same, up to `_rank`."""
        self.is_loose = False
        """It met an op whose name or form was left open."""
        self._is_pointwise = True
        self._gaps = 0

    @property
    def is_proved(self) -> bool:
        return bool(self._elements) and not self._causes and self.refutation is None

    def extent(self) -> str:
        shapes = "any shape" if self._rank is None else f"any sizes at ranks up to {self._rank}"
        kinds = "any element type" if self._elements >= ELEMENTS else _kinds(self._elements)
        reals = ", with floats taken as reals" * (
            self.reals and not FLOATS.isdisjoint(self._elements)
        )
        return f"for {shapes}, on {kinds}{reals}"

    def covers(self) -> Extent:
        return Extent(
            self._rank, None if self._elements >= ELEMENTS else sorted(NUMBERS | self._elements)
        )

    def cause(self) -> str:
        if not self._causes:
            return f"it matches no valid program of rank up to {self._rank}"
        return self._causes[0]

    def run(self, rules: Sequence[ValueRule], rank: int) -> int:
        """Gives the work that is left."""
        self.reals |= any(rule.fast_math for rule in rules)
        try:
            self._run(rules, rank)
            if not (self._elements or self._causes):
                self._run(rules, _HIGHEST_RANK)
        except OutOfWork:
            self._elements = self._settled
            if not self._elements or (self._rank or 0) < RANK - 1:
                self._causes.append("the limit on work was reached")
        return self._solver.allowed - self._solver.steps()

    def _run(self, rules: Sequence[ValueRule], most: int) -> None:
        scopes = [
            Scope(most, x.fast_math or self._scope.reals, self._scope.is_plain) for x in rules
        ]
        trees = [(rule, Cases(self._solver, x)) for rule, x in zip(rules, scopes, strict=True)]
        for rank in range(most + 1):
            self._gaps = 0
            for rule, case in ((x, case) for x, tree in trees for case in tree.of_rank(rank)):
                self._solver.spend(_STEPS_OF_A_CASE)
                self._try(rule, case)
                if self.refutation or (self._causes and not self._searches):
                    return
                if self._gaps >= _MOST_GAPS:
                    break
            self._rank, self._settled = rank, set(self._elements)
            if rank and self._is_pointwise and self.is_proved:
                self._rank = None
                return
            if rank > 1 and self._is_pointwise and self._causes:
                return

    def _try(self, rule: ValueRule, case: Case) -> None:
        try:
            instance = Instance(
                rule, case, self._context._replace(is_static=self._scope.sizes == "static")
            )
            self._decide(instance)
        except NoMatch:
            pass
        except Unsupported as error:
            if case.is_possible():
                self._causes.append(str(error))
                self._gaps += 1
        finally:
            self._is_pointwise &= case.is_pointwise

    def _decide(self, instance: Instance) -> None:
        case = instance.case
        for value in instance.values:
            if self._scope.sizes != "any":
                is_static = self._scope.sizes == "static"
                case.assume(value.type.is_static if is_static else value.type.is_ranked)
            if not value.is_index and self._scope.without:
                case.restrict(value.type.element, ELEMENTS - self._scope.without)
        instance.build()
        claims = instance.claims()
        runs = f.every(*[each.tensor.fits for each in instance.values])
        case.assume(not self._scope.runs or runs)
        for before, after in claims:
            gap = self._gap(case, before, after)
            if gap is not None and instance.infer_types():
                gap = self._gap(case, before, after)
            if gap is not None:
                self._explore(instance, (before, after), gap)
                return
        data = [x for x in instance.values if x.op is None and not x.is_index]
        elements = set[str]().union(*[case.domain(x.type.element) for x in data or claims[0]])
        if not elements <= self._elements and case.check(runs) == "sat":
            self._elements |= elements

    def _gap(self, case: Case, before: Value, after: Value) -> Gap | None:
        if case.root(before.type.element) != case.root(after.type.element):
            if case.exactly(before.type.element) != case.exactly(after.type.element):
                return Gap("their element types", [*case.assumptions])
            case.unify(before.type.element, after.type.element)
        return Equality(case, self._scalars).gap(before.tensor, after.tensor)

    def _explore(self, instance: Instance, claim: tuple[Value, Value], gap: Gap) -> None:
        self._gaps += 1
        self._causes.append(_cause(instance, gap))
        names = [each.op.name for each in instance.values if each.op]
        self.is_loose |= bool(instance.case.unknown) or any(" " in name for name in names)
        search = Search(instance, claim, gap, self._context.ops)
        found = search.refutation() if self._searches and not instance.doubts else None
        self._gaps += _MOST_GAPS * bool(search.lacks_kernel)
        self.refutation = found


def _cause(instance: Instance, gap: Gap) -> str:
    answer = gap.answer or Answer({})
    named = ", ".join(dict.fromkeys([*answer.unknown, *instance.case.unknown]))
    if instance.doubts:
        return f"it rests on {next(iter(instance.doubts))}, which the prover cannot use"
    if answer.gave_up:
        return f"z3 reached its limit on {_kinds(set(answer.types.values()) - {'i1'})}"
    if named:
        return f"it rests on {named}, of which the prover knows too little"
    return f"no proof was found that the two sides agree in {gap.subject}"


def _kinds(elements: set[str] | frozenset[str], is_whole: bool = True) -> str:
    """Element types in words. Unless `is_whole`, one type stands for its kind."""
    left, words = set(elements), []
    for word, kind in _KINDS.items():
        if kind <= left or (kind & left and not is_whole):
            words.append(word)
            left -= kind
    words += in_order(left & NUMBERS if words else left)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
