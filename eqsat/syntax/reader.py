"""Reading ops, blocks and regions in MLIR's generic form."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from eqsat.ir.attributes import as_string
from eqsat.ir.core import Block, Operation, Region, Syntax, Value
from eqsat.ir.diagnostics import Source
from eqsat.syntax import eras
from eqsat.syntax.formats import EXECUTOR_HELP, EXECUTOR_MESSAGE
from eqsat.syntax.scanner import NAME, SPACE, WORD
from eqsat.syntax.scopes import BlockLabels, Name, ValueScopes
from eqsat.syntax.terms import TermReader

MAX_REGION_DEPTH = 128

_VALUE = re.compile(rf"%{NAME}")
_USE = re.compile(rf"%{NAME}(?:#[0-9]{{1,9}})?")
_LABEL = re.compile(rf"\^{NAME}")
_PLAIN_NAME = re.compile(r'"[A-Za-z0-9_.]++"')
_COUNT = re.compile(r"[1-9][0-9]{0,8}")
_ONE_LINE_OP = re.compile(
    rf'(?:(%{NAME}) = )?"(tf\.[A-Za-z0-9_]++)"\(([^)]*+)\)(.{{1,1000}}+)\n{SPACE}(?!loc|<)'
)
"""Most lines of a program: a TensorFlow op with at most one result, up to the next token."""

_type_of = attrgetter("type")


class Parts(NamedTuple):
    """What follows an op's name, in whichever form it was written."""

    operands: Sequence[Value] = ()
    result_types: Sequence[str] = ()
    attributes: Mapping[str, str] = {}
    regions: Sequence[Region] = ()
    successors: Sequence[int] = ()
    properties: frozenset[str] = frozenset()


class Argument(NamedTuple):
    """A block argument that is not yet in scope."""

    name: Name
    type: str
    loc: str = ""


_Forms = Callable[[str], tuple[Callable[["OpReader", str], Parts], object] | None]
"""For an op's name, what reads and what prints its custom form."""

_Tail = tuple[tuple[str, ...], Sequence[str], Mapping[str, str], frozenset[str]]
"""Operand types, result types, attributes and properties."""


class OpReader(TermReader):
    def __init__(self, source: Source, forms: _Forms) -> None:
        super().__init__(source)
        self.syntax: Syntax = 2022
        self.values = ValueScopes(self)
        self.labels = BlockLabels(self)
        self._forms = forms
        self._region_depth = 0
        self._tails: dict[str, _Tail] = {}
        """What the text after an operand list meant, so that it is read only once."""

    # Regions and blocks

    def region(self, arguments: Sequence[Argument] = ()) -> Region:
        """A region. `arguments` are those of its entry block, where a custom form names them."""
        if self._region_depth == MAX_REGION_DEPTH:
            raise self.error(f"regions may nest at most {MAX_REGION_DEPTH} deep", self.position)
        self.expect("{")
        self._region_depth += 1
        outer_labels, self.labels = self.labels, BlockLabels(self)
        outer_count = len(self.values.visible)
        blocks = []
        if arguments and self.peek() == "^":
            raise self.error("invalid block name in region with named arguments")
        if arguments or self.peek() not in ("^", "}"):
            blocks.append(Block(self._define(arguments), self.operations()))
        while self.peek() == "^":
            self.labels.define(self._name(_LABEL, "a block name"), len(blocks))
            listed = [self.argument() for _ in self.items("(", ")")] if self.peek() == "(" else []
            self.expect(":")
            blocks.append(Block(self._define(listed), self.operations()))
        self.expect("}")
        if indices := self.labels.resolve():
            for block in blocks:
                for op in block.operations:
                    op.successors = tuple(indices[number] for number in op.successors)
        self.values.forget_after(outer_count)
        self.labels = outer_labels
        self._region_depth -= 1
        return Region(tuple(blocks))

    def argument(self) -> Argument:
        name = self.value_name()
        self.expect(":")
        return Argument(name, self.type(), self.location())

    def _define(self, arguments: Sequence[Argument]) -> tuple[Value, ...]:
        return tuple([self.values.define(*argument) for argument in arguments])

    # Ops

    def operations(self) -> tuple[Operation, ...]:
        """The ops up to the end of the block, or up to anything else that cannot start an op."""
        ops: list[Operation] = []
        while True:
            line = self._familiar_lines(ops)
            first = self.peek()
            if not (first in ("%", '"', "_") or first.isalpha()):
                return tuple(ops)
            expanded = self.expanded
            op = self._operation()
            if line and self.position == line.end() and expanded == self.expanded:
                self._remember(line[4], op)
            if op.name != "module_terminator":
                ops.append(op)

    def _familiar_lines(self, ops: list[Operation]) -> re.Match[str] | None:
        """Read one-line ops that end as an earlier one did. Return the line that stopped that.

        This is only a short cut: whatever is unusual or wrong is left for `_operation`.
        """
        text, tails, visible = self.text, self._tails, self.values.visible
        awaited, look_up = self.values.awaited, visible.__getitem__
        while line := _ONE_LINE_OP.match(text, self.position):
            result, name, uses, rest = line.groups()
            tail, located, _ = rest.partition(" loc(")
            known = tails.get(tail)
            if known is None:
                break
            operand_types, result_types, attributes, properties = known
            try:
                operands = tuple(map(look_up, uses.split(", "))) if uses else ()
            except KeyError:
                break
            if tuple(map(_type_of, operands)) != operand_types:
                break
            if result is None:
                if result_types:
                    break
                results: tuple[Value, ...] = ()
            elif not result_types or result in visible or result in awaited:
                break
            else:
                visible[result] = value = Value(result_types[0], result)
                results = (value,)
            self.position, loc = line.end(), ""
            if located:
                self.move_to(line.start(4) + len(tail))
                loc = self.location()
            offset = line.start(2) - 1
            ops.append(Operation(name, operands, results, attributes, (), offset, loc, properties))
        return line

    def _remember(self, rest: str, op: Operation) -> None:
        """Keep what `rest`, the text after the operands of `op`, meant."""
        if op.regions or op.successors or len(op.results) > 1:
            return
        if eras.SEGMENT_SIZES in op.attributes or eras.OLD_SEGMENT_SIZES in op.attributes:
            return  # Their meaning depends on the op's name.
        tail, located, loc = rest.partition(" loc(")
        if (located + loc).strip() == op.loc and "//" not in tail:
            operand_types = tuple(map(_type_of, op.operands))
            result_types = tuple(map(_type_of, op.results))
            self._tails[tail] = operand_types, result_types, op.attributes, op.properties

    def _operation(self) -> Operation:
        bindings = self._bindings()
        offset = self.position
        if self.peek() == '"':
            name = self._generic_name()
            parts = self._generic_parts(name)
        else:
            name, parts = self._custom_op()
        if name == "arith.constant" and parts.attributes.get("value", "").startswith("@"):
            name = "func.constant"  # 2020 has one op for both.
        if name == "func.func":
            self.values.check_defined(since=offset)
        regions = tuple(parts.regions)
        if name == "builtin.module" and len(regions) == 1 and not regions[0].blocks:
            regions = (Region((Block(),)),)
        return Operation(
            name,
            tuple(parts.operands),
            self._results(bindings, parts.result_types),
            parts.attributes,
            regions,
            offset,
            self.location(),
            parts.properties,
            tuple(parts.successors),
        )

    def _bindings(self) -> list[tuple[Name, int]]:
        """The names before `=`, each with the number of results that it stands for."""
        bindings: list[tuple[Name, int]] = []
        if self.peek() == "%":
            while not bindings or self.accept(","):
                name = self.value_name()
                count = self.require(_COUNT, "a number of results") if self.accept(":") else 1
                bindings.append((name, int(count)))
            self.expect("=")
        return bindings

    def _results(self, bindings: list[tuple[Name, int]], types: Sequence[str]) -> tuple[Value, ...]:
        if not bindings:
            return tuple(map(Value, types))
        bound = sum(count for _, count in bindings)
        if bound != len(types):
            message = f"operation defines {len(types)} results but was provided {bound} to bind"
            raise self.error(message, bindings[0][0].offset)
        names = [
            name if count == 1 else Name(f"{name.text}#{index}", name.offset)
            for name, count in bindings
            for index in range(count)
        ]
        return tuple(map(self.values.define, names, types))

    def _generic_name(self) -> str:
        start = self.position
        name = self.take(_PLAIN_NAME)[1:-1] or as_string(self.string())
        if not name:
            raise self.error("empty operation name is invalid", start)
        return self._current_name(name, start)

    def _custom_op(self) -> tuple[str, Parts]:
        start = self.position
        word = self.require(WORD, "an operation name")
        name = eras.CURRENT_NAMES.get(f"std.{word}") or self._current_name(word, start)
        name = f"builtin.{name}" if name == "unrealized_conversion_cast" else name
        if (form := self._forms(name)) is None:
            raise self.error(
                f"custom op '{word}' is unknown",
                start,
                help="print the module in generic form, with -mlir-print-op-generic",
            )
        return name, form[0](self, name)

    def _current_name(self, name: str, offset: int) -> str:
        if name.startswith("tf_executor."):
            raise self.error(EXECUTOR_MESSAGE, offset, EXECUTOR_HELP)
        if name == "func":
            self.syntax = 2020
        return eras.CURRENT_NAMES.get(name, name)

    def _generic_parts(self, name: str) -> Parts:
        uses = self.enclosed_uses()
        successors = [self.successor() for _ in self.items("[", "]")] if self.peek() == "[" else []
        properties: Mapping[str, str] = {}
        if self.accept("<"):
            properties = self.dictionary()
            self.expect(">")
            if self.syntax != 2020:
                self.syntax = 2024
        regions = []
        if self.peek() == "(":
            for _ in self.items("(", ")"):
                regions.append(self.region())
        attributes = self.attributes_with(properties)
        operands, result_types = self.typed_by_signature(uses)
        attributes = eras.current_attributes(name, attributes)
        return Parts(operands, result_types, attributes, regions, successors, frozenset(properties))

    # Pieces that custom forms use too

    def value_name(self) -> Name:
        return self._name(_VALUE, "a value name, such as %0")

    def use(self) -> Name:
        return self._name(_USE, "SSA operand")

    def uses(self) -> list[Name]:
        """Any number of operands, without brackets."""
        uses = [self.use()] if self.peek() == "%" else []
        while uses and self.accept(","):
            uses.append(self.use())
        return uses

    def enclosed_uses(self, opener: str = "(", closer: str = ")") -> list[Name]:
        return [self.use() for _ in self.items(opener, closer)]

    def successor(self) -> int:
        return self.labels.use(self._name(_LABEL, "a block name"))

    def operands(self, uses: Sequence[Name], types: Sequence[str], offset: int) -> list[Value]:
        """The values of `uses`, whose `types` were written at `offset`."""
        if len(uses) != len(types):
            raise self.error(f"expected {len(uses)} operand types but had {len(types)}", offset)
        return list(map(self.values.use, uses, types))

    def listed_operands(self, uses: list[Name]) -> list[Value]:
        """Read `: type, type`, which is absent if there are no operands."""
        if not uses:
            return []
        self.expect(":")
        start = self.position
        listed = [self.type()]
        while self.accept(","):
            listed.append(self.type())
        return self.operands(uses, listed, start)

    def typed_by_signature(self, uses: Sequence[Name]) -> tuple[list[Value], Sequence[str]]:
        """Read `: (inputs) -> outputs`, and return the operands and the result types."""
        self.expect(":")
        start = self.position
        inputs, outputs = self.signature()
        return self.operands(uses, inputs, start), outputs

    def attributes_with(self, given: Mapping[str, str]) -> Mapping[str, str]:
        """Read an optional dictionary, and join it to the attributes that the op already has."""
        start = self.position
        listed = self.dictionary()
        if not (listed and given):
            return listed or given
        for key in given:
            if key in listed:
                raise self.error(f"attribute '{key}' occurs more than once on this op", start)
        return {**given, **listed}

    def keyword_attributes(self, given: Mapping[str, str]) -> Mapping[str, str]:
        if not self.accept_word("attributes"):
            return given
        if self.peek() != "{":
            raise self.error("expected '{'")
        return self.attributes_with(given)

    def _name(self, pattern: re.Pattern[str], what: str) -> Name:
        start = self.position
        return Name(self.require(pattern, what), start)
