"""The exact search against enumeration, with costs that floating point cannot tell apart."""

import math
import random
from fractions import Fraction
from functools import cache

import pytest

from eqsat.extract import search
from eqsat.extract.graph import Node, NoTerm, needed, reachable
from eqsat.extract.problem import Option, Problem, Work
from eqsat.extract.relaxation import Relaxation

COSTS = {
    "small": lambda rng: rng.randrange(7),
    "equal": lambda rng: 1,
    "fractions": lambda rng: rng.random(),
    "tiny": lambda rng: rng.randint(1, 9) * 1e-300,
    "close": lambda rng: 10**18 + rng.randrange(5),
    "far apart": lambda rng: rng.randint(1, 9) * rng.choice([1e-12, 1, 1e20, 1e300]),
    "negative": lambda rng: rng.randint(-4, 6),
    "negative and close": lambda rng: rng.choice([-1, 1, 1]) * 10**18 + rng.randrange(5),
}


def random_graph(rng, cost, classes):
    """Most edges point down, so that terms are deep and share much."""

    def node(eclass):
        below = range(0 if rng.random() < 0.25 else eclass + 1, classes)
        return Node(rng.choices(below, k=rng.choice([1, 1, 2, 2, 3]) if below else 0), cost(rng))

    graph = [[node(c) for _ in range(rng.randint(1, 4))] for c in range(classes)]
    for eclass in rng.choices(range(classes // 2, classes), k=3):
        graph[eclass].append(Node((), cost(rng)))
    return graph, rng.sample(range(classes // 2), rng.randint(1, 3))


@cache
def exactly(cost):
    return Fraction(str(cost))


def price(choices):
    return sum(exactly(node.cost) for node in choices.values())


def by_enumeration(graph, wanted, choices):
    """All choices without a cycle."""
    if not wanted:
        yield choices
    elif wanted[0] in choices:
        yield from by_enumeration(graph, wanted[1:], choices)
    else:
        for node in graph[wanted[0]]:
            below = reachable(node.children, lambda c: choices.get(c, Node()).children)
            if wanted[0] not in below:
                yield from by_enumeration(
                    graph, [*wanted, *node.children], choices | {wanted[0]: node}
                )


def hold(seed, kind, classes=8):
    rng = random.Random(seed)
    graph, roots = random_graph(rng, COSTS[kind], classes)
    best = min(map(price, by_enumeration(graph, roots, {})), default=math.inf)
    if best == math.inf:
        with pytest.raises(NoTerm):
            search.cheapest(graph, roots, 1e6)
        return
    for work in rng.randrange(8000), 1e6:
        choices, _, limit = search.cheapest(graph, roots, work)
        assert needed(choices, roots).keys() == choices.keys(), seed
        assert all(node in graph[eclass] for eclass, node in choices.items()), seed
        assert limit or price(choices) == best, seed
    assert not limit, seed


@pytest.mark.parametrize("kind", COSTS)
def test_what_is_proven_is_the_cheapest(kind):
    for seed in range(30):
        hold(seed, kind)


@pytest.mark.parametrize("kind", COSTS)
def test_the_relaxation_is_sound_by_itself(kind, monkeypatch):
    """On small graphs the landmarks leave it nothing to do, so here there are none."""
    monkeypatch.setattr(search, "_SEEDS", 0)
    for seed in range(30, 50):
        hold(seed, kind)


@pytest.mark.parametrize("kind", ["small", "close", "negative", "negative and close"])
def test_no_choice_costs_less_than_the_bound_and_its_slack(kind):
    for seed in range(15):
        graph, roots = random_graph(random.Random(seed), COSTS[kind], 6)
        classes = [[Option(n.children, n.cost, (0, 0)) for n in nodes] for nodes in graph]
        problem = Problem(dict(enumerate(classes)), roots)
        relaxed = Relaxation(problem, problem.out_of_reach, Work(1e6))
        while relaxed.solve({}) and relaxed.break_cycles():
            pass
        least, slack = relaxed.bound()
        for choices in by_enumeration(problem.graph, roots, {}):
            nodes = choices.values()
            assert least + sum(map(slack.get, nodes)) <= sum(n.cost for n in nodes), seed
