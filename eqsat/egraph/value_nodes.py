"""What the text in a node of the value view means: its attributes, its constant, its results."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from eqsat.ir.attributes import as_dictionary, dictionary
from eqsat.ir.types import as_tensor
from eqsat.ops.attributes import IGNORED, attribute_type, without_defaults
from eqsat.ops.table import BUILT_IN_OPS, MARKER
from eqsat.syntax.dense import canonical_elements
from eqsat.syntax.numbers import FloatFormat, LiteralError, number_format

MOST_OPERANDS = 4
"""In the schema's own terms. Wider ones are declared when a rule has them."""
PLACEMENT = (MARKER, "device", "_replication_info", "_tpu_replicate", "_xla_compile_device_type")
"""These say where an op runs. A rule that names ops hands them on from its match to its new ops."""

_WIDTHS = {"i8": 8, "i16": 16, "i32": 32, "i64": 64}


@lru_cache(maxsize=4096)
def canonical(op: str | None, text: str) -> str:
    """A dictionary as nodes hold it: sorted, and without the attributes that have their defaults.

    If the op is not known, those go that every op with such attributes can do without.
    """
    entries = as_dictionary(text)
    if not entries:
        return text if entries is None else "{}"
    keys = [key for key in entries if key not in PLACEMENT]
    ops = [op] if op is not None else BUILT_IN_OPS.with_attributes(keys) if keys else []
    kept = {key for name in ops for key in without_defaults(name, entries)}
    return dictionary({key: entries[key] for key in entries if key in kept or not ops})


def other_attributes(op: str, text: str, named: Collection[str]) -> str:
    """The attributes that are not named, and have a bearing on the op's result."""
    skipped = {*named, *PLACEMENT, "_output_shapes"}
    entries = (as_dictionary(text) or {}).items()
    return dictionary(
        {k: v for k, v in entries if k not in skipped and attribute_type(op, k) != IGNORED}
    )


def placement(text: str, named: Collection[str]) -> str:
    entries = (as_dictionary(text) or {}).items()
    return dictionary({k: v for k, v in entries if k in PLACEMENT and k not in named})


def merged(op: str, texts: Sequence[str], named: Mapping[str, str]) -> str | None:
    """The attributes of a new node. None if one of `texts` is no dictionary."""
    entries: dict[str, str] = {}
    for each in map(as_dictionary, texts):
        if each is None:
            return None
        entries |= each
    return dictionary(without_defaults(op, {**entries, **named}))


def integers_text(items: Sequence[int], type: str) -> str | None:
    """The attributes of a constant with these elements, if they fit the type."""
    tensor = as_tensor(type)
    if tensor is None or tensor.shape not in ((), (len(items),), (len(items) // 2, 2)):
        return None
    bits = _WIDTHS.get(tensor.element)
    if bits is None or tensor.element_count != len(items):
        return None
    if not all(-(1 << bits - 1) <= item < 1 << bits - 1 for item in items):
        return None
    rows = [list(items[at : at + 2]) for at in range(0, len(items), 2)]
    listed = rows if len(tensor.shape) == 2 else list(items)
    elements = str(items[0]) if len(set(items)) == 1 else str(listed) if items else ""
    return f"{{value = dense<{elements}> : {type}}}"


def splat_text(number: float, type: str) -> str | None:
    """The attributes of a constant whose elements are all this number, if the type can hold it."""
    tensor = as_tensor(type)
    format = tensor and number_format(tensor.element)
    if tensor is None or format is None or isinstance(number, bool) != (tensor.element == "i1"):
        return None
    if isinstance(format, FloatFormat):
        body = format.spell(format.round(number))
    elif number % 1 == 0 and (
        format.unsigned or format.width == 1 or number < 2 ** (format.width - 1)
    ):
        body = str(int(number))
    else:
        return None
    try:
        return f"{{value = dense<{canonical_elements(body, type)}> : {type}}}"
    except LiteralError:
        return None
