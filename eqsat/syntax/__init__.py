"""MLIR text in and out, in three eras. docs/syntax.md says what is read and printed."""

from eqsat.syntax.formats import MAX_INPUT_BYTES, decode_text
from eqsat.syntax.parser import parse
from eqsat.syntax.print_locations import print_with_locations
from eqsat.syntax.printer import print_module

__all__ = ["MAX_INPUT_BYTES", "decode_text", "parse", "print_module", "print_with_locations"]
