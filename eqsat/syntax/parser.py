"""Reading a whole file: its ops, its aliases and its trailer."""

from __future__ import annotations

import re

from eqsat.ir.attributes import STRING
from eqsat.ir.core import Block, Module, Operation, Region
from eqsat.ir.diagnostics import Source
from eqsat.ir.memory import collector_paused
from eqsat.syntax.formats import check_is_mlir
from eqsat.syntax.forms import form_of
from eqsat.syntax.reader import OpReader


@collector_paused()
def parse(text: str, name: str = "<string>", first_line: int = 1) -> Module:
    """The module that `text` holds, not yet verified. Raises `EqsatError`.

    `name` and `first_line` say where the text came from, for messages.
    """
    source = Source(name, text.removeprefix("\ufeff"), first_line)
    check_is_mlir(source)
    reader = OpReader(source, form_of)
    ops: list[Operation] = []
    trailers = []
    while not reader.at_end():
        start = reader.position
        if reader.peek() in ("#", "!"):
            reader.alias_definition()
        elif reader.text.startswith("{-#", start):
            trailer = re.compile(rf'\{{-#(?:[^"#]++|{STRING}|#(?!-\}}))*+#-\}}')
            trailers.append(reader.require(trailer, "'#-}' at the end of this section"))
        else:
            ops += reader.operations()
            if reader.position == start:
                raise reader.error("expected an operation")
    reader.values.check_defined()
    reader.labels.resolve()
    if len(ops) == 1 and ops[0].name == "builtin.module":
        top = ops[0]
    else:
        top = Operation("builtin.module", regions=(Region((Block((), tuple(ops)),)),))
    return Module(top, source, reader.syntax, reader.location_aliases(), "\n".join(trailers))
