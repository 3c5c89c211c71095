"""The type of an op that a rule builds, from the op table's signatures and shape rules."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import count, repeat

from eqsat.ir.attributes import as_int
from eqsat.ir.types import TensorType, as_tensor, tuple_type
from eqsat.ops.attributes import IGNORED
from eqsat.ops.forms import CONSTANT_RANKS, operand_roles
from eqsat.ops.shapes import RESULT, RESULTS, RULES
from eqsat.ops.table import OpInfo

SEVERAL_RESULTS = ("split", "split-sizes", "unpack")
"""The shape rules of ops with several results."""

_LARGE = 1_000_003
"""A prime. No size that is known divides it, or is likely to equal it."""
_MOST_RESULTS = 256


def result_type(
    info: OpInfo,
    attributes: Mapping[str, str],
    operands: Sequence[str],
    constants: Mapping[int, Sequence[int]],
    element: str | None = None,
    results: int | None = None,
    values: Sequence[Hashable] = (),
) -> str | None:
    """None unless the op is well formed, whatever sizes its operands' `?` stand for.

    `constants` has the elements of the operands that the signature wants constant. An op with
    `results` has a tuple for its type, and 0 leaves their number to its operands. `values` tell
    the operands apart, so that one which is given twice has the same sizes twice.
    """
    tensors = [each for each in map(as_tensor, operands) if each and each.shape is not None]
    roles = operand_roles(info.signature, len(operands))
    if roles is None or len(tensors) < len(operands) or not _has_attributes(info, attributes):
        return None
    element = _element(info, [(r, x.element) for r, x in zip(roles, tensors, strict=True)], element)
    constants = {
        at: constants.get(at, ()) for at, role in enumerate(roles) if role in CONSTANT_RANKS
    }
    for at, (role, x) in enumerate(zip(roles, tensors, strict=True)):
        if at in constants:
            if len(x.shape or ()) not in CONSTANT_RANKS[role] or x.element_count != len(
                constants[at]
            ):
                return None
        elif 0 in (x.shape or ()):
            return None
    if element is None or (results is None) == (info.shape in SEVERAL_RESULTS):
        return None
    derived = {"T": tensors[0].element, "type": element} if tensors else {}
    attributes = {**info.defaults, **attributes, **derived}
    if attributes.get("data_format", '"NHWC"') != '"NHWC"':
        return None
    keyed = list(zip(values or range(len(tensors)), tensors, strict=True))
    try:
        if results is None:
            return str(TensorType(_shape(info, attributes, keyed, constants), element))
        number = results
        if info.shape == "split-sizes":
            number = len(constants[1])
        elif info.shape == "unpack":
            number = (tensors[0].shape or ())[as_int(attributes.get("axis")) or 0] or 0
        if not 1 < number <= _MOST_RESULTS or results not in (0, number):
            return None
        asked = [attributes | {RESULT: str(i), RESULTS: str(number)} for i in range(number)]
        shapes = [_shape(info, each, keyed, constants) for each in asked]
        return tuple_type([str(TensorType(shape, element)) for shape in shapes])
    except (ValueError, LookupError, TypeError, ArithmeticError):
        return None


def _has_attributes(info: OpInfo, attributes: Mapping[str, str]) -> bool:
    """Whether all are there that have no default, and none that the op lacks."""
    known = info.attributes
    needed = {key for key, type in known.items() if type != IGNORED and not type.endswith("?")}
    given = {key for key in attributes if key[:1] != "_" and key != "device"}
    return not known or needed <= given <= known.keys()


def _element(info: OpInfo, operands: Sequence[tuple[str, str]], given: str | None) -> str | None:
    """The result's element type, from each operand's letter and element type."""
    listed = info.host_types | info.device_types
    # Some lists lack the 16-bit floats only because the two sides round them differently.
    listed |= {"bf16", "f16"} if "f32" in listed else set()

    def fits(role: str, element: str) -> bool:
        if role in "TU_":
            return element in listed or not listed or role == "_"
        return element in (("i1",) if role == "b" else ("i32", "i64"))

    result = info.signature.partition(">")[2] or "T"
    data = next((element for role, element in operands if role in "TU"), None)
    usual = {"T": data, "b": "i1", "i": "i32" if info.kind == "measure" else "i64"}.get(result)
    element = given or usual
    if element is None:
        return None
    every = {*operands, (result if info.signature else "U", element)}
    agree = all(sum([role == letter for role, _ in every]) < 2 for letter in "Tv")
    return element if agree and all(fits(*each) for each in every) else None


def unknown_sizes() -> list[Iterator[int]]:
    """The ways in which the `?` of an op's operands are filled in."""
    return [count(_LARGE, 30), repeat(1), repeat(0)]


def _shape(
    info: OpInfo,
    attributes: Mapping[str, str],
    operands: Sequence[tuple[Hashable, TensorType]],
    constants: Mapping[int, Sequence[int]],
) -> tuple[int | None, ...]:
    """Each `?` is tried as 0, as 1 and as a large size of its own. What varies then is a `?`."""
    rule = RULES[info.shape or "broadcast" * info.is_elementwise]

    def attempt(unknown: Iterator[int]) -> list[int]:
        sizes = {k: [next(unknown) if n is None else n for n in x.shape or ()] for k, x in operands}
        shapes = [sizes[key] for key, _ in operands]
        return rule(attributes, *[list(constants.get(i, x)) for i, x in enumerate(shapes)])

    tries = list(map(attempt, unknown_sizes()))
    if min(tries[0], default=1) < 1:
        raise ValueError
    return tuple([each[0] if len(set(each)) == 1 else None for each in zip(*tries, strict=True)])
