import pytest

from eqsat.ir.diagnostics import EqsatError
from eqsat.syntax import decode_text, formats, parse

TEXT = '// größe\n"a.b"() {x = "é"} : () -> ()\n'


def refusal(data):
    with pytest.raises(EqsatError) as caught:
        parse(decode_text(data, "in"), "in")
    return str(caught.value)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_encodings_and_line_ends(encoding, newline):
    assert decode_text(TEXT.replace("\n", newline).encode(encoding), "in") == TEXT


@pytest.mark.parametrize(
    ("data", "name", "advice"),
    [
        (b"ML\xefR\x0dMLIR19\0", "MLIR bytecode", "tf-opt"),
        (b"\n\x10\n\x01x\x12\x0bPlaceholder\xff", "GraphDef", "convert_graph_def"),
        (b'# saved\nnode {\n  name: "x"\n}', "GraphDef", "convert_graph_def"),
        (b"\x08\x01\x12\x9a\x01", "SavedModel", "convert_saved_model"),
        (b"HloModule m\n\nENTRY main {}", "HLO text", "xla-translate"),
        (b"func.func @f() {\n  tf_executor.graph {", "tf_executor form", "island-coarsening"),
        (b'"tf_executor.graph"() ({', "tf_executor form", "island-coarsening"),
        (TEXT.encode("utf-16"), "not text in UTF-8", "UTF-16"),
        (TEXT.encode("utf-32"), "not text in UTF-8", "save the file"),
        (TEXT.encode("utf-16-le"), "not text in UTF-8", "save the file"),
    ],
)
def test_other_formats_are_named(data, name, advice):
    first, *_, last = refusal(data).splitlines()
    assert name in first
    assert advice in last


def test_a_bad_byte_is_located():
    assert refusal(b"// fine\n// \xe9\n").startswith("in:2:4: error: this is not text in UTF-8")


def test_size_limit(monkeypatch):
    monkeypatch.setattr(formats, "MAX_INPUT_BYTES", 1 << 20)
    assert "larger than the limit of 1 MB" in refusal(b" " * (1 << 20) + b" ")
