"""Each law of the library fires, makes its two sides equal, and keeps a program's meaning."""

import re
from pathlib import Path

import pytest

import eqsat
from eqsat.egraph.rulefiles import RuleOptions, built_in_files, library_names
from eqsat.semantics import Verdict
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.saturate import saturated
from tests.egraph.programs import ops_of, program

ROOT = Path(__file__).parents[2]
WORKLOADS = ROOT / "examples/workloads"
SAME = "strides=[1, 1, 1, 1], padding='SAME'"
POOL = "ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding='VALID'"
X, Y, N, M, P, Q = "x_2x3", "y_2x3", "n_2x3_i32", "m_2x3_i32", "p_3_i1", "q_3_i1"
XT, YT, IMAGE = f"Transpose({X}, [1, 0])", f"Transpose({Y}, [1, 0])", "image_1x4x4x2"
EXACT = {
    "transpose-twice": "Transpose(Transpose(x_2x3x4, [1, 2, 0]), [0, 2, 1]), "
    "Transpose(x_2x3x4, [1, 0, 2])",
    "transpose-nowhere": f"Transpose({X}, [0, 1]), {X}",
    "unary-before-transpose": f"Tanh({XT}), Transpose(Tanh({X}), [1, 0])",
    "binary-before-transpose": f"Sub({XT}, {YT}), Transpose(Sub({X}, {Y}), [1, 0])",
    "reshape-twice": f"Reshape(Reshape({X}, [6]), [3, -1]), Reshape({X}, [3, -1])",
    "reshape-nowhere": f"Reshape({X}, [-1, 3]), {X}",
    "reshape-expanded": f"Reshape(ExpandDims({X}, 1), [6]), Reshape({X}, [6])",
    "reshape-squeezed": "Reshape(Squeeze(x_2x1x3), [6]), Reshape(x_2x1x3, [6])",
    "squeeze-expanded": f"Squeeze(ExpandDims({X}, 1), squeeze_dims=[1]), {X}",
    "unary-before-reshape": f"Exp(Reshape({X}, [6])), Reshape(Exp({X}), [6])",
    "reverse-twice": f"ReverseV2(ReverseV2({X}, [1]), [1]), {X}",
    "tile-once": f"Tile({X}, [1, 1]), {X}",
    "tile-twice": f"Tile(Tile({X}, [2, 1]), [2, 3]), Tile({X}, [4, 3])",
    "broadcast-nowhere": f"BroadcastTo({X}, [2, 3]), {X}",
    "broadcast-twice": "BroadcastTo(BroadcastTo(k_, [3]), [2, 3]), BroadcastTo(k_, [2, 3])",
    "slice-everything": f"Slice({X}, [0, 0], [2, -1]), {X}",
    "slice-twice": "Slice(Slice(x_9, [2], [5]), [1], [-1]), Slice(x_9, [3], [4])",
    "slice-before-transpose": f"Slice({XT}, [1, 0], [2, 1]), "
    f"Transpose(Slice({X}, [0, 1], [1, 2]), [1, 0])",
    "slice-of-first": "Slice(ConcatV2(x_4, y_5, 0), [1], [2]), Slice(x_4, [1], [2])",
    "slice-of-second": "Slice(ConcatV2(x_4, y_5, -1), [6], [2]), Slice(y_5, [2], [2])",
    "concat-of-slices": "ConcatV2(Slice(x_9, [1], [2]), Slice(x_9, [3], [4]), 0), "
    "Slice(x_9, [1], [6])",
    "flatten-first-concat": "ConcatV2(ConcatV2(x_1, y_2, 0), z_3, 0), ConcatV2(x_1, y_2, z_3, 0)",
    "flatten-second-concat": "ConcatV2(x_1, ConcatV2(y_2, z_3, 0), 0), ConcatV2(x_1, y_2, z_3, 0)",
    "concat-before-unary": "ConcatV2(Relu(x_1), Relu(y_2), 0), Relu(ConcatV2(x_1, y_2, 0))",
    "concat-before-binary": "ConcatV2(Mul(x_1, u_1), Mul(y_2, w_2), 0), "
    "Mul(ConcatV2(x_1, y_2, 0), ConcatV2(u_1, w_2, 0))",
    "concat-before-transpose": f"ConcatV2({XT}, {YT}, 0), Transpose(ConcatV2({X}, {Y}, 1), [1, 0])",
    "concat-of-split": f"ConcatV2(*Split(0, {X}, results=2), 0), {X}",
    "first-of-split": f"Split(1, ConcatV2({X}, {Y}, 1), results=2)[0], {X}",
    "second-of-split": f"Split(1, ConcatV2({X}, {Y}, 1), results=2)[1], {Y}",
    "pad-nothing": f"Pad({X}, [[0, 0], [0, 0]]), {X}",
    "pad-twice": "Pad(Pad(x_3, [[1, 0]]), [[2, 1]]), Pad(x_3, [[3, 1]])",
    "slice-of-pad": f"Slice(Pad({X}, [[1, 0], [2, 1]]), [1, 2], [2, 3]), {X}",
    "relu-before-pad": "Relu(Pad(x_3, [[1, 2]])), Pad(Relu(x_3), [[1, 2]])",
    "product-of-transposed-left": f"MatMul({XT}, {Y}), MatMul({X}, {Y}, transpose_a=True)",
    "product-of-transposed-right": f"MatMul({X}, {YT}), MatMul({X}, {Y}, transpose_b=True)",
    "batch-product-of-transposed-right": "BatchMatMulV2(a_2x3x4, Transpose(b_2x5x4, [0, 2, 1])), "
    "BatchMatMulV2(a_2x3x4, b_2x5x4, adj_y=True)",
    "transposed-product": f"Transpose(MatMul({X}, b_3x4), [1, 0]), "
    f"MatMul(b_3x4, {X}, transpose_a=True, transpose_b=True)",
    "concat-of-product-columns": f"ConcatV2(MatMul({X}, a_3x1), MatMul({X}, b_3x2), -1), "
    f"MatMul({X}, ConcatV2(a_3x1, b_3x2, 1))",
    "concat-of-product-rows": f"ConcatV2(MatMul({X}, b_3x2), MatMul({Y}, b_3x2), 0), "
    f"MatMul(ConcatV2({X}, {Y}, 0), b_3x2)",
    "slice-of-product": f"Slice(MatMul({X}, b_3x4), [1, 2], [1, 2]), "
    f"MatMul(Slice({X}, [1, 0], [1, -1]), Slice(b_3x4, [0, 2], [-1, 2]))",
    "share-left-factor": f"[MatMul({X}, a_3x1), MatMul({X}, b_3x2)][1], "
    f"Slice(MatMul({X}, ConcatV2(a_3x1, b_3x2, 1)), [0, 1], [-1, 2])",
    "concat-of-convolution-channels": f"ConcatV2(Conv2D({IMAGE}, u_2x2x2x1, {SAME}), "
    f"Conv2D({IMAGE}, w_2x2x2x3, {SAME}), 3), "
    f"Conv2D({IMAGE}, ConcatV2(u_2x2x2x1, w_2x2x2x3, 3), {SAME})",
    "concat-of-convolution-batches": f"ConcatV2(Conv2D({IMAGE}, w_2x2x2x3, {SAME}), "
    f"Conv2D(y_2x4x4x2, w_2x2x2x3, {SAME}), 0), "
    f"Conv2D(ConcatV2({IMAGE}, y_2x4x4x2, 0), w_2x2x2x3, {SAME})",
    "convolution-of-padded": f"Conv2D(Pad({IMAGE}, [[0, 0], [1, 2], [0, 1], [0, 0]]), w_2x2x2x3, "
    f"strides=[1, 2, 1, 1], padding='VALID'), Conv2D({IMAGE}, w_2x2x2x3, strides=[1, 2, 1, 1], "
    "padding='EXPLICIT', explicit_paddings=[0, 0, 1, 2, 0, 1, 0, 0])",
    "concat-before-pool": f"ConcatV2(AvgPool({IMAGE}, {POOL}), AvgPool(y_1x4x4x1, {POOL}), 3), "
    f"AvgPool(ConcatV2({IMAGE}, y_1x4x4x1, 3), {POOL})",
    "pool-before-relu": f"MaxPool(Relu({IMAGE}), {POOL}), Relu(MaxPool({IMAGE}, {POOL}))",
    "pool-of-one-pixel": f"MaxPool({IMAGE}, {POOL.replace('2', '1')}), {IMAGE}",
    "reduce-nothing": "Sum(x_2x1, [1], keep_dims=True), x_2x1",
    "reduce-transposed": f"Min({XT}, -1), Min({X}, [0])",
    "max-of-concat": "Max(ConcatV2(x_4, y_5, 0), [0]), Maximum(Max(x_4, [0]), Max(y_5, [0]))",
    "max-of-negation": f"Max(Neg({X}), [1]), Neg(Min({X}, [1]))",
    "all-of-not": f"All(LogicalNot({P}), 0), LogicalNot(Any({P}, 0))",
    "negate-twice": f"Neg(Neg({X})), {X}",
    "abs-of-negation": f"Abs(Neg({X})), Abs({X})",
    "abs-twice": f"Abs(Abs({X})), Abs({X})",
    "times-itself": f"Mul({X}, {X}), Square({X})",
    "square-of-negation": f"Square(Neg({X})), Square({X})",
    "square-of-difference": f"Square(Sub({X}, k_)), SquaredDifference({X}, k_)",
    "plus-negation": f"AddV2({X}, Neg({Y})), Sub({X}, {Y})",
    "minus-negation": f"Sub({X}, Neg({Y})), AddV2({X}, {Y})",
    "times-negations": f"Mul(Neg({X}), Neg({Y})), Mul({X}, {Y})",
    "times-one": f"Mul({X}, 1), {X}",
    "one-times": f"Mul(1, {N}), {N}",
    "over-one": f"RealDiv({X}, 1), {X}",
    "minus-zero": f"Sub({X}, 0), {X}",
    "times-minus-one": f"Mul({X}, -1), Neg({X})",
    "maximum-of-itself": f"Maximum({X}, {X}), {X}",
    "maximum-of-zero": f"Maximum({N}, 0), Relu({N})",
    "relu-twice": f"Relu(Relu({X})), Relu({X})",
    "relu-up-to-six": f"Minimum(Relu({X}), 6), Relu6({X})",
    "relu-of-abs": f"Relu(Abs({X})), Abs({X})",
    "cast-nowhere": f"Cast({X}, element='f32'), {X}",
    "widen-and-narrow": "Cast(Cast(x_3_bf16, element='f32'), element='bf16'), x_3_bf16",
    "plus-zero": f"AddV2({N}, 0), {N}",
    "plus-and-minus": f"Sub(AddV2({N}, {M}), {M}), {N}",
    "common-factor": f"AddV2(Mul({N}, 3), Mul({M}, 3)), Mul(AddV2({N}, {M}), 3)",
    "sum-plus-sum": f"AddV2(Sum({N}, 0), Sum({M}, 0)), Sum(AddV2({N}, {M}), 0)",
    "floor-over-one": f"FloorDiv({N}, 1), {N}",
    "invert-twice": f"Invert(Invert({N})), {N}",
    "bits-and-themselves": f"BitwiseAnd({N}, {N}), {N}",
    "xor-twice": f"BitwiseXor(BitwiseXor({N}, {M}), {M}), {N}",
    "not-less": f"LogicalNot(Less({N}, {M})), GreaterEqual({N}, {M})",
    "not-equal": f"LogicalNot(Equal({X}, {Y})), NotEqual({X}, {Y})",
    "not-twice": f"LogicalNot(LogicalNot({P})), {P}",
    "and-true": f"LogicalAnd({P}, True), {P}",
    "or-false": f"LogicalOr({P}, False), {P}",
    "neither": f"LogicalAnd(LogicalNot({P}), LogicalNot({Q})), LogicalNot(LogicalOr({P}, {Q}))",
    "not-both": f"LogicalOr(LogicalNot({P}), LogicalNot({Q})), LogicalNot(LogicalAnd({P}, {Q}))",
    "select-on-not": f"SelectV2(LogicalNot({P}), {X}, {Y}), SelectV2({P}, {Y}, {X})",
    "select-same": f"SelectV2({P}, {X}, {X}), {X}",
}
CHAIN = f"MatMul(MatMul({X}, b_3x4), c_4x1), MatMul({X}, MatMul(b_3x4, c_4x1))"
REAL = {
    "real-plus-zero": f"AddV2({X}, 0), {X}",
    "real-common-factor": f"AddV2(Mul({X}, k_), Mul({Y}, k_)), Mul(AddV2({X}, {Y}), k_)",
    "scale-twice": f"Mul(Mul({X}, j_), k_), Mul({X}, Mul(j_, k_))",
    "exp-times-exp": f"Mul(Exp({X}), Exp({Y})), Exp(AddV2({X}, {Y}))",
    "log-of-exp": f"Log(Exp({X})), {X}",
    "real-sum-plus-sum": f"AddV2(Sum({X}, 0), Sum({Y}, 0)), Sum(AddV2({X}, {Y}), 0)",
    "sum-before-scaling": f"Sum(Mul({X}, k_), 1), Mul(Sum({X}, 1), k_)",
    "multiply-right-first": CHAIN,
    "multiply-left-first": CHAIN,
    "common-left-matrix": f"AddV2(MatMul({X}, a_3x4), MatMul({X}, b_3x4)), "
    f"MatMul({X}, AddV2(a_3x4, b_3x4))",
    "scale-right-matrix": f"Mul(MatMul({X}, b_3x4), k_), MatMul({X}, Mul(b_3x4, k_))",
    "convolution-plus-convolution": f"AddV2(Conv2D({IMAGE}, u_2x2x2x3, {SAME}), "
    f"Conv2D({IMAGE}, w_2x2x2x3, {SAME})), Conv2D({IMAGE}, AddV2(u_2x2x2x3, w_2x2x2x3), {SAME})",
}


NEAR_MISSES = [
    "Tile(x_Nx3, [2, 1]), x_Nx3",
    "Reshape(x_Nx3, [-1, 3]), x_Nx3",
    f"LogicalNot(Less({X}, {Y})), GreaterEqual({X}, {Y})",
    f"Sub({X}, -0.0), {X}",
    "Slice(ConcatV2(x_4, y_5, 0), [3], [2]), Slice(y_5, [0], [2])",
]


def apart(pairs):
    """The formulas, each pair with leaves of its own."""
    leaf = re.compile(r"\b([a-z]|image)_")
    return [leaf.sub(rf"\g<1>{number}_", pair) for number, pair in enumerate(pairs)]


def united(pairs, statistics=None, fast_math=False):
    """The pairs whose two formulas the library makes equal."""
    module = program(", ".join(apart(pairs)))
    options = RuleOptions(library=True, fast_math=fast_math)
    graph = saturated(module, Settings(options, statistics=statistics))
    assert graph.stop is None
    returned = next(op for op in module.op.walk() if op.name.endswith("return"))
    classes = [graph.number(value) for value in returned.operands]
    return [pair for i, pair in enumerate(pairs) if classes[2 * i] == classes[2 * i + 1]]


def optimised(module, **options):
    return eqsat.run_passes(module, "eqsat-saturate", library=True, **options)


def test_every_law_has_an_example_and_a_verdict():
    files = built_in_files(library_names(RuleOptions()), RuleOptions())
    laws = {rule.name for file in files for rule in file.rules if "cost-of" not in rule.name}
    listed = re.findall(r"^\| `(\S+)` \|", (ROOT / "docs/laws.md").read_text(), re.MULTILINE)
    assert laws == {*EXACT, *REAL} == {*listed}
    assert len(EXACT) >= 60


@pytest.mark.parametrize("fast_math", [False, True])
def test_each_law_makes_its_sides_equal_and_no_others(fast_math):
    statistics, holding = eqsat.Statistics(), (EXACT | REAL) if fast_math else EXACT
    pairs = [*EXACT.values(), *REAL.values(), *NEAR_MISSES]
    assert united(pairs, statistics, fast_math) == [*holding.values()]
    assert {name for name in EXACT | REAL if statistics.matches[name]} == {*holding}


def test_the_cheapest_forms_mean_the_same():
    before = program(", ".join(f"[{each}][0]" for each in apart(EXACT.values())))
    after = optimised(before)
    assert len(ops_of(after)) < len(ops_of(before)) / 2
    assert eqsat.check(before, after).verdict is Verdict.NO_DIFFERENCE


@pytest.mark.parametrize(
    ("sizes", "first"), [((512, 512, 1), "b_512x512"), ((1, 512, 512), "a_1x512")]
)
def test_flops_decide_the_order_of_a_chain(sizes, first):
    rows, inner, columns = sizes
    a, b, c = f"a_{rows}x{inner}", f"b_{inner}x{inner}", f"c_{inner}x{columns}"
    for chain in (f"MatMul(MatMul({a}, {b}), {c})", f"MatMul({a}, MatMul({b}, {c}))"):
        after = optimised(program(chain), fast_math=True)
        product = next(op for op in after.op.walk() if op.name == "tf.MatMul")
        assert product.operands[0].name == f"%{first}"


def test_bytes_count_only_what_a_gather_or_a_slice_reads():
    gathered = "GatherV2(Exp(table_9999x64), ids_8_i32, 0)"
    strided = "StridedSlice(Exp(row_99999), [0], [8], [2])"
    statistics = eqsat.Statistics()
    after = optimised(program(f"{gathered}, {strided}"), statistics=statistics)
    assert ops_of(after) == ["GatherV2", "Exp", "StridedSlice", "Exp"]
    assert statistics.extractions[0].cost < 600


@pytest.mark.parametrize("name", ["Neg", "CheckNumerics", "FloorDiv"])
def test_no_law_drops_a_check_or_an_op_that_can_fail(name):
    text = program("Slice(ConcatV2(x_4, Abs(FloorDiv(y_5, z_5)), 0), [0], [4])").source.text
    if name == "FloorDiv":
        text = text.replace("f32", "i32")
    else:
        unary = rf'"tf.{name}"(%y_5) {{message = "y"}} : (tensor<5xf32>)'
        text = re.sub(r'"tf.FloorDiv".*?\) {} : \(.*?\)', unary, text)
    assert ("Abs" in ops_of(optimised(eqsat.parse(text)))) == (name != "Neg")


def test_a_workload_saturates_and_keeps_its_meaning():
    before, notes = eqsat.parse_file(WORKLOADS / "cnn_image_summaries.mlir"), []
    after = optimised(before, diagnostics=notes)
    assert notes == []
    assert not eqsat.check(before, after).findings
    split = eqsat.partition_module(before, placement="free", library=True).module
    assert not eqsat.check(before, split).findings


def test_the_library_needs_a_pass_that_runs_it():
    with pytest.raises(eqsat.EqsatError, match="no pass here runs the library"):
        eqsat.run_passes(program(X), "tf-tpu-extract-outside-compilation", library=True)
