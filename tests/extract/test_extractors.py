import itertools
import math
import random

import pytest

from eqsat.extract.exact import Exact, exact
from eqsat.extract.graph import Cycles, Node, NoTerm, needed
from eqsat.extract.greedy import greedy, tree_cost
from eqsat.extract.program import Infeasible

SHARED = [
    [Node((1, 2), 0)],
    [Node((), 6, "apart"), Node((3,), 1, "shared")],
    [Node((), 6, "apart"), Node((3,), 1, "shared")],
    [Node((), 8)],
]


def cost_of(choices, roots):
    return sum(node.cost for node in needed(choices, roots).values())


def random_graph(seed, classes, nodes=3):
    rng = random.Random(seed)
    return [
        [
            Node(
                tuple(rng.sample(range(classes), rng.choice([0, 1, 1, 2, 2, 2]))), rng.randrange(9)
            )
            for _ in range(rng.randint(1, nodes))
        ]
        for _ in range(classes)
    ]


def by_enumeration(graph, roots):
    best = math.inf
    for nodes in itertools.product(*graph):
        try:
            best = min(best, cost_of(dict(enumerate(nodes)), roots))
        except Cycles:
            continue
    return best


def test_only_the_exact_extractor_counts_shared_work_once():
    assert cost_of(greedy(SHARED, tree_cost)[0], [0]) == 12
    assert exact(SHARED, [0])[1:] == (10, "")


def test_a_cheap_cycle_is_not_a_term():
    graph = [[Node((1,), 0), Node((), 5)], [Node((2,), 0), Node((), 7)], [Node((0,), 0)]]
    assert exact(graph, [0, 1, 2]).cost == 5


@pytest.mark.parametrize("seed", range(120))
def test_the_exact_extractor_agrees_with_enumeration(seed):
    graph, roots = random_graph(seed, 7), [0, 1]
    best = by_enumeration(graph, roots)
    if math.isinf(best):
        with pytest.raises(NoTerm):
            exact(graph, roots)
    else:
        result = exact(graph, roots)
        assert (result.cost, result.limit) == (best, "")
        assert cost_of(result.choices, roots) == best


def covering(seed, sets=60, items=200):
    """Weighted set cover, whose relaxation is far from whole."""
    rng = random.Random(seed)
    graph = [[Node((), rng.randint(10, 20))] for _ in range(sets)]
    graph += [[Node((s,), 0) for s in rng.sample(range(sets), 4)] for _ in range(items)]
    return graph, range(sets, sets + items)


def test_at_a_limit_the_best_choice_so_far_is_kept():
    graph, roots = covering(0, 60, 70)
    result = exact(graph, roots, work=0)
    assert result.limit == "the limit on the solver's work"
    assert result.cost == cost_of(result.choices, roots)
    assert result.cost < cost_of(greedy(graph, tree_cost)[0], roots)


def test_independent_parts_are_each_proven():
    graph, roots, total = [], [], 0
    for seed in range(8):
        part, own = covering(seed, 10, 14)
        total += exact(part, own).cost
        shift = len(graph)
        graph += [[Node([c + shift for c in n.children], n.cost) for n in each] for each in part]
        roots += [root + shift for root in own]
    assert exact(graph, roots)[1:] == (total, "")


def test_a_caller_adds_rows():
    search = Exact(SHARED, [0])
    shared = [(x, 1) for xs in search.variables.values() for n, x in xs if n.label == "shared"]
    search.program.require(shared, 0, 1)
    assert search.solve().cost == 12
    search.program.require(shared, 2)
    with pytest.raises(Infeasible):
        search.solve()
