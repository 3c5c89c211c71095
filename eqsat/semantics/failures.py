"""A bad index, a bad bound or a zero divisor stops the host, and does not stop the device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from eqsat.ir import types
from eqsat.ir.core import Operation
from eqsat.semantics.equality import Equality
from eqsat.semantics.program import Step
from eqsat.semantics.results import CannotDecide, Difference, Kind
from eqsat.semantics.scopes import Scope
from eqsat.semantics.terms import AFTER, BEFORE, FAILS, TRUTH, Term, Terms, head
from eqsat.semantics.trace import HOST, Trace

_INDEXING = ("tf.Gather", "tf.GatherV2", "tf.Slice", "tf.StridedSlice")
_ON_INTEGERS = "Div FloorDiv FloorMod Mod RealDiv Reciprocal TruncateDiv TruncateMod Pow"
_KNOWN = frozenset({*_INDEXING, *(f"tf.{name}" for name in _ON_INTEGERS.split())})
_MOST_SEARCHES = 8


class _Risk(NamedTuple):
    test: Term
    """Whether it fails. If that is not known, its result."""
    scope: Scope
    op: Operation
    on_host: bool
    """Otherwise marking may take it there, so it need not fail but is allowed to."""

    @property
    def is_known(self) -> bool:
        return self.test.head.name == FAILS


def changed_failures(
    first: Trace, second: Trace, equality: Equality, doubt: Callable[..., None]
) -> Iterator[Difference]:
    """Inputs on which one program fails and the other does not."""
    terms = equality.terms
    terms.builder = BEFORE
    old = list(_risks(first, equality))
    terms.builder = AFTER
    new = list(_risks(second, equality))
    for ours, theirs, builder, other in ((new, old, AFTER, first), (old, new, BEFORE, second)):
        known = {(risk.test, risk.scope.trips, *risk.scope.conditions) for risk in theirs}
        lone = {
            _when(terms, risk): risk
            for risk in ours
            if risk.on_host
            and (risk.is_known or any(risk.test in side for side in other.computed.values()))
            and not any((risk.test, s.trips, *s.conditions) in known for s in risk.scope.outwards())
        }
        tested = (_when(terms, risk) for risk in theirs if risk.is_known)
        others = list(dict.fromkeys(tested)) if lone else []
        for test, risk in lone.items():
            op, is_new = risk.op, builder == AFTER
            if not risk.is_known:
                scopes = [each.scope for each in theirs if each.test is risk.test]
                if not any(_implies(risk.scope, each, equality) for each in scopes):
                    message = "may fail on the host, where the two programs do not run it alike"
                    doubt(op if is_new else None, f"{op.name} {message}", lasts=True)
                continue
            alike = [_when(terms, each) for each in theirs if each.op.name == op.name]
            if any(equality.equal(each, test) for each in alike[:_MOST_SEARCHES]):
                continue
            either = functools.partial(terms.logic, "LogicalOr")
            any_other = functools.reduce(either, others or [terms.constant("false", TRUTH)])
            try:
                example = equality.counterexample(any_other, either(any_other, test))
            except CannotDecide:
                message = f"{op.name} can fail on the host in only one of the programs"
                doubt(op if is_new else None, f"{message}, and no input was found for that")
                break
            if example is not None:
                was, now = ("went on", "fails") if is_new else ("failed", "goes on")
                message = (
                    f"the program {was} and now {now}: the host refuses an operand of {op.name}"
                )
                found = Difference(Kind.FAILURE, message, input=example.input)
                yield found._replace(after=op) if is_new else found._replace(before=op)
                break


def _implies(scope: Scope, other: Scope, equality: Equality) -> bool:
    return all(any(equality.equal(a, b) for a in scope.conditions) for b in other.conditions)


def _when(terms: Terms, risk: _Risk) -> Term:
    return functools.reduce(
        functools.partial(terms.logic, "LogicalAnd"), risk.scope.conditions, risk.test
    )


def _risks(trace: Trace, equality: Equality) -> Iterator[_Risk]:
    for step, result, at in trace.risks:
        if at.side == HOST or step.may_move or at.may_move:
            test = _test(equality.terms, step, result)
            if test is result or (test is not None and equality.scalar(test) != 0):
                yield _Risk(test, at.scope, step.op, at.side == HOST)


def _test(terms: Terms, step: Step, term: Term) -> Term | None:
    """Whether the op fails. It names no more of the operands than has a say in that."""
    result, operands = types.as_tensor(term.head.type), term.arguments
    if result is None or not operands:
        return None
    if step.name not in _KNOWN:
        sizes = (each for each in operands[1:] if "xi" in each.head.type or "<i" in each.head.type)
        return term if step.fails != "never" or not all(each.closed for each in sizes) else None
    if step.name in _INDEXING:
        whole = types.as_tensor(step.op.operands[0].type)
        if whole is not None and whole.static_shape is not None:
            operands = terms.constant(0, str(whole._replace(element="i8"))), *operands[1:]
    elif not result.element.lstrip("su").startswith("i"):
        return None
    elif result.element_count or operands[-1].closed:
        operands = operands[-1:]
    name = step.name if step.name in (*_INDEXING, "tf.Pow") else "tf.Div"
    kept = term.head.attributes if step.name == "tf.StridedSlice" else ()
    return terms.apply(head(FAILS, TRUTH, (("op", name), *kept)), operands)
