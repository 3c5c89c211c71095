"""Running passes on text as a lit test does: in parts, and against `expected-error` comments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from eqsat.egraph.invalid import InvalidOutput
from eqsat.ir.core import Syntax
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location
from eqsat.ir.verifier import verify
from eqsat.syntax import parse, print_module
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.pipeline import run_pipeline

_SEPARATOR = re.compile(r"^[ \t]*// -----[ \t]*$", re.MULTILINE)
_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|note|remark)(?P<pattern>-re)?\s*"
    r"(?:@(?P<where>[+-][0-9]{1,9}|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}"
)


class Outcome(NamedTuple):
    text: str
    diagnostics: list[Diagnostic]
    complete: bool
    """Every part was transformed, or was refused as its comments expected."""
    invalid: Sequence[str] = ()
    """What the rules made, for each part for which the verifier rejected it."""

    @property
    def failed(self) -> bool:
        return any(each.severity == "error" for each in self.diagnostics)


class _Expectation(NamedTuple):
    comment: Location
    severity: str
    line: int | None
    text: str
    pattern: re.Pattern[str]

    def is_met_by(self, diagnostic: Diagnostic) -> bool:
        return (
            self.severity == diagnostic.severity
            and self.line in (None, diagnostic.location.line)
            and self.pattern.search(diagnostic.message) is not None
        )


def optimise_text(
    text: str,
    name: str,
    passes: Sequence[str],
    settings: Settings,
    *,
    syntax: Syntax | None = None,
    split: bool = False,
    verify_diagnostics: bool = False,
) -> Outcome:
    outputs, diagnostics, complete = [], [], True
    invalid: list[str] = []
    first_line = 1
    for part in _SEPARATOR.split(text) if split else [text]:
        found: list[Diagnostic] = []
        settings.diagnostics = found
        output = None
        try:
            module = parse(part, name, first_line)
            verify(module)
            output = print_module(run_pipeline(module, passes, settings, syntax))
        except EqsatError as error:
            found += error.diagnostics
            invalid += [error.output] if isinstance(error, InvalidOutput) and error.output else []
        if verify_diagnostics:
            found = _surprises(found, list(_expectations(part, name, first_line)))
        complete &= output is not None or (verify_diagnostics and not found)
        outputs.append(output or "")
        diagnostics += found
        first_line += part.count("\n")
    return Outcome("\n// -----\n".join(outputs), diagnostics, complete, invalid)


def _expectations(text: str, name: str, first_line: int) -> Iterator[_Expectation]:
    lines = dict(enumerate(text.split("\n"), first_line))
    matches = {
        number: match
        for number, line in lines.items()
        if "expected-" in line and (match := _EXPECTATION.search(line))
    }
    for number, match in matches.items():
        target: int | None = number
        if match["where"] in ("above", "below"):
            step = -1 if match["where"] == "above" else 1
            target = number + step
            while target in matches:
                target += step
        elif match["where"]:
            target = None if match["where"] == "unknown" else number + int(match["where"])
        comment = Location(name, number, match.start() + 1, lines[number])
        yield _Expectation(comment, match["severity"], target, match["text"], _pattern(match))


def _pattern(match: re.Match[str]) -> re.Pattern[str]:
    """The text is literal. After `-re`, its parts in double braces are regular expressions."""
    parts = re.split(r"\{\{(.*?)\}\}", match["text"]) if match["pattern"] else [match["text"]]
    pieces = [f"(?:{part})" if index % 2 else re.escape(part) for index, part in enumerate(parts)]
    try:
        return re.compile("".join(pieces))
    except re.error:
        return re.compile(re.escape(match["text"]))


def _surprises(found: list[Diagnostic], expected: list[_Expectation]) -> list[Diagnostic]:
    """The errors that no comment announced, and the announcements that did not come true."""
    everything = [each for diagnostic in found for each in (diagnostic, *diagnostic.notes)]
    surprises = [
        each._replace(message=f"unexpected error: {each.message}")
        if each.severity == "error"
        else each
        for each in found
        if not any(expectation.is_met_by(each) for expectation in expected)
    ]
    return surprises + [
        Diagnostic(each.comment, f'expected {each.severity} "{each.text}" was not produced')
        for each in expected
        if not any(map(each.is_met_by, everything))
    ]
