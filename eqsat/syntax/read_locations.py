"""Reading what stands inside `loc(...)`."""

from __future__ import annotations

import re
from collections.abc import Callable

from eqsat.syntax.scanner import NAME, Scanner

_LEAF = r'(?:#\w++|unknown|"[ !#-\[\]-~]*+"(?::[0-9]++:[0-9]++)?)'
PLAIN_LOCATION = re.compile(
    rf"loc\((?:{_LEAF}|callsite\({_LEAF} at {_LEAF}\)|fused\[{_LEAF}(?:, {_LEAF})*+\])\)", re.ASCII
)
"""Common locations in their canonical spelling."""

_ALIAS = re.compile(rf"#{NAME}")
_DIGITS = re.compile("[0-9]++")


def read_location(scanner: Scanner, attribute: Callable[[], str]) -> str:
    """The whole location, read from just after `loc`. Call stacks nest deeply: no recursion."""
    scanner.expect("(")
    pieces, awaited = ["loc("], [")"]
    while awaited:
        text, marks = _start(scanner, attribute)
        pieces.append(text)
        awaited += marks
        while awaited and not marks:
            if awaited[-1] == "]" and scanner.accept(","):
                pieces.append(", ")
                break
            mark = awaited.pop()
            scanner.expect(mark.strip())
            pieces.append(mark)
            if mark == " at ":
                break
    return "".join(pieces)


def _start(scanner: Scanner, attribute: Callable[[], str]) -> tuple[str, list[str]]:
    """The text before any inner location, and the marks that must follow, last first."""
    if scanner.peek() == '"':
        name = scanner.string()
        return (f"{name}(", [")"]) if scanner.accept("(") else (name + _file_position(scanner), [])
    if scanner.peek() == "#":
        name = scanner.require(_ALIAS, "an alias name")
        return name + (scanner.bracketed() if "." in name and scanner.peek() == "<" else ""), []
    if scanner.accept_word("callsite"):
        scanner.expect("(")
        return "callsite(", [")", " at "]
    if scanner.accept_word("fused"):
        text = "fused"
        if scanner.accept("<"):
            text += f"<{attribute()}>"
            scanner.expect(">")
        scanner.expect("[")
        return (f"{text}[]", []) if scanner.accept("]") else (f"{text}[", ["]"])
    if not scanner.accept_word("unknown"):
        raise scanner.error("expected a location")
    return "unknown", []


def _file_position(scanner: Scanner) -> str:
    """`:line` or `:line:column`, which may go on with `to :column` or `to line:column`."""
    if not scanner.accept(":"):
        return ""
    text = f":{scanner.require(_DIGITS, 'a line number')}"
    if scanner.accept(":"):
        text += f":{scanner.require(_DIGITS, 'a column number')}"
        if scanner.accept_word("to"):
            text += f" to {scanner.take(_DIGITS)}"
            scanner.expect(":")
            text += f":{scanner.require(_DIGITS, 'a column number')}"
    return text
