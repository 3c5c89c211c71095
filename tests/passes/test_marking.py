"""What marking must take to the host, and what it must not."""

import re
from pathlib import Path

import pytest

import eqsat
from tests.partition.programs import HOST, cluster, partition, sides

INPUTS = Path(__file__).parents[1] / "cli" / "inputs"
MARK = "tf-mark-ops-for-outside-compilation"
HEAD_TAIL = "tf-extract-head-tail-outside-compilation"
EXTRACT = "tf-extract-outside-compilation"
TYPES = {"F": "tensor<f32>", "P": "tensor<i1>", "I": "tensor<i32>"}
TYPES["L"] = "tensor<!tf_type.variant<tensor<f32>>>"
TYPES["S"] = "tensor<!tf_type.string>"


def program(body, functions=""):
    def typed(text):
        return re.sub(r"\b[FPILS]\b", lambda found: TYPES[found[0]], text)

    return cluster(typed("%x: F, %p: P, %n: I"), typed(body), functions=typed(functions))


def marked(module):
    ops = eqsat.run_passes(module, MARK).op.walk()
    return [op.name for op in ops if "_xla_outside_compilation" in op.attributes]


def loop(inside):
    return f"""%new = "tf.EmptyTensorList"(%n, %n) : (I, I) -> L
      %list = "tf.WhileRegion"(%new) ({{
      ^bb0(%l: L):
        "tf.Yield"(%p) : (P) -> ()
      }}, {{
      ^bb0(%l: L):
        {inside}
        "tf.Yield"(%next) : (L) -> ()
      }}) {{is_stateless = false}} : (L) -> L
      %out = "tf.TensorListGetItem"(%list, %n, %n) : (L, I, I) -> F"""


PUSH = f'%next = "tf.TensorListPushBack"(%l, %x) {{{HOST}}} : (L, F) -> L'
SUM = '%sum = "tf.CrossReplicaSum"(%x, %n) : (F, I) -> F'


@pytest.mark.parametrize("placement", ["keep", "free"])
def test_the_users_of_a_variant_from_a_branch_go_to_the_host(placement):
    source = eqsat.parse_file(INPUTS / "variant_from_branch.mlir")
    assert marked(source) == ["tf.IfRegion", "tf.TensorListGetItem"]
    assert set(sides(partition(source, placement=placement), "tf.TensorList.*")) == {"host"}


@pytest.mark.parametrize(
    "inside",
    [
        PUSH,
        f'%next = "tf.EmptyTensorList"(%n, %n) {{{HOST}}} : (I, I) -> L',
        f"""%size = "tf.TensorListLength"(%l) {{{HOST}}} : (L) -> I
        %next = "tf.TensorListPushBack"(%l, %x) : (L, F) -> L""",
    ],
    ids=["changes", "makes", "reads"],
)
def test_a_loop_follows_the_variant_that_it_carries(inside):
    expected = ["tf.EmptyTensorList", "tf.WhileRegion", "tf.TensorListGetItem"]
    assert marked(program(loop(inside))) == expected


@pytest.mark.parametrize("name", [HEAD_TAIL, EXTRACT])
@pytest.mark.parametrize("marks", [(f"{{{HOST}}}", ""), ("", f"{{{HOST}}}")])
def test_splitting_without_marking_refuses_a_variant_that_would_cross(name, marks):
    body = """%l = "tf.EmptyTensorList"(%n, %n) {} : (I, I) -> L
      %out = "tf.TensorListGetItem"(%l, %n, %n) {} : (L, I, I) -> F""".format(*marks)
    with pytest.raises(eqsat.EqsatError, match=r":6:14: error: 'tf.TensorListGetItem'.*variant"):
        eqsat.run_passes(program(body), name)


@pytest.mark.parametrize(
    ("body", "functions", "message"),
    [
        (loop(f"{SUM}\n{PUSH}"), "", "is a collective, but runs inside a 'tf.WhileRegion'"),
        (
            loop(f'"tf.OutfeedEnqueue"(%x) : (F) -> ()\n{PUSH}'),
            "",
            "'tf.OutfeedEnqueue' op has no kernel on the host",
        ),
        (
            """%s = "tf.AsString"(%x) : (F) -> S
            %out = "tf.PartitionedCall"(%s, %x, %n) {f = @f} : (S, F, I) -> F""",
            f"func.func @f(%s: S, %x: F, %n: I) -> F {{\n{SUM}\nreturn %sum : F\n}}",
            "'tf.CrossReplicaSum' op is a collective, but runs inside a 'tf.PartitionedCall'",
        ),
        ('%out = "tf.CollectiveGather"(%x) : (F) -> F', "", "would have to run on the host"),
        (f'%out = "tf.CrossReplicaSum"(%x, %n) {{{HOST}}} : (F, I) -> F', "", "is a collective"),
    ],
)
def test_marking_carries_nothing_that_belongs_on_the_device(body, functions, message):
    with pytest.raises(eqsat.EqsatError, match=message):
        marked(program(body, functions))


def test_a_collective_with_a_cpu_kernel_may_be_marked_by_hand():
    body = f'{SUM}\n%out = "tf.CollectiveGather"(%sum) {{{HOST}}} : (F) -> F'
    assert marked(program(body)) == ["tf.CollectiveGather"]


def test_an_op_whose_kernel_lacks_the_type_goes_to_the_host(tmp_path):
    text = (INPUTS / "kernel_lacks_dtype.mlir").read_text()
    assert sides(partition(eqsat.parse(text)), "tf.ExtractImagePatches") == ["host"]
    assert marked(eqsat.parse(text.replace("xi64", "xf32"))) == []
    strict = eqsat.parse(text.replace("placement = true", "placement = false"))
    with pytest.raises(eqsat.EqsatError, match=r":5:12: .* isn't compilable"):
        marked(strict)
    (tmp_path / "ops.toml").write_text('[ops."tf.ExtractImagePatches"]\ndevice = true')
    eqsat.run_passes(strict, MARK, ops=eqsat.load_ops(tmp_path / "ops.toml"))


@pytest.mark.parametrize(
    ("name", "operands", "result", "moves"),
    [
        ("MatrixInverse", ["complex<f32>"], "complex<f32>", True),
        ("MatrixInverse", ["f32"], "f32", False),
        ("TruncatedNormal", ["i32"], "f16", True),
        ("DynamicStitch", ["i32", "!tf_type.variant"], "!tf_type.variant", True),
    ],
)
def test_the_type_may_stand_in_any_operand_or_result(name, operands, result, moves):
    types = [f"tensor<*x{each}>" for each in operands]
    names = [f"%a{index}" for index in range(len(types))]
    body = f"""%y = "tf.{name}"({", ".join(names)}) : ({", ".join(types)}) -> tensor<*x{result}>
      %out = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>"""
    arguments = ", ".join(["%x: tensor<f32>", *map("{}: {}".format, names, types)])
    assert marked(cluster(arguments, body)) == [f"tf.{name}"] * moves
