"""The values that a rule would drop. It must not fire where one of them carries a failure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from eqsat.egraph.forms import calls, head, is_variable
from eqsat.egraph.rulefiles import OWN
from eqsat.egraph.sexpressions import Call, Term
from eqsat.egraph.tables import Declaration
from eqsat.egraph.value_functions import VALUE
from eqsat.egraph.value_rules import Op, Result, ValueRule

DROPPABLE = f"{OWN}droppable"


def drop_guards(rule: ValueRule, tables: Mapping[str, Declaration]) -> list[Call]:
    """A condition on each value from outside the pattern that only one side of a claim uses."""
    definitions = [*rule.matched, *rule.built]
    below: dict[Term, Iterable[Term]] = {}
    for guard in rule.guards:
        if head(guard) == "=" and len(guard) == 3:
            for name, term in ((guard[1], guard[2]), (guard[2], guard[1])):
                if _is_shorthand(term, tables):
                    below[name] = [term]
    for each in definitions:
        operands = each.operands if isinstance(each, Op) else ()
        below[each.value] = [each.op] if isinstance(each, Result) else operands
    terms = (*rule.guards, *rule.actions, *rule.equal, *map(tuple, below.values()))
    values: set[Term] = {name for name, sort in rule.sorts.items() if sort == VALUE}
    values.update(_values_in(terms, tables))
    values.update([x for each in definitions if isinstance(each, Op) for x in each.operands])

    def inputs(term: Term, seen: frozenset[Term] = frozenset()) -> set[Term]:
        if term in below and term not in seen:
            return set[Term]().union(*[inputs(x, seen | {term}) for x in below[term]])
        if _is_shorthand(term, tables):
            return set[Term]().union(*[inputs(x, seen) for x in term[1:]])
        return {term} if term in values and is_variable(term) else set()

    dropped = set[Term]().union(*[inputs(left) ^ inputs(right) for left, right in rule.equal])
    return [(DROPPABLE, value) for value in sorted(dropped, key=str)]


def _is_shorthand(term: Term, tables: Mapping[str, Declaration]) -> bool:
    """Such a term stands for ops on the values in it."""
    table = tables.get(head(term))
    return table is not None and table.kind == "constructor" and table.name != "Value"


def _values_in(terms: Call, tables: Mapping[str, Declaration]) -> Iterator[Term]:
    """What stands for a value, going by the sorts that the tables declare."""
    for call in calls(terms):
        if table := tables.get(head(call)):
            yield from (
                x for x, sort in zip(call[1:], table.columns, strict=False) if sort == "Val"
            )
        elif head(call) == "=" and any(
            head(side) in tables and tables[head(side)].output == "Val" for side in call[1:]
        ):
            yield from call[1:]
