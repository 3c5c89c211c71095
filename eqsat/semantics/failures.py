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
_DIVIDING = "Div FloorDiv FloorMod Mod RealDiv Reciprocal TruncateDiv TruncateMod"
CAN_FAIL = frozenset({*_INDEXING, *(f"tf.{name}" for name in _DIVIDING.split())})
_MOST_SEARCHES = 8


class _Risk(NamedTuple):
    test: Term
    scope: Scope
    op: Operation
    on_host: bool
    """Otherwise marking may take it there, so it need not fail but is allowed to."""


def changed_failures(
    first: Trace, second: Trace, equality: Equality, doubt: Callable[[Operation | None, str], None]
) -> Iterator[Difference]:
    """Inputs on which one program fails and the other does not."""
    terms = equality.terms
    terms.builder = BEFORE
    old = list(_risks(first, equality))
    terms.builder = AFTER
    new = list(_risks(second, equality))
    for ours, theirs, builder in ((new, old, AFTER), (old, new, BEFORE)):
        known = {(risk.test, risk.scope.trips, *risk.scope.conditions) for risk in theirs}
        lone = {
            _when(terms, risk): risk
            for risk in ours
            if risk.on_host
            and not any((risk.test, s.trips, *s.conditions) in known for s in risk.scope.outwards())
        }
        others = list(dict.fromkeys(_when(terms, risk) for risk in theirs)) if lone else []
        for test, risk in lone.items():
            op, is_new = risk.op, builder == AFTER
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


def _when(terms: Terms, risk: _Risk) -> Term:
    return functools.reduce(
        functools.partial(terms.logic, "LogicalAnd"), risk.scope.conditions, risk.test
    )


def _risks(trace: Trace, equality: Equality) -> Iterator[_Risk]:
    for step, operands, at in trace.risks:
        if step.name in CAN_FAIL and (at.side == HOST or step.may_move or at.may_move):
            test = _test(equality.terms, step, operands)
            if test is not None and equality.scalar(test) != 0:
                yield _Risk(test, at.scope, step.op, at.side == HOST)


def _test(terms: Terms, step: Step, operands: tuple[Term, ...]) -> Term | None:
    """Whether the op fails. It names no more of the operands than has a say in that."""
    result = types.as_tensor(step.heads[0].type)
    if result is None or not operands:
        return None
    attributes = step.heads[0].attributes
    if step.name in _INDEXING:
        whole = types.as_tensor(step.op.operands[0].type)
        if whole is not None and whole.static_shape is not None:
            operands = terms.constant(0, str(whole._replace(element="i8"))), *operands[1:]
    elif not result.element.lstrip("su").startswith("i"):
        return None
    elif result.element_count or operands[-1].closed:
        operands = operands[-1:]
    name = "tf.Div" if step.name not in _INDEXING else step.name
    kept = attributes if step.name == "tf.StridedSlice" else ()
    return terms.apply(head(FAILS, TRUTH, (("op", name), *kept)), operands)
