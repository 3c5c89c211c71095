"""Which ops are the host's, and why."""

from __future__ import annotations

from collections.abc import Iterator

import tensorflow as tf

from eqsat.egraph.sites import captured
from eqsat.ir import types
from eqsat.ir.core import Block, Operation, Value
from eqsat.ops.kernels import host_only_type
from eqsat.ops.table import BUILT_IN_OPS, is_marked
from eqsat.targets.tensorflow.tensors import is_resource, is_variant, spec_of, tensor_type
from eqsat.targets.tensorflow.trace import READ, WHILE, YIELD, Trace


def _words(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset([prefix + word for word in text.split()])


def _ops(names: str) -> frozenset[str]:
    return _words(names, "tf.")


_CHECKS = _ops("Assert CheckNumerics")
_ALSO_COMPILED = _ops(
    """AssignAddVariableOp AssignSubVariableOp AssignVariableOp EuclideanNorm LogMatrixDeterminant
    MatrixDeterminant MatrixDiagPart MatrixDiagPartV2 MatrixDiagV2 MaxPoolGradGradV2 MaxPoolGradV2
    MaxPoolV2 RandomGammaGrad ResourceApplyAdaMax ResourceApplyAdadelta ResourceApplyAdagrad
    ResourceApplyAdagradDA ResourceApplyAdagradV2 ResourceApplyAdam ResourceApplyAddSign
    ResourceApplyCenteredRMSProp ResourceApplyFtrl ResourceApplyFtrlV2 ResourceApplyGradientDescent
    ResourceApplyKerasMomentum ResourceApplyMomentum ResourceApplyPowerSign ResourceApplyRMSProp
    ResourceGather ResourceScatterAdd ResourceScatterDiv ResourceScatterMax ResourceScatterMin
    ResourceScatterMul ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdUpdate
    ResourceScatterSub ResourceScatterUpdate ResourceStridedSliceAssign RngReadAndSkip Snapshot
    TensorListConcatV2 TensorStridedSliceUpdate VariableShape XlaSelfAdjointEig"""
)
"""XLA has kernels for these, though the TPU's passes take them apart first."""
_NOT_COMPILED = _ops(
    """InplaceAdd InplaceUpdate QuantizeAndDequantize ResizeNearestNeighborGrad Variable
    TensorListScatterIntoExistingList Case If PartitionedCall StatefulPartitionedCall"""
)
"""Only a TPU compiles the first. The others are left if their functions could not be read."""
_SIZED_BY_VALUES = _ops(
    """DynamicPartition ListDiff NonMaxSuppressionV3 NonMaxSuppressionV4 Unique Where
    SegmentMaxV2 SegmentMinV2 SegmentProdV2 SegmentSumV2"""
)
_COMPILE_TIME = _words(
    """axis begin block_shape concat_dim crops delta depth dim dimension dims end input_sizes
    filter_sizes k limit max_num_elements multiples num_elements num_samples num_segments paddings
    perm reduction_indices s0 s1 shape size size_splits split_dim start strides fft_length"""
)
"""TensorFlow's names for the operands whose values XLA must know when it compiles."""
_SIZES = _ops("Rank Shape ShapeN Size TensorListElementShape TensorListLength VariableShape")
FORWARDS = _ops("EnsureShape ExpandDims Identity IdentityN Reshape Squeeze StopGradient")
_PRODUCTS = ("MatMul", "Conv", "Einsum", "Xla")
_FEW = 8


class Marking:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.reasons: dict[Operation, str] = {}
        """For each of the host's ops."""
        steady = [
            v for v, x in trace.inputs.items() if _is_index(v) or not tf.is_symbolic_tensor(x)
        ]
        self._known = {*trace.constants, *steady}
        """What depends only on constants, shapes and integer arguments, as XLA's constants may."""
        self._unsized: set[Value] = set()
        """What may have a new size on every call, for which XLA would compile again."""
        loose = [v.handle for v in trace.function.variables if not v.shape.is_fully_defined()]
        self._resizable = {v for v, x in trace.inputs.items() if any(x is each for each in loose)}
        self._mark(trace.body)

    def _mark(self, block: Block) -> None:
        for op in block.operations[:-1]:
            for inner in op.blocks:
                self._mark(inner)
            if op.name == WHILE and is_marked(op):
                for each in [each for each in op.walk() if each.name != YIELD]:
                    self.reasons.setdefault(each, "it replays the logs of a loop")
            is_pure = op.offset not in self._trace.stateful and not op.regions
            if reason := next(self._obstacles(op), ""):
                self.reasons.setdefault(op, reason)
            if op.name in _SIZES or (is_pure and self._known.issuperset(op.operands)):
                self._known.update(op.results)

    def _obstacles(self, op: Operation) -> Iterator[str]:
        values = [*captured(op), *op.results]
        if op.name in _CHECKS:
            yield "XLA would drop the check"
        if any(each in self.reasons for block in op.blocks for each in block.operations):
            yield "it holds a host op"
        if op.regions:
            values += [value for block in op.blocks for value in block.operations[-1].operands]
        elif not _is_compiled(op.name):
            yield "XLA has no kernel for it"
        if any(types.STRING in value.type for value in values):
            yield "XLA has no strings"
        gradient = self._trace.gradients.get(op.offset)
        if gradient and needs_host(gradient.block) and self._has_device_effects():
            yield "its custom gradient has a host op"
        if any(map(is_resource, op.results)):
            yield "an XLA call cannot return a handle"
        if not self._resizable.isdisjoint(values):
            yield "its variable can change shape"
        yield from self._of_control_flow(op) if op.regions else self._of_kernel(op)

    def _has_device_effects(self) -> bool:
        """Without any, a call's gradient can compute it again, outside XLA."""
        ops = [op for each in self._trace.body.operations for op in each.walk() if not op.regions]
        names = {op.name for op in ops if op.offset in self._trace.stateful}
        return any(map(_is_compiled, names - _CHECKS - {READ}))

    def _of_control_flow(self, op: Operation) -> Iterator[str]:
        if op.name == WHILE:
            origin = self._trace.origins[op.offset]
            pairs = zip(origin.inputs, origin.outputs, strict=True)
            is_open = any(types.is_dynamic(value.type) for value in op.results)
            grows = is_open and any(map(self._lengthens, op.walk()))
            if grows or any(a.shape != b.shape for a, b in pairs if a.dtype.is_numpy_compatible):
                yield "a shape can change from trip to trip"
        else:
            columns = zip(*[block.operations[-1].operands for block in op.blocks], strict=True)
            if any(len({v.type for v in each if not is_variant(v)}) > 1 for each in columns):
                yield "its branches give different shapes"

    def _lengthens(self, op: Operation) -> bool:
        """Whether it joins tensors along a dimension of unknown size."""
        if op.name != "tf.ConcatV2":
            return False
        shape, axis = tensor_type(op.results[0]).shape, self._trace.number(op.operands[-1])
        return shape is None or axis is None or shape[axis] is None

    def _of_kernel(self, op: Operation) -> Iterator[str]:
        trace, origin = self._trace, self._trace.origins[op.offset]
        attributes = {each.name for each in origin.op_def.attr}
        if element := host_only_type(op, BUILT_IN_OPS):
            yield f"XLA has no kernel for it on {element}"
        if op.name in _SIZED_BY_VALUES:
            yield "the size of its result depends on values"
        if "seed2" in attributes and (origin.get_attr("seed") or origin.get_attr("seed2")):
            yield "XLA would ignore its seed"
        grows = "resize_if_index_out_of_bounds"
        if (grows in attributes and origin.get_attr(grows)) or (
            op.name == "tf.EmptyTensorList" and (trace.number(op.operands[1]) or 0) < 0
        ):
            yield "XLA has no lists that grow without a bound"
        arguments = origin.op_def.input_arg
        # A list of operands shifts those after it.
        pairs = zip(reversed(arguments), reversed(op.operands), strict=False)
        if op.name in ("tf.StridedSlice", "tf.StridedSliceGrad") and _only_indexes(origin):
            pairs = zip(arguments[:1], op.operands, strict=False)
        for argument, value in pairs:
            if argument.number_attr or argument.type_list_attr:
                break
            is_free = (op.name, argument.name) == ("tf.Slice", "begin")
            if argument.name in _COMPILE_TIME and value not in self._known and not is_free:
                yield f"XLA would compile again for each value of '{argument.name}'"

    def attract(self, block: Block) -> None:
        """In a block that is split, leave with the host what is not worth sending to XLA.

        Such an op takes all its operands from the host, so it never adds a call.
        """
        on_device: set[Value] = set()
        from_host: set[Value] = set()
        for op in block.operations[:-1]:
            is_free = not op.regions and op.offset not in self._trace.stateful
            if is_free and op not in self.reasons and not any(k in op.name for k in _PRODUCTS):
                if not self._unsized.isdisjoint(op.operands):
                    self.reasons[op] = "XLA would compile again for each size of its operand"
                elif on_device.isdisjoint(op.operands):
                    if op.name in FORWARDS and op.operands[0] in from_host:
                        self.reasons[op] = "it only hands on a value of the host"
                    elif op.name in _SIZES or all(map(_is_index, [*op.operands, *op.results])):
                        self.reasons[op] = "it works on a few integers that the host has"
            (from_host if op in self.reasons else on_device).update(op.results)
            if op in self.reasons and not op.regions:
                steady = [tensor_type(v).shape for v in op.operands if v not in self._unsized]
                for value in op.results:
                    shape = tensor_type(value).shape
                    if shape is not None and None in shape and shape not in steady:
                        self._unsized.add(value)


def _is_compiled(name: str) -> bool:
    return name in _ALSO_COMPILED or (BUILT_IN_OPS[name].on_device and name not in _NOT_COMPILED)


def needs_host(block: Block) -> bool:
    ops = [op for each in block.operations for op in each.walk() if op.name != YIELD]
    return any(op.name in _CHECKS or not (op.regions or _is_compiled(op.name)) for op in ops)


def _is_index(value: Value) -> bool:
    dtype, count = spec_of(value.type).dtype, tensor_type(value).element_count
    return (dtype.is_integer or dtype.is_bool) and count is not None and count <= _FEW


def _only_indexes(origin: tf.Operation) -> bool:
    """Whether a strided slice is like `x[i, :, j]`, which XLA compiles for any `i` and `j`."""
    mask = origin.get_attr
    whole = mask("begin_mask") & mask("end_mask") | mask("ellipsis_mask") | mask("new_axis_mask")
    count = origin.inputs[1].shape.num_elements()
    return count is not None and whole | mask("shrink_axis_mask") == 2**count - 1
