import pytest

import eqsat
from eqsat import dtensor
from tests.dtensor.cases import RECV, SEND, SEND_IN_BRANCH, VALUE, pair
from tests.dtensor.programs import (
    CPU,
    CPUS,
    OTHER_CPU,
    OTHER_CPUS,
    TPU,
    TPUS,
    assert_same_meaning,
    cluster,
    constant,
    copy,
    layout,
    main,
    named,
    recv,
    send,
)

XLA = (dtensor.lower_send_to_xla, dtensor.lower_recv_to_xla)
RENDEZVOUS = (dtensor.lower_cpu_send, dtensor.lower_cpu_recv)
PAIRS = [
    (copy(CPUS, TPUS), XLA, "tf._XlaSendFromHostV2", "tf.XlaRecvFromHost"),
    (copy(TPUS, CPUS), XLA, "tf.XlaSendToHost", "tf._XlaRecvAtHostV2"),
    (copy(CPU, OTHER_CPU), RENDEZVOUS, "tf._HostSend", "tf._HostRecv"),
    (copy(CPU, CPUS), RENDEZVOUS, "tf._HostSend", "tf._HostRecv"),
    (copy(CPUS, OTHER_CPUS), RENDEZVOUS, "tf._HostSend", "tf._HostRecv"),
    (SEND_IN_BRANCH, RENDEZVOUS, "tf._HostSend", "tf._HostRecv"),
]


def ends(text):
    module = eqsat.parse(text)
    return module, dtensor.find_send(module, "k"), dtensor.find_recv(module, "k")


def test_the_ends_find_each_other():
    module, sender, receiver = ends(copy(CPU, TPU))
    assert dtensor.counterpart(module, sender) is receiver
    assert dtensor.counterpart(module, receiver) is sender


def test_the_counterpart_is_the_first_with_the_key():
    other = recv("%a", layout(CPU), TPU, key="j")
    module, sender, _ = ends(pair(VALUE + SEND, other + RECV + recv("%b", layout(CPU), TPU)))
    assert dtensor.counterpart(module, sender) is named(module, "tf.DTensorRecv")[1]


def test_ends_are_lowered_in_either_order():
    for text, (lower_send, lower_recv), send_name, recv_name in PAIRS:
        module, sender, receiver = ends(text)

        half = lower_send(module, sender)
        rest = dtensor.find_recv(half, "k")
        assert dtensor.counterpart(half, rest).name == send_name
        assert_same_meaning(text, lower_recv(half, rest))

        half = lower_recv(module, receiver)
        rest = dtensor.find_send(half, "k")
        assert dtensor.counterpart(half, rest).name == recv_name
        assert_same_meaning(text, lower_send(half, rest))

        assert eqsat.print_module(module) == eqsat.print_module(eqsat.parse(text))


def test_the_output_type_does_not_change_the_shape():
    module, _, receiver = ends(copy(CPUS, TPUS, target_specs="x,"))
    lowered = dtensor.lower_recv_to_xla(module, receiver, "tensor<?xf32>")
    (op,) = named(lowered, "tf.XlaRecvFromHost")
    assert op.results[0].type == "tensor<?xf32>"
    assert op.attributes["shape"] == "#tf_type.shape<2>"
    assert named(lowered, "tf.DTensorLayout")[-1].operands[0] is op.results[0]


def test_sending_from_device_zero_fixes_the_ordinal():
    module, sender, _ = ends(copy(CPU, TPU))
    lowered = dtensor.lower_send_to_xla(module, sender, send_from_device_zero=True)
    *_, zero, op, _ = named(lowered, "tf_device.cluster")[0].body.operations
    assert zero.attributes["value"] == "dense<0> : tensor<i64>"
    assert op.operands[2] is zero.results[0]
    assert not named(lowered, "tf.Slice")


def test_the_caller_may_choose_the_layout_and_the_value():
    module, sender, _ = ends(copy(CPU, TPU))
    value = named(module, "tf.Const")[0].results[0]
    lowered = dtensor.lower_send_to_xla(module, sender, layout(TPU), value)
    assert named(lowered, "tf.XlaSendToHost")[0].operands == named(lowered, "tf.Const")[0].results


def test_cpu_sends_follow_their_value():
    later = constant("%w", layout(CPU))
    module, sender, _ = ends(
        pair(VALUE + later + send("%v", CPUS), recv("%r", layout(CPU), CPUS), CPU, CPUS)
    )
    ops = named(dtensor.lower_cpu_send(module, sender), "tf_device.cluster")[0].body.operations
    devices = [op.attributes["recv_device"] for op in ops[2:4]]
    assert devices == [f'"{each}"' for each in dtensor.parse_mesh(CPUS).local_devices]


def test_a_lone_cpu_receive_is_told_its_sender():
    module = eqsat.parse(main(cluster(CPU, recv("%r", layout(CPUS), CPU), "%r")))
    for given, expected in ((None, "CPU:1"), (OTHER_CPU, "CPU:5")):
        lowered = dtensor.lower_cpu_recv(module, dtensor.find_recv(module, "k"), given)
        assert named(lowered, "tf._HostRecv")[0].attributes["send_device"].endswith(f'{expected}"')


def test_wrong_calls_are_refused():
    module, sender, receiver = ends(copy(CPU, TPU))
    lone = eqsat.parse(main(VALUE + SEND))
    lone_send = dtensor.find_send(lone, "k")
    calls = {
        "must have corresponding": lambda: dtensor.counterpart(lone, lone_send),
        "Error checking if is same": lambda: dtensor.counterpart(module, module.op),
        "failed to get device ordinal": lambda: dtensor.lower_send_to_xla(lone, lone_send),
        "DTensorSend is not inside a ClusterOp": lambda: dtensor.lower_send_to_xla(
            lone, lone_send, layout(CPU)
        ),
        "not in this module": lambda: dtensor.lower_send_to_xla(lone, sender),
        "expected a 'tf.DTensorRecv'": lambda: dtensor.lower_cpu_recv(module, sender),
        "not between CPUs": lambda: dtensor.lower_cpu_send(module, sender),
        "has the TPU mesh": lambda: dtensor.lower_cpu_recv(module, receiver),
        "no tensor type": lambda: dtensor.lower_recv_to_xla(module, receiver, "tensor<"),
        "has the key 'j'": lambda: dtensor.find_send(module, "j"),
        "no rule lowers it": lambda: dtensor.lower_recv_to_xla(
            module, receiver, disable_rules="dtensor-recv-from-host"
        ),
    }
    for message, call in calls.items():
        with pytest.raises(eqsat.EqsatError, match=message):
            call()
