"""The op table: what is known about each op. docs/ops.md describes the columns."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from eqsat.ir.attributes import as_dictionary, is_string
from eqsat.ir.core import Operation

CONSTANT = "tf.Const"
MARKER = "_xla_outside_compilation"
MAP_MARKER = "_xla_map_outside_compilation"


def is_marked(op: Operation) -> bool:
    """Whether the op has the marker, which must be a string."""
    return MARKER in op.attributes and is_string(op.attributes[MARKER])


Trait = Literal[
    "any-handle", "assertion", "collective", "embedding", "folds", "forwards", "inert", "joins",
    "log", "loop", "made-up", "may-act", "message", "no-work", "placed", "rewritten",
    "runs-functions", "runs-regions", "sizes", "stateless-call", "stores-nothing", "trivial",
    "yields",
]  # fmt: skip


class OpInfo(NamedTuple):
    effect_class: str = "unknown"
    """`pure`, `declared`, `custom` or `unknown`."""
    effects: str = ""
    """For class `declared`, a list of `mode:Resource@where`."""
    instance: frozenset[str] = frozenset()
    """Attributes for each value of which the op's resource is another one."""
    on_device: bool = False
    """The device can compile the op, provided that it handles no strings."""
    on_cpu: bool = False
    stateful: bool = False
    traits: frozenset[str] = frozenset()
    properties: frozenset[str] = frozenset()
    defaults: Mapping[str, str] = {}
    """What absent attributes stand for, where that is not false, zero or empty."""
    attributes: Mapping[str, str] = {}
    """Of a pure op, each attribute's type, and then `?` if it has a default."""
    kind: str = ""
    """One of `KINDS` for a cheap op: one that takes time in proportion to its data."""
    signature: str = ""
    """A letter for each operand, `>`, and one for the result."""
    shape: str = ""
    """The name of a rule in shapes.py."""
    host_types: frozenset[str] = frozenset()
    device_types: frozenset[str] = frozenset()
    host_only: str = ""
    """A list of `where:types` for which the CPU has a kernel and XLA has none."""
    host_rank: int = 254
    fails: str = "maybe"
    """When the host's kernel fails on well-formed operands: a condition in forms.py."""
    differs: str = "never"
    """When the two sides give different values."""
    results: str = ""
    """The names that the op gives its results in print."""
    form: str = ""
    """Its custom syntax: a template of syntax/templates.py, or the name of a form."""
    form_2020: str = ""

    @property
    def is_elementwise(self) -> bool:
        """Whether each element of the result depends only on that of each operand, broadcast."""
        shape = self.shape or ("broadcast" if self.kind == "elementwise" else "")
        # The condition of tf.Select may pick whole rows.
        return shape in ("broadcast", "clip") or (shape == "same" and self.signature[:1] != "b")


KINDS = ("elementwise", "reduction", "rearrangement", "measure")
TYPE_NAMES = {
    "int": ("i8", "i16", "i32", "i64"),
    "uint": ("ui8", "ui16", "ui32", "ui64"),
    "float": ("bf16", "f16", "f32", "f64"),
    "string": ("!tf_type.string",),
}


def element_types(names: Iterable[str]) -> frozenset[str]:
    return frozenset(each for name in names if name for each in TYPE_NAMES.get(name, [name]))


class OpTable:
    """TensorFlow's ops, overlaid with those that a user declared."""

    def __init__(
        self,
        declared: Mapping[str, OpInfo] | None = None,
        kernels: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        self.declared = dict(declared or {})
        self.kernels = dict(kernels or {})
        """What a user's ops compute, for the interpreter. `eqsat.with_kernels` adds them."""

    def __getitem__(self, name: str) -> OpInfo:
        """An op that nobody declared has unknown effects and no device kernel."""
        return self.declared.get(name) or built_in(name)

    def declaring(self, names: Iterable[str]) -> OpTable:
        """The same facts, as if a user had declared them of these ops."""
        return OpTable({**self.declared, **{name: self[name] for name in names}}, self.kernels)

    def has(self, name: str, trait: Trait) -> bool:
        return trait in self[name].traits

    def is_stateful(self, name: str) -> bool:
        """Whether TensorFlow's registry says so. Of an op that it lacks, nobody knows."""
        return self[name].stateful

    def names(self) -> set[str]:
        """TensorFlow's ops, and the declared ones."""
        return {name for name in _rows() if name.startswith("tf.")}.union(self.declared)

    def having(self, trait: Trait) -> list[str]:
        return [name for name in self._mentioning(trait) if self.has(name, trait)]

    def of_kind(self, kind: str) -> list[str]:
        return [name for name in self._mentioning(kind) if self[name].kind == kind]

    def with_attributes(self, keys: Sequence[str]) -> list[str]:
        names = self._mentioning(f"{keys[0]}:")
        return [name for name in names if self[name].attributes.keys() >= {*keys}]

    def _mentioning(self, word: str) -> list[str]:
        """Spares reading the rows that cannot have it."""
        return sorted({name for name, row in _rows().items() if word in row}.union(self.declared))


BUILT_IN_OPS = OpTable()


@cache
def _rows() -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), "ops.tsv"), encoding="utf-8") as file:
        lines = file.read().splitlines()
    return {line.partition("\t")[0]: line for line in lines[1:]}


def _words(field: str) -> frozenset[str]:
    return frozenset(field.split(","))


_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("on_device", "on_cpu", "stateful"), "yes".__eq__),
    **dict.fromkeys(("instance", "traits", "properties"), _words),
    **dict.fromkeys(("host_types", "device_types"), lambda field: element_types(_words(field))),
    "defaults": as_dictionary,
    "attributes": lambda field: dict([each.split(":") for each in field.split(",")]),
    "host_rank": int,
}


@cache
def built_in(name: str) -> OpInfo:
    """A row of ops.tsv, whose columns are the name and then the fields of `OpInfo`."""
    fields = zip(OpInfo._fields, _rows().get(name, "").split("\t")[1:], strict=False)
    return OpInfo(**{key: _READERS.get(key, str)(text) for key, text in fields if text != "-"})
