"""A jaxpr as IR, with what the IR has no place for."""

from __future__ import annotations

import linecache
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from eqsat.ir.attributes import as_int
from eqsat.ir.core import Block, Module, Operation
from eqsat.ir.diagnostics import Location, Source
from eqsat.targets.jax.callbacks import Callback
from eqsat.targets.jax.jaxprs import Hidden

CASE, WHILE, YIELD = "tf.CaseRegion", "tf.WhileRegion", "tf.Yield"
WHEN, FOR_ROWS, PACK, UNPACK = "host.when", "host.for_rows", "eqsat.pack", "eqsat.unpack"
DEBUG, IO, ORDERED_IO, UNKNOWN = "debug", "io", "ordered io", "unknown"
"""The kinds of effect. Whatever has the last one stays in order with all the others."""

_KINDS = {"Debug": DEBUG, "OrderedDebug": DEBUG, "IO": IO, "OrderedIO": ORDERED_IO}
_LIBRARIES = (
    os.path.join(os.path.dirname(jax.__file__), ""),
    os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(__file__))), ""),
    os.path.join(os.path.dirname(os.__file__), "contextlib.py"),
)


class Origin(NamedTuple):
    """What an op stands for."""

    eqn: Any
    run: Callable[..., Sequence[Any]] | None = None
    """Traces it on the device."""
    work: float = 0
    effects: frozenset[Any] = frozenset()
    callback: Callback | None = None
    left: str = ""
    """Why it stays as it is, though it has callbacks or effects."""
    hidden: Sequence[Hidden] = ()
    within: Sequence[Any] = ()
    """Its equation, and then those that hold it."""


class Summary(NamedTuple):
    """Of an op, with all that it holds."""

    calls: bool = False
    """It has a callback, which may fail."""
    kinds: frozenset[str] = frozenset()
    work: float = 0

    @property
    def is_plain(self) -> bool:
        return not (self.calls or self.kinds)


class Program(Source):
    """An op's `offset` is the number of its origin. One that a rule made has that of its site."""

    def __init__(self) -> None:
        super().__init__("<jaxpr>")
        self.origins: list[Origin] = []
        self.constants: list[Any] = []
        """The function takes these after its own arguments."""
        self._summaries: dict[Operation, Summary] = {}

    def locate(self, offset: int) -> Location:
        """The innermost frame that is not JAX's."""
        origin = self.origins[offset] if offset >= 0 else Origin(None)
        for eqn in (*origin.within, *[each.eqn for each in origin.hidden[:1]]):
            traceback = eqn.source_info.traceback
            for frame in traceback.frames if traceback else ():
                if not frame.file_name.startswith(_LIBRARIES):
                    text = linecache.getline(frame.file_name, frame.line_num).rstrip("\n")
                    column = len(text) - len(text.lstrip()) + 1
                    return Location(frame.file_name, frame.line_num, column, text)
        return Location(self.name)

    def origin(self, op: Operation) -> Origin:
        """Control flow, and what the rules made, has none of its own."""
        return self.origins[op.offset] if op.name.startswith("jax.") else Origin(None)

    def primitive(self, op: Operation) -> str:
        """The name of the primitive that it stands for, or that a rule made it from."""
        return str(self.origins[op.offset].eqn.primitive.name)

    def is_host(self, op: Operation) -> bool:
        return op.name in (WHEN, FOR_ROWS) or self.origin(op).callback is not None

    def is_log(self, op: Operation) -> bool:
        return self.is_host(op) and not op.results

    def is_pure_call(self, op: Operation) -> bool:
        return self.is_host(op) and not self.summary(op).kinds

    def device_ops(self, block: Block) -> Iterator[Operation]:
        """At any depth, and with the host ops among them, but not what those hold."""
        for op in block.operations:
            yield op
            for inner in () if self.is_host(op) else op.blocks:
                yield from self.device_ops(inner)

    def summary(self, op: Operation) -> Summary:
        if op not in self._summaries:
            self._summaries[op] = self._summarise(op)
        return self._summaries[op]

    def work(self, blocks: Sequence[Block]) -> float:
        return sum([self.summary(op).work for block in blocks for op in block.operations])

    def _summarise(self, op: Operation) -> Summary:
        if not op.regions:
            _, _, work, effects, callback, _, hidden, _ = self.origin(op)
            kinds = [_KINDS[str(each)] if callback else UNKNOWN for each in effects]
            return Summary(bool(callback or hidden), frozenset(kinds), work)
        inner = [self.summary(each) for block in op.blocks for each in block.operations]
        if op.name == WHILE:
            trips = most_trips(op)
            work = math.inf if trips is None else trips * self.work(op.blocks)
        else:
            work = max([self.work([block]) for block in op.blocks])
        every = frozenset[str]().union(*[each.kinds for each in inner])
        return Summary(any(each.calls for each in inner), every, work)


def body_of(module: Module) -> Block:
    return module.op.body.operations[0].body


def most_trips(loop: Operation) -> int | None:
    return as_int(loop.attributes.get("_trips") or loop.attributes.get("_most_trips"))
