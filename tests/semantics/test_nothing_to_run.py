"""An empty file, as a failed export leaves, is not found equal to a program."""

import eqsat

PROGRAM = "func.func @main() {\n  return\n}"


def test_an_empty_first_program_is_undecided():
    assert eqsat.check(eqsat.parse(""), eqsat.parse(PROGRAM)).undecided


def test_two_empty_programs_do_not_differ():
    result = eqsat.check(eqsat.parse(""), eqsat.parse(""))
    assert not result.findings and not result.undecided
