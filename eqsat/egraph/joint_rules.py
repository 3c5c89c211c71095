"""A user's rules that rewrite several ops at once, of which a match is applied whole or not at all.

A union cannot be undone, and the extractor chooses for each site alone. So such rules run twice:
first they only offer their terms, and then they act, for the matches that `matches.py` has chosen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from eqsat.egraph.forms import (
    Rule,
    calls,
    head,
    is_variable,
    replaced,
    rewritten,
    rules_of,
    spell,
    variables,
)
from eqsat.egraph.rulefiles import OWN, Form, RuleFile, parse_rules
from eqsat.egraph.sexpressions import Term, quoted
from eqsat.egraph.tables import tables_in

FREE = f"{OWN}free"
"""The sites that no chosen match rewrites, which are left to the rules that rewrite one op."""

_LISTS = ("statement-at", "value-at", "region-at")
_UNWRITTEN = quoted("is rewritten together with other ops, to a term that cannot be written out")


class JointRule(NamedTuple):
    rule: Rule
    terms: dict[Term, list[Term]]
    """For each site that it rewrites, what it puts there."""
    others: list[Term]
    """The rest of its actions."""
    key: dict[str, str]
    """The variables that tell its matches apart, with their sorts."""
    offers: str
    """A table: 0, a key, and then each site with its `Source` and its new term."""
    chosen: str
    """A table: 0, and the key of a match that is to be applied."""

    @property
    def fills_lists(self) -> bool:
        return any(head(action) in _LISTS for action in self.others)


def may_be_joint(files: Iterable[RuleFile]) -> bool:
    """A quick test, which needs no valid rules."""
    return any(
        file.text.count("union", form.start, form.end) > 1 and "Source" in form.atoms
        for file in files
        if file.is_users
        for form in file.rules
    )


class JointRules:
    """The two forms of some files that egglog has accepted."""

    def __init__(self, files: Sequence[RuleFile], disabled: frozenset[str]) -> None:
        self._files = files
        self._sorts = {table.name: (*table.columns, table.output) for table in tables_in(files)}
        self.rules: list[JointRule] = []
        self._joint: dict[tuple[str, Form], JointRule] = {}
        for file in files:
            for form in file.rules if file.is_users else ():
                rule = rules_of(file, form)[0]
                terms, others = _split(rule)
                if len(terms) > 1 and form.name not in disabled:
                    names = [f"{OWN}{each}-{len(self.rules)}" for each in ("offers", "chosen")]
                    self.rules.append(JointRule(rule, terms, others, self._key(rule), *names))
                    self._joint[file.path, form] = self.rules[-1]

    def offering(self) -> list[RuleFile]:
        return self._changed(_offering, lambda rule: rule)

    def acting(self) -> list[RuleFile]:
        return self._changed(_acting, _on_free_sites)

    def _changed(
        self, joint: Callable[[JointRule], Rule], other: Callable[[Rule], Rule]
    ) -> list[RuleFile]:
        def changed(file: RuleFile) -> RuleFile:
            def change(form: Form) -> list[Term] | None:
                if (file.path, form) in self._joint:
                    return [joint(self._joint[file.path, form]).term]
                old = rules_of(file, form)
                new = list(map(other, old))
                return None if new == old else [rule.term for rule in new]

            return rewritten(file, change)

        tables: list[Term] = [("relation", FREE, ("i64",))]
        for each in self.rules:
            key, claims = ("i64", *each.key.values()), ("i64", "Stmts", "Stmts") * len(each.terms)
            tables += [("relation", each.offers, key + claims), ("relation", each.chosen, key)]
        return [
            *[file for file in self._files if not file.is_users],
            parse_rules("<matches>", "\n".join(map(spell, tables)).encode()),
            *[changed(file) for file in self._files if file.is_users],
        ]

    def _key(self, rule: Rule) -> dict[str, str]:
        """Numbers and strings, since an e-class means nothing in the next run."""
        sorts: dict[str, str] = {}
        for call in calls(rule.conditions):
            pairs = [*zip(call[1:], self._sorts.get(head(call), ()), strict=False)]
            for name, other in _sides(call, "="):
                pairs += [(name, sort) for sort in self._sorts.get(head(other), ())[-1:]]
            sorts.update({str(name): sort for name, sort in pairs if is_variable(name)})
        plain = {name: sort for name, sort in sorts.items() if sort in ("i64", "String")}
        used = variables(rule.actions) & variables(rule.conditions)
        return {name: plain[name] for name in sorted(used if used <= plain.keys() else plain)}


def _sides(term: Term, operator: str) -> list[tuple[Term, Term]]:
    """The arguments of an `=` or a `union`, both ways round."""
    return [(term[1], term[2]), (term[2], term[1])] if head(term) == operator else []


def _split(rule: Rule) -> tuple[dict[Term, list[Term]], list[Term]]:
    """What the rule unites with the `Source` of each site, and its other actions."""
    meanings: dict[Term, Term] = {
        name: term
        for fact in rule.conditions
        for name, term in _sides(fact, "=")
        if head(term) == "Source"
    }

    def meaning(term: Term) -> Term:
        return replaced(term, lambda name: meanings.get(name, name))

    terms: dict[Term, list[Term]] = {}
    others = []
    for action in rule.actions:
        if head(action) == "let":
            meanings[action[1]] = meaning(action[2])
        for old, new in _sides(action, "union"):
            if head(meaning(old)) == "Source":
                terms.setdefault(meaning(old)[1], []).append(new)
                break
        else:
            others.append(action)
    return terms, others


def _offering(joint: JointRule) -> Rule:
    """Its other actions stay, since they may fill the terms in, or lead to more matches."""
    unions = [("union", first, each) for first, *rest in joint.terms.values() for each in rest]
    claims = [part for s, terms in joint.terms.items() for part in (s, ("Source", s), terms[0])]
    offer = (joint.offers, "0", *joint.key, *claims)
    return joint.rule._replace(actions=(*joint.others, *unions, offer))


def _acting(joint: JointRule) -> Rule:
    rule, forced = joint.rule, [("must-lower", site, _UNWRITTEN) for site in joint.terms]
    conditions = (*rule.conditions, (joint.chosen, "0", *joint.key))
    return rule._replace(conditions=conditions, actions=(*rule.actions, *forced))


def _on_free_sites(rule: Rule) -> Rule:
    return rule._replace(conditions=(*rule.conditions, *[(FREE, s) for s in _split(rule)[0]]))
