"""`eqsat partition` as a batch's step."""

from __future__ import annotations

from typing import NamedTuple

from eqsat.api import parse
from eqsat.batch.recipe import Product
from eqsat.batch.records import Cause
from eqsat.ir.core import Module, Syntax
from eqsat.ir.diagnostics import Diagnostic, Location
from eqsat.partition.problem import Options
from eqsat.syntax import print_module
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.planning import partition_with


class Optimiser(NamedTuple):
    options: Options
    syntax: Syntax | None = None
    check: bool = False

    def run(self, text: str, name: str, settings: Settings) -> Product:
        source = parse(text, name)
        result = partition_with(source, self.options, settings, self.syntax)
        diagnostics = [*dict.fromkeys([*settings.diagnostics, *result.notes])]
        is_refused = any(each.severity == "error" for each in diagnostics)
        cause: Cause | None = "refused" if is_refused else None
        if self.check and (doubt := self._doubt(source, result.module, settings)):
            cause, message = doubt
            diagnostics.append(Diagnostic(Location(name), message))
        output = None if cause == "different" else print_module(result.module)
        return Product(output, cause, tuple(diagnostics), result.report())

    def _doubt(self, before: Module, after: Module, settings: Settings) -> tuple[Cause, str] | None:
        from eqsat.semantics import Verdict
        from eqsat.targets.tpu.verdict import check_result

        outcome = check_result(before, after, self.options, settings)
        if outcome.verdict is Verdict.NO_DIFFERENCE:
            return None
        cause: Cause = "different" if outcome.verdict is Verdict.DIFFERENT else "undecided"
        return cause, f"the result did not pass --check:\n{outcome}"
