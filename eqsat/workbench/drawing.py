"""The e-graph around an op, in Graphviz's DOT or as SVG."""

from __future__ import annotations

import subprocess
from collections.abc import Hashable

from eqsat.ir.diagnostics import Location, error_at
from eqsat.workbench.decisions import EGraph, ENode

DEPTH = 4
_MOST_NODES = 60
_MOST_IN_A_CLASS = 8
_LINE_WIDTH = 60


def as_dot(graph: EGraph, root: Hashable, title: str, depth: int = DEPTH) -> str:
    """A box for each class within `depth` edges of `root`. The caption says what is left out."""
    shown = _around(graph, root, depth)
    ids = {eclass: number for number, eclass in enumerate(shown)}
    lines = [
        "digraph egraph {",
        f'  compound=true; fontname="Helvetica"; label={_quoted(_caption(graph, shown, title))};',
        '  node [shape=box, style="rounded,filled", fillcolor=white, fontname="Helvetica"];',
    ]
    edges = []
    for eclass, nodes in shown.items():
        number, hidden = ids[eclass], len(graph.classes[eclass]) - len(nodes)
        label = f"{hidden:,} more" if hidden else ""
        style = "bold" if eclass == root else "dashed"
        lines.append(f'  subgraph cluster_{number} {{ style={style}; label="{label}";')
        for index, node in enumerate(nodes):
            name = f"n{number}_{index}"
            rows = [*node.label.split("\n"), *[f"by {rule}" for rule in node.rules]]
            if cut := sum([child not in ids for child in node.children]):
                rows.append(f"({cut:,} of its operands not shown)")
            fill = ', fillcolor="#cfe8ff"' * node.is_chosen
            lines.append(f"    {name} [label={_quoted(list(map(_clipped, rows)))}{fill}];")
            for place, child in enumerate(node.children):
                if child in ids:
                    box = f", lhead=cluster_{ids[child]}" * (child != eclass)
                    edges.append(f'  {name} -> n{ids[child]}_0 [label=" {place}"{box}];')
        lines.append("  }")
    return "\n".join([*lines, *edges, "}"]) + "\n"


def as_svg(dot: str) -> str:
    here = Location("eqsat explain")
    try:
        done = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True)
    except FileNotFoundError:
        message = "SVG needs Graphviz, and there is no `dot` on the PATH"
        raise error_at(here, message, "install Graphviz, or draw to a .dot file") from None
    if done.returncode:
        raise error_at(here, f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode()


def _around(graph: EGraph, root: Hashable, depth: int) -> dict[Hashable, list[ENode]]:
    """Nearer classes first, and in each the chosen node first."""
    shown: dict[Hashable, list[ENode]] = {}
    room, level = _MOST_NODES, [root]
    for _ in range(depth + 1):
        below: list[Hashable] = []
        for eclass in level:
            if room > 0 and eclass not in shown and graph.classes.get(eclass):
                nodes = sorted(graph.classes[eclass], key=lambda node: not node.is_chosen)
                shown[eclass] = nodes[: min(room, _MOST_IN_A_CLASS)]
                room -= len(shown[eclass])
                below += [child for node in shown[eclass] for child in node.children]
        level = below
    return shown


def _caption(graph: EGraph, shown: dict[Hashable, list[ENode]], title: str) -> list[str]:
    nodes = sum(map(len, graph.classes.values())) - sum(map(len, shown.values()))
    left_out = [f"{nodes:,} nodes and {len(graph.classes) - len(shown):,} classes"] * bool(nodes)
    left_out += [graph.omits] * bool(graph.omits)
    return [
        title,
        "A box holds equal terms. The chosen ones are blue.",
        f"Left out: {'; '.join(left_out) or 'nothing'}.",
    ]


def _clipped(line: str) -> str:
    return line if len(line) <= _LINE_WIDTH else f"{line[: _LINE_WIDTH - 3]}..."


def _quoted(lines: list[str]) -> str:
    """Graphviz reads backslashes and `&` in a label, and copies control characters into SVG."""
    escapes = {"\\": "\\\\", '"': '\\"', "&": "&amp;"}
    safe = [
        "".join([escapes.get(c, c) if c.isprintable() else "?" for c in line]) for line in lines
    ]
    return '"' + "\\n".join(safe) + '"'
