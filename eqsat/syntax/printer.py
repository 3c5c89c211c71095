"""Printing a module as TensorFlow prints it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from eqsat.ir.attributes import STRING, dictionary, quote
from eqsat.ir.core import Block, Module, Operation, Region, Syntax
from eqsat.ops.table import built_in
from eqsat.syntax import eras
from eqsat.syntax.forms import form_of
from eqsat.syntax.names import Names
from eqsat.syntax.pieces import Pieces, declaration
from eqsat.syntax.scanner import NAME
from eqsat.syntax.terms import referenced_aliases, replace_aliases

_SHORT_NAMES = {
    ("builtin.module", "builtin.module"): "module",
    ("func.func", "func.return"): "return",
    ("func.func", "func.call"): "call",
    ("func.func", "func.call_indirect"): "call_indirect",
    ("func.func", "func.constant"): "constant",
}
"""Directly inside some ops, others go without their dialect."""

_LONGEST_INLINED = 10_000
"""Aliases that refer to each other can stand for exponentially long text."""

_Aliases = Sequence[tuple[str, str]]


def print_module(module: Module) -> str:
    """The text of `module`, in the era `module.syntax`."""
    printer = _Printer(module.op, module.syntax)
    printer.operations([module.op], "builtin.module", "")
    text, aliases = "".join(printer.output), module.aliases
    if aliases and module.syntax == 2020:
        text, aliases = _inline_aliases(text, aliases)
    text = _with_aliases(text, aliases)
    if module.trailer:
        text += f"\n{module.trailer}\n"
    return eras.terms_in_2020(text) if module.syntax == 2020 else text


def _inline_aliases(text: str, aliases: _Aliases) -> tuple[str, _Aliases]:
    """2020 has no location aliases. Return the text without them, and any too long to write out."""
    inlined: dict[str, str] = {}
    kept = []
    for name, loc in aliases:
        loc = replace_aliases(loc, inlined)
        if len(loc) > _LONGEST_INLINED:
            kept.append((name, loc))
        else:
            inlined[name] = loc[len("loc(") : -1]
    return replace_aliases(text, inlined), kept


def _with_aliases(text: str, aliases: _Aliases) -> str:
    """Define location aliases after `text`, except those that MLIR must have read before it."""
    if not aliases:
        return text
    definitions = dict(aliases)
    wanted = referenced_aliases(re.sub(rf"({STRING})| loc\(#{NAME}\)\n", "", text))
    early = set()
    while wanted:
        name = wanted.pop()
        if name in definitions and name not in early:
            early.add(name)
            wanted += referenced_aliases(definitions[name])
    before = [f"{name} = {loc}\n" for name, loc in aliases if name in early]
    after = [f"{name} = {loc}\n" for name, loc in aliases if name not in early]
    return "".join([*before, text, *after])


class _Printer:
    def __init__(self, top: Operation, syntax: Syntax) -> None:
        self.output: list[str] = []
        self._syntax = syntax
        self._names = Names(top, syntax)
        self._generic_texts: dict[tuple[str, int, frozenset[str]], tuple[str, str, str]] = {}
        """By an op's name, the identity of its attributes, and its properties."""

    def operations(self, ops: Sequence[Operation], parent: str, indent: str) -> None:
        names, texts, write = self._names, self._generic_texts, self.output.append
        is_old = self._syntax == 2020
        for op in ops:
            results = op.results
            if len(results) == 1:
                start = f"{indent}{names[results[0]]} = "
                outputs = results[0].type
                if outputs[0] == "(":
                    outputs = f"({outputs})"
            elif results:
                start = f"{indent}{names.bindings[op]} = "
                outputs = f"({', '.join([value.type for value in results])})"
            else:
                start, outputs = indent, "()"
            end = f" {op.loc}\n" if op.loc else "\n"
            if (form := form_of(op.name, is_old)) and (pieces := form[1](op, names)) is not None:
                write(start + self._custom_name(op.name, parent))
                self._custom(pieces, op.name, indent)
                write(end)
                continue
            key = (op.name, id(op.attributes), op.properties)
            name, properties, attributes = texts.get(key) or self._generic_text(op, key)
            operands = op.operands
            if len(operands) == 1:
                uses, inputs = names[operands[0]], operands[0].type
            elif len(operands) == 2:
                left, right = operands
                uses, inputs = f"{names[left]}, {names[right]}", f"{left.type}, {right.type}"
            else:
                uses = ", ".join([names[value] for value in operands])
                inputs = ", ".join([value.type for value in operands])
            if op.regions or op.successors:
                write(f"{start}{name}({uses}){_successors(op)}{properties}")
                self._generic_regions(op, indent)
                write(f"{attributes} : ({inputs}) -> {outputs}{end}")
            else:
                write(
                    f"{start}{name}({uses}){properties}{attributes} : ({inputs}) -> {outputs}{end}"
                )

    def _custom_name(self, name: str, parent: str) -> str:
        if self._syntax == 2020:
            return eras.NAMES_IN_2020.get(name, name).removeprefix("std.")
        return _SHORT_NAMES.get((parent, name), name)

    def _custom(self, pieces: Pieces, name: str, indent: str) -> None:
        for piece in pieces:
            if isinstance(piece, Region):
                self._region(piece, name, indent, labels_entry=False)
            else:
                self.output.append(piece + indent if piece == "\n" else piece)

    def _generic_text(
        self, op: Operation, key: tuple[str, int, frozenset[str]]
    ) -> tuple[str, str, str]:
        """The op's quoted name, its `<{...}>` and its `{...}`."""
        name = eras.NAMES_IN_2020.get(op.name, op.name) if self._syntax == 2020 else op.name
        attributes = dict(eras.attributes_in_era(op.name, op.attributes, self._syntax))
        properties = {}
        if attributes and self._syntax == 2024:
            declared = built_in(op.name).properties | op.properties
            properties = {each: attributes.pop(each) for each in declared if each in attributes}
        text = self._generic_texts[key] = (
            quote(name),
            f" <{dictionary(properties)}>" if properties else "",
            f" {dictionary(attributes)}" if attributes else "",
        )
        return text

    def _generic_regions(self, op: Operation, indent: str) -> None:
        opener = " ( " if self._syntax == 2020 else " ("
        separator = ",  " if self._syntax == 2020 else ", "
        for index, region in enumerate(op.regions):
            self.output.append(separator if index else opener)
            self._region(region, op.name, indent, labels_entry=True)
        if op.regions:
            self.output.append(")")

    def _region(self, region: Region, parent: str, indent: str, labels_entry: bool) -> None:
        self.output.append("{\n")
        predecessors = _predecessors(region)
        for index, block in enumerate(region.blocks):
            needs_label = block.arguments or not block.operations or predecessors[0]
            if index or (labels_entry and needs_label):
                self.output.append(f"{indent}{self._label(block, index, predecessors[index])}\n")
            self.operations(block.operations, parent, indent + "  ")
        self.output.append(indent + "}")

    def _label(self, block: Block, index: int, predecessors: list[int]) -> str:
        arguments = ", ".join([declaration(value, self._names) for value in block.arguments])
        label = f"^bb{index}({arguments}):" if arguments else f"^bb{index}:"
        if not predecessors:
            return f"{label}  // no predecessors" if index or self._syntax == 2020 else label
        listed = ", ".join(f"^bb{each}" for each in predecessors)
        heading = "pred" if len(predecessors) == 1 else f"{len(predecessors)} preds"
        return f"{label}  // {heading}: {listed}"


def _successors(op: Operation) -> str:
    return f"[{', '.join(f'^bb{index}' for index in op.successors)}]" if op.successors else ""


def _predecessors(region: Region) -> list[list[int]]:
    predecessors: list[list[int]] = [[] for _ in region.blocks]
    for index, block in enumerate(region.blocks):
        for successor in block.operations[-1].successors if block.operations else ():
            predecessors[successor].append(index)
    return predecessors
