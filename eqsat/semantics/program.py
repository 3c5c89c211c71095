"""A module made ready to run: for each op, what kind of step it is."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from eqsat.ir import types
from eqsat.ir.attributes import as_string, is_string
from eqsat.ir.core import Block, Module, Operation, Value
from eqsat.ops.calls import callees, functions
from eqsat.ops.kernels import host_only_type
from eqsat.ops.table import MARKER, OpTable
from eqsat.semantics.channels import Transfer, transfer_of
from eqsat.semantics.folding import FOLDS
from eqsat.semantics.footprints import Access, declared_accesses, transfer_accesses
from eqsat.semantics.meaning import meaningful_attributes
from eqsat.semantics.terms import CONSTANT, Head, head

if TYPE_CHECKING:
    from eqsat.semantics.nodes import Nodes

ASSERT, CHECK = "tf.Assert", "tf.CheckNumerics"
CLUSTERS = ("tf_device.cluster", "tf_device.cluster_func")
TERMINATORS = frozenset(
    {"func.return", "tf.Yield", "tf_device.return", "mhlo.return", "stablehlo.return"}
)
_TF_CALLS = ("tf.LegacyCall", "tf.PartitionedCall", "tf.StatefulPartitionedCall")
CALLS = ("func.call", *_TF_CALLS, "tf_device.cluster_func", "tf_device.launch_func")

_CONTROL = frozenset(
    {
        *CALLS,
        *(f"tf.{kind}{form}" for kind in ("If", "Case", "While") for form in ("", "Region")),
        *(f"mhlo.{kind}" for kind in ("if", "case", "while")),
        *(f"tf_device.{kind}" for kind in ("cluster", "launch", "parallel_execute", "replicate")),
        *(f"tf.DTensorAll{kind}" for kind in ("Gather", "Reduce", "Scatter")),
    }
)
_IDENTITIES = ("tensor.cast", "tf.Identity", "tf.IdentityN", "tf.Snapshot", "tf.StopGradient")
_RESHARDING = ("tf.XlaSpmdFullToShardShape", "tf.XlaSpmdShardToFullShape")
_FORWARDING = frozenset({*_IDENTITIES, *_RESHARDING, "tf.DTensorLayout", "tf.Relayout"})
_PLACEHOLDERS = ("tf._XlaCompileMlirPlaceholderProgramKey", "tf._TPUDeviceOrdinalPlaceholder")
_PURE_DIALECTS = ("arith.", "chlo.", "mhlo.", "shape.", "tensor.")
_HLO_WITH_EFFECTS = ("mhlo.custom_call", "mhlo.infeed", "mhlo.outfeed", "mhlo.rng")
_SAME_OP = {"mhlo.constant": CONSTANT, "arith.constant": CONSTANT, "std.constant": CONSTANT}


class Action(Enum):
    PURE = auto()
    FOLD = auto()
    """Pure, and its operand's type or structure may give the result at once."""
    FORWARD = auto()
    EFFECT = auto()
    TRANSFER = auto()
    CONTROL = auto()


class Step:
    """One op, with everything about it that is the same on each run."""

    def __init__(self, op: Operation, table: OpTable, transfer: Transfer | None) -> None:
        name = _plain_name(op.name)
        self.op = op
        self.name = name
        self.operands = op.operands
        self.marked = MARKER in op.attributes and is_string(op.attributes[MARKER])
        self.transfer = transfer
        info = table[op.name]
        self.traits = table[name].traits
        self.is_collective = "collective" in info.traits and not name.startswith("tf.DTensor")
        self.is_stateless = "stateless-call" in info.traits or (
            name.startswith("tf.") and op.attributes.get("is_stateless") == "true"
        )
        special = [value.type for value in (*op.operands, *op.results) if "!" in value.type]
        kinds = {kind for type in special for kind in _kinds(type)} if special else ()
        is_supported = info.on_device or name.endswith("Region") or name in _PLACEHOLDERS
        self.host_only = (
            name.startswith("tf.")
            and name not in (ASSERT, CONSTANT)
            and (types.STRING in kinds or not is_supported or bool(host_only_type(op, table)))
        )
        self.may_move = self.host_only or types.VARIANT in kinds or name == ASSERT
        """Marking may take the op to the host, with all that is nested in it."""
        self.action = self._action(info.effect_class == "pure")
        self.fails = info.fails if name.startswith("tf.") else "never"
        self.has_sizes = not set(info.signature).isdisjoint("svam")
        """It takes axes or sizes, which `fails` takes to be constants."""
        self.accesses: list[Access] | None = transfer_accesses(transfer) if transfer else []
        """`None` for an op whose effects are unknown."""
        if self.action is Action.EFFECT:
            is_declared = info.effect_class == "declared"
            self.accesses = declared_accesses(op, info.effects) if is_declared else None
        attributes = meaningful_attributes(op, table)
        if name == CONSTANT:
            attributes = tuple(item for item in attributes if item[0] == "value")
        if op.regions and self.action is not Action.CONTROL:
            outline, captured = _outline(op)
            attributes += (("regions", outline),)
            self.operands = (*op.operands, *captured)
        if len(op.results) > 1:
            attributes += (("results", str(len(op.results))),)
        result_types = [value.type for value in op.results] or [""]
        self.heads: list[Head] = [
            head(name, type, attributes, index, table.kernels.get(op.name))
            for index, type in enumerate(result_types)
        ]

    def _action(self, listed_pure: bool) -> Action:
        name, op = self.name, self.op
        if self.transfer is not None:
            return Action.TRANSFER
        if name in _CONTROL:
            return Action.CONTROL
        if len(op.operands) == len(op.results) and (name in _FORWARDING or _only_retypes(op)):
            return Action.FORWARD
        if name in FOLDS and op.operands and op.results:
            return Action.FOLD
        if listed_pure or name in _PLACEHOLDERS or name in TERMINATORS or name == CONSTANT:
            return Action.PURE
        if name.startswith(_PURE_DIALECTS) and name not in _HLO_WITH_EFFECTS:
            return Action.PURE
        return Action.PURE if self.is_stateless else Action.EFFECT


class Program:
    def __init__(self, module: Module, table: OpTable) -> None:
        self.module = module
        self.table = table
        self.functions = functions(module)
        self.contents = {name: list(op.walk()) for name, op in self.functions.items()}
        self.transfers: dict[str, list[Transfer]] = {}
        self.references: dict[str, list[str]] = {}
        self.op_names: set[str] = set()
        self.entered: set[Block] = set()
        """The blocks that have run on some path."""
        self.origins: dict[str, str] = {}
        """For a clone, the name of the function that it copies."""
        self._steps: dict[Block, list[Step]] = {}
        self._step_of: dict[Operation, Step] = {}
        for name, ops in self.contents.items():
            self.op_names.update([op.name for op in ops])
            found = (transfer_of(op, _plain_name(op.name)) for op in ops if _may_transfer(op.name))
            self.transfers[name] = [transfer for transfer in found if transfer]
            symbols = (symbol for op in ops for symbol in callees(op))
            self.references[name] = [symbol for symbol in symbols if symbol in self.functions]
        self.transfer_at = {each.op: each for found in self.transfers.values() for each in found}
        self.size = sum(map(len, self.contents.values()))
        self.nodes: Nodes | None = None
        """Made by the first interpreter that runs the program, and shared with the others."""

    def step(self, op: Operation) -> Step:
        if op not in self._step_of:
            self._step_of[op] = Step(op, self.table, self.transfer_at.get(op))
        return self._step_of[op]

    def steps(self, block: Block) -> list[Step]:
        """The block's ops without its terminator."""
        steps = self._steps.get(block)
        if steps is None:
            ops = (op for op in block.operations if op.name not in TERMINATORS)
            steps = self._steps[block] = list(map(self.step, ops))
            self.entered.add(block)
        return steps

    def reachable(self, entry: str) -> list[str]:
        found = {entry: None}
        stack = [entry]
        while stack:
            for name in self.references[stack.pop()]:
                if name not in found:
                    found[name] = None
                    stack.append(name)
        return list(found)

    def ops(self) -> Iterator[Operation]:
        return (op for ops in self.contents.values() for op in ops)

    def where(self, op: Operation) -> str:
        location = self.module.locate(op)
        return f"{location.file}:{location.line}"


def is_private(function: Operation) -> bool:
    return as_string(function.attributes.get("sym_visibility")) in ("private", "nested")


def is_forwarding(name: str) -> bool:
    return name in _FORWARDING


def is_token(type: str) -> bool:
    return type in (types.TOKEN, "!stablehlo.token")


@cache
def _plain_name(name: str) -> str:
    name = name.replace("stablehlo.", "mhlo.", 1)
    return _SAME_OP.get(name, name)


@cache
def _may_transfer(name: str) -> bool:
    return transfer_of(Operation(name), _plain_name(name)) is not None


@lru_cache(maxsize=1024)
def _kinds(type: str) -> Iterable[str]:
    return [types.element_kind(each) for each in (type, *types.subtypes(type))]


def _only_retypes(op: Operation) -> bool:
    if op.name != "tf.Cast" or len(op.results) != 1:
        return False
    return types.element_kind(op.operands[0].type) == types.element_kind(op.results[0].type)


def _outline(op: Operation) -> tuple[str, list[Value]]:
    """Text that stands for the regions of an op, and the outer values that they use."""
    nested = list(op.walk())
    numbers: dict[Value, int] = {}
    for each in nested:
        for value in (*each.results, *(a for block in each.blocks for a in block.arguments)):
            numbers[value] = len(numbers)
    used = (value for each in nested[:-1] for value in each.operands)
    captured = list(dict.fromkeys(value for value in used if value not in numbers))
    numbers.update({value: -1 - position for position, value in enumerate(captured)})
    lines = [
        (
            (each.name, meaningful_attributes(each), [numbers[value] for value in each.operands]),
            [value.type for value in each.results],
            [len(block.operations) for block in each.blocks],
        )
        for each in nested[:-1]
    ]
    return repr(lines), captured
