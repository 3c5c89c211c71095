"""The readers refuse bad input cleanly, and read back what is printed."""

import re
import struct

from hypothesis import event, given, settings
from hypothesis import strategies as st

from eqsat.ir.attributes import as_bytes, quote
from eqsat.syntax import parse, print_module
from property_tests import readers

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def tokens(text):
    return re.findall(rb'"[^"\n]*"|[%^@#!]?\w+|\s+|.', text, re.DOTALL)


@st.composite
def damaged(draw, samples):
    """A sample with a few runs of tokens dropped or replaced, by other tokens or by any bytes."""
    parts = tokens(draw(st.sampled_from(samples)))
    replacements = st.just(b"") | st.sampled_from(sorted(set(parts))) | st.binary(max_size=4)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(parts)))
        parts[start : start + draw(st.integers(0, 3))] = [draw(replacements)]
    return b"".join(parts)


@quick
@given(damaged([text.encode() for text in readers.MLIR_SAMPLES]))
def test_damaged_mlir(data):
    event("accepted" if readers.check_mlir(data) else "refused")


@quick
@given(st.sampled_from(readers.MLIR_SAMPLES), st.data())
def test_truncated_mlir(text, data):
    readers.check_mlir(text[: data.draw(st.integers(0, len(text)))].encode())


@quick
@given(damaged([text.encode() for text in readers.MESH_SAMPLES]))
def test_damaged_meshes_and_layouts(data):
    readers.check_mesh(data)


@quick
@given(damaged(readers.TOPOLOGY_SAMPLES) | st.binary())
def test_damaged_topologies(data):
    readers.check_topology(data)


def reprinted(attribute):
    text = print_module(parse(f'"a.b"() {{x = {attribute}}} : () -> ()'))
    return parse(text).op.body.operations[0].attributes["x"]


@quick
@given(st.binary())
def test_strings_keep_their_bytes(contents):
    assert as_bytes(reprinted(quote(contents))) == contents


@quick
@given(st.floats(width=32, allow_nan=False))
def test_floats_keep_their_bits(value):
    bits = struct.pack(">f", value)
    literal = reprinted(f"0x{bits.hex()} : f32").removesuffix(" : f32")
    read = struct.pack(">f", float(literal)) if "." in literal else int(literal, 16).to_bytes(4)
    assert read == bits
