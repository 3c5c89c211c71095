import pytest

from eqsat.ir.diagnostics import EqsatError
from eqsat.ir.verifier import verify
from eqsat.syntax import parse, print_module, print_with_locations
from eqsat.syntax.reader import MAX_REGION_DEPTH


def with_attribute(text):
    return f'"a.b"() {{x = {text}}} : () -> ()'


def canonical(text, before=""):
    return parse(before + with_attribute(text)).op.body.operations[0].attributes["x"]


def refusal(text):
    with pytest.raises(EqsatError) as caught:
        parse(text, "in.mlir")
    return str(caught.value)


@pytest.mark.parametrize(
    ("written", "held"),
    [
        ("1", "1 : i64"),
        ("0xFF : i8", "-1 : i8"),
        ("1 : i1", "true"),
        ("0.1 : f32", "1.000000e-01 : f32"),
        ("0.123456789 : f32", "0.123456791 : f32"),
        ("0x7FC00000 : f32", "0x7FC00000 : f32"),
        ("[1 : i64,2 : i32 ,1.0]", "[1, 2 : i32, 1.000000e+00]"),
        ('{b, "a" = unit, "c d" = @"e"}', '{a, b, "c d" = @e}'),
        (r'"\n\"é\5c\41"', r'"\0A\22\C3\A9\\A"'),
        ("dense<[1, 1]> : tensor<2xi32>", "dense<1> : tensor<2xi32>"),
        ('dense<"0x0100FFFF"> : tensor<2xi16>', "dense<[1, -1]> : tensor<2xi16>"),
        ('dense< // bytes\n"0x01"> : tensor<1xi8>', "dense<1> : tensor<1xi8>"),
        ("dense<[[], []]> : tensor<2x0xf32>", "dense<> : tensor<2x0xf32>"),
        (
            f"dense<{list(range(101))}> : tensor<101xi8>",
            f'dense<"0x{bytes(range(101)).hex().upper()}"> : tensor<101xi8>',
        ),
        ("array<i32:1,2>", "array<i32: 1, 2>"),
        (
            "tensor< 2 x ? x !tf.resource<tensor<f32>> >",
            "tensor<2x?x!tf_type.resource<tensor<f32>>>",
        ),
        ("(i1)->(i1)", "(i1) -> i1"),
        ('loc("é")', r'loc("\C3\A9")'),
        ("#tf.shape<2 x ?>", "#tf_type.shape<2x?>"),
        (
            "#dtensor.mesh<m|x=1|*CPU>",
            "#dtensor.mesh<m|x=1|0|0|/job:localhost/task:0/device:CPU:0>",
        ),
    ],
)
def test_known_attributes_get_one_spelling(written, held):
    assert canonical(written) == held


@pytest.mark.parametrize(
    "text",
    [
        '#some.thing< a ,"}>" -> [ 1 ] >',
        "!some.type<1 ,2>",
        "affine_set<(d0) : (d0 >= 0)>",
        "dense<(1.0,2.0)> : tensor<complex<f32>>",
        "dense_resource<blob> : tensor<2xf32>",
        '"loss {} #tf.shape !tf.string // text"',
    ],
)
def test_other_attributes_are_kept(text):
    assert canonical(text) == text


@pytest.mark.parametrize(
    "inner",
    [
        "unknown",
        '"f":1',
        '"f":1:2 to :9',
        '"f":1:2 to 3:4',
        'fused<"why">["a"("f":1:2), fused[], callsite("b" at callsite(unknown at "c"))]',
        'callsite("f" at ' * 2000 + "unknown" + ")" * 2000,
    ],
    ids=lambda text: text[:20],
)
def test_locations(inner):
    assert canonical(f"loc( {inner} // why\n)") == f"loc({inner})"


def test_aliases_are_expanded():
    assert canonical("[#a, #x.y<!t>]", "!t = i8\n#a = 1 : !t\n") == "[1 : i8, #x.y<i8>]"


CUSTOM = """\
func.func @f(%x: i1 {a.b}) -> i1 {
  %r:2 = tf_device.replicate([%x, %x] as %y: i1) {n = 2 : i32} {
    tf_device.return %y : i1
  }
  return %r#1 : i1
}
"""
GENERIC = """\
"builtin.module"() ({
  "func.func"() ({
  ^entry(%x: i1):
    %a, %b = "tf_device.replicate"(%x, %x) ({
    ^bb0(%y: i1):
      "tf_device.return"(%y) : (i1) -> ()
    }) {n = 2 : i32, operand_segment_sizes = array<i32: 2, 0>} : (i1, i1) -> (i1, i1)
    "func.return"(%b) : (i1) -> ()
  }) {arg_attrs = [{a.b}], function_type = (i1) -> i1, sym_name = "f"} : () -> ()
}) : () -> ()
"""


@pytest.mark.parametrize(
    "text",
    [
        GENERIC,
        "// -----// IR Dump After Canonicalizer (canonicalize) //----- //\n" + CUSTOM,
        CUSTOM.replace("  ", "\t").rstrip(),
        CUSTOM.replace("\n", " // naïve } \n"),
        CUSTOM.replace("\n", " "),
        CUSTOM.replace(" ", "\n"),
    ],
)
def test_other_spellings_give_the_same_module(text):
    assert print_module(parse(text)) == print_module(parse(CUSTOM))


def test_the_trailer_is_kept():
    trailer = '{-#\n  dialect_resources: {builtin: {blob: "0x04#-}"}}\n#-}'
    assert print_module(parse(f"{CUSTOM}{trailer}")).endswith(f"}}\n\n{trailer}\n")


def test_ops_and_values_know_their_source():
    module = parse(CUSTOM, "in.mlir", first_line=10)
    replicate = module.op.body.operations[0].body.operations[0]
    assert str(module.locate(replicate)) == "in.mlir:11:10"
    assert [value.name for value in replicate.results] == ["%r#0", "%r#1"]


def test_lines_that_end_alike_are_still_read_one_by_one():
    endings = ["", " loc(unknown)", '\nloc("x")', " // a", ' // a loc("y")', ""]
    ops = parse("".join(f'"tf.A"() : () -> (){end}\n' for end in endings)).op.body.operations
    assert [op.loc for op in ops] == ["", "loc(unknown)", 'loc("x")', "", "", ""]


SOURCE = '%0 = "tf.A"() : () -> i1\n'


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("func.func @f() {\n  return\n", "2:9", "expected '}', but the input ends here"),
        ('"a.b"(%x) : (i1) -> ()', "1:7", "use of undeclared SSA value name '%x'"),
        (SOURCE * 3, "2:1", "redefinition of SSA value '%0'"),
        (SOURCE + '"a.b"(%0) : (i8) -> ()', "2:7", "expects different type than prior uses"),
        (SOURCE + '"a.b"(%0#1) : (i1) -> ()', "2:7", "invalid result number"),
        ('%0:2 = "a.b"() : () -> i1', "1:1", "defines 1 results but was provided 2"),
        ("func.func @f() { cf.br ^gone }", "1:24", "undefined block '^gone'"),
        ("scf.for %i = %a to %b", "1:1", "-mlir-print-op-generic"),
        ('"a.b"() {x, x} : () -> ()', "1:13", "duplicate key 'x'"),
        ('"a.b"() : () -> () loc(#gone)', "1:20", "'#gone' was never defined"),
        ('"a.b"() : () -> () loc("a.c"() : () -> ())', "1:30", "expected a location"),
        ("#a = loc(fused[#b])\n#b = loc(#a)", "2:6", "refers to itself"),
        (with_attribute('"open'), "1:14", "at the end of this string"),
        (with_attribute(r'"\q"'), "1:15", "unknown escape"),
        (with_attribute("300 : i8"), "1:14", "out of range"),
        (with_attribute("dense<[1]> : tensor<2xi8>"), "1:14", "does not match its type's shape"),
        (with_attribute('dense<"0x010203"> : tensor<2xi8>'), "1:14", "hex data size is invalid"),
        (with_attribute("dense<junk> : tensor<complex<f32>>"), "1:14", "expected numbers"),
        (with_attribute("#gone"), "1:14", "undefined symbol alias"),
        (with_attribute("[" * 10_000), "1:78", "at most 64 deep"),
        (with_attribute(f"tensor<{'1x' * 300}i1>"), "1:533", "at most 256 dimensions"),
        (
            "#a0 = [1]\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(50)),
            "24:12",
            "expand to more than",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(text, place, message):
    error = refusal(text)
    assert error.startswith(f"in.mlir:{place}")
    assert message in error


def nested(depth, innermost=""):
    return '"a.b"() ({\n' * depth + innermost + "}) : () -> ()\n" * depth


def test_the_deepest_input_fits_on_the_stack():
    module = parse(nested(MAX_REGION_DEPTH, with_attribute("[" * 63 + "]" * 63)))
    verify(module)
    assert print_module(module).count('"a.b"') == MAX_REGION_DEPTH + 1
    assert print_with_locations(module).count('"a.b"') == MAX_REGION_DEPTH + 1


def test_deeper_input_is_refused():
    assert refusal(nested(10_000)).startswith("in.mlir:129:10: error: regions may nest at most 128")


@pytest.mark.parametrize(("character", "named"), [("\x1b", "colour codes"), ("\xa0", "U+00A0")])
def test_an_invisible_character_is_named(character, named):
    with pytest.raises(EqsatError) as raised:
        parse(f"module {{\n{character}}}")
    assert named in str(raised.value)
