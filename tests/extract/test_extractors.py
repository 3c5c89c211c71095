import itertools
import math
import random

import pytest

from eqsat.extract.exact import Exact
from eqsat.extract.graph import Cycles, Node, NoTerm, needed
from eqsat.extract.greedy import greedy, tree_cost
from eqsat.extract.program import Infeasible
from eqsat.extract.search import cheapest


def exact(graph, roots, work=10_000_000):
    return Exact(graph, roots, work).solve()


def search(graph, roots, work=5_000_000):
    return cheapest(graph, roots, work)


BOTH = pytest.mark.parametrize("exact", [exact, search])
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


@BOTH
def test_only_the_exact_extractor_counts_shared_work_once(exact):
    assert cost_of(greedy(SHARED, tree_cost)[0], [0]) == 12
    assert exact(SHARED, [0])[1:] == (10, "")


@BOTH
def test_a_cheap_cycle_is_not_a_term(exact):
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


@BOTH
def test_independent_parts_are_each_proven(exact):
    graph, roots, total = [], [], 0
    for seed in range(8):
        part, own = covering(seed, 10, 14)
        total += exact(part, own).cost
        shift = len(graph)
        graph += [[Node([c + shift for c in n.children], n.cost) for n in each] for each in part]
        roots += [root + shift for root in own]
    assert exact(graph, roots)[1:] == (total, "")


@pytest.mark.parametrize("work", [0, 30_000])
def test_a_search_that_is_cut_short_claims_nothing(work):
    graph, roots = covering(0)
    result = search(graph, roots, work)
    assert result.limit == "the limit on work"
    assert result.cost == cost_of(result.choices, roots)
    assert result.cost <= cost_of(greedy(graph, tree_cost)[0], roots)
    assert search(graph, roots, work) == result


@pytest.mark.parametrize("seed", range(4))
def test_branching_agrees_with_the_integer_program(seed):
    graph, roots = covering(seed, 20, 40)
    assert search(graph, roots)[1:] == (round(exact(graph, roots).cost), "")


def test_a_deep_graph_whose_trees_double_at_each_level():
    graph = [[Node((c + 1, c + 1), 1), Node((c + 1, c + 2), 2)] for c in range(3000)]
    assert search([*graph, [Node()], [Node()]], [0])[1:] == (3000, "")


def test_a_gain_counts_only_if_a_root_needs_it():
    graph = [[Node((), 1), Node((1,), 9)], [Node((2,), -4), Node()], [Node((1,), -4), Node()]]
    assert search(graph, [0])[1:] == (1, "")


def test_a_caller_adds_rows():
    search = Exact(SHARED, [0])
    shared = [(x, 1) for xs in search.variables.values() for n, x in xs if n.label == "shared"]
    search.program.require(shared, 0, 1)
    assert search.solve().cost == 12
    search.program.require(shared, 2)
    with pytest.raises(Infeasible):
        search.solve()
