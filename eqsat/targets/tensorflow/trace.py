"""A traced function as IR, with what the IR has no place for."""

from __future__ import annotations

import linecache
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import tensorflow as tf

from eqsat.ir.core import Block, Operation, Value
from eqsat.ir.diagnostics import Location

IF, CASE, WHILE, YIELD = "tf.IfRegion", "tf.CaseRegion", "tf.WhileRegion", "tf.Yield"
READ = "tf.ReadVariableOp"
SCALARS = ("tensor<i1>", "tensor<i32>", "tensor<i64>")

_SITE = os.path.dirname(os.path.dirname(tf.__file__))
_LIBRARIES = (
    *[os.path.join(_SITE, name, "") for name in ("tensorflow", "tensorboard", "tf_keras", "keras")],
    os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(__file__))), ""),
    os.path.join(os.path.dirname(os.__file__), "contextlib.py"),
)


class Frame(NamedTuple):
    file: str
    line: int
    function: str

    @property
    def location(self) -> Location:
        text = linecache.getline(self.file, self.line).rstrip("\n")
        return Location(self.file, self.line, len(text) - len(text.lstrip()) + 1, text)

    def call(self, make: Callable[[], Any]) -> Any:
        """Calls `make` from a stand-in for this frame, which TensorFlow's errors then name."""
        code = (lambda make: make()).__code__.replace(
            co_filename=self.file, co_firstlineno=self.line, co_name=self.function
        )
        return FunctionType(code, {})(make)


def users_frame(stack: Any) -> Frame:
    """The innermost frame that is not a library's."""
    for frame in reversed(stack or ()):
        if not frame.filename.startswith(_LIBRARIES):
            return Frame(frame.filename, frame.lineno or 1, frame.name)
    return Frame("<unknown>", 1, "<unknown>")


class Gradient(NamedTuple):
    block: Block
    uses: list[Value]
    """The values of the function that it refers to. They are the last operands of its op."""
    takes: list[int]
    """The results of the op whose gradients are the block's arguments."""
    gives: list[int]
    """The operands whose gradients it yields."""


class Trace:
    """An op's `offset` is the number of the TensorFlow op that it was made for."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.body = Block()
        self.inputs: dict[Value, tf.Tensor] = {}
        """Arguments, handles and other tensors from outside."""
        self.constants: dict[Value, Any] = {}
        """With their `TensorProto`. They stand in no block, and are made wherever they are used."""
        self.origins: list[tf.Operation] = []
        self.after: defaultdict[int, set[int]] = defaultdict(set)
        """The control edges, by offset."""
        self.stateful: set[int] = set()
        self.gradients: dict[int, Gradient] = {}
        self.buffering: set[int] = set()
        """The ops that were added to sink logs. No gradient passes through them."""
        self.bounds: dict[int, Value] = {}
        """The `maximum_iterations` of loops."""

    def add_origin(self, origin: tf.Operation | None, blocks: Sequence[Block]) -> int:
        """The offset for a new op. A block's end has no origin."""
        offset = len(self.origins)
        self.origins.append(origin)
        inner = [op.offset for block in blocks for op in block.operations]
        if self.stateful.intersection(inner) if blocks else origin and origin.op_def.is_stateful:
            self.stateful.add(offset)
        return offset

    def frame(self, op: Operation) -> Frame:
        return users_frame(self.origins[op.offset].traceback)

    def number(self, value: Value) -> int | None:
        """The value of a constant that is one integer or truth value."""
        proto = self.constants.get(value)
        is_integer = value.type in SCALARS
        return int(tf.make_ndarray(proto)) if proto is not None and is_integer else None
