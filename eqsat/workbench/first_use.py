"""Proving a user's value rules, or else testing them, before they run."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from eqsat.batch.version import version
from eqsat.egraph.forms import Rule
from eqsat.egraph.rulefiles import all_files
from eqsat.egraph.value_rules import FAST_MATH
from eqsat.files import write_text
from eqsat.ir.core import Module
from eqsat.ir.diagnostics import Diagnostic, EqsatError
from eqsat.ir.types import as_tensor
from eqsat.ops.table import OpTable
from eqsat.proof.verdicts import Proof
from eqsat.targets.tpu.passes.context import Settings
from eqsat.workbench.proving import own_laws, tested

if TYPE_CHECKING:
    from eqsat.proof.prover import Prover

_HELP = "mend the rule, or pass --approximate with its name if it is meant to change results"
_remembered: dict[str, _Verdict] = {}
"""It serves where the cache cannot be written."""


class _Verdict(NamedTuple):
    status: str
    """That of the prover or the tester, or `dynamic` if only an op's failure on a `?` refutes."""
    detail: str = ""
    counterexample: str = ""


def _verdict(proof: Proof) -> _Verdict:
    found = proof.counterexample
    status = "dynamic" if found and found.is_dynamic and found.is_failure else proof.status
    return _Verdict("passed" if proof.is_tested else status, proof.detail, str(found or ""))


def admit(module: Module | None, settings: Settings) -> None:
    """Raises at a rule that is refuted, and warns of one that could not even be tested."""
    options, errors = settings.rules, []
    judge = _Judge(settings)
    for law in judge.laws:
        name, location = law[0][:2]
        if name in options.approximate or not (options.fast_math or _is_exact(law)):
            continue
        status, detail, counterexample = judge.verdict(law)
        is_safe = status == "dynamic" and (module is None or _is_static(module, settings.ops))
        if counterexample and not is_safe:
            message = f"the rule '{name}' is refuted{detail}\n{counterexample}"
            errors.append(Diagnostic(location._replace(text=""), message, help=_HELP))
        elif status not in ("proved", "passed") and module is not None:
            message = f"the rule '{name}' is neither proved nor tested{detail}"
            if is_safe:
                message = f"the rule '{name}' is refuted on a `?` shape, but this program has none"
            warning = Diagnostic(location, message, "warning", help="see `eqsat rules prove`")
            settings.diagnostics += [warning] * (warning not in settings.diagnostics)
    if errors:
        raise EqsatError(errors)


def _is_exact(law: Sequence[Rule]) -> bool:
    return any(FAST_MATH not in rule.conditions for rule in law)


def _is_static(module: Module, ops: OpTable) -> bool:
    pure = [op for op in module.op.walk() if ops[op.name].effect_class == "pure"]
    types = {as_tensor(value.type) for op in pure for value in (*op.operands, *op.results)}
    return all(each.static_shape is not None for each in types if each)


class _Judge:
    def __init__(self, settings: Settings) -> None:
        self._options, self._ops = settings.rules._replace(edit=None), settings.ops
        self._definitions, self.laws = own_laws(self._options, self._ops)

    def verdict(self, law: Sequence[Rule]) -> _Verdict:
        """A proof rests on the rule and its definitions. A test also runs the other rules."""
        definitions = self._definitions
        ways = [way[2:4] for rule in law for way in (rule, *definitions.unfolded(rule))]
        own = [name for name in sorted(definitions.own) if name in f"type-of {ways}"]
        key = [ways, own, definitions.defining.issuperset(law)]
        found = self._cached(key, lambda: self._prover.prove(law, in_full=False))
        if found.status != "undecided":
            return found
        texts = [each.text for each in all_files(self._options) if each.is_users or each.is_edited]
        key += [law[0].name, texts, sorted(self._options.disabled), self._options.library]
        proof = Proof(*law[0][:2], "undecided", found.detail)
        return self._cached(key, lambda: tested(proof, self._options, self._ops))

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
