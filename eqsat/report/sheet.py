"""What the reports of TensorFlow and JAX functions share: a timeline, and sections of text."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.ir.core import Value
from eqsat.ir.diagnostics import Location
from eqsat.report.activity import Side, Step, Transfer
from eqsat.report.markup import Markup, tag
from eqsat.report.page import page, styled
from eqsat.report.picture import Picture
from eqsat.report.timeline import Timeline


class Link(NamedTuple):
    side: str
    op: str
    location: Location


class Sheet(ABC):
    def __init__(self, name: str, scale: str) -> None:
        """`scale` says what the timeline's widths mean."""
        self.name, self._scale = name, scale
        self._steps: dict[Side, list[Step]] = {"host": [], "device": []}
        self._transfers: list[Transfer] = []

    @abstractmethod
    def _summary(self) -> str: ...

    @abstractmethod
    def _sections(self) -> dict[str, list[str]]: ...

    def _cross(self, to: Side, values: Sequence[Value], fee: float = 2) -> None:
        leg = self._transfers[-1].add_leg(to, values, fee)
        for steps in self._steps.values():
            steps.append(leg)

    def __repr__(self) -> str:
        lines = [self._summary()]
        for heading, rows in self._sections().items():
            lines += [f"{heading}:", *[f"  {row}" for row in rows]] if rows else []
        return "\n".join(lines)

    def _repr_html_(self) -> Markup:
        timeline = Timeline(self._steps, 1)
        picture = Picture(timeline, timeline.length, self._transfers).svg(self._summary())
        sections = [
            tag("section", tag("h2", heading), tag("pre", "\n".join(rows), class_="wide"))
            for heading, rows in self._sections().items()
            if rows
        ]
        figure = tag("figure", tag("div", picture, class_="wide"))
        return styled(
            tag("h1", self._summary()), figure, tag("p", self._scale, class_="quiet"), *sections
        )

    def html(self) -> str:
        """A page with the timeline, which has no script and fetches nothing."""
        return page(self._summary(), self._repr_html_())
