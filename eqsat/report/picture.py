"""A timeline as SVG. What is too narrow to tell apart is merged, so the size has a bound."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from eqsat.report.activity import Side, Transfer
from eqsat.report.markup import Markup, counted, listing, number, size, tag
from eqsat.report.timeline import Arrow, Span, Timeline

_WIDTH, _LEFT, _RIGHT = 1040, 56, 12
_TOP: dict[Side, int] = {"host": 4, "device": 84}
_LANE = 26
_BRACKET_ROW = 20
_BRACKET_DEPTH = 3
_LETTER = 6.2
"""About the width of a character of a label."""
_BAR_PITCH = 4
_ARROW_PITCH = 10


class Picture:
    def __init__(self, timeline: Timeline, full_length: float, transfers: list[Transfer]) -> None:
        """`full_length` is what the picture's width stands for."""
        self._timeline = timeline
        self._scale = (_WIDTH - _LEFT - _RIGHT) / (full_length or 1.0)
        self._numbers = {transfer: n for n, transfer in enumerate(transfers, 1)}
        self._bundles = self._bundle(timeline.arrows)
        self._brackets = [
            (depth, span)
            for depth, span in timeline.brackets
            if depth < _BRACKET_DEPTH and (span.end - span.start) * self._scale >= _ARROW_PITCH
        ]

    def omissions(self) -> list[str]:
        """What was collapsed, in words."""
        timeline, found = self._timeline, []
        if len(self._bundles) < len(timeline.arrows):
            arrows = counted(len(timeline.arrows), "arrow")
            found.append(f"{arrows} are bundled into {len(self._bundles)}")
        ops = sum(map(len, timeline.work.values()))
        if (bars := sum([len(self._merge(spans)) for spans in timeline.work.values()])) < ops:
            found.append(f"{ops:,} ops share {counted(bars, 'bar')}")
        if hidden := len(timeline.brackets) - len(self._brackets):
            found.append(f"{hidden:,} of the loops and branches are too small to mark")
        return found

    def svg(self, description: str) -> Markup:
        rows = max([depth + 1 for depth, _ in self._brackets], default=0)
        height = _TOP["device"] + _LANE + 4 + rows * _BRACKET_ROW
        return tag(
            "svg",
            *self._lane("host"),
            *self._lane("device"),
            *[self._arrow(bundle) for bundle in self._bundles],
            *self._sizes(),
            *[self._bracket(depth, span) for depth, span in self._brackets],
            viewBox=f"0 0 {_WIDTH} {height}",
            role="img",
            aria_label=description,
        )

    def _x(self, time: float) -> float:
        return _LEFT + time * self._scale

    def _merge(self, spans: Iterable[Span], adjoin: bool = True) -> list[list[Span]]:
        """Runs of spans that start close together, or that touch."""
        runs: list[list[Span]] = []
        for span in spans:
            is_close = runs and (span.start - runs[-1][0].start) * self._scale < _BAR_PITCH
            if is_close or (adjoin and runs and span.start <= runs[-1][-1].end):
                runs[-1].append(span)
            else:
                runs.append([span])
        return runs

    def _bundle(self, arrows: list[Arrow]) -> list[list[Arrow]]:
        bundles: list[list[Arrow]] = []
        latest: dict[Side, list[Arrow]] = {}
        for arrow in sorted(arrows, key=lambda arrow: arrow.start):
            bundle = latest.get(arrow.leg.to)
            if not bundle or (arrow.start - bundle[0].start) * self._scale >= _ARROW_PITCH:
                bundle = latest[arrow.leg.to] = []
                bundles.append(bundle)
            bundle.append(arrow)
        return bundles

    def _lane(self, side: Side) -> Iterator[Markup]:
        top, length = _TOP[side], self._timeline.length * self._scale
        yield tag("text", side, x=0, y=top + 17, class_="lane")
        yield tag("rect", x=_LEFT, y=top, width=length, height=_LANE, class_="idle")
        if side == "device":
            for spans in self._merge(self._timeline.waits, adjoin=False):
                tip = f"The device waits for {counted(len(spans), 'round trip')}"
                yield self._bar(spans, "wait", top, "waits", tip)
        for spans in self._merge(self._timeline.work[side]):
            names = Counter([span.name for span in spans])
            ops = counted(len(spans), "op")
            label = spans[0].name.removeprefix("tf.") if len(spans) == 1 else ops
            yield self._bar(spans, side, top, label, f"{ops}: {listing(names, 6)}")

    def _bar(self, spans: list[Span], kind: str, top: float, label: str, tip: str) -> Markup:
        """Merged spans close up, so that a bar is only as wide as they are together."""
        left = self._x(spans[0].start)
        width = max(sum([span.end - span.start for span in spans]) * self._scale, 1.5)
        parts = [tag("title", tip), tag("rect", x=left, y=top, width=width, height=_LANE)]
        if len(label) * _LETTER + 6 < width:
            parts.append(tag("text", label, x=left + width / 2, y=top + 17))
        return tag("g", *parts, class_=f"bar {kind}")

    def _arrow(self, bundle: list[Arrow]) -> Markup:
        leg = bundle[0].leg
        x0, x1 = self._x(bundle[0].start), self._x(bundle[-1].end)
        y0, y1 = _TOP["device"], _TOP["host"] + _LANE
        y0, y1 = (y0, y1) if leg.to == "host" else (y1, y0)
        angle = math.atan2(y1 - y0, x1 - x0)
        barbs = [(x1 - 8 * math.cos(angle + a), y1 - 8 * math.sin(angle + a)) for a in (-0.4, 0.4)]
        head = " ".join([f"{x:.1f},{y:.1f}" for x, y in [(x1, y1), *barbs]])
        kinds = {arrow.leg.transfer.kind for arrow in bundle}
        return tag(
            "g",
            tag("title", self._describe(bundle)),
            tag("line", x1=x0, y1=y0, x2=x1, y2=y1),
            tag("polygon", points=head),
            class_=f"arrow {max(kinds).replace(' ', '-')}",
        )

    def _describe(self, bundle: list[Arrow]) -> str:
        legs = [arrow.leg for arrow in bundle]
        first, last = legs[0].transfer, legs[-1].transfer
        which = f"Transfer {self._numbers[first]} ({first.kind}, line {first.line})"
        if len(legs) > 1:
            which = f"{len(legs):,} transfers, {self._numbers[first]} to {self._numbers[last]}"
        tensors = counted(sum([len(leg.types) for leg in legs]), "tensor")
        cost = number(sum([leg.cost for leg in legs]))
        return f"{which}: {tensors} to the {legs[0].to}, {_size_of(bundle)}, cost {cost}"

    def _sizes(self) -> Iterator[Markup]:
        """A label on each arrow that has room for one, in a row for each direction."""
        free: dict[Side, float] = {"host": 0.0, "device": 0.0}
        for bundle in self._bundles:
            to, label = bundle[0].leg.to, _size_of(bundle)
            x0, x1 = self._x(bundle[0].start), self._x(bundle[-1].end)
            label += f" in {len(bundle):,}" if len(bundle) > 1 else ""
            half = len(label) * _LETTER / 2
            x = min(x0 + (x1 - x0) * 0.35, _WIDTH - half)
            if x - half >= free[to]:
                free[to] = x + half + (10 if len(bundle) == 1 else 50)
                yield _label(label, x, 65 if to == "host" else 49)

    def _bracket(self, depth: int, span: Span) -> Markup:
        left, right = self._x(span.start) + 1, self._x(span.end) - 1
        y = _TOP["device"] + _LANE + 12 + depth * _BRACKET_ROW
        parts = [
            tag("title", span.name),
            tag("path", d=f"M{left:.1f} {y - 7}v7H{right:.1f}v-7"),
        ]
        if len(span.name) * _LETTER < right - left:
            parts.append(_label(span.name, (left + right) / 2, y))
        return tag("g", *parts, class_="bracket")


def _label(text: str, x: float, y: float) -> Markup:
    """Text centred on a point, over whatever line passes there."""
    width = len(text) * _LETTER + 2
    ground = tag("rect", x=x - width / 2, y=y - 6, width=width, height=12)
    return tag("g", ground, tag("text", text, x=x, y=y + 4), class_="label")


def _size_of(bundle: list[Arrow]) -> str:
    return size(sum([arrow.leg.bytes for arrow in bundle]))
