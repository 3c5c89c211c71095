"""A builder for TensorFlow ops, which knows on which side each one runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from eqsat.fuzz.builder import Attributes, Builder, Dice, tensor
from eqsat.ir import types
from eqsat.ir.attributes import quote
from eqsat.ir.core import Block, Value
from eqsat.ops.table import MARKER

FLOAT = "tensor<f32>"
INTEGER = "tensor<i32>"
BOOLEAN = "tensor<i1>"

_NUMBERS = ("f32", "i32", "i64", "i8")


class Style(NamedTuple):
    """How a program says what runs on the host, and which liberties it takes."""

    host: str
    marker_rate: float
    launches: bool = False
    """Host ops stand in launches, and have no markers."""
    automatic: bool = False
    """Ops that only the host can run need no marker."""
    nested_markers: bool = False
    markers_in_callees: bool = False
    strings_cross: bool = False
    fresh_types: Sequence[str] = (FLOAT,)
    """The types of new arguments."""


class Callee(NamedTuple):
    name: str
    operands: list[Value]
    """Those of the first call."""
    results: list[str]
    is_stateless: bool
    on_host: bool


Step = Callable[["Statements", Dice], object]


def is_number(type: str) -> bool:
    return types.element_type(type) in _NUMBERS


def shape_of(value: Value) -> tuple[int | None, ...] | None:
    found = types.as_tensor(value.type)
    return found.shape if found else None


def dense(contents: object, type: str) -> Attributes:
    """A constant's attributes, with floats as MLIR prints them."""
    text = f"{contents:e}" if type.endswith("f32>") else contents
    return {"value": f"dense<{text}> : {type}"}


def like(value: Value, element: str) -> str:
    return tensor(shape_of(value), element)


class Statements(Builder):
    def __init__(self, steps: Iterable[bytes], style: Style, weights: Mapping[Step, int]) -> None:
        super().__init__(steps)
        self.style = style
        self.on_host = False
        """The current block is nested in an op that runs on the host."""
        self.in_callee = False
        self.effects = 0
        """How many ops with effects have been written."""
        self.callees: list[Callee] = []
        """The functions that the current cluster calls."""
        self.handles: dict[tuple[str, int], Value] = {}
        self._weights = weights
        self._marks = False

    def step(self, dice: Dice) -> None:
        step = dice.weighted(self._weights)
        self._marks = dice.chance(self.style.marker_rate)
        step(self, dice)

    @property
    def may_mark(self) -> bool:
        style = self.style
        return (style.nested_markers or not self.on_host) and (
            style.markers_in_callees or not self.in_callee
        )

    @property
    def reaches_host(self) -> bool:
        """Whether an op that only the host can run may stand here."""
        return self.on_host or self.may_mark

    @property
    def marks(self) -> bool:
        """Whether the current step puts its ops on the host of its own accord."""
        return self._marks and self.may_mark

    def emit(
        self,
        name: str,
        operands: Iterable[Value] = (),
        results: Sequence[str] = (),
        attributes: Attributes | None = None,
        blocks: Iterable[Block] = (),
        *,
        host_only: bool = False,
        marked: bool | None = None,
    ) -> list[Value]:
        """Append an op, on the side that the step chose unless `marked` says."""
        if marked is None:
            marked = self.marks or (host_only and self.may_mark and not self.style.automatic)
        if not marked:
            return self.add(name, operands, results, attributes, blocks)
        if not self.style.launches:
            marker = {MARKER: quote(str(len(self.steps) % 2))}
            return self.add(name, operands, results, {**(attributes or {}), **marker}, blocks)
        with self.scope() as body:
            self.add("tf_device.return", self.add(name, operands, results, attributes, blocks))
        device = {"device": quote(self.style.host)}
        return self.add("tf_device.launch", (), results, device, [body.block])

    @contextmanager
    def inside(self, marked: bool, callee: bool = False) -> Iterator[None]:
        """Write the regions or the callee of an op."""
        saved = self.on_host, self.in_callee, self._marks
        self.on_host |= marked
        self.in_callee |= callee
        yield
        self.on_host, self.in_callee, self._marks = saved

    def number(self, dice: Dice) -> Value:
        return self.choose(dice, is_number, dice.pick(self.style.fresh_types))

    def predicate(self, dice: Dice) -> Value:
        if not dice.chance(0.5):
            return self.need(dice, BOOLEAN)
        operands = [self.need(dice, FLOAT), self.constant(0, FLOAT)]
        marked = self.may_mark and dice.chance(0.3)
        return self.emit("tf.Greater", operands, [BOOLEAN], marked=marked)[0]

    def constant(self, contents: object, type: str, local: bool = False) -> Value:
        """A constant that stands ahead of the cluster, as in real programs, or else right here."""
        value = dense(contents, type)
        if local or self.in_callee:
            return self.add("tf.Const", (), [type], value, hidden=True)[0]
        with self.at_top():
            return self.add("tf.Const", (), [type], value, hidden=True)[0]

    def integers(self, items: Sequence[int]) -> Value:
        return self.constant(list(items) or "", tensor([len(items)], "i32"))
