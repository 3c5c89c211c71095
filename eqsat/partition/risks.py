"""Ops at which the host stops and the device goes on: a bad index or bound, a zero divisor."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from decimal import Decimal
from typing import NamedTuple

from eqsat.engine.value_graph import CONSTANT, Node, ValueGraph
from eqsat.ir import types
from eqsat.ir.core import Block, Operation
from eqsat.partition.mobility import CHEAP, GATHER, is_float
from eqsat.partition.skeleton import DEVICE, HOST, Side, Skeleton

_DIVISIONS = ("tf.FloorDiv", "tf.FloorMod", "tf.RealDiv", "tf.Reciprocal")
_ELEMENTWISE = (*_DIVISIONS, "tf.ClipByValue")
_SPLAT = re.compile(r"\{value = dense<(-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,3})?)> :")

_Shape = tuple[int | None, ...] | None


class _Test(NamedTuple):
    """An op without the elements of its first operand. Ops with equal tests fail together."""

    name: str
    attributes: str
    operands: tuple[int, ...]
    shape: _Shape
    """Of the first operand, where indices or bounds are held against it."""


class Risks:
    def __init__(self, skeleton: Skeleton, graph: ValueGraph, constants: Container[int]) -> None:
        self._skeleton = skeleton
        self._graph = graph
        self._constants = constants
        self._ops: defaultdict[_Test, list[Operation]] = defaultdict(list)
        """The source's ops, by their test."""
        self._host_names: set[str] = set()
        for op, side in skeleton.side.items():
            node = graph.node_of.get(op)
            if node is not None and node.name in CHEAP:
                if side is HOST:
                    self._host_names.add(node.name)
                if len(node.operands) > 1:
                    self._ops[self._test(node)].append(op)

    def sides(self, node: Node) -> set[Side]:
        """The sides on which the source does what `node` does, to whatever elements."""
        return {self._skeleton.side[op] for op in self._ops.get(self._test(node), ())}

    def adds_failure(self, node: Node, block: Block) -> bool:
        """Whether the host could stop at this node, in this block, where the source goes on."""
        if not self._can_fail(node):
            return False
        skeleton = self._skeleton
        tested = {
            skeleton.block_of(op)
            for op in self._ops.get(self._test(node), ())
            if skeleton.side[op] is HOST and _has_elements(op.results[0].type)
        }
        around: Block | None = block
        while around is not None and around not in tested:
            around = skeleton.parent(around)
        return around is None

    def loses_failure(self, node: Node) -> bool:
        """Whether the device could go on here where the source's host stops. A gather may."""
        return node.name != GATHER and node.name in self._host_names and self._can_fail(node)

    def may_cross_bounds(self, node: Node) -> bool:
        """If a clip's lower bound is above its upper one, the two sides give different answers."""
        if node.name != "tf.ClipByValue" or len(node.operands) != 3:
            return False
        low, high = map(self._splat, node.operands[1:])
        return low is None or high is None or low > high

    def unchecked_gathers(self, chosen: Iterable[tuple[Side, Node]]) -> list[Operation]:
        """The host's gathers whose indices only the device now takes."""
        ran = {(side, self._test(node)) for side, node in chosen if node.name == GATHER}
        moved = [test for test in self._ops if (DEVICE, test) in ran and (HOST, test) not in ran]
        return [op for test in moved for op in self._ops[test] if self._skeleton.side[op] is HOST]

    def _can_fail(self, node: Node) -> bool:
        if node.name in _DIVISIONS and node.operands and not is_float(node.type):
            return (self._splat(node.operands[-1]) or 0) <= 0
        bounds = node.operands[CHEAP[node.name] :]
        return node.name == GATHER or not all(each in self._constants for each in bounds)

    def _test(self, node: Node) -> _Test:
        has_shape = node.operands and node.name not in _ELEMENTWISE
        shape = _shape(self._graph.types[node.operands[0]]) if has_shape else None
        return _Test(node.name, node.attributes, node.operands[1:], shape)

    def _splat(self, number: int) -> Decimal | None:
        """The one number that fills a class of constants."""
        texts = [node.attributes for node in self._graph.nodes[number] if node.name == CONSTANT]
        return next((Decimal(found[1]) for found in map(_SPLAT.match, texts) if found), None)


def _shape(type: str) -> _Shape:
    tensor = types.as_tensor(type)
    return tensor.shape if tensor else None


def _has_elements(type: str) -> bool:
    shape = _shape(type)
    return shape is not None and all(shape)
