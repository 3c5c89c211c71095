"""Reading the custom forms of chlo, and the casts and arithmetic that stand beside it."""

from __future__ import annotations

from eqsat.syntax.dialects import ARITH_BINARY, CHLO_BROADCASTING, CHLO_WITH_ARROW
from eqsat.syntax.read_forms import listed_operands, read_constant
from eqsat.syntax.read_hlo import read_elementwise
from eqsat.syntax.reader import Form, OpReader, Parts


def _with_arrow(reader: OpReader, name: str) -> Parts:
    """`%a, %b : type, type -> type`."""
    uses = reader.uses()
    attributes = reader.dictionary()
    operands = listed_operands(reader, uses)
    reader.expect("->")
    return Parts(operands, [reader.type()], attributes)


def _top_k(reader: OpReader, name: str) -> Parts:
    reader.expect("(")
    use = reader.use()
    for mark in (",", "k", "="):
        reader.expect(mark)
    given = {"k": reader.attribute()}
    reader.expect(")")
    attributes = reader.attributes_with(given)
    operands = listed_operands(reader, [use])
    reader.expect("->")
    return Parts(operands, [reader.type() for _ in reader.items("(", ")")], attributes)


def _conversion_cast(reader: OpReader, name: str) -> Parts:
    operands = listed_operands(reader, reader.uses())
    reader.expect_word("to")
    results = [reader.type()]
    while reader.accept(","):
        results.append(reader.type())
    return Parts(operands, results, reader.dictionary())


CHLO_FORMS: dict[str, Form] = {
    **dict.fromkeys([*CHLO_BROADCASTING, *ARITH_BINARY], read_elementwise),
    **dict.fromkeys(CHLO_WITH_ARROW, _with_arrow),
    "builtin.unrealized_conversion_cast": _conversion_cast,
    "chlo.constant": read_constant,
    "chlo.top_k": _top_k,
}
