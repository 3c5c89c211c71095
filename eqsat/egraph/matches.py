"""Choosing among matches that rewrite several ops, so that no two rewrite the same one."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from eqsat.egraph.database import Snapshot
from eqsat.egraph.extract import EClass, Extraction
from eqsat.egraph.facts import Facts, Row
from eqsat.egraph.joint_rules import FREE, JointRule
from eqsat.egraph.sites import Sites
from eqsat.ir.core import Operation

_Claim = tuple[int, EClass]
"""A site, and the term that is to stand there."""


class _Rewrite(NamedTuple):
    """Matches that stand or fall together: those that write the same terms, or fill one list."""

    rule: int
    keys: list[Row]
    claims: set[_Claim]


def choose_matches(
    rules: Sequence[JointRule],
    extraction: Extraction,
    sites: Sites,
    facts: Facts,
    in_pass: bool,
) -> dict[str, str]:
    """Add the choice to `facts`, and say for each rule why matches are left out.

    The match that saves most goes first, and then the first in the text. `in_pass` leaves alone
    an op that something else rewrites, since a pass may move it and not only replace it.
    """
    judge = _Judge(extraction, sites, in_pass)
    left_out: defaultdict[str, Counter[str]] = defaultdict(Counter)
    ranked = []
    for number, rule in enumerate(rules):
        for rewrite in _rewrites(number, rule, extraction.snapshot):
            if reason := judge.objection(rewrite):
                left_out[rule.rule.name][reason] += len(rewrite.keys)
            else:
                places = sorted([site for site, _ in rewrite.claims])
                rank = -judge.saving(rewrite), places, number, min(rewrite.keys)
                ranked.append((rank, rewrite))
    taken: set[Operation] = set()
    for _, rewrite in sorted(ranked, key=lambda pair: pair[0]):
        rule, covered = rules[rewrite.rule], judge.covered(rewrite)
        if taken.isdisjoint(covered):
            taken |= covered
            facts[rule.chosen].extend(sorted(rewrite.keys))
        else:
            left_out[rule.rule.name]["another match rewrites one of the ops"] += len(rewrite.keys)
    facts[FREE].extend([(site,) for site, op in enumerate(sites.ops) if op not in taken])
    return {
        name: "; ".join([_left_out(*each) for each in sorted(reasons.items())])
        for name, reasons in left_out.items()
    }


def _left_out(reason: str, count: int) -> str:
    return f"{count:,} {'match was' if count == 1 else 'matches were'} left out, since {reason}"


def _rewrites(number: int, rule: JointRule, snapshot: Snapshot) -> Iterator[_Rewrite]:
    width = len(rule.key) + 1
    matches: defaultdict[Row, set[_Claim]] = defaultdict(set)
    for *row, _ in snapshot.rows(rule.offers):
        matches[tuple(row[:width])].update(zip(row[width::3], row[width + 2 :: 3], strict=True))
    erased = {row.output for row in snapshot.tables["Erased"].rows} if rule.fills_lists else set()
    found: dict[Hashable, _Rewrite] = {}
    for key, claims in matches.items():
        built = frozenset([claim for claim in claims if claim[1] not in erased] or claims)
        rewrite = found.setdefault(built, _Rewrite(number, [], set()))
        rewrite.keys.append(key)
        rewrite.claims.update(claims)
    yield from found.values()


class _Judge:
    def __init__(self, extraction: Extraction, sites: Sites, in_pass: bool) -> None:
        self._extraction = extraction
        self._sites = sites
        self._in_pass = in_pass
        self._written = extraction.written(sites.ops[-1])

    def objection(self, rewrite: _Rewrite) -> str:
        """Why it cannot be applied whole or does not pay, or ""."""
        extraction, sites = self._extraction, self._sites
        if not all(0 <= site < len(sites.ops) for site, _ in rewrite.claims):
            return "there is no such site"
        terms = {sites.ops[site]: term for site, term in rewrite.claims}
        if len(terms) < len(rewrite.claims):
            return "one op would become two different things"
        for op, term in terms.items():
            source = extraction.rewritten[op]
            rivals = extraction.alternatives(source) if self._in_pass else ()
            if op not in self._written or any(node[0] != "Source" for node, _ in rivals):
                return "another rule moves or rewrites one of the ops"
            if extraction.cost(term) == math.inf:
                return "a term cannot be written out"
            held = terms.keys() & extraction.written(term) if term != source else ()
            if any(op not in sites.ancestors(other) for other in held):
                return "a term holds the Source of an op that the match rewrites"
        return "the result costs more" * (self.saving(rewrite) < 0)

    def saving(self, rewrite: _Rewrite) -> float:
        cost, sources, ops = self._extraction.cost, self._extraction.rewritten, self._sites.ops
        return sum([cost(sources[ops[site]]) - cost(term) for site, term in rewrite.claims])

    def covered(self, rewrite: _Rewrite) -> set[Operation]:
        """Its ops, and those inside them that it drops."""
        written, covered = self._extraction.written, set()
        for site, term in rewrite.claims:
            op = self._sites.ops[site]
            covered |= {op, *(written(op) - written(term) if op.regions else ())}
        return covered
