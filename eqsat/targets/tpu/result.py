"""What the optimiser answers, as an object, as JSON and as a table."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from eqsat.ir import display
from eqsat.ir.core import Module
from eqsat.ir.diagnostics import Diagnostic, Location
from eqsat.partition.cost import Traffic
from eqsat.partition.problem import Options

DISCLAIMER = "The prices are a model, in nominal microseconds, and not TPU timings."
NO_CLUSTER = "there is no cluster"


class Link(NamedTuple):
    """One op in a chain of dependences."""

    side: Literal["host", "device"]
    op: str
    location: Location


class RoundTrip(NamedTuple):
    runs: float
    """How often it happens in one call."""
    chain: tuple[Link, ...]
    """Ops that each need the one before: from the previous reply or the device, through the host,
    to the device op that waits."""


class Partitioned(NamedTuple):
    module: Module
    traffic: Traffic
    baseline_module: Module
    """What mark, head-tail and extract make of the same input."""
    baseline: Traffic
    options: Options
    lower_bound: float | None
    """The fewest round trips of any plan that the search covers. None after a fallback."""
    proven_optimal: bool
    saturation: str
    """Why the rules stopped."""
    solver: str
    round_trips: tuple[RoundTrip, ...]
    notes: tuple[Diagnostic, ...]
    """Where and why the baseline's grouping was used, and an unmet cap."""

    among: tuple[str, ...] = ()
    """The rule files whose plans the search covers."""

    def report(self) -> dict[str, Any]:
        """The contents of `--report FILE.json`."""
        options = self.options._asdict()
        model = options.pop("model")._asdict()
        for table in ("trips", "odds"):
            model[table] = {str(line): number for line, number in model[table].items()}
        return {
            "format": "eqsat-partition-report",
            "version": 1,
            "file": self.module.source.name,
            "options": options,
            "cost_model": model,
            "disclaimer": DISCLAIMER,
            "eqsat": _counts(self.traffic),
            "tensorflow": _counts(self.baseline),
            "guessed_sizes": self.guesses() or None,
            "round_trip_lower_bound": self.lower_bound,
            "proven_optimal": self.proven_optimal,
            "optimal_among": list(self.among),
            "saturation": self.saturation,
            "solver": self.solver,
            "round_trips": [
                {"runs": trip.runs, "chain": [_link(link) for link in trip.chain]}
                for trip in self.round_trips
            ],
            "notes": [{"location": str(n.location), "message": n.message} for n in self.notes],
        }

    def table(self) -> str:
        ours, theirs = _counts(self.traffic), _counts(self.baseline)
        rows = [("per call and replica", "TensorFlow's way", "eqsat")]
        for key in ("round_trips", "messages", "tensors", "bytes", "held_bytes", "cost"):
            rows.append((key.replace("_", " "), _number(theirs[key]), _number(ours[key])))
        if ours["write_backs"] or theirs["write_backs"]:
            counts = _number(theirs["write_backs"]), _number(ours["write_backs"])
            rows.insert(2, ("write-backs", *counts))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [f"{a:<{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}" for a, b, c in rows]
        if self.baseline.cost:
            lines[-1] += f"  ({self.traffic.cost / self.baseline.cost:.0%})"
        lines += filter(None, [self.guesses(), self.standing(), f"Rules: {self.saturation}."])
        return "\n".join([*lines, DISCLAIMER])

    def standing(self) -> str:
        """What is known of how good the plan is."""
        if self.solver == NO_CLUSTER:
            return "There is no cluster, so nothing was planned."
        bound = "unknown" if self.lower_bound is None else _number(self.lower_bound)
        proof = "proven optimal" if self.proven_optimal else f"not proven optimal ({self.solver})"
        proof += " for the guessed sizes" * (self.proven_optimal and bool(self.guesses()))
        among = f"Among the plans that these rules offer: {', '.join(self.among)}."
        return f"Lower bound on round trips: {bound}. The plan is {proof}.\n{among}"

    def guesses(self) -> str:
        """Which figures rest on sizes that the types do not give, if any do."""
        theirs, ours = self.baseline.dynamic_tensors, self.traffic.dynamic_tensors
        if not (theirs or ours):
            return ""
        return (
            f"Tensors of unknown size that cross: {theirs:,} in TensorFlow's way, {ours:,} in "
            f"eqsat's. Each is guessed at {_number(self.options.model.unknown_bytes)} bytes "
            "(unknown_bytes)."
        )

    def _repr_html_(self) -> str:
        return display.render(self, "html")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(display.render(self, "text"))


def _counts(traffic: Traffic) -> dict[str, float]:
    counts = {"messages": round(traffic.round_trips + traffic.one_way, 6), **traffic._asdict()}
    return {name: int(n) if n == int(n) else n for name, n in counts.items()}


def _link(link: Link) -> dict[str, str]:
    return {"side": link.side, "op": link.op, "location": str(link.location)}


def _number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")
