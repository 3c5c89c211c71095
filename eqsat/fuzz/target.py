"""What a campaign tests, and what it finds. Everything here can be pickled."""

from __future__ import annotations

import shlex
from typing import Literal, NamedTuple

from eqsat.egraph.rulefiles import RuleOptions
from eqsat.egraph.saturation import Limits, Statistics
from eqsat.ir.core import Syntax
from eqsat.ops.meshes import Mesh
from eqsat.ops.table import BUILT_IN_OPS, OpTable
from eqsat.targets.tpu.passes.context import Settings

LIMITS = Limits(nodes=20_000)
"""Programs are small, so a user's rules that never end are stopped early."""


class Partition(NamedTuple):
    placement: Literal["keep", "free"] = "keep"
    algebra: bool = True


class Target(NamedTuple):
    """A pipeline of passes, or else the optimiser."""

    passes: tuple[str, ...] = ()
    partition: Partition | None = None
    subject: str | None = None
    """A command like tf-opt, to run the passes instead of eqsat."""
    syntax: Syntax | None = None
    strict_order: bool = False
    rules: RuleOptions = RuleOptions()
    ops: OpTable = BUILT_IN_OPS
    limits: Limits = LIMITS
    host_mesh: Mesh | None = None

    def __str__(self) -> str:
        return "--partition" if self.partition else " ".join(f"-{name}" for name in self.passes)

    def settings(self, statistics: Statistics | None = None) -> Settings:
        rules = self.rules._replace(on_trial=True)
        return Settings(rules, self.ops, self.limits, statistics, self.host_mesh)

    def flags(self) -> str:
        """The arguments of `eqsat fuzz` that choose this target, but for `--ops`."""
        words = str(self).split()
        if self.partition:
            words += ["--placement", self.partition.placement]
            words += [] if self.partition.algebra else ["--no-algebra"]
        words += ["--strict-order"] if self.strict_order else []
        valued = [
            ("subject", self.subject),
            ("syntax", self.syntax),
            ("host-mesh", self.host_mesh),
            ("rules-dir", self.rules.directory),
            *(("rules", path) for path in self.rules.files),
            *(("disable-rule", name) for name in sorted(self.rules.disabled)),
            *((f"max-{k}", n) for k, n in self.limits._asdict().items() if n != getattr(LIMITS, k)),
        ]
        words += [f"--{flag}={value}" for flag, value in valued if value is not None]
        return shlex.join(words)


class Outcome(NamedTuple):
    """What became of one program."""

    status: Literal["passed", "refused", "undecided", "failed"]
    kind: str = ""
    """The cause in a few words, without names or numbers. Shrinking keeps it."""
    message: str = ""
    output: str = ""
    """The transformed program, to whose lines `message` may refer."""


class Failure(NamedTuple):
    target: Target
    """Its `syntax` is the era in which the program failed."""
    program: str
    outcome: Outcome
    is_generated: bool = True
    """False for a program from a caller's strategy, which the passes may refuse."""
