"""Laying the steps of both sides out along one axis, in the cost model's units."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

from eqsat.report.activity import Activity, Bracket, Leg, Side, Step, Work

_LONGEST = 1e30
"""Nested loops can overflow a float."""


class Span(NamedTuple):
    start: float
    end: float
    name: str = ""


class Arrow(NamedTuple):
    start: float
    end: float
    leg: Leg


class Timeline:
    """A transfer and a host op take their price. The model has none for computing, so each run
    of an op also takes `unit`. A side waits for what it receives, and is busy while it sends."""

    def __init__(self, steps: dict[Side, list[Step]], unit: float) -> None:
        self.work: dict[Side, list[Span]] = {"host": [], "device": []}
        self.waits: list[Span] = []
        """Where the device waits for the answer of a round trip."""
        self.arrows: list[Arrow] = []
        self.brackets: list[tuple[int, Span]] = []
        """Loops and branches, each with its depth."""
        self._unit = unit
        self._clock: dict[Side, float] = {"host": 0.0, "device": 0.0}
        self._arrival: dict[Leg, float] = {}
        self._open: list[tuple[float, str]] = []
        self._run(steps)
        self.length = max(self._clock.values())

    def _run(self, steps: dict[Side, list[Step]]) -> None:
        queues = {side: deque(each) for side, each in steps.items()}
        while waiting := [side for side in queues if queues[side]]:
            # If both sides wait, a transfer has no partner. It is drawn as if it had arrived.
            side = next((s for s in waiting if self._is_ready(s, queues[s][0])), waiting[0])
            step = queues[side].popleft()
            if isinstance(step, Work):
                self._compute(side, step)
            elif isinstance(step, Bracket):
                self._mark(step)
            elif step.to == side:
                self._receive(side, step)
            else:
                self._send(side, step)

    def _is_ready(self, side: Side, step: object) -> bool:
        return not isinstance(step, Leg) or step.to != side or step in self._arrival

    def _advance(self, side: Side, length: float) -> tuple[float, float]:
        start = self._clock[side]
        self._clock[side] += length if length < _LONGEST else _LONGEST
        return start, self._clock[side]

    def _compute(self, side: Side, work: Work) -> None:
        start, end = self._advance(side, work.cost + work.runs * self._unit)
        self.work[side].append(Span(start, end, work.name))

    def _mark(self, bracket: Bracket) -> None:
        now = self._clock["device"]
        if bracket.label:
            self._open.append((now, bracket.label))
        else:
            start, label = self._open.pop()
            self.brackets.append((len(self._open), Span(start, now, label)))

    def _send(self, side: Side, leg: Leg) -> None:
        start, self._arrival[leg] = self._advance(side, leg.cost)
        self.arrows.append(Arrow(start, self._arrival[leg], leg))

    def _receive(self, side: Side, leg: Leg) -> None:
        start = self._clock[side]
        self._clock[side] = max(start, self._arrival.get(leg, start))
        if side == "device" and leg.transfer.kind == "round trip":
            request = leg.transfer.legs.get("host")
            self.waits.append(Span(start - (request.cost if request else 0), self._clock[side]))


def op_unit(activity: Activity, cost: float) -> float:
    """The length of one op, such that all of them together are half as long as `cost`."""
    runs = [s.runs for steps in activity.steps.values() for s in steps if isinstance(s, Work)]
    return (min(cost, _LONGEST) / 2 or 1.0) / (min(sum(runs), _LONGEST) or 1.0)
