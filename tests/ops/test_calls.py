from eqsat.ops.calls import callee, callees, functions
from eqsat.syntax import parse

PROGRAM = """
func.func @main(%p: tensor<i1>) {
  func.call @a() : () -> ()
  "tf.LegacyCall"() {f = @a} : () -> ()
  "tf.PartitionedCall"() {f = @"b c"} : () -> ()
  "tf.StatefulPartitionedCall"() {f = @a} : () -> ()
  "tf.If"(%p) {then_branch = @a, else_branch = @"b c", is_stateless = false} : (tensor<i1>) -> ()
  func.return
}
func.func private @a()
func.func private @"b c"()
"""


def test_functions_are_found_by_name():
    assert list(functions(parse(PROGRAM, "in.mlir"))) == ["main", "a", "b c"]


def test_a_branch_runs_functions_but_is_no_call():
    ops = functions(parse(PROGRAM, "in.mlir"))["main"].body.operations
    assert [callee(op) for op in ops] == ["a", "a", "b c", "a", None, None]
    assert sorted(callees(ops[4])) == ["a", "b c"]
