"""Symbol names that a module does not use yet."""

from __future__ import annotations

from itertools import count

from eqsat.ir.attributes import as_string, identifier, quote
from eqsat.ir.core import Module


class FreshNames:
    def __init__(self, module: Module) -> None:
        ops = [op for block in module.op.blocks for op in block.operations]
        self._used = {as_string(op.attributes.get("sym_name")) for op in ops}
        self._counters: dict[str, count[int]] = {}

    def take(self, stem: str) -> tuple[str, str]:
        """The first free `stem_N`, as a string attribute and as a symbol reference."""
        candidates = (f"{stem}_{number}" for number in self._counters.setdefault(stem, count()))
        name = next(name for name in candidates if name not in self._used)
        self._used.add(name)
        return quote(name), f"@{identifier(name)}"
