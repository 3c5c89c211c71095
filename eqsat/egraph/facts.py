"""Rows on their way into egglog, as the tab-separated text that its `input` command reads."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from eqsat.ops.table import BUILT_IN_OPS

Row = tuple[int | str, ...]

INTEGER_RANGE = range(-(2**63), 2**63)
"""The numbers that egglog's `i64` can hold."""

_LONGEST_TEXT = 1000
_HANDLE = re.compile("\x01([0-9]{1,9})\x02")


class Facts:
    """The rows of each table: `facts["next"].append((1, 2))`.

    `input` has no escapes and trims its fields. Text that it would damage, and very long text,
    therefore travels as a short handle, which `restore` turns back into the text.
    """

    def __init__(self) -> None:
        self._tables: defaultdict[str, list[Row]] = defaultdict(list)
        self._handles: dict[str, str] = {}
        self._texts: list[str] = []
        self.ops = BUILT_IN_OPS
        """What the questions of value rules are answered from."""

    def __getitem__(self, table: str) -> list[Row]:
        return self._tables[table]

    def names(self) -> list[str]:
        return list(self._tables)

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Each table's name, and its rows as a file."""
        for name, rows in self._tables.items():
            if rows:
                line = "\t".join(["%s"] * len(rows[0])) + "\n"
                yield name, "".join([line % row for row in self._protected(rows)]).encode()

    def restore(self, text: str) -> str:
        """`text`, which came out of egglog, with its handles replaced."""
        return _HANDLE.sub(self._text_of, text) if "\x01" in text else text

    def protect(self, text: str) -> str:
        """`text` as egglog has it."""
        return self._handle(text) if _is_unsafe(text) else text

    def _text_of(self, match: re.Match[str]) -> str:
        index = int(match[1])
        return self._texts[index] if index < len(self._texts) else match[0]

    def _protected(self, rows: list[Row]) -> list[Row]:
        columns = [index for index, field in enumerate(rows[0]) if isinstance(field, str)]
        texts = dict.fromkeys([row[column] for column in columns for row in rows])
        unsafe: dict[int | str, str] = {
            text: self._handle(text) for text in texts if isinstance(text, str) and _is_unsafe(text)
        }
        if not unsafe:
            return rows
        return [tuple([unsafe.get(field, field) for field in row]) for row in rows]

    def _handle(self, text: str) -> str:
        if text not in self._handles:
            self._handles[text] = f"\x01{len(self._texts)}\x02"
            self._texts.append(text)
        return self._handles[text]


def _is_unsafe(text: str) -> bool:
    return len(text) > _LONGEST_TEXT or not text.isprintable() or text != text.strip()
