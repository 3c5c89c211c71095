"""A campaign: shards, run in order through an executor, and then their failures shrunk."""

from __future__ import annotations

import hashlib
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from typing import TypeVar

from eqsat.api import parse, print_module
from eqsat.egraph.rulefiles import self_contained
from eqsat.egraph.views import require_value_view
from eqsat.fuzz import subject
from eqsat.fuzz.contracts import BASELINE, PIPELINES, Programs
from eqsat.fuzz.judge import contracts_of
from eqsat.fuzz.shards import Shard, Tally, run_shard, shrink_failure
from eqsat.fuzz.target import Target
from eqsat.ir.core import Module
from eqsat.ir.diagnostics import EqsatError, Location, error_at
from eqsat.targets.tpu.passes.pipeline import require_readers, run_pipeline
from eqsat.targets.tpu.passes.registry import PASSES, SATURATE, pass_names

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

SHARD_SIZE = 100


def run_campaign(
    targets: Target | Sequence[Target],
    *,
    examples: int | None = 1000,
    seconds: float | None = None,
    seed: int = 0,
    strategy: Callable[[], Programs] | None = None,
    fail_fast: bool = False,
    executor: Executor | None = None,
    workers: int = 1,
    progress: Callable[[Tally], object] | None = None,
) -> Tally:
    """Check `examples` programs, shared among the targets, and shrink one failure of each kind.

    No program starts after `seconds`. Unless that ends the campaign, its result depends on `seed`
    and not on the `executor`, which is kept busy with shards for `workers` processes. `strategy`
    is a function that can be pickled and makes a strategy of modules. `progress` is given the tally
    so far after each shard.
    """
    chosen = [_checked(each) for each in ([targets] if isinstance(targets, Target) else targets)]
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    shards = (
        each._replace(strategy=strategy, fail_fast=fail_fast, seconds=deadline - time.monotonic())
        for each in plan(chosen, examples, seed)
    )
    in_time = itertools.takewhile(lambda shard: shard.seconds > 0, shards)
    total = Tally()
    for tally in _in_order(run_shard, in_time, executor, workers):
        total.add(tally)
        if progress is not None:
            progress(total)
        if fail_fast and total.failures:
            break
    shrunk = _in_order(shrink_failure, total.failures.values(), executor, workers)
    total.failures = dict(zip(total.failures, shrunk, strict=True))
    return total


def plan(targets: Sequence[Target], examples: int | None, seed: int) -> Iterator[Shard]:
    """The shards of a campaign, which go to the targets by turns. Endless without `examples`."""
    targets = [target._replace(rules=self_contained(target.rules)) for target in targets]
    for turn in itertools.count():
        whole_turn = SHARD_SIZE * len(targets)
        left = whole_turn if examples is None else min(examples - turn * whole_turn, whole_turn)
        if left <= 0:
            return
        for index, target in enumerate(targets):
            if count := len(range(index, left, len(targets))):
                digest = hashlib.sha256(f"{seed} {target} {turn}".encode()).digest()
                yield Shard(target, int.from_bytes(digest[:8]), count)


def every_target(like: Target) -> list[Target]:
    """Each pass alone, and the usual pipelines, with the options of `like`.

    With a user's rules, only the targets that would run them are taken.
    """
    targets = [like._replace(passes=passes) for passes in [*zip(PASSES), *PIPELINES]]
    if like.syntax is not None:
        targets = [t for t in targets if all(like.syntax in each.eras for each in contracts_of(t))]
    usable, errors = [], []
    for target in targets:
        try:
            usable.append(_checked(target))
        except EqsatError as error:
            errors.append(error)
    if not usable:
        raise errors[0]
    return usable


def _checked(target: Target) -> Target:
    """A broken rule file or command is one error, and not a failure of every program."""
    here = Location("eqsat fuzz")
    if bool(target.passes) == bool(target.partition):
        raise error_at(here, "a target has either passes or the optimiser")
    target = target._replace(passes=pass_names(target.passes, here))
    era = target.syntax or contracts_of(target)[0].eras[0]
    empty = parse("func.func @main() {\n  return\n}").replace(syntax=era)
    settings = target.settings()
    if target.subject is not None:
        _probe(target.subject, target.passes, empty)
    elif target.partition is None:
        require_readers(target.passes, target.rules)
        run_pipeline(empty, target.passes, settings, era)
    else:
        require_value_view(target.rules, *target.partition)
        run_pipeline(empty, [*BASELINE, SATURATE], settings, era)
    return target


def _probe(command: str, passes: Sequence[str], empty: Module) -> None:
    (reply,) = subject.transform(command, passes, [print_module(empty)])
    if reply.status or not reply.output.strip():
        said = reply.errors.strip().rpartition("\n")[2] or "it printed nothing"
        raise error_at(Location("--subject"), f"'{command}' fails on an empty function: {said}")


def _in_order(
    function: Callable[[_Job], _Result],
    jobs: Iterable[_Job],
    executor: Executor | None,
    workers: int,
) -> Iterator[_Result]:
    """Like `executor.map`, but it takes jobs only as workers come free, so they can be endless."""
    if executor is None:
        yield from map(function, jobs)
        return
    waiting = (executor.submit(function, job) for job in jobs)
    pending = deque(itertools.islice(waiting, workers))
    try:
        while pending:
            result = pending.popleft().result()
            pending.extend(itertools.islice(waiting, 1))
            yield result
    finally:
        for future in pending:
            future.cancel()
