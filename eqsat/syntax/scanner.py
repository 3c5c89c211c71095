"""A position in source text, and the tokens that can be taken from it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from eqsat.ir.attributes import STRING, as_bytes, quote
from eqsat.ir.diagnostics import EqsatError, Source, error_at

SPACE = r"[ \t\r\n]*+(?://[^\n]*+[ \t\r\n]*+)*+"
"""A pattern for any white space and comments."""

NAME = r"[A-Za-z0-9_$.\-]++"
"""A pattern for what follows `%`, `^`, `@`, `#` or `!`."""

WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*+")

_SPACE = re.compile(SPACE)
_STRING = re.compile(STRING)
_CANONICAL_STRING = re.compile(r'"(?:[ !#-\[\]-~]++|\\(?:[0189A-F][0-9A-F]|22|7F|\\))*+"')
_GOOD_ESCAPES = re.compile(r'(?:[^\\]++|\\(?:[0-9A-Fa-f]{2}|[nt"\\]))*+')
_BRACKET = re.compile(rf'(?:[^"<>()\[\]{{}}\-]++|->?|{STRING})*+(.?)')
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}


def canonical_string(literal: str) -> str:
    """A string literal, escaped as MLIR prints it."""
    return literal if _CANONICAL_STRING.fullmatch(literal) else quote(as_bytes(literal) or b"")


class Scanner:
    """`position` always rests on the start of a token, or at the end of the text."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.position = 0
        self.move_to(0)

    def move_to(self, position: int) -> None:
        """Go to the first token at or after `position`."""
        text = self.text
        if text[position : position + 1] == " ":
            position += 1
        if text[position : position + 1] in " \t\r\n/" and (space := _SPACE.match(text, position)):
            position = space.end()
        self.position = position

    def error(self, message: str, offset: int | None = None, help: str = "") -> EqsatError:
        """An error at `offset`, or at the next token."""
        if offset is None:
            offset = self.position
            if self.at_end():
                offset = len(self.text.rstrip())
                message += ", but the input ends here"
            elif not " " <= (found := self.text[offset]) <= "~":
                message += f", but found the character U+{ord(found):04X}"
                help = help or ("remove the terminal's colour codes" if found == "\x1b" else "")
        return error_at(self.source.locate(offset), message, help)

    def at_end(self) -> bool:
        return self.position >= len(self.text)

    def peek(self) -> str:
        """The next character."""
        return self.text[self.position : self.position + 1]

    def accept(self, mark: str) -> bool:
        if not self.text.startswith(mark, self.position):
            return False
        self.move_to(self.position + len(mark))
        return True

    def expect(self, mark: str) -> None:
        if not self.accept(mark):
            raise self.error(f"expected '{mark}'")

    def take(self, pattern: re.Pattern[str]) -> str:
        """The next token if it fits `pattern`, or else the empty string."""
        match = pattern.match(self.text, self.position)
        if match is None:
            return ""
        self.move_to(match.end())
        return match[0]

    def require(self, pattern: re.Pattern[str], what: str) -> str:
        token = self.take(pattern)
        if not token:
            raise self.error(f"expected {what}")
        return token

    def peek_word(self) -> str:
        match = WORD.match(self.text, self.position)
        return match[0] if match else ""

    def accept_word(self, word: str) -> bool:
        return self.peek_word() == word and self.accept(word)

    def expect_word(self, word: str) -> None:
        if not self.accept_word(word):
            raise self.error(f"expected '{word}'")

    def items(self, opener: str, closer: str) -> Iterator[None]:
        """Read a list's brackets and commas, and yield wherever an item stands."""
        self.expect(opener)
        if self.accept(closer):
            return
        yield
        while self.accept(","):
            yield
        if not self.accept(closer):
            raise self.error(f"expected ',' or '{closer}'")

    def string(self) -> str:
        """A string literal, escaped as MLIR prints it."""
        start = self.position
        literal = self.require(
            _STRING, "'\"' at the end of this string" if self.peek() == '"' else "a string"
        )
        good = _GOOD_ESCAPES.match(literal) if "\\" in literal else None
        if good and good.end() < len(literal):
            raise self.error("unknown escape in string literal", start + good.end())
        return canonical_string(literal)

    def bracketed(self) -> str:
        """The text from the opening bracket here to its partner, unchanged."""
        start = self.position
        awaited = [_CLOSERS[self.peek()]]
        for match in _BRACKET.finditer(self.text, start + 1):
            mark = match[1]
            if mark in ("<", ">") and awaited[-1] == ")" and self.text.startswith("=", match.end()):
                continue  # A comparison in an affine set.
            if mark in _CLOSERS:
                awaited.append(_CLOSERS[mark])
            elif mark == '"':
                raise self.error("expected '\"' at the end of this string", match.start(1))
            elif mark != awaited.pop():
                break
            elif not awaited:
                self.move_to(match.end())
                return self.text[start : match.end()]
        raise self.error(f"unbalanced '{self.text[start]}' character", start)
