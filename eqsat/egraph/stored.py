"""A module as an egglog program that needs nothing else. docs/api.md describes the format."""

from __future__ import annotations

from collections import defaultdict

from eqsat.egraph.encode import encode as encode_facts
from eqsat.egraph.facts import Facts, Row
from eqsat.egraph.sexpressions import quoted
from eqsat.egraph.sites import Sites
from eqsat.ir.core import Module

FORMAT = 1

TABLES: dict[str, tuple[type, ...]] = {
    "eqsat-format": (int,),
    "syntax": (int,),
    # These are the tables of rules/schema/module.egg.
    "op": (int, str, int),
    "arity": (int, int, int, int),
    "operand": (int, int, int),
    "result": (int, int, int),
    "attribute": (int, str, str),
    "block": (int, int, int, int),
    "argument": (int, int, int),
    "value-type": (int, str),
    # No rule needs these, but the printer does.
    "property": (int, str),
    "successor": (int, int, int),
    "location": (int, str),
    "argument-location": (int, str),
    "alias": (int, str, str),
    "trailer": (str,),
    "op-count": (int,),
}


def encode(module: Module) -> str:
    """The module as facts, with one op or block to a line. `decode` reads it back."""
    sites, facts = Sites(module), Facts()
    keys = {f'"{key}"' for op in sites.ops for key in op.attributes}
    encode_facts(sites, facts, None, keys.union(TABLES))
    for site, op in enumerate(sites.ops):
        facts["property"].extend([(site, key) for key in sorted(op.properties)])
        facts["successor"].extend([(site, *entry) for entry in enumerate(op.successors)])
        facts["location"].extend([(site, op.loc)] if op.loc else [])

    lines = ["; An MLIR module as egglog facts. `eqsat decode` turns it back into MLIR."]
    for table, columns in TABLES.items():
        sorts = " ".join(["i64" if column is int else "String" for column in columns])
        lines.append(f"(relation {table} ({sorts}))")
    lines += ["", _fact("eqsat-format", (FORMAT,)), _fact("syntax", (module.syntax,))]
    lines += _program(sites, facts)
    lines += [_fact("alias", (index, *alias)) for index, alias in enumerate(module.aliases)]
    lines += [_fact("trailer", (module.trailer,))] if module.trailer else []
    # Last, so that a file which was cut short is noticed.
    return "\n".join([*lines, _fact("op-count", (len(sites.ops),)), ""])


def _program(sites: Sites, facts: Facts) -> list[str]:
    """The lines of the ops and blocks, in textual order and indented as in MLIR."""
    values = list(sites.values)
    of_op: defaultdict[object, list[str]] = defaultdict(list)
    of_block: defaultdict[object, list[str]] = defaultdict(list)
    about_ops = ("op", "arity", "operand", "result", "attribute", "property", "successor")
    for table in (*about_ops, "location", "block", "argument"):
        for row in facts[table]:
            line = (of_block if table in ("block", "argument") else of_op)[row[0]]
            line.append(_fact(table, row))
            if table in ("result", "argument"):
                value = values[int(row[2])]
                line.append(_fact("value-type", (row[2], value.type)))
                if table == "argument" and value.loc:
                    line.append(_fact("argument-location", (row[2], value.loc)))

    def write(site: int, indent: str) -> None:
        lines.append(indent + " ".join(of_op[site]))
        for block in sites.ops[site].blocks:
            lines.append(f"{indent} " + " ".join(of_block[sites.block_number[block]]))
            for op in block.operations:
                write(sites.site[op], f"{indent}  ")

    lines: list[str] = []
    write(len(sites.ops) - 1, "")
    return lines


def _fact(table: str, row: Row) -> str:
    fields = [quoted(f) if isinstance(f, str) else str(f) for f in row]
    return f"({table} {' '.join(fields)})"
