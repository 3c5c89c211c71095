"""Proving a user's value rules, or else testing them, before they run."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from eqsat.batch.version import version
from eqsat.egraph.admission import Extent, rank_of
from eqsat.egraph.forms import Rule
from eqsat.egraph.rulefiles import all_files, user_files
from eqsat.egraph.sexpressions import text_of
from eqsat.egraph.value_rules import FAST_MATH, Op, read_value_rule
from eqsat.egraph.values import is_pure
from eqsat.files import write_text
from eqsat.ir.core import Module, Operation
from eqsat.ir.diagnostics import Diagnostic, EqsatError
from eqsat.ir.types import as_tensor
from eqsat.proof.verdicts import Proof
from eqsat.targets.tpu.passes.context import Settings
from eqsat.workbench.op_names import unknown_op_names
from eqsat.workbench.proving import own_laws, tested

if TYPE_CHECKING:
    from eqsat.proof.prover import Prover

_HELP = "mend the rule, or pass --approximate with its name if it is meant to change results"
_HELP_BEYOND = "pass --approximate with the rule's name to run it there unproved"
_remembered: dict[str, _Verdict] = {}
"""It serves where the cache cannot be written."""


class _Verdict(NamedTuple):
    status: str
    """That of the prover or the tester, or `dynamic` if only an op's failure on a `?` refutes."""
    detail: str = ""
    counterexample: str = ""
    covers: Sequence[Any] | None = None
    """The fields of an `Extent`."""


def _verdict(proof: Proof) -> _Verdict:
    found = proof.counterexample
    status = "dynamic" if found and found.is_dynamic and found.is_failure else proof.status
    covers = proof.covers and [*proof.covers]
    return _Verdict("passed" if proof.is_tested else status, proof.detail, str(found or ""), covers)


def admit(module: Module | None, settings: Settings) -> None:
    """Raises at a rule that is refuted, and warns of one that could not even be tested."""
    options, errors = settings.rules, []
    judge = _Judge(settings)
    every = [*module.op.walk()] if module else []
    pure = [op for op in every if is_pure(op, settings.ops)]
    settings.proved = []

    def report(diagnostic: Diagnostic) -> None:
        settings.diagnostics += [diagnostic] * (diagnostic not in settings.diagnostics)

    for file in user_files(options) if module else ():
        for warning in unknown_op_names(file, settings.ops, {op.name for op in every}):
            report(warning)
    for law in judge.laws:
        name, location = law[0][:2]
        if name in options.approximate or not (options.fast_math or _is_exact(law)):
            continue
        (status, detail, counterexample, _), extent = judge.verdict_for(law, pure)
        is_safe = status == "dynamic" and _is_static(pure)
        if module and extent and (op := next(filter(extent.excludes, pure), None)):
            settings.proved.append(extent)
            message = (
                f"'{name}' is not proved for this rank or type, so no rule sees this {op.name}"
            )
            report(Diagnostic(module.locate(op), message, "note", help=_HELP_BEYOND))
        if counterexample and not is_safe:
            message = f"the rule '{name}' is refuted{detail}\n{counterexample}"
            errors.append(Diagnostic(location._replace(text=""), message, help=_HELP))
        elif status not in ("proved", "passed") and module is not None:
            message = f"the rule '{name}' is neither proved nor tested{detail}"
            if is_safe:
                message = f"the rule '{name}' is refuted on a `?` shape, but this program has none"
            report(Diagnostic(location, message, "warning", help="see `eqsat rules prove`"))
    if errors:
        raise EqsatError(errors)


def _is_exact(law: Sequence[Rule]) -> bool:
    return any(FAST_MATH not in rule.conditions for rule in law)


def _is_static(pure: Sequence[Operation]) -> bool:
    types = {as_tensor(value.type) for op in pure for value in (*op.operands, *op.results)}
    return all(each.static_shape is not None for each in types if each)


class _Judge:
    def __init__(self, settings: Settings) -> None:
        self._options, self._ops = settings.rules._replace(edit=None), settings.ops
        self._definitions, self.laws = own_laws(self._options, self._ops)

    def verdict_for(
        self, law: Sequence[Rule], ops: Sequence[Operation]
    ) -> tuple[_Verdict, Extent | None]:
        """A rule that may match `ops` above the rank of its proof is proved again, up to theirs."""
        found = self._verdict(law)
        if found.covers is None or not ops:
            return found, None
        extent = Extent(*found.covers)._replace(names=self._names(law))
        rank = max(map(rank_of, filter(extent.is_about, ops)), default=0)
        if extent.rank is not None and rank > extent.rank:
            higher = self._verdict(law, rank)
            if higher.covers is not None:
                return higher, Extent(*higher.covers)._replace(names=extent.names)
            found = higher if higher.counterexample else found
        return found, extent

    def _names(self, law: Sequence[Rule]) -> set[str] | None:
        """The ops that it matches, unless one may be any."""
        ways = [way for rule in law for way in self._definitions.unfolded(rule)]
        read = [read_value_rule(way, self._definitions.declared) for way in ways]
        names = [text_of(op.name) for each in read for op in each.matched if isinstance(op, Op)]
        return None if None in names else {*filter(None, names)}

    def _verdict(self, law: Sequence[Rule], rank: int = 0) -> _Verdict:
        """A proof rests on the rule and its definitions. A test also runs the other rules."""
        definitions = self._definitions
        ways = [way[2:4] for rule in law for way in (rule, *definitions.unfolded(rule))]
        own = [name for name in sorted(definitions.own) if name in f"type-of {ways}"]
        key = [ways, own, definitions.defining.issuperset(law), rank]
        found = self._cached(key, lambda: self._prover.prove(law, in_full=False, rank=rank))
        if found.status in ("proved", "refuted") or found.covers is not None:
            return found
        texts = [each.text for each in all_files(self._options) if each.is_users or each.is_edited]
        key += [law[0].name, texts, sorted(self._options.disabled), self._options.library]
        proof = Proof(*law[0][:2], "undecided", found.detail)
        result = self._cached(key, lambda: tested(proof, self._options, self._ops))
        return found if found.counterexample and result.status != "refuted" else result

    @cached_property
    def _prover(self) -> Prover:
        from eqsat.proof.prover import Prover

        return Prover(self._definitions, self._ops)

    def _cached(self, content: object, judge: Callable[[], Proof]) -> _Verdict:
        if self._ops.kernels:
            return _verdict(judge())  # A kernel is code, which may depend on anything.
        declared = [(name, _plain(info)) for name, info in sorted(self._ops.declared.items())]
        key = _digest(version(), declared, content)
        if key not in _remembered:
            path = os.path.join(_folder(), f"{key}.json")
            if (found := _read(path, key)) is None:
                found = _verdict(judge())
                with suppress(OSError, EqsatError):
                    os.makedirs(_folder(), exist_ok=True)
                    write_text(path, json.dumps([_digest(key, *found), *found]))
            _remembered[key] = found
        return _remembered[key]


def _plain(fields: Sequence[object]) -> list[object]:
    return [sorted(each) if isinstance(each, frozenset) else each for each in fields]


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _folder() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "eqsat")


def _read(path: str, key: str) -> _Verdict | None:
    """None unless the file is whole, and was written for this key."""
    with suppress(OSError, ValueError, TypeError, RecursionError), open(path, "rb") as file:
        digest, *fields = json.load(file)
        if digest == _digest(key, *fields):
            return _Verdict(*fields)
    return None
