"""Python's functions in egglog's rules, which cannot call them.

Before such a rule runs, another writes the arguments of its calls to a table. Python answers each
new row in a second table, and the rule joins on that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from eqsat.egraph.facts import INTEGER_RANGE, Facts
from eqsat.egraph.forms import is_variable, spell
from eqsat.egraph.native import bindings
from eqsat.egraph.rulefiles import OWN
from eqsat.egraph.sexpressions import Term, quoted, text_of
from eqsat.egraph.value_functions import INTEGER, LIST, STRING, TYPE, UNDEFINED
from eqsat.egraph.value_rules import literal
from eqsat.ir.types import TensorType, as_tensor

OPS = f"{OWN}ops"
"""The argument that stands for the op table."""


class PythonCall(NamedTuple):
    compute: Callable[..., Any]
    """A type is its MLIR text. None, or one of `UNDEFINED`, leaves the row without an answer."""
    arguments: Sequence[str]
    """Variables and literals."""
    result: str
    """If it is known already, the function must give that."""


class Question(NamedTuple):
    asked: str
    answered: str
    """The tables. The second has the inputs and then the outputs."""
    inputs: Sequence[str]
    outputs: Mapping[str, str]
    """Variables, each with its sort."""
    calls: Sequence[PythonCall]

    def answers(self, table: Any, seen: set[str], facts: Facts) -> Iterator[str]:
        """A command for each row that has an answer and is not yet `seen`."""
        for row, _ in table.terms:
            if (key := table.termdag.to_string(row)) not in seen:
                seen.add(key)
                fields = [_term(table.termdag, each) for each in table.termdag.get(row).args]
                if (outputs := self._answer(fields, facts)) is not None:
                    yield spell((self.answered, *fields, *outputs))

    def _answer(self, fields: Sequence[Term], facts: Facts) -> list[Term] | None:
        known = {name: _value(x, facts) for name, x in zip(self.inputs, fields, strict=True)}
        known[OPS] = facts.ops

        def value(atom: str) -> Any:
            return known[atom] if atom in known else _value(atom, facts)

        try:
            for compute, arguments, name in self.calls:
                result = compute(*map(value, arguments))
                result = list(result) if isinstance(result, tuple) else result
                if is_variable(name):
                    known.setdefault(name, result)
                if result is None or result != value(name):
                    return None
            return [_written(known[name], sort, facts) for name, sort in self.outputs.items()]
        except UNDEFINED:
            return None


def _term(terms: Any, index: int) -> Term:
    found = terms.get(index)
    if isinstance(found, bindings.TermApp):
        return found.name, *[_term(terms, each) for each in found.args]
    return literal(found.value.value)


def _value(term: Term, facts: Facts) -> Any:
    match term:
        case ("Tensor", sizes, element):
            shape = [None if size < 0 else size for size in _value(sizes, facts)]
            return str(TensorType(tuple(shape), _value(element, facts)))
        case ("Opaque", text):
            return _value(text, facts)
        case tuple():
            return [_value(item, facts) for item in term[1:]]
    if (contents := text_of(term)) is not None:
        return facts.restore(contents)
    if term in ("true", "false"):
        return term == "true"
    return int(term) if term.lstrip("+-").isdigit() else float(term)


def _written(value: Any, sort: str, facts: Facts) -> Term:
    if sort == STRING:
        return quoted(facts.protect(value))
    if sort == TYPE:
        tensor = as_tensor(value)
        if tensor is None or tensor.shape is None or str(tensor) != value:
            return "Opaque", _written(value, STRING, facts)
        sizes = [-1 if size is None else size for size in tensor.shape]
        return "Tensor", _written(sizes, LIST, facts), _written(tensor.element, STRING, facts)
    numbers = value if sort == LIST else [value] * (sort == INTEGER)
    if not all(number in INTEGER_RANGE for number in numbers):
        raise OverflowError
    return literal(value)
