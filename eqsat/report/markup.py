"""HTML and SVG in which a plain string is always text, and the formats of numbers."""

from __future__ import annotations

import html
import math
from collections import Counter

_TIMES = "\N{NO-BREAK SPACE}\N{MULTIPLICATION SIGN}\N{NO-BREAK SPACE}"
_HARMLESS = "\n\N{NO-BREAK SPACE}"


class Markup(str):
    """A string that is HTML already."""


def tag(name: str, *children: str, **attributes: str | float) -> Markup:
    """An element. In an attribute's name `_` stands for `-`, and a last one is dropped."""
    pairs = [
        f' {key.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for key, value in attributes.items()
    ]
    return Markup(f"<{name}{''.join(pairs)}>{join(*children)}</{name}>")


def join(*children: str) -> Markup:
    return Markup("".join([c if isinstance(c, Markup) else _escape(c) for c in children]))


def _attribute(value: str | float) -> str:
    return _escape(value) if isinstance(value, str) else f"{value:.1f}".removesuffix(".0")


def _escape(text: str) -> str:
    """A character that HTML cannot carry, such as a stray byte of a file name, is spelt out."""
    if not text.isprintable():
        text = "".join([c if c.isprintable() or c in _HARMLESS else ascii(c)[1:-1] for c in text])
    return html.escape(text)


def number(value: float) -> str:
    if value and not 0.1 <= abs(value) < 1e15:
        return f"{value:.2g}"
    return f"{value:,.1f}".removesuffix(".0")


def size(count: float) -> str:
    units = ("B", "KiB", "MiB", "GiB", "TiB")
    power = int(min(math.log2(max(count, 1)) / 10, len(units) - 1))
    return f"{number(count / 1024**power)} {units[power]}"


def counted(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def listing(names: Counter[str], most: int) -> str:
    """The commonest names, with their counts."""
    shown = names.most_common(most)
    parts = [(f"{n:,}{_TIMES}" if n > 1 else "") + shorten(name, 80) for name, n in shown]
    rest = names.total() - sum([n for _, n in shown])
    return ", ".join(parts) + (f" and {rest:,} more" if rest else "")
