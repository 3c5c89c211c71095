"""The tables of the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

from eqsat.partition.cost import Traffic
from eqsat.report.activity import Leg, Transfer
from eqsat.report.markup import Markup, counted, join, listing, number, shorten, size, tag
from eqsat.targets.tpu.result import Partitioned, RoundTrip

THEIRS, OURS = "TensorFlow's way", "eqsat"

_MOST_ROWS = 25
_MOST_LINKS = 12


def cost_table(result: Partitioned) -> Markup:
    model, sides = result.options.model, (result.baseline, result.traffic)
    items = [
        ("Round trips", "round_trips", model.round_trip, number),
        ("One-way messages", "one_way", model.one_way, number),
        ("Tensors that cross", "tensors", model.tensor, number),
        ("Bytes that cross", "bytes", model.link_byte, size),
        ("Bytes that host ops touch", "host_work", model.host_byte, size),
    ]
    if any(traffic.write_backs for traffic in sides):
        per_launch, per_result = model.write_back_prices()
        items.append(("Transfers to variables", "write_back_transfers", per_launch, number))
        items.append(("Host results written to variables", "write_backs", per_result, number))
    rows = []
    for label, field, price, show in items:
        amounts = [getattr(traffic, field) for traffic in sides]
        cells = [cell for amount in amounts for cell in (show(amount), number(amount * price))]
        rows.append(_row([label, f"{Decimal(str(price)).normalize():,f}", *cells], "lrrrrr"))
    totals = [cell for traffic in sides for cell in ("", number(traffic.cost))]
    rows.append(_row(["Cost", "", *totals], "lrrrrr", class_="total"))
    held = [cell for traffic in sides for cell in (size(traffic.held_bytes), "")]
    rows.append(_row(["Held on the device, to be sent later", "none", *held], "lrrrrr"))
    return _table(["Per call and replica", "Price", THEIRS, "cost", OURS, "cost"], "lrrrrr", rows)


def transfer_table(transfers: list[Transfer], traffic: Traffic) -> Markup:
    if not transfers:
        return tag("p", "Nothing crosses.", class_="quiet")
    shown = set(sorted(transfers, key=lambda transfer: -transfer.cost)[:_MOST_ROWS])
    rows = [_transfer_row(n, each) for n, each in enumerate(transfers, 1) if each in shown]
    if rest := [transfer for transfer in transfers if transfer not in shown]:
        words = f"{counted(len(rest), 'more transfer')}, none dearer than those above"
        cost = number(sum([transfer.cost for transfer in rest]))
        cells = tag("td"), tag("td", words, colspan=6), tag("td", cost, class_="r")
        rows.append(tag("tr", *cells, class_="quiet"))
    heads = ["#", "Kind", "Line", "Runs", "To the host", "To the device", "The host runs", "Cost"]
    table = _table(heads, "rlrrlllr", rows)
    if not traffic.dynamic_tensors:
        return table
    unknown = counted(traffic.dynamic_tensors, "tensor")
    assumed = size(transfers[0].model.unknown_bytes)
    return join(
        table, tag("p", f"{unknown} of unknown size, counted at {assumed}.", class_="quiet")
    )


def _transfer_row(position: int, transfer: Transfer) -> Markup:
    kind = transfer.kind
    cells = [
        str(position),
        tag(
            "span", kind, class_=f"kind {kind.replace(' ', '-')}", title=shorten(transfer.key, 200)
        ),
        str(transfer.line),
        number(transfer.runs),
        _tensors(transfer.legs.get("host")),
        _tensors(transfer.legs.get("device")),
        tag("code", listing(transfer.host_ops, 3)),
        number(transfer.cost),
    ]
    return _row(cells, "rlrrlllr")


def _tensors(leg: Leg | None) -> str:
    if leg is None:
        return ""
    types = Counter([type.removeprefix("tensor<").removesuffix(">") for type in leg.types])
    return join(tag("b", size(leg.bytes)), " ", tag("code", listing(types, 2) or "a signal"))


def chain_list(trips: Sequence[RoundTrip]) -> Markup:
    items = [tag("li", *_chain(trip)) for trip in trips[:_MOST_ROWS]]
    rest = len(trips) - len(items)
    more = [tag("p", f"{rest:,} more are in the JSON report.", class_="quiet")] if rest else []
    return join(tag("ol", *items, class_="chains"), *more)


def _chain(trip: RoundTrip) -> list[str]:
    links = [
        tag("span", f"{shorten(link.op, 80)} :{link.location.line}", class_=f"link {link.side}")
        for link in trip.chain
    ]
    if len(links) > _MOST_LINKS:
        half = _MOST_LINKS // 2
        links[half:-half] = [join(counted(len(links) - 2 * half, "more op"))]
    runs = "" if trip.runs == 1 else f" ({counted(trip.runs, 'time')} a call)"
    return [*[part for link in links for part in (" → ", link)][1:], runs]


def _table(heads: list[str], alignments: str, rows: Iterable[Markup]) -> Markup:
    cells = [tag("th", head, class_=side) for head, side in zip(heads, alignments, strict=True)]
    table = tag("table", tag("thead", tag("tr", *cells)), tag("tbody", *rows))
    return tag("div", table, class_="wide")


def _row(cells: list[str], alignments: str, **attributes: str) -> Markup:
    pairs = zip(cells, alignments, strict=True)
    return tag("tr", *[tag("td", cell, class_=side) for cell, side in pairs], **attributes)
