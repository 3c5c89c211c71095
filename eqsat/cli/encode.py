"""`eqsat encode`."""

from __future__ import annotations

from eqsat.cli import options as shared
from eqsat.egraph.stored import encode
from eqsat.files import read_module, write_text


def main(arguments: list[str]) -> int:
    parser = shared.Parser("encode", "Print a module as an egglog program.")
    shared.add_input_and_output(parser)
    options = parser.parse(arguments)
    write_text(options.output, encode(read_module(options.file)))
    return 0
