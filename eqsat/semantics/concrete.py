"""Running a function without control flow on given tensors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from eqsat.ir.core import Block, Module, Operation, Value
from eqsat.ops.calls import functions
from eqsat.ops.table import BUILT_IN_OPS, OpTable
from eqsat.semantics import kernels, tensors
from eqsat.semantics.program import Action, Step
from eqsat.semantics.results import NoKernel
from eqsat.semantics.tensors import Array


def evaluate(
    module: Module, inputs: Sequence[ArrayLike], *, ops: OpTable = BUILT_IN_OPS
) -> list[Array]:
    """The results of `@main` on the host.

    Raises `ValueError` if an op fails on these inputs, and `NoKernel` if one has no semantics.
    """
    return Function(functions(module)["main"].body, ops)(inputs)


class Function:
    """A block, ready to run on one input after another."""

    def __init__(self, block: Block, ops: OpTable) -> None:
        self.block = block
        self.ops = [Runnable(op, ops) for op in block.operations[:-1]]

    def __call__(self, inputs: Sequence[ArrayLike]) -> list[Array]:
        values = self.values(inputs)
        return [values[each] for each in self.block.operations[-1].operands]

    def values(self, inputs: Sequence[ArrayLike]) -> dict[Value, Array]:
        with np.errstate(all="ignore"):
            values = {
                argument: tensors.convert(given, tensors.tensor_type(argument.type).element)
                for argument, given in zip(self.block.arguments, inputs, strict=True)
            }
            for run in self.ops:
                results = run([values[each] for each in run.op.operands])
                values.update(zip(run.op.results, results, strict=False))
        return values


class Runnable:
    """An op with its kernel. A call gives its results, and raises as `evaluate` does."""

    def __init__(self, op: Operation, ops: OpTable) -> None:
        step, types = Step(op, ops, None), [each.type for each in op.operands]
        self.op, self.heads = op, step.heads
        self._forwards = step.action is Action.FORWARD
        is_pure = step.action in (Action.PURE, Action.FOLD)
        self._kernels = [k for h in step.heads if is_pure and (k := kernels.kernel_for(h, types))]
        self.has_kernel = self._forwards or len(self._kernels) == len(self.heads)
        self._constant: list[Array] | None = None

    def __call__(self, operands: list[Array]) -> list[Array]:
        if self._forwards or self._constant:
            return self._constant or operands
        if not self.has_kernel:
            raise NoKernel(f"there is no kernel for {self.op.name}")
        try:
            pairs = zip(self._kernels, self.heads, strict=True)
            results = [kernels.run(kernel, head, operands) for kernel, head in pairs]
            tensors.require(not kernels.wraps_round(self.heads[0], operands))
        except kernels.Mistyped as error:
            raise kernels.Mistyped(f"{self.op.name} {error}") from error
        except ValueError as error:
            raise ValueError(f"{self.op.name} fails") from error
        self._constant = None if operands else results
        return results
