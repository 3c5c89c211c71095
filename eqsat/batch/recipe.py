"""What a batch does to each file, packed to run on a machine without the user's files."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from eqsat.api import parse
from eqsat.batch.records import Cause
from eqsat.batch.version import version
from eqsat.egraph.rulefiles import self_contained
from eqsat.egraph.views import require_value_view
from eqsat.ir.core import Syntax
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location
from eqsat.partition.problem import Options
from eqsat.syntax import decode_text, print_module
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.lit import optimise_text
from eqsat.targets.tpu.passes.pipeline import require_readers


class Product(NamedTuple):
    """What became of one file."""

    text: str | None
    cause: Cause | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    report: dict[str, Any] | None = None
    cpu_seconds: float = 0.0


class Passes(NamedTuple):
    """`eqsat opt`."""

    names: tuple[str, ...]
    syntax: Syntax | None = None
    split: bool = False
    verify_diagnostics: bool = False

    def run(self, text: str, name: str, settings: Settings) -> Product:
        options = self._asdict()
        outcome = optimise_text(text, name, options.pop("names"), settings, **options)
        cause: Cause | None = "refused" if outcome.failed else None
        return Product(outcome.text if outcome.complete else None, cause, (*outcome.diagnostics,))


class Optimiser(NamedTuple):
    """`eqsat partition`."""

    options: Options
    syntax: Syntax | None = None
    check: bool = False

    def run(self, text: str, name: str, settings: Settings) -> Product:
        from eqsat.targets.tpu.planning import partition_with

        source = parse(text, name)
        result = partition_with(source, self.options, settings, self.syntax)
        diagnostics = [*dict.fromkeys([*settings.diagnostics, *result.notes])]
        cause: Cause | None = "refused" if any(d.severity == "error" for d in diagnostics) else None
        if self.check:
            from eqsat.targets.tpu.verdict import check_result

            outcome = check_result(source, result.module, self.options, settings)
            if outcome.findings or outcome.undecided:
                cause = "different" if outcome.findings else "undecided"
                message = f"the result did not pass --check:\n{outcome}"
                diagnostics.append(Diagnostic(Location(name), message))
        output = None if cause == "different" else print_module(result.module)
        return Product(output, cause, tuple(diagnostics), result.report())


class Recipe:
    """Rule files are read once, here. Everything else that a user declares is in `settings`."""

    def __init__(self, step: Passes | Optimiser, settings: Settings) -> None:
        self.step = step
        self.settings = settings
        settings.rules = self_contained(settings.rules)
        if isinstance(step, Passes):
            require_readers(step.names, settings.rules)
        else:
            require_value_view(settings.rules, step.options.placement, step.options.algebra)

    def digest(self) -> str:
        return hashlib.sha256(_canonical([version(), self]).encode()).hexdigest()

    def apply(self, name: str, contents: bytes) -> Product:
        """Runs in a worker, on a copy. Whatever goes wrong is this file's failure."""
        start = time.process_time()
        try:
            product = self.step.run(decode_text(contents, name), name, self.settings)
        except EqsatError as error:
            product = Product(None, "refused", error.diagnostics)
        except MemoryError:
            product = failure(name, "crash", "out of memory")
        except Exception as error:
            product = failure(name, "crash", f"internal error: {error!r}")
        return product._replace(cpu_seconds=time.process_time() - start)


def failure(name: str, cause: Cause, message: str) -> Product:
    return Product(None, cause, (Diagnostic(Location(name), message),))


def _canonical(value: object) -> str:
    """Equal text for equal values in any process, which neither `repr` nor a pickle gives."""
    if isinstance(value, set | frozenset):
        parts = sorted(map(_canonical, value))
    elif isinstance(value, Mapping):
        parts = sorted(map(_canonical, value.items()))
    elif isinstance(value, list | tuple):
        parts = list(map(_canonical, value))
    elif hasattr(value, "__dict__"):
        parts = [_canonical(vars(value))]
    else:
        return ascii(value)
    return f"{type(value).__name__}({', '.join(parts)})"
