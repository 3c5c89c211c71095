"""A write waits for a check by data alone, even if that is only the checked value's rank."""

import pytest

import eqsat
from tests.partition.programs import HOST, cluster, partition

F, INT = "tensor<f32>", "tensor<i32>"
VARIABLE = f"tensor<!tf_type.resource<{INT}>>"
CHECK = f'%c = "tf.CheckNumerics"(%x) {{message = "x"}} : ({F}) -> {F}'
CALLEE = f"func.func private @checked(%x: {F}) -> {F} {{ {CHECK} return %c : {F} }}"
WAYS = {
    "on the host": CHECK.replace("{", f"{{{HOST}, ").replace("%c", "%y"),
    "through an op": f'{CHECK} %y = "tf.Neg"(%c) : ({F}) -> {F}',
    "out of a branch": f"""%y = "tf.IfRegion"(%p) ({{ {CHECK} "tf.Yield"(%c) : ({F}) -> () }},
        {{ "tf.Yield"(%x) : ({F}) -> () }}) {{is_stateless = false}} : (tensor<i1>) -> {F}""",
    "out of a call": f"%y = func.call @checked(%x) : ({F}) -> {F}",
    "not at all": f'{CHECK} %y = "tf.Neg"(%x) : ({F}) -> {F}',
}


def saturate(module):
    return eqsat.run_passes(module, "eqsat-saturate")


def optimise(module):
    return partition(module, placement="free").module


@pytest.mark.parametrize("transform", [saturate, optimise])
@pytest.mark.parametrize("way", WAYS)
def test_the_rank_of_a_checked_value_is_not_folded(way, transform):
    body = f"""{WAYS[way]}
      %out = "tf.Rank"(%y) : ({F}) -> {INT}
      "tf.PrintV2"(%out) {{{HOST}}} : ({INT}) -> ()"""
    write = f'"tf.AssignVariableOp"(%v, %r) : ({VARIABLE}, {INT}) -> ()'
    module = cluster(
        f"%x: {F}, %p: tensor<i1>, %v: {VARIABLE}", body, INT, after=write, functions=CALLEE
    )
    result = transform(module)
    assert not eqsat.check(module, result).findings
    assert ("tf.Rank" in eqsat.print_module(result)) == (way != "not at all")
