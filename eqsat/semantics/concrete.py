"""Running a function without control flow on given tensors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from eqsat.ir.core import Block, Module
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
        self._block = block
        self._steps = [Step(op, ops, None) for op in block.operations[:-1]]

    def __call__(self, inputs: Sequence[ArrayLike]) -> list[Array]:
        with np.errstate(all="ignore"):
            values = {
                argument: tensors.convert(given, tensors.tensor_type(argument.type).element)
                for argument, given in zip(self._block.arguments, inputs, strict=True)
            }
            for step in self._steps:
                results = results_of(step, [values[each] for each in step.operands])
                values.update(zip(step.op.results, results, strict=False))
        return [values[each] for each in self._block.operations[-1].operands]


def has_kernel(step: Step) -> bool:
    types = [each.type for each in step.operands]
    is_pure = step.action in (Action.PURE, Action.FOLD)
    is_known = is_pure and all(kernels.kernel_for(head, types) for head in step.heads)
    return is_known or step.action is Action.FORWARD


def results_of(step: Step, operands: list[Array]) -> list[Array]:
    """Raises as `evaluate` does."""
    if step.action is Action.FORWARD:
        return operands
    types = [each.type for each in step.operands]
    results = []
    for head in step.heads:
        kernel = kernels.kernel_for(head, types)
        if kernel is None:
            raise NoKernel(f"there is no kernel for {step.name}")
        try:
            results.append(kernels.run(kernel, head, operands))
            tensors.require(not kernels.wraps_round(head, operands))
        except ValueError as error:
            raise ValueError(f"{step.name} fails") from error
    return results
