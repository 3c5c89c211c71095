from pathlib import Path

import pytest

from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.verifier import verify
from eqsat.syntax import parse, print_module, print_with_locations

PRINTED = Path(__file__).with_name("printed")
"""Modules as TensorFlow 2.4, 2.12 and 2.21 print them. Each name ends in its era."""
WORKLOADS = Path(__file__).parents[2] / "examples" / "workloads"


def in_era(module, syntax):
    return print_module(module.replace(syntax=syntax))


def outline(module):
    """All that a module says, with its values numbered as they are met."""
    numbers = {}

    def listed(values):
        return [(numbers.setdefault(value, len(numbers)), value.type) for value in values]

    return [
        (
            op.name,
            dict(op.attributes),
            listed(op.operands),
            listed(op.results),
            [listed(block.arguments) for block in op.blocks],
        )
        for op in module.op.walk()
    ]


@pytest.mark.parametrize("path", sorted(PRINTED.glob("*.mlir")), ids=lambda path: path.stem)
def test_prints_what_tensorflow_prints(path):
    text = path.read_text()
    module = parse(text)
    verify(module)
    assert module.syntax == int(path.stem[-4:])
    assert print_module(module) == text


@pytest.mark.parametrize("source", [2020, 2022, 2024])
@pytest.mark.parametrize("target", [2020, 2022, 2024])
def test_converts_between_eras(source, target):
    module = parse((PRINTED / f"device_{source}.mlir").read_text())
    assert in_era(module, target) == (PRINTED / f"device_{target}.mlir").read_text()


@pytest.mark.parametrize("name", ["forms_2024", "tokens_2024"])
def test_custom_forms_say_all_that_generic_forms_say(name):
    module = parse((PRINTED / f"{name}.mlir").read_text())
    generic = in_era(module, 2020)
    assert '"mhlo.tuple"' in generic
    assert outline(parse(generic)) == outline(module)


@pytest.mark.parametrize("path", sorted(WORKLOADS.rglob("*.mlir")), ids=lambda path: path.stem)
def test_workloads_survive_printing(path):
    module = parse(path.read_text())
    verify(module)
    assert outline(parse(in_era(module, 2024))) == outline(module)


@pytest.mark.parametrize(
    "name",
    [
        "func.func",
        "func.call",
        "tf_device.replicate",
        "cf.br",
        "mhlo.constant",
        "mhlo.while",
        "mhlo.compare",
        "mhlo.reduce",
        "mhlo.tuple",
    ],
)
def test_an_op_that_does_not_fit_its_custom_form_is_generic(name):
    op = Operation(name, results=[Value("i1")])
    module = Module(Operation("builtin.module", regions=[Region([Block((), [op])])]))
    assert print_module(module) == f'module {{\n  %0 = "{name}"() : () -> i1\n}}\n'


def test_argument_attributes_may_be_shorter_than_the_signature():
    text = '"func.func"() ({}) {sym_name = "f", function_type = (i1, i8) -> (), arg_attrs = [{a.b}]} : () -> ()'
    assert "func.func @f(i1 {a.b}, i8)\n" in print_module(parse(text))


def test_results_that_do_not_fit_their_names_are_numbered():
    assert '%0:3 = "tf.Unique"' in print_module(parse('"tf.Unique"() : () -> (i1, i1, i1)'))


def test_properties_of_unknown_ops_stay_properties():
    assert '"a.b"() <{p}> {q} : ' in print_module(parse('"a.b"() <{p}> {q} : () -> ()'))


LOCATED = """\
func.func @f(%x: i1 loc(#late)) {
  "tf.A"(%x) : (i1) -> () loc(#both)
  "tf.B"() : () -> ()
  return loc(unknown)
}
#both = loc(fused[#late, "#late"])
#late = loc("a.py":1:2)
"""


def test_aliases_are_defined_before_they_are_needed():
    lines = print_module(parse(LOCATED)).splitlines()
    assert lines[0] == '#late = loc("a.py":1:2)'
    assert lines[-1] == '#both = loc(fused[#late, "#late"])'


def test_2020_has_no_aliases_and_no_locations_on_arguments():
    text = in_era(parse(LOCATED), 2020)
    assert "func @f(%arg0: i1) {" in text
    assert 'loc(fused["a.py":1:2, "#late"])\n' in text
    assert " = loc" not in text


def test_2020_keeps_aliases_that_would_be_huge():
    chain = "".join(f"#a{i + 1} = loc(fused[#a{i}, #a{i}])\n" for i in range(80))
    text = in_era(parse(f'#a0 = loc("x")\n{chain}"a.b"() : () -> () loc(#a80)'), 2020)
    assert len(text) < 1_000_000
    assert parse(text).aliases


def test_print_with_locations():
    assert (
        print_with_locations(parse(LOCATED, "in.mlir"))
        == """\
#loc1 = loc("a.py":1:2)
module {
  func.func @f(%arg0: i1 loc(#loc1)) {
    "tf.A"(%arg0) : (i1) -> () loc(#loc3)
    "tf.B"() : () -> () loc(#loc4)
    return loc(#loc)
  } loc(#loc2)
} loc(#loc)
#loc = loc(unknown)
#loc2 = loc("in.mlir":1:1)
#loc3 = loc(fused[#loc1, "#late"])
#loc4 = loc("in.mlir":3:3)
"""
    )
