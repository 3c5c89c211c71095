"""The report of a partition: one page with no script and nothing to fetch."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from eqsat.partition.cost import Traffic
from eqsat.report.activity import Activity
from eqsat.report.markup import Markup, counted, join, number, size, tag
from eqsat.report.picture import Picture
from eqsat.report.tables import OURS, THEIRS, chain_list, cost_table, transfer_table
from eqsat.report.timeline import Timeline, op_unit
from eqsat.targets.tpu.result import DISCLAIMER, Partitioned

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy"'
    " content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_LEGEND = {
    "device": "device computes",
    "host": "host computes",
    "wait": "device waits",
    "round-trip": "round trip",
    "one-way": "one way",
    "edge": "at the cluster's edge",
}
_SCALE = (
    "Both pictures have one scale. Transfers and host work are as wide as their cost in the model, "
    "and each op adds the same small width, since computing has no price. A loop's body and each "
    "branch stand once, stretched by how often they run. Point at a bar or an arrow for details."
)
_NOT_DRAWN = "Not drawn: constants, identities, variable accesses and functions with no cluster."
_MOST_NOTES = 25


def html_report(result: Partitioned) -> str:
    """The page that `eqsat partition --report FILE.html` writes."""
    title = f"{os.path.basename(result.module.source.name)}: eqsat partition"
    return page(title, report_fragment(result))


def page(title: str, contents: Markup) -> str:
    head = tag("head", _HEAD, tag("title", title))
    body = tag("body", contents, style="margin: 0 auto; max-width: 1100px")
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def styled(*parts: Markup) -> Markup:
    """With styles that touch nothing around them."""
    style = Markup(Path(__file__).with_name("page.css").read_text(encoding="utf-8"))
    return tag("div", tag("style", style), *parts, class_="eqsat-report")


def report_fragment(result: Partitioned) -> Markup:
    model = result.options.model
    theirs, ours = Activity(result.baseline_module, model), Activity(result.module, model)
    caveats = f"{result.guesses()} {DISCLAIMER}".lstrip()
    return styled(
        _header(result),
        _section("Timelines", *_timelines(result, theirs, ours)),
        _section("Cost", cost_table(result), tag("p", caveats, class_="quiet")),
        _section(
            "Transfers",
            _transfers(OURS, ours, result.traffic),
            _transfers(THEIRS, theirs, result.baseline),
            tag("p", "Sizes are for one run; costs are for all runs of a call.", class_="quiet"),
        ),
        _section("The plan", *_plan(result)),
    )


def _section(heading: str, *parts: Markup) -> Markup:
    return tag("section", tag("h2", heading), *parts)


def _header(result: Partitioned) -> Markup:
    theirs, ours, options = result.baseline, result.traffic, result.options
    flags = [f"eqsat partition --placement {options.placement}"]
    flags += ["--no-algebra"] * (not options.algebra) + ["--strict-order"] * options.strict_order
    flags += ["--no-move-floats"] * (not options.move_floats)
    flags += ["--no-move-gathers"] * (not options.move_gathers)
    flags += ["--sink-logs"] * options.sink_logs
    figures = [
        ("Modelled cost", theirs.cost, ours.cost, number),
        ("Round trips", theirs.round_trips, ours.round_trips, number),
        ("One-way messages", theirs.one_way, ours.one_way, number),
        ("Bytes that cross", theirs.bytes, ours.bytes, size),
    ]
    cards = [
        tag(
            "div",
            tag("span", label, class_="quiet"),
            tag("div", tag("span", f"{show(old)} → ", class_="quiet"), tag("b", show(new))),
        )
        for label, old, new, show in figures
    ]
    return tag(
        "header",
        tag("h1", result.module.source.name),
        tag("p", f"{THEIRS} → ", tag("code", " ".join(flags)), class_="quiet"),
        tag("div", *cards, class_="cards"),
    )


def _timelines(result: Partitioned, theirs: Activity, ours: Activity) -> Iterator[Markup]:
    unit = op_unit(theirs, result.baseline.cost)
    timelines = Timeline(theirs.steps, unit), Timeline(ours.steps, unit)
    length = max([timeline.length for timeline in timelines])
    collapsed = []
    for name, activity, timeline, traffic in [
        (THEIRS, theirs, timelines[0], result.baseline),
        (OURS, ours, timelines[1], result.traffic),
    ]:
        picture = Picture(timeline, length, activity.transfers)
        figures = _figures(traffic)
        if name == OURS and result.baseline.cost:
            figures += f" ({traffic.cost / result.baseline.cost:.0%})"
        caption = tag("figcaption", tag("b", name), " ", tag("span", figures, class_="quiet"))
        yield tag("figure", caption, tag("div", picture.svg(f"{name}: {figures}"), class_="wide"))
        if omissions := picture.omissions():
            collapsed.append(f"{name}, {' and '.join(omissions)}")
    keys = [tag("span", tag("i", class_=kind), words) for kind, words in _LEGEND.items()]
    yield tag("p", *keys, class_="legend")
    yield tag("p", _SCALE, class_="quiet")
    notes = [f"Collapsed: in {'; in '.join(collapsed)}."] if collapsed else []
    notes.append(_NOT_DRAWN)
    if len(ours.functions) > 1:
        notes.append(f"{len(ours.functions):,} functions follow each other in the file's order.")
    yield tag("p", " ".join(notes), class_="quiet")


def _figures(traffic: Traffic) -> str:
    messages = counted(traffic.round_trips, "round trip"), f"{number(traffic.one_way)} one way"
    return " · ".join([*messages, size(traffic.bytes), f"cost {number(traffic.cost)}"])


def _transfers(name: str, activity: Activity, traffic: Traffic) -> Markup:
    count = tag("span", counted(len(activity.transfers), "transfer"), class_="quiet")
    summary = tag("summary", tag("b", name), " ", count)
    return tag("details", summary, transfer_table(activity.transfers, traffic), open="")


def _plan(result: Partitioned) -> Iterator[Markup]:
    yield tag("p", f"{result.standing()} Rules: {result.saturation}.")
    for note in result.notes[:_MOST_NOTES]:
        yield tag("p", tag("code", str(note.location)), f" {note.message}")
    if (rest := len(result.notes) - _MOST_NOTES) > 0:
        yield tag("p", f"{rest:,} more notes are in the JSON report.", class_="quiet")
    if result.round_trips:
        why = "Each round trip that remains is forced by a chain of ops, shown with their lines."
        yield join(tag("p", why, class_="quiet"), chain_list(result.round_trips))
