"""Which files are read, and where their outputs go."""

import os

import pytest

from eqsat import EqsatError
from eqsat.batch.tree import mirror
from tests.batch.support import RECORDS, write


@pytest.fixture(autouse=True)
def _files(_in_a_scratch_folder):
    for name in ("a.mlir", "x/b.mlir", "x/y/b.mlir", "x/notes.txt", "z/[c].mlir"):
        write(f"in/{name}", "")


def outputs(*inputs, out="out", overwrite=False):
    return [item.output for item in mirror(inputs, out, overwrite)]


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (["in"], ["a.mlir", "x/b.mlir", "x/y/b.mlir", "z/[c].mlir"]),
        (["in/x/"], ["b.mlir", "y/b.mlir"]),
        (["in/x/b.mlir", "in/x/notes.txt"], ["b.mlir", "notes.txt"]),
        (["in/**/b.mlir"], ["x/b.mlir", "x/y/b.mlir"]),
        (["i?/x"], ["in/x/b.mlir", "in/x/y/b.mlir"]),
        (["in/z/[c].mlir"], ["[c].mlir"]),
        (["in/a.mlir", "./in/a.mlir", "in/*.mlir"], ["a.mlir"]),
    ],
)
def test_outputs_mirror_inputs(inputs, expected):
    assert outputs(*inputs) == expected


@pytest.mark.parametrize("given", ["in", "in/**/*.mlir"])
def test_an_output_folder_inside_the_input_is_not_read(given):
    assert outputs(given, out="in/x") == ["a.mlir", "z/[c].mlir"]


@pytest.mark.parametrize(
    ("inputs", "out", "message"),
    [
        (["in/x", "in/x/y"], "out", "would also be the output of 'in/x/b.mlir'"),
        (["in"], "in", "would overwrite the input 'in/a.mlir'"),
        (["in/a.mlir"], "in/x/..", "would overwrite the input"),
        (["in/*.hlo"], "out", "no file matches"),
        (["in/*/../../other.mlir"], "out", "leads out of the folder"),
        (["empty"], "out", "holds no .mlir file"),
        (["missing/"], "out", "no such folder"),
        ([RECORDS], "out", "would replace the records"),
    ],
)
def test_refusals(inputs, out, message):
    os.mkdir("empty")
    write("other.mlir", "")
    with pytest.raises(EqsatError, match=message):
        outputs(*inputs, out=out)


def test_a_link_cannot_lead_an_output_onto_an_input():
    os.mkdir("out")
    os.symlink("../in/x/b.mlir", "out/a.mlir")
    with pytest.raises(EqsatError, match=r"would overwrite the input 'in/x/b\.mlir'"):
        outputs("in", overwrite=True)
