"""Symbol names that a module and those in it do not use yet."""

from __future__ import annotations

from itertools import count

from eqsat.ir.attributes import as_string, identifier, quote
from eqsat.ir.core import Module


class FreshNames:
    def __init__(self, module: Module) -> None:
        modules = [module.op]
        self._used: set[str | None] = set()
        while modules:
            ops = [op for block in modules.pop().blocks for op in block.operations]
            self._used.update([as_string(op.attributes.get("sym_name")) for op in ops])
            modules += [op for op in ops if op.name == "builtin.module"]
        self._counters: dict[str, count[int]] = {}

    def take(self, stem: str) -> tuple[str, str]:
        """The first free `stem_N`, as a string attribute and as a symbol reference."""
        candidates = (f"{stem}_{number}" for number in self._counters.setdefault(stem, count()))
        name = next(name for name in candidates if name not in self._used)
        self._used.add(name)
        return quote(name), f"@{identifier(name)}"
