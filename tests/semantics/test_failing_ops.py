"""An input on which an op of the first program fails shows no difference."""

import eqsat

X, INDICES, ROWS = "tensor<4xi32>", "tensor<2xi32>", "tensor<2xi32>"
AXIS = '%axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>'


def program(*lines):
    head = f"func.func @main(%x: {X}, %i: {INDICES}) -> ({ROWS}, {ROWS}) {{"
    picked = gather("%picked", "%x")
    return eqsat.parse(
        "\n".join([head, AXIS, picked, *lines, f"return %picked, %r : {ROWS}, {ROWS}", "}"])
    )


def gather(result, table):
    return f'{result} = "tf.GatherV2"({table}, %i, %axis) : ({X}, {INDICES}, tensor<i32>) -> {ROWS}'


def test_a_gather_may_be_kept_and_also_pulled_through_an_op():
    before = program(f'%r = "tf.Neg"(%picked) : ({ROWS}) -> {ROWS}')
    right = program(f'%n = "tf.Neg"(%x) : ({X}) -> {X}', gather("%r", "%n"))
    wrong = program(f'%n = "tf.Abs"(%x) : ({X}) -> {X}', gather("%r", "%n"))
    result = eqsat.check(before, right)
    assert not result.findings and not result.undecided, str(result)
    assert eqsat.check(before, wrong).findings


def test_a_copy_of_a_failing_op_is_not_a_new_failure():
    """No sample suits the slices, so the answer may be undecided, but not different."""
    bounds = "tensor<1xi32>"
    head = f"func.func @main(%x: {X}, %at: {bounds}, %size: {bounds}) -> ({ROWS}, {ROWS}) {{"

    def sliced(result, whole):
        return f'{result} = "tf.Slice"({whole}, %at, %size) : ({X}, {bounds}, {bounds}) -> {ROWS}'

    def module(*lines):
        body = [sliced("%kept", "%x"), *lines, f"return %kept, %r : {ROWS}, {ROWS}"]
        return eqsat.parse("\n".join([head, *body, "}"]))

    before = module(f'%r = "tf.Neg"(%kept) : ({ROWS}) -> {ROWS}')
    after = module(f'%n = "tf.Neg"(%x) : ({X}) -> {X}', sliced("%r", "%n"))
    assert not eqsat.check(before, after).findings
