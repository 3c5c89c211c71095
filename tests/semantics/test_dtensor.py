"""DTensor transfers before and after lowering."""

import pytest

from tests.semantics.programs import branches, cluster, const, kinds, main, op

PAIR, HALF = "tensor<2xf32>", "tensor<1xf32>"


def mesh(name, type, *ids):
    numbers = ",".join(map(str, range(len(ids))))
    devices = ",".join(f"/job:a/task:0/device:{type}:{id}" for id in ids)
    return f"{name}|x={len(ids)}|{numbers}|{numbers}|{devices}"


CPU, CPUS, TPUS = mesh("a", "CPU", 0), mesh("b", "CPU", 1, 2), mesh("t", "TPU", 0, 1)


def program(sender, sends, receiver, receives, argument=PAIR):
    body = cluster(sends, None, f'_mesh = "{sender}"') + cluster(
        receives, PAIR, f'_mesh = "{receiver}"'
    )
    return main(body, PAIR, f"%id: I, %x: {argument}")


def unlowered(sender, receiver, argument=PAIR):
    send = op(
        "DTensorSend",
        f"{PAIR} ->",
        "%x",
        attributes=f'key = "k", target_mesh = #dtensor.mesh<{receiver}>',
    )
    receive = op(
        "DTensorRecv",
        f"-> {PAIR}",
        to="%o",
        attributes=f'key = "k", mesh = #dtensor.mesh<{receiver}>',
    )
    return program(sender, send, receiver, receive, argument)


def host_op(name, signature, *operands, to=""):
    attributes = 'tensor_name = "k", send_device = "CPU:1", recv_device = "CPU:0", send_device_incarnation = 0'
    return op(name, signature, *operands, to=to, attributes=attributes)


IS_FIRST = const("%zero", 0, "I") + op("Equal", "I, I -> B", "%id", "%zero", to="%first")
HOST_RECEIVE = host_op("_HostRecv", f"-> {PAIR}", to="%o")


def test_only_one_of_several_senders_sends():
    send = host_op("_HostSend", f"{PAIR} ->", "%x")
    guarded = IS_FIRST + branches("If", "%first", "B", send, "")
    assert kinds(unlowered(CPUS, CPU), program(CPUS, guarded, CPU, HOST_RECEIVE)) == set()
    assert kinds(unlowered(CPUS, CPU), program(CPUS, send, CPU, HOST_RECEIVE)) == {"leftover"}


@pytest.mark.parametrize(
    ("sent", "type", "expected"), [("%all", PAIR, set()), ("%x", HALF, {"type-mismatch", "value"})]
)
def test_shards_are_gathered_before_they_are_sent(sent, type, expected):
    sharded, whole = (f"sharding_specs:{spec}, mesh:{CPUS}" for spec in ("x", "unsharded"))
    attributes = f'{{tf._global_shape = #tf_type.shape<2>, tf._layout = "{sharded}"}}'
    layouts = f"input_layout = #dtensor.layout<{sharded}>, output_layout = #dtensor.layout<{whole}>"
    sends = op("DTensorAllGather", f"{HALF} -> {PAIR}", "%x", to="%all", attributes=layouts)
    sends += IS_FIRST + branches("If", "%first", "B", host_op("_HostSend", f"{type} ->", sent), "")
    after = program(CPUS, sends, CPU, HOST_RECEIVE, f"{HALF} {attributes}")
    assert kinds(unlowered(CPUS, CPU, f"{PAIR} {attributes}"), after) == expected


@pytest.mark.parametrize(
    ("other", "groups", "expected"),
    [("0.0", "[[0, 1]]", set()), ("1.0", "[[0, 1]]", {"value"}), ("0.0", "[[0, 2]]", {"value"})],
)
def test_one_tpu_receives_and_an_all_reduce_spreads_the_value(other, groups, expected):
    sends = op("_XlaCompileMlirPlaceholderProgramKey", "-> K", to="%key") + const(
        "%core", 0, "tensor<i64>"
    )
    sends += op(
        "_XlaSendFromHostV2",
        f"{PAIR}, K, tensor<i64> ->",
        "%x",
        "%key",
        "%core",
        attributes='key = "k"',
    )
    receives = f"""{IS_FIRST}{const("%groups", groups, "tensor<1x2xi32>")}
    %mine = "tf.IfRegion"(%first) ({{
      {op("XlaRecvFromHost", f"-> {PAIR}", to="%a", attributes='key = "k"')}"tf.Yield"(%a) : ({PAIR}) -> ()
    }}, {{
      {const("%a", other, PAIR)}"tf.Yield"(%a) : ({PAIR}) -> ()
    }}) {{is_stateless = true}} : (B) -> {PAIR}
    """
    signature = f"{PAIR}, tensor<1x2xi32> -> {PAIR}"
    receives += op(
        "DTensorAllReduce", signature, "%mine", "%groups", to="%o", attributes='reduce_op = "Add"'
    )
    assert kinds(unlowered(CPU, TPUS), program(CPU, sends, TPUS, receives)) == expected
