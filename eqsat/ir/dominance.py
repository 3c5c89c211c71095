"""Which blocks of a region dominate which."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce


def dominator_tree(successors: Sequence[Sequence[int]]) -> dict[int, list[int]]:
    """For each block that block 0 reaches, the blocks that it immediately dominates."""
    order = _reverse_post_order(successors)
    rank = {block: index for index, block in enumerate(order)}
    predecessors: dict[int, list[int]] = {block: [] for block in order}
    for block in order:
        for successor in successors[block]:
            predecessors[successor].append(block)
    parent = {0: 0}

    def common_dominator(left: int, right: int) -> int:
        while left != right:
            if rank[left] > rank[right]:
                left = parent[left]
            else:
                right = parent[right]
        return left

    changed = True
    while changed:
        changed = False
        for block in order[1:]:
            # Latest first, so that the running answer only ever climbs the tree.
            known = [each for each in reversed(predecessors[block]) if each in parent]
            dominator = reduce(common_dominator, known)
            if parent.get(block) != dominator:
                parent[block] = dominator
                changed = True
    children: dict[int, list[int]] = {block: [] for block in order}
    for block in order[1:]:
        children[parent[block]].append(block)
    return children


def _reverse_post_order(successors: Sequence[Sequence[int]]) -> list[int]:
    finished = []
    seen = {0}
    stack = [(0, iter(successors[0]))]
    while stack:
        block, remaining = stack[-1]
        following = next((each for each in remaining if each not in seen), None)
        if following is None:
            finished.append(block)
            stack.pop()
        else:
            seen.add(following)
            stack.append((following, iter(successors[following])))
    return finished[::-1]
