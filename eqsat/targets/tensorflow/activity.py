"""Activity analysis: the values that a gradient of the function's results can reach."""

from __future__ import annotations

from eqsat.ir.core import Block, Value
from eqsat.targets.tensorflow.tensors import is_variant, spec_of
from eqsat.targets.tensorflow.trace import Trace

_NO_GRADIENT = "Ceil Floor OnesLike PyFunc PyFuncStateless Rint Round StopGradient ZerosLike"
_STOPS = frozenset([f"tf.{name}" for name in _NO_GRADIENT.split()])


def active_values(trace: Trace, block: Block) -> set[Value]:
    """All that a block yields counts as active."""
    makers = {value: op for op in block.operations for value in op.results}
    active: set[Value] = set()
    pending = list(block.operations[-1].operands)
    while pending:
        value = pending.pop()
        dtype = spec_of(value.type).dtype
        if value in active or not (dtype.is_floating or dtype.is_complex or is_variant(value)):
            continue
        active.add(value)
        op = makers.get(value)
        if op is None or op.name in _STOPS:
            continue
        if gradient := trace.gradients.get(op.offset):
            pending += [*[op.operands[i] for i in gradient.gives], *gradient.uses]
        else:
            pending += op.operands
        if op.regions:
            pending += [each for inner in op.blocks for each in active_values(trace, inner)]
            for result in op.results:
                del makers[result]
    return active
