"""What the op table says of one form of an op: where it runs, and whether both sides agree on it.

tests/ops/test_forms_against_tensorflow.py holds these answers to the CPU's kernels and to XLA.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, Literal, NamedTuple

from eqsat.ir import types
from eqsat.ir.attributes import as_array, as_int
from eqsat.ir.core import Operation, Value
from eqsat.ops.shapes import RESULTS, RULES
from eqsat.ops.table import BUILT_IN_OPS, CONSTANT, OpTable

Side = Literal["host", "device"]

CONSTANT_RANKS = {"s": (0,), "v": (1,), "a": (0, 1), "m": (2,)}
_FIXED_TYPES = {"b": ("i1",), **dict.fromkeys("isvam", ("i32", "i64"))}
_NUMBER = r"-?[0-9]{1,20}(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?"
_LITERAL = re.compile(rf"dense<((?:[\[\], ]|{_NUMBER}){{0,4096}}+)> : ")
_LONGEST_SPLAT = 64


class Form(NamedTuple):
    """An op with one result, apart from its place in a program."""

    name: str
    attributes: Mapping[str, str]
    operands: Sequence[str]
    """Their types."""
    result: str
    constants: Sequence[str | None] = ()
    """For each operand that is a `tf.Const`, its attribute `value`."""
    ops: OpTable = BUILT_IN_OPS

    @staticmethod
    def of(op: Operation, producer: Mapping[Value, Operation], ops: OpTable = BUILT_IN_OPS) -> Form:
        makers = map(producer.get, op.operands)
        values = [m.attributes.get("value") if m and m.name == CONSTANT else None for m in makers]
        operands = [value.type for value in op.operands]
        return Form(op.name, op.attributes, operands, op.results[0].type, values, ops)

    def suits_device(self) -> bool:
        """Whether the device has the op at all, and it handles no strings."""
        has_strings = any(types.STRING in type for type in (*self.operands, self.result))
        return self.ops[self.name].on_device and not has_strings

    def has_kernel(self, side: Side) -> bool:
        """Whether the side has a true kernel for these element types and ranks.

        Of an op whose types the table does not list, it knows only whether there is any kernel.
        """
        info, every = self.ops[self.name], (*self.operands, self.result)
        if side == "host":
            ranks = [len(each.shape or ()) for each in map(types.as_tensor, every) if each]
            has_any = info.on_cpu and max(ranks, default=0) <= info.host_rank
        else:
            # A TPU emulates f64 with fewer bits.
            has_any = self.suits_device() and "f64" not in map(types.element_type, every)
        return has_any and self._takes(info.host_types if side == "host" else info.device_types)

    def runs_on(self, side: Side) -> bool:
        """Whether the form is known to compile there, and to have a true kernel."""
        runs = self.has_kernel(side) and self._is_well_formed()
        return runs and (side == "host" or not CONDITIONS[self.ops[self.name].differs](self))

    def same_on_both_sides(self) -> bool:
        """Whether both sides give one value, to rounding, for finite inputs in range."""
        info = self.ops[self.name]
        listed = [info.host_types, info.device_types]
        has_both = info.on_cpu and info.on_device and all(t and self._takes(t) for t in listed)
        return has_both and self._is_well_formed() and not CONDITIONS[info.differs](self)

    def can_fail(self) -> bool:
        """Whether the host's kernel may refuse some input. The device's never does."""
        info = self.ops[self.name]
        fits = info.shape == "any" or self._is_well_formed()
        return not (fits and self.has_kernel("host")) or CONDITIONS[info.fails](self)

    def may_move(self) -> bool:
        """Whether it may run on any side that it `runs_on`, more often than written or less."""
        return self.same_on_both_sides() and not self.can_fail()

    def elements(self, index: int) -> list[Any]:
        """The numbers in an operand, or none unless it is a short constant or a splat."""
        literal = _LITERAL.match((self.constants[index] if self.constants else None) or "")
        texts = re.findall(_NUMBER, literal[1]) if literal else []
        numbers = [float(text) if "." in text else int(text) for text in texts]
        tensor = types.as_tensor(self.operands[index])
        count = (tensor and tensor.element_count) or 0
        return numbers * min(count, _LONGEST_SPLAT) if len(numbers) == 1 else numbers

    def shape(self) -> list[int] | None:
        """The sizes of the result by the op's shape rule, if both sides accept the operands."""
        rule, roles = RULES.get(self.ops[self.name].shape), self.roles()
        arguments = []
        for index, (role, type) in enumerate(zip(roles[:-1], self.operands, strict=False)):
            sizes = _sizes(type)
            if role in CONSTANT_RANKS and sizes is not None:
                values = [each for each in self.elements(index) if isinstance(each, int)]
                fits = len(sizes) in CONSTANT_RANKS[role] and sizes[1:] in ([], [2])
                sizes = values if fits and len(values) == prod(sizes) else None
            elif sizes and 0 in sizes:
                return None
            arguments.append(sizes)
        # TensorFlow's attributes for types, which MLIR leaves to the signature.
        derived = {"T": self.operands[0], "type": self.result} if self.operands else {}
        elements = {key: types.element_type(type) for key, type in derived.items()}
        attributes = {**self.ops[self.name].defaults, **self.attributes, **elements, RESULTS: "1"}
        is_nhwc = attributes.get("data_format", '"NHWC"') == '"NHWC"'
        if not roles or None in arguments or not is_nhwc:
            return None
        try:
            sizes = rule(attributes, *arguments) if rule else _sizes(self.result)
        except (ValueError, LookupError, TypeError, ArithmeticError):
            return None
        return sizes if sizes is not None and min(sizes, default=1) > 0 else None

    def _is_well_formed(self) -> bool:
        """Static and not empty, with constants where XLA needs them, and all in range."""
        shape = self.shape()
        return shape is not None and shape == _sizes(self.result)

    def roles(self) -> str:
        """The signature's letter for each operand and the result, or none if the count is wrong."""
        signature = self.ops[self.name].signature or "U*>U"
        taken = operand_roles(signature, len(self.operands))
        return "" if taken is None else taken + signature.partition(">")[2]

    def _takes(self, listed: frozenset[str]) -> bool:
        info, roles = self.ops[self.name], self.roles()
        if not (info.kind or info.host_types or info.device_types):
            return True
        pairs = list(
            zip(roles, map(types.element_type, (*self.operands, self.result)), strict=False)
        )
        fit = all(role == "_" or each in _FIXED_TYPES.get(role, listed) for role, each in pairs)
        return bool(roles) and fit and len({each for role, each in pairs if role == "T"}) < 2


def operand_roles(signature: str, count: int) -> str | None:
    """The signature's letter for each of so many operands, or None if it has another number."""
    taken = signature.partition(">")[0] or "U*"
    spare = count - len(taken) + 2
    taken = re.sub(r"(.)\*", lambda repeated: repeated[1] * spare, taken)
    return taken if len(taken) == count else None


def _sizes(type: str) -> list[int] | None:
    tensor = types.as_tensor(type)
    return None if tensor is None or tensor.static_shape is None else list(tensor.static_shape)


def _is_integer(form: Form) -> bool:
    return types.element_type(form.result).startswith(("i", "ui"))


def _leaves(form: Form, low: float, high: float = float("inf")) -> bool:
    """Whether an element of the second operand may be outside these bounds."""
    numbers = form.elements(1)
    return not numbers or min(numbers) < low or max(numbers) >= high


def _bad_index(form: Form) -> bool:
    axis = form.elements(2)[0] if len(form.operands) > 2 else 0
    return _leaves(form, 0, (_sizes(form.operands[0]) or [])[axis])


def _bad_coordinates(form: Form) -> bool:
    sizes, depth = _sizes(form.operands[0]) or [], (_sizes(form.operands[1]) or [1])[-1]
    return _leaves(form, 0) or any(n >= sizes[i % depth] for i, n in enumerate(form.elements(1)))


def _bad_lengths(form: Form) -> bool:
    axis = as_int(form.attributes.get("seq_dim")) or 0
    return _leaves(form, 0, (_sizes(form.operands[0]) or [])[axis] + 1)


def _bad_boundaries(form: Form) -> bool:
    listed = as_array(form.attributes.get("boundaries")) or ()
    texts = [each.removesuffix(" : f32") for each in listed]
    numbers = [float(text) for text in texts if re.fullmatch(_NUMBER, text)]
    return not texts or len(numbers) < len(texts) or numbers != sorted(numbers)


def _bad_shift(form: Form) -> bool:
    bits = types.element_type(form.result).lstrip("ui")
    return not bits.isdigit() or _leaves(form, 0, int(bits))


def _crossed_bounds(form: Form) -> bool:
    low, high = form.elements(1), form.elements(2)
    return not low or not high or max(low) > min(high)


CONDITIONS: dict[str, Callable[[Form], bool]] = {
    "never": lambda form: False,
    "maybe": lambda form: True,
    "divisor": lambda form: _is_integer(form) and _leaves(form, 1),
    "exponent": lambda form: _is_integer(form) and _leaves(form, 0, 64),
    "index": _bad_index,
    "coordinates": _bad_coordinates,
    "lengths": _bad_lengths,
    "segment": lambda form: _leaves(form, 0, form.elements(2)[0]),
    "boundaries": _bad_boundaries,
    "shift": _bad_shift,
    "bounds": _crossed_bounds,
    "truncate": lambda form: form.attributes.get("Truncate") == "true",
}
"""The values of the columns `fails` and `differs`. Each is asked only of a well-formed op."""
