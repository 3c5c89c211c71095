"""A value rule's conditions, flattened, and ordered so that each has the values that it needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from eqsat.egraph.forms import head, is_variable, variables
from eqsat.egraph.questions import OPS, PythonCall, Question
from eqsat.egraph.rulefiles import OWN
from eqsat.egraph.sexpressions import Call, Term
from eqsat.egraph.value_functions import (
    FACT,
    FUNCTIONS,
    LIST,
    STRING,
    TYPE,
    VALUE,
    Function,
)
from eqsat.ir.diagnostics import Location, error_at
from eqsat.ir.types import TensorType, as_tensor

INTEGERS = f"{OWN}integers"

_LISTS = ("vec-of", "vec-empty")


class _Condition(NamedTuple):
    terms: Sequence[Term]
    needs: Collection[str]
    otherwise: _Condition | None = None
    """The same in another direction, as a list can be built or taken apart."""


class Conditions:
    """Some are for egglog, and the others are calls of Python."""

    def __init__(self, tables: Collection[str], locate: Callable[[str], Location]) -> None:
        self._tables, self._locate = tables, locate
        self._conditions: list[_Condition] = []
        self._calls: list[PythonCall] = []
        self._sorts: dict[str, str] = {}
        """Of the variables that pass to or from Python."""
        self._types: dict[Term, str] = {}
        self._lists: dict[Term, str] = {}
        """For each value, the variables that hold its type and its constant's integers."""
        self._fresh = map(f"{OWN}x{{}}".format, count())
        self._is_building = False
        """A condition can only look a type up, so Python makes those of the right side."""

    def _table(self, *terms: Term) -> None:
        self._conditions.append(_Condition(terms, ()))

    def _equal(self, left: str, right: str) -> None:
        terms = [("=", left, right)]
        either = _Condition(terms, variables(right))
        self._conditions.append(_Condition(terms, variables(left), either))

    def _call(
        self,
        compute: Callable[..., Any],
        sort: str,
        *arguments: tuple[Term, str],
        into: Term | None = None,
    ) -> str:
        atoms = [self._atom(term) for term, _ in arguments]
        result = next(self._fresh) if into is None else self._atom(into)
        for atom, each in zip([*atoms, result], [*[s for _, s in arguments], sort], strict=True):
            if each and is_variable(atom):
                self._sorts[atom] = each
        self._calls.append(PythonCall(compute, atoms, result))
        return result

    def _type_of(self, value: Term) -> str:
        if value not in self._types:
            atom, type = self._atom(value), next(self._fresh)
            self._conditions.append(_Condition([("=", type, ("type-of", atom))], variables(atom)))
            self._types[value] = type
        return self._types[value]

    def _items(self, value: Term) -> str:
        if value not in self._lists:
            atom, items = self._atom(value), next(self._fresh)
            self._conditions.append(_Condition([(INTEGERS, atom, items)], variables(atom)))
            self._lists[value] = items
        return self._lists[value]

    def _guard(self, term: Term) -> None:
        name = head(term)
        if name == "=" and len(term) == 3:
            self._equal(self._atom(term[1]), self._atom(term[2]))
        elif name in self._tables:
            self._table((name, *map(self._atom, term[1:])))
        elif name in FUNCTIONS or not name:
            self._atom(term)
        else:
            call = name, *map(self._atom, term[1:])
            self._conditions.append(_Condition([call], variables(call)))

    def _atom(self, term: Term) -> str:
        """A variable or a literal for the term, with the conditions that give it that value."""
        name = head(term)
        if isinstance(term, str):
            if term[0] != "$" and term not in self._tables:
                return term
            self._table(("=", result := next(self._fresh), term))
            return result
        if name == "type-of" and len(term) == 2 and term[1] in self._types:
            return self._types[term[1]]
        if name in FUNCTIONS and name not in self._tables:
            return self._function(name, term[1:])
        if self._is_building and name == "Tensor" and len(term) == 3:
            return self._call(_tensor, TYPE, (term[1], LIST), (term[2], STRING))
        if self._is_building and name == "Opaque" and len(term) == 2:
            return self._call(str, TYPE, (term[1], STRING))
        parts, result = tuple(map(self._atom, term[1:])), next(self._fresh)
        call = (*term[:1], *parts)
        if name in self._tables:
            self._table(("=", result, call))
        elif name in _LISTS:
            self._list(result, call)
        else:
            self._conditions.append(_Condition([("=", result, call)], variables(call)))
        return result

    def _list(self, result: str, call: Call) -> None:
        items = [("=", item, ("vec-get", result, str(i))) for i, item in enumerate(call[1:])]
        apart = _Condition([("=", str(len(items)), ("vec-length", result)), *items], [result])
        whole = _Condition([("=", result, call)], variables(call))
        self._conditions.append(apart._replace(otherwise=whole))

    def _function(self, name: str, arguments: Call) -> str:
        function = FUNCTIONS[name]
        if name == "ints":
            return self._items(arguments[0])
        if name == "int":
            self._list(self._items(arguments[0]), ("vec-of", item := next(self._fresh)))
            return item
        pairs = zip(arguments, function.parameters, strict=True)
        given = [(self._type_of(x), TYPE) if sort == VALUE else (x, sort) for x, sort in pairs]
        into = "true" if function.result == FACT else None
        return self._call(partial(_on_tensors, function), function.result, *given, into=into)

    def _in_order(
        self, numbers: Iterator[int]
    ) -> tuple[Call, list[tuple[Question, Sequence[str], Call]]]:
        """All that egglog can do by itself, then a question with all that Python can, and so on."""
        terms: list[Term] = []
        questions: list[tuple[Question, Sequence[str], Call]] = []
        waiting, calls, bound = self._conditions, self._calls, {OPS}
        # A question keeps the inputs of the last, or egglog would try every one of its answers.
        inputs: dict[str, None] = {}
        while waiting or calls:
            before, left = len(waiting), []
            for each in waiting:
                ready = [way for way in (each, each.otherwise) if way and bound >= {*way.needs}]
                if ready:
                    terms += ready[0].terms
                    bound |= variables(tuple(ready[0].terms))
                else:
                    left.append(each)
            if len(waiting := left) < before:
                continue
            batch, outputs = list[PythonCall](), dict[str, str]()
            while call := next((c for c in calls if _free(c) <= bound | {*outputs}), None):
                calls.remove(call)
                batch.append(call)
                used = [x for x in (*call.arguments, call.result) if x in bound and x != OPS]
                inputs |= dict.fromkeys(used)
                if is_variable(call.result) and call.result not in bound:
                    outputs[call.result] = self._sorts[call.result]
            if not batch:
                needed = {x for each in waiting for x in each.needs}.union(*map(_free, calls))
                name = min(needed - bound, key=lambda each: (each[0] == OWN, each))
                raise error_at(self._locate(name), f"nothing in the rule gives '{name}' a value")
            number = next(numbers)
            question = Question(f"question:{number}", f"answer:{number}", [*inputs], outputs, batch)
            questions.append((question, [self._sorts[each] for each in inputs], tuple(terms)))
            terms.append((question.answered, *inputs, *outputs))
            bound.update(outputs)
        return tuple(terms), questions


def _free(call: PythonCall) -> set[str]:
    return set(filter(is_variable, call.arguments))


def _on_tensors(function: Function, *arguments: Any) -> Any:
    pairs = zip(arguments, function.parameters, strict=True)
    given = [as_tensor(each) if sort == VALUE else each for each, sort in pairs]
    return None if function.compute is None or None in given else function.compute(*given)


def _tensor(sizes: Sequence[int], element: str) -> str:
    return str(TensorType(tuple([None if size < 0 else size for size in sizes]), element))
