"""The one reader of egglog's text, for rule files and for stored modules."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import sexpdata

from eqsat.ir.diagnostics import EqsatError, Source, error_at

MAX_NESTING = 200
"""egglog's parser recurses, and a much deeper term would overflow its stack."""

Term = str | tuple["Term", ...]
"""An atom as it is spelled, a string with its quotes, or a list. `[a b]` is `(vec-of a b)`."""
Call = tuple[Term, ...]

_ATOM = re.compile(r'"(?:[^"\\]++|\\.)*+"|(?:[^\s()\[\];"]++|\[\w*+\])++', re.DOTALL)
_ODD_SPACE = re.compile(r"[^\S \n]")
_AS_LISP = str.maketrans("'[]", "_()")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"})


class Expression(NamedTuple):
    """A list at the top level."""

    term: Call
    start: int
    end: int
    atoms: dict[str, int]
    """Its atoms and strings at any depth, each with the offset at which it first stands."""


def read_expressions(source: Source) -> list[Expression]:
    return _Reader(source).expressions()


def text_of(term: Term) -> str | None:
    """The contents of a string literal."""
    if not isinstance(term, str) or term[0] != '"':
        return None
    return re.sub(r"\\.", lambda found: sexpdata.String.unquote(found[0]), term[1:-1])


def quoted(text: str) -> str:
    """The string literal with these contents."""
    return f'"{text.translate(_ESCAPES)}"'


class _Reader(sexpdata.Parser):  # type: ignore[misc]
    """sexpdata reads Lisp, where `t`, `'` and `[` are not just words, and keeps no places."""

    def __init__(self, source: Source) -> None:
        super().__init__(_ODD_SPACE.sub(" ", source.text).translate(_AS_LISP))
        self.brackets, self.closing_brackets = {"(": ")"}, {")"}
        self._source = source
        self._found: list[Expression] = []
        self._atoms: dict[str, int] = {}
        self._open: list[int] = []

    def expressions(self) -> list[Expression]:
        end, _ = super().parse_sexp(0)
        if end < len(self.string):
            raise self._error(end, f"expected '(', but found '{self._source.text[end]}'")
        return self._found

    def parse_sexp(self, start: int) -> tuple[int, Any]:
        """What stands in a list whose bracket is just before `start`."""
        if len(self._open) == MAX_NESTING:
            raise self._error(start - 1, f"terms are nested more than {MAX_NESTING} deep")
        is_list = self._source.text[start - 1] == "["
        if is_list and not self._open:
            raise self._error(start - 1, "expected '(', but found '['")
        self._open.append(start - 1)
        end, items = super().parse_sexp(start)
        if end >= len(self.string):
            raise self._error(self._open[0], "this '(' is never closed")
        if (found := self._source.text[end]) != ")]"[is_list]:
            raise self._error(end, f"expected '{')]'[is_list]}', but found '{found}'")
        self._open.pop()
        if is_list:
            items = ["vec-of", *items] if items else ["vec-empty"]
            self._atoms.setdefault("[", start - 1)
            self._atoms.setdefault(items[0], start - 1)
        term = tuple(items)
        if not self._open:
            self._found.append(Expression(term, start - 1, end + 1, self._atoms))
            self._atoms = {}
        return end, term

    def parse_atom(self, start: int) -> tuple[int, str]:
        found = _ATOM.match(self._source.text, start)
        if found is None:
            raise self._error(start, "this string is never closed")
        atom = found[0]
        if not self._open:
            raise self._error(start, f"expected '(', but found '{atom[:40]}'")
        self._atoms.setdefault(atom, start)
        return found.end(), atom

    parse_str = parse_atom

    def _error(self, offset: int, message: str) -> EqsatError:
        return error_at(self._source.locate(offset), message)
