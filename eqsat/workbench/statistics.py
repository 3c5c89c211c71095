"""What `--stats` and `--stats-json` write."""

from __future__ import annotations

import json
from itertools import groupby

from eqsat.egraph.rulefiles import OWN
from eqsat.egraph.saturation import Statistics

_SIZES_SHOWN = 12


def as_json(format: str, **fields: object) -> str:
    """What the tools store, each under a format's name and its version."""
    return json.dumps({"format": f"eqsat-{format}", "version": 1, **fields}, indent=1) + "\n"


def statistics_json(statistics: Statistics) -> str:
    rules = [
        {"name": name, "matches": count, "seconds": statistics.seconds.get(name)}
        for name, count in _rules(statistics)
    ]
    iterations = [each._asdict() for each in statistics.iterations]
    stops = [{"limit": stop.limit, "rule": stop.rule} for stop in statistics.stops]
    extractions = [each._asdict() for each in statistics.extractions]
    return as_json(
        "statistics", rules=rules, iterations=iterations, stops=stops, extractions=extractions
    )


def statistics_text(statistics: Statistics) -> str:
    """The rules that matched, and the user's own even if they did not."""
    rules = _rules(statistics)
    shown = [(name, count) for name, count in rules if count or name in statistics.user_rules]
    lines = [f"{'matches':>10} {'ms':>9}  rule"]
    for name, count in shown:
        seconds = statistics.seconds.get(name)
        lines.append(f"{count:>10,} {'' if seconds is None else f'{seconds * 1e3:.2f}':>9}  {name}")
    if hidden := len(rules) - len(shown):
        lines.append(f"{0:>10} {'':>9}  ({hidden} built-in rules)")
    if statistics.iterations:
        lines += ["", "e-graph rows after each iteration"]
    # Within a run, an iteration's number and its index rise together.
    for _, pairs in groupby(enumerate(statistics.iterations), lambda p: p[0] - p[1].number):
        run = [iteration for _, iteration in pairs]
        sizes = [f"{each.rows:,}" for each in run]
        if len(sizes) > _SIZES_SHOWN:
            half = _SIZES_SHOWN // 2
            sizes[half:-half] = [f"({len(sizes) - 2 * half} more)"]
        lines.append(f"  {run[0].ruleset}: {' '.join(sizes)}")
    for cost, is_proven in statistics.extractions:
        lines += ["", f"extracted at cost {cost:,}, {'' if is_proven else 'not '}proven optimal"]
    return "\n".join([*lines, *map(str, statistics.stops)]) + "\n"


def _rules(statistics: Statistics) -> list[tuple[str, int]]:
    counts = dict.fromkeys([*statistics.user_rules, *statistics.seconds], 0) | statistics.matches
    rules = [(name, count) for name, count in counts.items() if not name.startswith(OWN)]
    return sorted(rules, key=lambda rule: (-rule[1], rule[0]))
