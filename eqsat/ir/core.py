"""The IR: modules of operations, regions, blocks and values.

Nothing is changed after it is built, and nothing points at its owner. A pass therefore returns a
new module that shares every untouched operation with its input.

Types and attribute values are their MLIR text; `types` and `attributes` read that text. Whatever
era a module was written in, it is held in today's spelling (`func.func`, `func.call`,
`func.return`, `cf.br`, `builtin.module`, `!tf_type.string`, `#tf_type.shape<>`), and an op written
in a custom form is held as its generic form would have it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from eqsat.ir import display
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location, Source

Syntax = Literal[2020, 2022, 2024]

_NO_ATTRIBUTES: Mapping[str, str] = {}
_NO_NAMES: frozenset[str] = frozenset()


class Value:
    """An op's result or a block's argument. Values compare by identity."""

    __slots__ = ("loc", "name", "type")

    def __init__(self, type: str, name: str = "", loc: str = "") -> None:
        self.type = type
        self.name = name
        """The spelling in the source, such as `%x` or `%0#1`. Only messages use it."""
        self.loc = loc
        """A block argument's `loc(...)`, whole."""

    def __repr__(self) -> str:
        return f"Value({self.name or '%?'}: {self.type})"


class Operation:
    """One op. Ops compare by identity."""

    __slots__ = (
        "attributes",
        "loc",
        "name",
        "offset",
        "operands",
        "properties",
        "regions",
        "results",
        "successors",
    )

    def __init__(
        self,
        name: str,
        operands: Sequence[Value] = (),
        results: Sequence[Value] = (),
        attributes: Mapping[str, str] = _NO_ATTRIBUTES,
        regions: Sequence[Region] = (),
        offset: int = -1,
        loc: str = "",
        properties: frozenset[str] = _NO_NAMES,
        successors: Sequence[int] = (),
    ) -> None:
        self.name = name
        self.operands = operands
        self.results = results
        self.attributes = attributes
        """Properties and other attributes together. A unit attribute has the text `unit`."""
        self.regions = regions
        self.offset = offset
        """Where in the module's source the op's name stands, or that of the op it was made for."""
        self.loc = loc
        """The op's `loc(...)`, whole."""
        self.properties = properties
        """The attributes that the source wrote inside `<{...}>`."""
        self.successors = successors
        """Indices into the blocks of the enclosing region."""

    def __repr__(self) -> str:
        return f"Operation({self.name!r})"

    def replace(
        self,
        *,
        operands: Sequence[Value] | None = None,
        results: Sequence[Value] | None = None,
        attributes: Mapping[str, str] | None = None,
        regions: Sequence[Region] | None = None,
    ) -> Operation:
        """A copy with the given parts exchanged."""
        return Operation(
            self.name,
            self.operands if operands is None else operands,
            self.results if results is None else results,
            self.attributes if attributes is None else attributes,
            self.regions if regions is None else regions,
            self.offset,
            self.loc,
            self.properties,
            self.successors,
        )

    @property
    def blocks(self) -> list[Block]:
        """The blocks of all regions, in order."""
        return [block for region in self.regions for block in region.blocks]

    @property
    def body(self) -> Block:
        """The first block of the first region."""
        return self.regions[0].blocks[0]

    def walk(self) -> Iterator[Operation]:
        """Every nested op and then this one, in post-order."""
        found = []
        stack = [self]
        while stack:
            op = stack.pop()
            found.append(op)
            for region in op.regions:
                for block in region.blocks:
                    stack += block.operations
        return reversed(found)


class Block:
    """Arguments and a list of ops, the terminator included."""

    __slots__ = ("arguments", "operations")

    def __init__(
        self, arguments: Sequence[Value] = (), operations: Sequence[Operation] = ()
    ) -> None:
        self.arguments = arguments
        self.operations = operations


class Region:
    """A list of blocks. A function declaration's region has none."""

    __slots__ = ("blocks",)

    def __init__(self, blocks: Sequence[Block] = ()) -> None:
        self.blocks = blocks


class Module:
    """A whole program: its `builtin.module` op and the text that stands around it."""

    __slots__ = ("aliases", "op", "source", "syntax", "trailer")

    def __init__(
        self,
        op: Operation,
        source: Source | None = None,
        syntax: Syntax = 2024,
        aliases: Sequence[tuple[str, str]] = (),
        trailer: str = "",
    ) -> None:
        self.op = op
        self.source = source or Source("<module>")
        self.syntax = syntax
        """The era to print in. Parsing gives 2020 for `func @`, 2024 for `<{`, else 2022."""
        self.aliases = aliases
        """Definitions such as `("#loc1", 'loc("a":1:2)')` that text in the module may refer to."""
        self.trailer = trailer
        """The `{-# ... #-}` section, whole."""

    def replace(self, *, op: Operation | None = None, syntax: Syntax | None = None) -> Module:
        """A copy with the given parts exchanged."""
        return Module(op or self.op, self.source, syntax or self.syntax, self.aliases, self.trailer)

    def locate(self, op: Operation) -> Location:
        return self.source.locate(op.offset)

    def diagnose(self, op: Operation, message: str, help: str = "") -> Diagnostic:
        """An error at `op`."""
        return Diagnostic(self.locate(op), message, help=help)

    def error(self, op: Operation, message: str, help: str = "") -> EqsatError:
        """An exception that holds one error at `op`."""
        return EqsatError([self.diagnose(op, message, help)])

    def _repr_html_(self) -> str:
        return display.render(self, "html")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(display.render(self, "text"))
