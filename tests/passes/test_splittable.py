"""Mesh clusters, mapped ops and false claims of statelessness: split rightly, or refused."""

from pathlib import Path

import pytest

import eqsat
from tests.partition.programs import HOST, cluster, partition

F, VARIABLE = "tensor<f32>", "tensor<!tf_type.resource<tensor<f32>>>"
ARGUMENTS = f"%x: {F}, %p: tensor<i1>, %v: {VARIABLE}"
WRITE = f'"tf.AssignVariableOp"(%v, %x) : ({VARIABLE}, {F}) -> ()'
FUNCTIONS = f"func.func private @f({ARGUMENTS}) {{\n{WRITE}\nreturn\n}}"
SPLITS = ("tf-extract-head-tail-outside-compilation", "tf-extract-outside-compilation")


def source(name):
    return (Path(__file__).parent / "inputs" / f"{name}.mlir").read_text()


def claims(marker="", effect=WRITE):
    end, types = '"tf.Yield"() : () -> ()', f"{F}, tensor<i1>, {VARIABLE}"
    return [
        f'"tf.IfRegion"(%p) ({{\n{effect}\n{end}\n}}, {{\n{end}\n}}) '
        f"{{is_stateless = true{marker}}} : (tensor<i1>) -> ()",
        f'"tf.If"(%p, %x, %p, %v) {{then_branch = @f, else_branch = @f, is_stateless = true{marker}}}'
        f" : (tensor<i1>, {types}) -> ()",
        f'"tf.PartitionedCall"(%x, %p, %v) {{f = @f{marker}}} : ({types}) -> ()',
    ]


def before_a_host_read(text):
    read = f'%out = "tf.ReadVariableOp"(%v) {{{HOST}}} : ({VARIABLE}) -> {F}'
    return cluster(ARGUMENTS, f"{text}\n{read}", functions=FUNCTIONS)


@pytest.mark.parametrize("placement", ["keep", "free"])
def test_a_host_op_stays_behind_a_write_in_a_stateless_branch(placement):
    result = partition(eqsat.parse(source("stateless_branch_order")), placement=placement)
    text = eqsat.print_module(result.module)
    assert text.index("tf.AssignVariableOp") < text.index("tf.opHost")


@pytest.mark.parametrize("claim", claims())
def test_a_read_does_not_pass_a_false_claim_on_its_way_to_the_head(claim):
    text = eqsat.print_module(eqsat.run_passes(before_a_host_read(claim), SPLITS[0]))
    assert text.index("tf_device.cluster") < text.index("tf.ReadVariableOp")


@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.parametrize("claim", claims(f", {HOST}"))
def test_a_false_claim_is_refused_on_the_host(claim, name):
    with pytest.raises(eqsat.EqsatError, match=r":5:\d+: error: .* runs tf.AssignVariableOp"):
        eqsat.run_passes(before_a_host_read(claim), name)


@pytest.mark.parametrize("marker", ["", f", {HOST}"])
def test_a_claim_is_believed_of_ops_that_nobody_registered(marker):
    claim = claims(marker, f'"tf.Custom"(%x) : ({F}) -> ()')[0]
    assert partition(before_a_host_read(claim)).traffic.round_trips == 0


@pytest.mark.parametrize("passes", [None, *SPLITS])
def test_a_host_op_of_a_mesh_cluster_is_refused(passes):
    module = eqsat.parse(source("mesh_cluster_with_host_op"))
    with pytest.raises(eqsat.EqsatError, match=r":5:12: error: 'tf.opHost' op needs the host"):
        eqsat.run_passes(module, passes) if passes else partition(module)


@pytest.mark.parametrize("value", ['"0"', "true", "1 : i64"])
def test_a_mapped_op_never_goes_to_the_head(value):
    text = source("mapped_op_at_head").replace('= "0", _xla_outside', f"= {value}, _xla_outside")
    module = eqsat.parse(text)
    assert "launch" not in eqsat.print_module(eqsat.run_passes(module, SPLITS[0]))
    assert eqsat.print_module(partition(module).module).count("tf.opMapped") == 2


def test_a_mapped_op_that_marking_finds_runs_on_each_core():
    text = source("mapped_op_at_head").replace(', _xla_outside_compilation = "0"', "")
    assert eqsat.print_module(partition(eqsat.parse(text)).module).count("tf.opMapped") == 2


def test_a_mapped_op_does_not_ride_to_the_head_in_a_branch():
    mapped = f'"tf.Custom"(%x) {{_xla_map_outside_compilation = true}} : ({F}) -> ()'
    module = before_a_host_read(claims(f", {HOST}", mapped)[0])
    with pytest.raises(eqsat.EqsatError, match=r":6:1: error: .* inside control flow"):
        partition(module)


@pytest.mark.parametrize("handle", ["%v", "%carried"])
def test_a_host_loop_that_carries_a_handle_is_refused_if_only_that_orders_it(handle):
    body = f"""%carried = "tf.WhileRegion"(%v) ({{
    ^bb0(%h: {VARIABLE}):
      "tf.Yield"(%p) : (tensor<i1>) -> ()
    }}, {{
    ^bb0(%h: {VARIABLE}):
      {WRITE.replace("%v", "%h")}
      "tf.Yield"(%h) : ({VARIABLE}) -> ()
    }}) {{is_stateless = false, {HOST}}} : ({VARIABLE}) -> {VARIABLE}
    %out = "tf.ReadVariableOp"({handle}) {{{HOST}}} : ({VARIABLE}) -> {F}"""
    if handle == "%carried":
        assert partition(cluster(ARGUMENTS, body)).traffic.round_trips == 0
        return
    with pytest.raises(eqsat.EqsatError, match=r":5:\d+: error: .* carries a handle"):
        partition(cluster(ARGUMENTS, body))
