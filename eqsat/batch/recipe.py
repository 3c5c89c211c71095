"""What a batch does to each file, packed to run on a machine without the user's files."""

from __future__ import annotations

import copy
import hashlib
import time
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from eqsat.batch.records import Cause
from eqsat.batch.rule_copies import RuleTexts, local_rules, rule_texts
from eqsat.batch.version import version
from eqsat.ir.core import Syntax
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location
from eqsat.syntax import decode_text
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.lit import optimise_text


class Product(NamedTuple):
    """What became of one file."""

    text: str | None
    cause: Cause | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    report: dict[str, Any] | None = None
    cpu_seconds: float = 0.0


class Step(Protocol):
    def run(self, text: str, name: str, settings: Settings) -> Product: ...


class Passes(NamedTuple):
    """`eqsat opt`."""

    names: tuple[str, ...]
    syntax: Syntax | None = None
    split: bool = False
    verify_diagnostics: bool = False

    def run(self, text: str, name: str, settings: Settings) -> Product:
        outcome = optimise_text(
            text,
            name,
            self.names,
            settings,
            syntax=self.syntax,
            split=self.split,
            verify_diagnostics=self.verify_diagnostics,
        )
        return Product(
            outcome.text if outcome.complete else None,
            "refused" if outcome.failed else None,
            tuple(outcome.diagnostics),
        )


class Recipe:
    """Rule files are read once, here. Everything else that a user declares is in `settings`."""

    def __init__(self, step: Step, settings: Settings) -> None:
        self.step = step
        self.settings = settings
        self.rule_texts: RuleTexts = rule_texts(settings.rules)

    def digest(self) -> str:
        return hashlib.sha256(_canonical([version(), self]).encode()).hexdigest()


def apply(recipe: Recipe, name: str, contents: bytes) -> Product:
    """Runs in a worker. Whatever goes wrong is this file's failure."""
    start = time.process_time()
    settings = copy.copy(recipe.settings)
    originals: Mapping[str, str] = {}
    try:
        with local_rules(settings.rules, recipe.rule_texts) as (settings.rules, originals):
            product = recipe.step.run(decode_text(contents, name), name, settings)
    except EqsatError as error:
        product = Product(None, "refused", error.diagnostics)
    except Exception as error:
        message = (
            "out of memory" if isinstance(error, MemoryError) else f"internal error: {error!r}"
        )
        product = Product(None, "crash", (Diagnostic(Location(name), message),))
    diagnostics = tuple([_renamed(each, originals) for each in product.diagnostics])
    return product._replace(diagnostics=diagnostics, cpu_seconds=time.process_time() - start)


def _renamed(diagnostic: Diagnostic, originals: Mapping[str, str]) -> Diagnostic:
    """The message as it would be about the user's own rule file."""
    location = diagnostic.location
    return diagnostic._replace(
        location=location._replace(file=originals.get(location.file, location.file)),
        notes=tuple([_renamed(note, originals) for note in diagnostic.notes]),
    )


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
