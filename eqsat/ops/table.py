"""The op table: what is known about each TensorFlow op. docs/ops.md describes the columns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from eqsat.ir.attributes import is_string
from eqsat.ir.core import Operation

MARKER = "_xla_outside_compilation"
MAP_MARKER = "_xla_map_outside_compilation"


def is_marked(op: Operation) -> bool:
    """Whether the op has the marker, which must be a string."""
    return MARKER in op.attributes and is_string(op.attributes[MARKER])


class OpInfo(NamedTuple):
    in_dialect: bool = False
    """MLIR has a definition of the op."""
    effect_class: str = "unknown"
    """`pure`, `declared`, `custom` or `unknown`."""
    effects: str = ""
    """For class `declared`, a list of `mode:Resource@where`."""
    on_device: bool = False
    """The device can compile the op, provided that it handles no strings."""
    on_cpu: bool = False
    properties: frozenset[str] = frozenset()
    kind: str = ""
    """One of `KINDS` for a cheap op: one that takes time in proportion to its data."""
    signature: str = ""
    """A letter for each operand, `>`, and one for the result."""
    shape: str = ""
    """The name of a rule in shapes.py."""
    host_types: frozenset[str] = frozenset()
    device_types: frozenset[str] = frozenset()
    host_rank: int = 254
    fails: str = "maybe"
    """When the host's kernel fails on well-formed operands: a condition in forms.py."""
    differs: str = "never"
    """When the two sides give different values."""


KINDS = ("elementwise", "reduction", "rearrangement", "measure")
TYPE_NAMES = {
    "int": ("i8", "i16", "i32", "i64"),
    "uint": ("ui8", "ui16", "ui32", "ui64"),
    "float": ("bf16", "f16", "f32", "f64"),
    "string": ("!tf_type.string",),
}


def element_types(names: Iterable[str]) -> frozenset[str]:
    return frozenset(each for name in names if name for each in TYPE_NAMES.get(name, [name]))


_UNKNOWN = OpInfo()


class OpTable:
    """TensorFlow's ops, overlaid with those that a user declared."""

    def __init__(self, declared: Mapping[str, OpInfo] | None = None) -> None:
        self.declared = dict(declared or {})

    def __getitem__(self, name: str) -> OpInfo:
        """An op that nobody declared has unknown effects and no device kernel."""
        return self.declared.get(name) or _built_in(name)

    def declaring(self, names: Iterable[str]) -> OpTable:
        """The same facts, as if a user had declared them of these ops."""
        return OpTable({**self.declared, **{name: self[name] for name in names}})

    def is_stateful(self, name: str) -> bool:
        """Whether TensorFlow's registry says so. Of an op that it lacks, nobody knows."""
        return name in _rows() and _rows()[name].split("\t")[7] == "yes"

    def names(self) -> set[str]:
        return {*_rows(), *self.declared}

    def of_kind(self, kind: str) -> list[str]:
        likely = [name for name, row in _rows().items() if f"\t{kind}\t" in row]
        return sorted({name for name in (*likely, *self.declared) if self[name].kind == kind})


BUILT_IN_OPS = OpTable()


@cache
def _rows() -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), "ops.tsv"), encoding="utf-8") as file:
        lines = file.read().splitlines()
    return {line.partition("\t")[0]: line for line in lines[1:]}


@cache
def _built_in(name: str) -> OpInfo:
    row = _rows().get(name) if name.startswith("tf.") else None
    if row is None:
        return _UNKNOWN
    fields = ["" if field == "-" else field for field in row.split("\t")]
    _, in_dialect, effect_class, effects, device, listed, cpu_kernel, _, properties = fields[:9]
    kind, signature, shape, host_types, device_types, host_rank, fails, differs = fields[9:]
    return OpInfo(
        in_dialect == "yes",
        effect_class,
        effects,
        "yes" in (device, listed),
        cpu_kernel == "yes",
        frozenset(properties.split(",") if properties else ()),
        kind,
        signature,
        shape,
        element_types(host_types.split(",")),
        element_types(device_types.split(",")),
        int(host_rank or _UNKNOWN.host_rank),
        fails or _UNKNOWN.fails,
        differs or _UNKNOWN.differs,
    )
