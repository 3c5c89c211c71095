"""Output that the verifier or the decoder rejects, as opposed to input that is refused."""

from __future__ import annotations

from collections.abc import Iterable

from eqsat.ir.core import Module
from eqsat.ir.diagnostics import Diagnostic, EqsatError
from eqsat.ir.verifier import verify
from eqsat.syntax import print_module


class InvalidOutput(EqsatError):
    """The rules made something that is not a valid module."""

    def __init__(self, diagnostics: Iterable[Diagnostic], output: str | None = None) -> None:
        super().__init__(diagnostics)
        self.output = output
        """Its text, or None if the terms gave no module at all."""
        self.rules: tuple[str, ...] = ()
        """The user's rules that made it."""


def verified(output: Module) -> Module:
    try:
        verify(output)
    except EqsatError as error:
        raise InvalidOutput(error.diagnostics, print_module(output)) from None
    return output
