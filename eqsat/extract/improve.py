"""Local search: give one class another node whenever that makes the whole choice cheaper."""

from __future__ import annotations

from eqsat.extract.graph import reachable
from eqsat.extract.problem import Option, Problem, Work


def improve(problem: Problem, choices: dict[int, Option], work: Work) -> None:
    """`choices` has a node for every class, and no cycle. Takes a tenth of `work` at most."""
    uses = [0] * len(problem.graph)

    def count(node: Option, step: int) -> int:
        """Add or take away a use of the node. The cost of what only that use needs."""
        cost, stack = node.cost, list(node.children)
        for eclass in stack:
            uses[eclass] += step
            if uses[eclass] == (step > 0):
                cost += choices[eclass].cost
                stack += choices[eclass].children
        work.left -= 1 + len(stack) // 4
        return cost

    def leads_to(node: Option, eclass: int) -> bool:
        below = reachable(node.children, lambda c: choices[c].children)
        work.left -= len(below)
        return eclass in below

    count(Option(tuple(problem.roots), 0, (-1, -1)), 1)
    reserve, is_better = work.left * 0.9, True
    while is_better:
        is_better = False
        for eclass, nodes in enumerate(problem.graph):
            if not uses[eclass] or len(nodes) == 1 or work.left <= reserve:
                continue
            least = count(choices[eclass], -1)
            for node in nodes:
                count(node, 1)
                if (cost := count(node, -1)) < least and not leads_to(node, eclass):
                    choices[eclass], least, is_better = node, cost, True
                if work.left <= reserve:
                    break
            count(choices[eclass], 1)
