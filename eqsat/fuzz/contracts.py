"""For each pass: the programs that suit it, when it may refuse one, and what it must leave."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from hypothesis import strategies as st

from eqsat.fuzz import postconditions as post
from eqsat.fuzz import strategies
from eqsat.fuzz.survey import Survey
from eqsat.ir import types
from eqsat.ir.core import Module, Operation, Syntax
from eqsat.ir.diagnostics import EqsatError
from eqsat.ops.calls import callees
from eqsat.ops.kernels import is_device_only
from eqsat.ops.table import is_marked
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.pipeline import run_pipeline
from eqsat.targets.tpu.passes.registry import (
    CLUSTER,
    EXPANSION,
    EXTRACT,
    HEAD_TAIL,
    HOIST,
    INLINE,
    LOWER,
    MARK,
    OUTLINE,
    SATURATE,
    SIMPLIFY,
    SPMD,
    TOKENS,
    WRAP,
)

Programs = st.SearchStrategy[Module]
Postcondition = Callable[[Survey, Survey], post.Faults]

_NOT_IN_MHLO = re.compile(r"\*|!tf_type")


class Contract(NamedTuple):
    programs: Callable[[Syntax], Programs]
    illegal: Postcondition = post.nothing
    """What no version of the pass may leave."""
    missed: Postcondition = post.nothing
    """What the built-in rules owe as well. Another command, or a user's rules, need not."""
    may_refuse: Callable[[Survey], bool] = lambda survey: False
    """Whether a generated program, or what earlier passes made of it, gives cause to refuse."""
    eras: tuple[Syntax, ...] = (2024,)
    """Another command is given the first."""
    idempotent: bool = True
    strict_order: bool = True
    same_side: bool = True


def _has_strict_cluster(survey: Survey) -> bool:
    return any(
        survey.is_unsupported(op) and not survey.on_host(op)
        for cluster in survey.clusters
        if cluster.attributes.get("allow_soft_placement") != "true"
        for op in survey.inside(cluster)
    )


def _cannot_be_marked(survey: Survey) -> bool:
    """A cluster is strict, or an op that may go to the host runs one that must not."""
    return _has_strict_cluster(survey) or any(
        survey.table.has(inner.name, "collective") or is_device_only(inner.name, survey.table)
        for op in survey.ops
        if is_marked(op) or survey.is_unsupported(op) or post.handles_variant(op)
        for inner in survey.with_callees(list(op.walk()), by_any_symbol=True)
    )


def _shares_variant(survey: Survey) -> bool:
    crossings = [type for each in survey.clusters for _, _, type in survey.crossings(each)]
    returned = [value.type for cluster in survey.clusters for value in cluster.results]
    return any(types.VARIANT in type for type in (*crossings, *returned))


def _cannot_be_split(survey: Survey) -> bool:
    """A marker is below another or in a callee, or a string or resource would have to cross."""
    if any(is_marked(op) and survey.is_below_marker(op) for op in survey.ops):
        return True
    for cluster in survey.clusters:
        in_callees = survey.reached(cluster, by_any_symbol=True)[len(survey.inside(cluster)) :]
        kinds = [types.element_kind(type) for _, _, type in survey.crossings(cluster)]
        if any(map(is_marked, in_callees)) or types.STRING in kinds or types.RESOURCE in kinds:
            return True
        if _shape_needs_function(survey, cluster):
            return True
    return _shares_variant(survey)


def _shape_needs_function(survey: Survey, cluster: Operation) -> bool:
    """XLA could have to infer the shape of a host value through a call."""
    host = [op for op in survey.inside(cluster) if survey.on_host(op)]
    has_dynamic = any(re.search(r"[?*]", value.type) for op in host for value in op.results)
    return has_dynamic and any(map(callees, host))


def _transfers_foreign_type(survey: Survey) -> bool:
    """mhlo has no variants, sends nothing of unknown rank, and receives only known shapes."""
    transfers = survey.named(*post.TRANSFERS)
    sent = [value.type for op in transfers for value in op.operands]
    received = [value.type for op in transfers for value in op.results]
    return any(map(_NOT_IN_MHLO.search, sent + received)) or "?" in "".join(received)


def _carries_foreign_type(survey: Survey) -> bool:
    holders = {up for op in survey.named(*post.TRANSFERS) for up in survey.ancestors(op)}
    flow = [op for op in holders if op.name.endswith("Region")]
    ends = [block.operations[-1] for op in flow for block in op.blocks]
    values = [value for op in (*flow, *ends) for value in (*op.operands, *op.results)]
    return any(_NOT_IN_MHLO.search(value.type) for value in values)


def _cannot_be_threaded(survey: Survey) -> bool:
    return _transfers_foreign_type(survey) or bool(post.unthreadable(survey))


def _marked(syntax: Syntax) -> Programs:
    return strategies.clusters(syntax=syntax)


def _extracted(syntax: Syntax) -> Programs:
    def extract(module: Module) -> Programs:
        try:
            return st.just(run_pipeline(module, [EXTRACT], Settings(), syntax))
        except EqsatError:
            return st.nothing()

    return _marked(syntax).flatmap(extract)


CONTRACTS = {
    WRAP: Contract(
        lambda syntax: strategies.clusters(nested=True, syntax=syntax),
        post.wrapped,
        post.launched_on_host,
        eras=(2022, 2024),
    ),
    HOIST: Contract(
        lambda syntax: strategies.clusters(host="launches", nested=True, syntax=syntax),
        post.hoisted,
        eras=(2022, 2024),
    ),
    CLUSTER: Contract(_marked, missed=post.grouped, eras=(2020, 2024), idempotent=False),
    INLINE: Contract(lambda era: strategies.clusters(nested=True, syntax=era), post.inlined),
    MARK: Contract(
        lambda syntax: strategies.clusters(host="automatic", nested=True, syntax=syntax),
        post.marked,
        post.marked_sparingly,
        _cannot_be_marked,
    ),
    EXPANSION: Contract(_marked, missed=post.expanded, same_side=False),
    HEAD_TAIL: Contract(_marked, missed=post.head_and_tail_taken, may_refuse=_shares_variant),
    EXTRACT: Contract(_marked, post.unmarked, may_refuse=_cannot_be_split, strict_order=False),
    OUTLINE: Contract(_extracted, post.outlined, may_refuse=_carries_foreign_type),
    TOKENS: Contract(
        lambda syntax: strategies.token_programs(syntax=syntax),
        post.legalised,
        may_refuse=_cannot_be_threaded,
        eras=(2024, 2020),
    ),
    SIMPLIFY: Contract(lambda _: strategies.token_graphs(), missed=post.simplified),
    SPMD: Contract(lambda _: strategies.dtensor_programs(), post.pairs_lowered, idempotent=False),
    LOWER: Contract(
        lambda _: strategies.dtensor_programs(expanded=True), post.pairs_lowered, idempotent=False
    ),
    SATURATE: Contract(
        lambda _: strategies.clusters(algebra=True), idempotent=False, same_side=False
    ),
}

PARTITION = Contract(
    lambda syntax: strategies.clusters(host="automatic", algebra=True, syntax=syntax),
    post.unmarked,
    strict_order=False,
    same_side=False,
)

BASELINE = (MARK, HEAD_TAIL, EXTRACT)

PIPELINES = (
    (WRAP, HOIST),
    (HOIST, WRAP),
    (MARK, EXPANSION, HEAD_TAIL, EXTRACT),
    (*BASELINE, OUTLINE, TOKENS, SIMPLIFY),
    (SPMD, LOWER),
)
"""The sequences that a campaign over everything runs, besides each pass alone."""
