"""`eqsat decode`."""

from __future__ import annotations

from eqsat.api import print_module
from eqsat.cli import options as shared
from eqsat.egraph.stored_reader import decode
from eqsat.files import display_name, read_text, write_text


def main(arguments: list[str]) -> int:
    parser = shared.Parser("decode", "Print the module that `eqsat encode` stored.")
    shared.add_input_and_output(parser)
    shared.add_syntax(parser)
    options = parser.parse(arguments)
    module = decode(read_text(options.file), display_name(options.file))
    write_text(options.output, print_module(module, syntax=options.syntax))
    return 0
