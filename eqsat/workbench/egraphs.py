"""E-graphs in the JSON of egraph-serialize, which other extractors read and write."""

from __future__ import annotations

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from eqsat.extract.graph import Node, NoTerm, Rooted
from eqsat.extract.greedy import cheapest_trees, greedy
from eqsat.extract.search import cheapest
from eqsat.ir.diagnostics import EqsatError, Source, error_at

Extractor = Literal["greedy", "exact"]

WORK, WORK_FOR_A_NODE = 5_000_000, 150
"""The default limit is the larger."""


class Extracted(NamedTuple):
    choices: dict[str, str]
    """The node of each class that the roots need, each after its children."""
    cost: float
    """The sum over `choices`, so that shared work counts once."""
    proven_optimal: bool


def serialized(blocks: Iterable[Rooted]) -> dict[str, Any]:
    """One e-graph for all the blocks, without the nodes that have no finite term."""
    nodes, below = {}, []
    for number, (graph, roots) in enumerate(blocks):
        finite = greedy(graph, lambda *_: 0)[0]
        for eclass in sorted(finite):
            usable = [node for node in graph[eclass] if all(k in finite for k in node.children)]
            for index, node in enumerate(usable):
                nodes[f"{number}.{eclass}.{index}"] = {
                    "op": node.label,
                    "children": [f"{number}.{child}.0" for child in node.children],
                    "eclass": f"{number}.{eclass}",
                    "cost": node.cost,
                }
        below += [f"{number}.{root}.0" for root in roots]
    nodes["module.0"] = {"op": "module", "children": below, "eclass": "module", "cost": 0}
    return {"nodes": nodes, "root_eclasses": ["module"]}


def extracted(
    source: Source, extractor: Extractor, roots: Sequence[str] = (), work: int | None = None
) -> Extracted:
    """The choice for `roots`, or else for those of the file."""
    reader = _Reader(source)
    graph, numbers = reader.graph()
    roots = roots or reader.roots()
    for root in roots:
        if root not in numbers:
            raise reader.root_error(root, "no node is in this class")
    starts = [numbers[root] for root in roots]
    if work is None:
        work = max(WORK, WORK_FOR_A_NODE * sum(map(len, graph)))
    names = list(numbers)
    try:
        choices, cost, limit = (
            cheapest_trees(graph, starts)
            if extractor == "greedy"
            else cheapest(graph, starts, work)
        )
    except NoTerm as error:
        reason = "each of its nodes is subsumed, or leads to a cycle or to subsumed nodes"
        raise reader.root_error(names[error.root], reason) from None
    return Extracted({names[c]: str(node.label) for c, node in choices.items()}, cost, not limit)


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        try:
            self._top = json.loads(source.text, object_pairs_hook=self._object)
        except json.JSONDecodeError as error:
            help = "`eqsat explain --egraph FILE` writes the e-graph of an MLIR program"
            raise error_at(source.locate(error.pos), f"not JSON: {error.msg}", help) from None
        except (RecursionError, ValueError):
            raise self._error("the JSON is nested too deeply, or has too long a number") from None
        if not isinstance(self._top, dict) or not isinstance(self._top.get("nodes"), dict):
            raise self._error('not an e-graph: it needs an object "nodes", of nodes by their ids')

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            key = Counter([key for key, _ in pairs]).most_common(1)[0][0]
            raise self._error(f"an object has the key {_quoted(key)} twice", key)
        return found

    def _error(self, message: str, *keys: str, value: object = None, help: str = "") -> EqsatError:
        """Points at each key after the one before it, and then at the text `value`."""
        text, offset = self._source.text, 0
        marks = [(key, r"\s*:") for key in keys] + [(value, "")] * isinstance(value, str)
        for name, after in marks:
            spellings = [re.escape(json.dumps(name, ensure_ascii=each)) for each in (False, True)]
            if match := re.compile(f"({'|'.join(spellings)}){after}").search(text, offset):
                offset = match.start()
        return error_at(self._source.locate(offset), message, help)

    def root_error(self, root: str, reason: str) -> EqsatError:
        message = f"the root {_quoted(root)} has no finite term: {reason}"
        return self._error(message, "root_eclasses", value=root)

    def roots(self) -> list[str]:
        roots = self._top.get("root_eclasses", [])
        if not _is_ids(roots):
            raise self._error('"root_eclasses" must be a list of strings', "root_eclasses")
        if not roots:
            help = 'list their classes in "root_eclasses", or name one with --root'
            raise self._error("the e-graph has no roots", "root_eclasses", help=help)
        return list(roots)

    def graph(self) -> tuple[list[list[Node]], dict[str, int]]:
        """The nodes that may be chosen, each with its id for a label, and each class's number."""
        nodes: Mapping[str, Any] = self._top["nodes"]
        numbers: dict[str, int] = {}
        class_of = {}
        for id, node in nodes.items():
            if not isinstance(node, dict) or not isinstance(node.get("eclass"), str):
                raise self._error(f'node {_quoted(id)} needs a string "eclass"', "nodes", id)
            class_of[id] = numbers.setdefault(node["eclass"], len(numbers))
        graph: list[list[Node]] = [[] for _ in numbers]
        for id, node in nodes.items():
            children, cost = node.get("children", []), node.get("cost", 1)
            if not isinstance(is_subsumed := node.get("subsumed", False), bool):
                raise self._field_error(id, "subsumed", "true or false")
            if is_subsumed:
                continue
            if not _is_ids(children):
                raise self._field_error(id, "children", "a list of strings")
            if type(cost) not in (int, float) or not abs(cost) <= sys.float_info.max:
                raise self._field_error(id, "cost", "a finite number")
            for child in children:
                if child not in class_of:
                    message = f"node {_quoted(id)} has the child {_quoted(child)}, which is no node"
                    help = "a child is the id of a node, not of a class" * (child in numbers)
                    raise self._error(message, "nodes", id, "children", value=child, help=help)
            graph[class_of[id]].append(Node([class_of[child] for child in children], cost, id))
        return graph, numbers

    def _field_error(self, id: str, field: str, kind: str) -> EqsatError:
        return self._error(f'"{field}" of node {_quoted(id)} must be {kind}', "nodes", id, field)


def _is_ids(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _quoted(id: str) -> str:
    return json.dumps(id[:80] + "..." * (len(id) > 80), ensure_ascii=not id.isprintable())
