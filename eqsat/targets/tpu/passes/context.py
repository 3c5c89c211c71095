"""What a pass is, and what it is given to work with."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from eqsat.egraph.admission import Extent
from eqsat.egraph.facts import Facts
from eqsat.egraph.rulefiles import RuleOptions
from eqsat.egraph.saturation import Limits, Statistics
from eqsat.egraph.sites import Sites
from eqsat.ir.core import Module, Operation
from eqsat.ir.diagnostics import Diagnostic
from eqsat.ops.table import BUILT_IN_OPS, MARKER, OpTable, is_marked

if TYPE_CHECKING:
    from eqsat.ops.meshes import Mesh
    from eqsat.targets.tpu.analysis.effects import Effects


class Settings:
    """What all the passes of one run share."""

    def __init__(
        self,
        rules: RuleOptions | None = None,
        ops: OpTable = BUILT_IN_OPS,
        limits: Limits | None = None,
        statistics: Statistics | None = None,
        host_mesh: Mesh | None = None,
    ) -> None:
        self.rules = rules or RuleOptions()
        self.ops = ops
        self.limits = limits or Limits()
        self.statistics = statistics
        self.host_mesh = host_mesh
        """The CPU mesh that DTensor has registered as the host of its TPU mesh."""
        self.diagnostics: list[Diagnostic] = []
        """Warnings, and the errors that do not stop a pass."""
        self.proved: list[Extent] = []
        """How far the proofs of the user's rules reach, where the program goes further."""

    def is_unproved(self, op: Operation) -> bool:
        """Such an op stays out of the value view."""
        return any(extent.excludes(op) for extent in self.proved)


class PassContext:
    """What a pass's `prepare` reads and fills in."""

    def __init__(self, module: Module, settings: Settings) -> None:
        self.module = module
        self.settings = settings
        self.sites = Sites(module)
        self.facts = Facts()
        self.facts["era"].append((module.syntax,))

    @cached_property
    def clusters(self) -> list[Operation]:
        return self.sites.named("tf_device.cluster")

    @cached_property
    def marked(self) -> list[Operation]:
        """The ops with a marker, in post-order."""
        return [op for op in self.sites.ops if MARKER in op.attributes and is_marked(op)]

    @cached_property
    def effects(self) -> Effects:
        from eqsat.targets.tpu.analysis.effects import Effects

        return Effects(self.module, self.settings.ops)

    @cached_property
    def endless(self) -> set[Operation]:
        from eqsat.targets.tpu.analysis.trips import endless_ops

        return endless_ops(self.module, self.sites, self.settings.ops)

    @cached_property
    def registered(self) -> set[str]:
        """The names of the ops that really exist."""
        ops = self.settings.ops
        return {*ops.names(), "func.call"}.difference(ops.having("made-up"))

    def supply_traits(self) -> None:
        """What the op table says of each name in the module."""
        for name in sorted({op.name for op in self.sites.ops}):
            info = self.settings.ops[name]
            words = {*info.traits, info.kind, "broadcasts" * info.is_elementwise} - {""}
            self.facts["op-trait"].extend([(name, word) for word in sorted(words)])

    def is_replicated(self, op: Operation) -> bool:
        return any(outer.name == "tf_device.replicate" for outer in self.sites.ancestors(op))


class Pass(NamedTuple):
    rules: tuple[str, ...]
    """Files of rules/, without `.egg`, each after those that it builds on."""
    prepare: Callable[[PassContext], Iterable[Operation]]
    """Supplies the pass's own facts, and returns its focus: the ops that its rules can match.

    The other ops stay out of the database, unless a user's rules are in it.
    """
    rules_2020: tuple[str, ...] = ()
    """The files to use instead for a module in the syntax of 2020."""
    rewrite_values: Callable[[Module, Settings], Module] | None = None
    """What the pass does in the value view, before its rules in the statement view run."""

    def files(self, module: Module) -> tuple[str, ...]:
        return self.rules_2020 if module.syntax == 2020 and self.rules_2020 else self.rules
