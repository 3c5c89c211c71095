"""Programs that the passes accept and refuse. Between them, they make every rule fire."""

from typing import NamedTuple

from tests.dtensor.programs import (
    CPU,
    CPUS,
    GPU,
    GPUS,
    LOWER,
    OTHER_CPU,
    OTHER_CPUS,
    SPMD,
    TPU,
    TPUS,
    VECTOR,
    annotate,
    cluster,
    constant,
    copy,
    laid_out,
    layout,
    main,
    mesh,
    recv,
    send,
)

CUT = layout(TPUS, "x,")
MATRIX = "tensor<4x4xf32>"
ROWS, COLUMNS = layout(TPUS, "x,unsharded,"), layout(TPUS, "unsharded,x,")
PROGRAM_KEY = (
    '%key = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>\n'
)
SHARDED_ARGUMENT = (
    f'%id: tensor<i32>, %a: {VECTOR} {{tf._global_shape = #tf_type.shape<4>, tf._layout = "{CUT}"}}'
)
HALF_OF_FOUR = "half|x=4|0,1,2,3|0,1|/job:w/task:0/device:TPU:0,/job:w/task:0/device:TPU:1"


class Case(NamedTuple):
    text: str
    passes: str = SPMD
    host_mesh: str | None = None


def relayout(result, value, target):
    return laid_out(result, "tf.Relayout", {value: VECTOR}, target, VECTOR, f'layout = "{target}"')


def on_tpus(body, returned=None, type=VECTOR, arguments="%id: tensor<i32>"):
    return main(cluster(TPUS, body, returned, type), arguments, type)


def add(left, right, result, right_type=MATRIX):
    body = constant("%a", left, "2.0", MATRIX) + constant("%b", right, "3.0", right_type)
    body += laid_out("%c", "tf.AddV2", {"%a": MATRIX, "%b": right_type}, result, MATRIX)
    return on_tpus(body, "%c", MATRIX)


def in_branch(body):
    return (
        '%p = "tf.Const"() {value = dense<true> : tensor<i1>} : () -> tensor<i1>\n'
        f'"tf.IfRegion"(%p) ({{\n{body}"tf.Yield"() : () -> ()\n}}, {{\n"tf.Yield"() : () -> ()\n}}) '
        "{is_stateless = false} : (tensor<i1>) -> ()\n"
    )


def pair(sending, receiving, source=CPU, target=TPU):
    return main(cluster(source, sending) + cluster(target, receiving, "%r"))


VALUE = constant("%v", layout(CPU))
SEND, RECV = send("%v", TPU), recv("%r", layout(CPU), TPU)
SEND_IN_BRANCH = pair(
    VALUE + in_branch(send("%v", OTHER_CPU)), recv("%r", layout(CPU), OTHER_CPU), CPU, OTHER_CPU
)

ACCEPTED = {
    "cpu to cpu": Case(copy(CPU, OTHER_CPU)),
    "cpu to cpus": Case(copy(CPU, CPUS)),
    "cpus to cpu": Case(copy(CPUS, CPU)),
    "shards of cpus to cpus": Case(copy(CPUS, OTHER_CPUS, "x,", recv_first=True)),
    "cpu to tpu": Case(copy(CPU, TPU)),
    "cpu to tpus": Case(copy(CPU, TPUS)),
    "shards of cpus to tpus": Case(copy(CPUS, TPUS, "x,")),
    "tpus to cpu": Case(copy(TPUS, CPU)),
    "shards of tpus to cpus": Case(copy(TPUS, CPUS, "x,")),
    "cpu to gpu": Case(copy(CPU, GPU)),
    "cpus to gpus": Case(copy(CPUS, GPUS)),
    "shards from the host mesh": Case(copy(CPUS, TPUS, "x,", "x,"), host_mesh=CPUS),
    "shards to the host mesh": Case(copy(TPUS, CPUS, "x,", "x,"), host_mesh=CPUS),
    "replicas to the host mesh": Case(copy(TPUS, CPUS), host_mesh=CPUS),
    "shards to a replicated host mesh": Case(copy(TPUS, CPUS, "x,"), host_mesh=CPUS),
    "program key at hand": Case(copy(CPU, TPUS, before=PROGRAM_KEY)),
    "program key too late": Case(pair(VALUE + SEND + PROGRAM_KEY, RECV)),
    "program key in a branch": Case(copy(CPU, TPU, before=in_branch(PROGRAM_KEY))),
    "send in a branch": Case(SEND_IN_BRANCH),
    "elementwise": Case(add(ROWS, ROWS, ROWS)),
    "broadcast row": Case(add(ROWS, layout(TPUS), ROWS, VECTOR)),
    "broadcast shard": Case(add(COLUMNS, CUT, COLUMNS, VECTOR)),
    "broadcast from one": Case(
        add(ROWS, layout(TPUS, "unsharded,unsharded,"), ROWS, "tensor<1x4xf32>")
    ),
    "sharded signature": Case(
        on_tpus(
            laid_out("%n", "tf.Neg", {"%a": VECTOR}, CUT) + relayout("%r", "%n", CUT),
            "%r",
            arguments=SHARDED_ARGUMENT,
        )
    ),
    "lower from cpus": Case(copy(CPUS, TPUS), LOWER),
    "lower to cpus": Case(copy(TPUS, CPUS, recv_first=True), LOWER),
    "lower with a program key": Case(copy(CPU, TPU, before=PROGRAM_KEY), LOWER),
}

UNBALANCED = Case(copy(CPU, TPUS), LOWER)

_STRINGS = "tensor<4x!tf_type.string>"
_UNRANKED = "tensor<*xf32>"
_SHARD = constant("%v", CUT)
_CALLEE = on_tpus(_SHARD, "%v").replace("@main", "@f")
_LAUNCH = (
    f'%l = "tf_device.launch"() ({{\n{_SHARD}tf_device.return %v : {VECTOR}\n}}) '
    f'{{device = "d"}} : () -> {VECTOR}\n'
)


def _without(text, word):
    return text.replace(word, "unrelated")


# What is refused: the case, the op that the error is at, and a part of the message.
REFUSED = [
    (Case(copy(CPU, CPU)), "tf.DTensorSend", "sending tensor to same mesh"),
    (Case(copy(CPU, CPU, recv_first=True)), "tf.DTensorRecv", "sending tensor to same mesh"),
    (Case(copy(TPU, TPUS)), "tf.DTensorSend", "must be used to send data from/to host mesh"),
    (Case(copy(TPU, TPUS), LOWER), "tf.DTensorSend", "from/to host mesh"),
    (Case(copy(CPU, mesh("far", "TPU", [0], task=1))), "tf.DTensorSend", "hosts don't match"),
    (Case(copy(CPU, OTHER_CPU), LOWER), "tf.DTensorSend", "between non-xla devices"),
    (Case(copy(GPU, CPU)), "tf.DTensorSend", "no lowering from a GPU mesh to a CPU mesh"),
    (Case(copy(CPU, mesh("n", "NPU", [0]))), "tf.DTensorSend", "no lowering from a CPU mesh"),
    (Case(copy(CPUS, TPUS, "x,", "x,")), "tf.DTensorRecv", "requires a replicated target layout"),
    (Case(copy(TPUS, CPUS, "x,", "x,")), "tf.DTensorRecv", "needs a relayout"),
    (Case(copy(TPUS, CPUS, target_specs="x,"), SPMD, CPUS), "tf.DTensorRecv", "needs a relayout"),
    (Case(copy(CPU, HALF_OF_FOUR)), "tf.DTensorRecv", "spans several hosts"),
    (Case(copy(CPU, TPU.replace("|0|0|", "|7|7|"))), "tf.DTensorRecv", "a device's ordinal"),
    (
        Case(_without(copy(CPU, TPU), "target_layout")),
        "tf.DTensorSend",
        "target_layout is not found",
    ),
    (
        Case(_without(copy(CPU, TPU), "source_layout")),
        "tf.DTensorRecv",
        "source_layout is not found",
    ),
    (Case(_without(copy(CPU, TPU), "target_mesh")), "tf.DTensorSend", "attribute 'target_mesh'"),
    (Case(_without(copy(CPU, TPU), "key")), "tf.DTensorSend", "a string attribute 'key'"),
    (Case(pair(VALUE + SEND, RECV, source="cpu|x=2")), "tf_device.cluster", "invalid mesh"),
    (Case(pair(VALUE + SEND, RECV, source=None)), "tf.DTensorSend", "failed to get device ordinal"),
    (Case(pair(VALUE + SEND, RECV, target=TPUS)), "tf.DTensorRecv", "not the mesh it names"),
    (Case(pair(VALUE + send("%v", TPUS), RECV)), "tf.DTensorSend", "received on another"),
    (Case(pair(VALUE, RECV)), "tf.DTensorRecv", "must have corresponding"),
    (Case(pair(VALUE + SEND, RECV + RECV.replace("%r", "%s"))), "tf.DTensorRecv", "repeats the"),
    (Case(main(cluster(CPU, VALUE + SEND)), LOWER), "tf.DTensorSend", "must have corresponding"),
    (Case(pair(VALUE + SEND + SEND, RECV), LOWER), "tf.DTensorSend", "repeats the key 'k'"),
    (
        Case(copy(CPU, TPU).replace("tf.DTensorRecv", "tf.XlaRecvFromHost"), LOWER),
        "tf.DTensorSend",
        "already lowered to 'tf.XlaRecvFromHost'",
    ),
    (
        Case(pair(VALUE + send("%v", TPUS, "x,"), recv("%r", layout(CPU), TPUS), target=TPUS)),
        "tf.DTensorRecv",
        "not sharded as its send's target_layout",
    ),
    (
        Case(pair(VALUE.replace("tf.DTensorLayout", "tf.Identity") + SEND, RECV)),
        "tf.DTensorSend",
        "needs a layout for the value that is sent",
    ),
    (
        Case(pair(VALUE + SEND, RECV.replace("tf.DTensorLayout", "tf.Identity"))),
        "tf.DTensorRecv",
        "needs a layout for the value that is received",
    ),
    (
        Case(pair(VALUE + SEND, RECV.replace("tf.DTensorLayout", "tf.Identity")), LOWER),
        "tf.DTensorSend",
        "needs a layout for the value received under key 'k'",
    ),
    (
        Case(copy(CPUS, TPUS, target_specs="x,unsharded,"), LOWER),
        "tf.DTensorSend",
        "has rank 2, not 1",
    ),
    (
        Case(copy(CPU, TPUS).replace("[1.0, 2.0, 3.0, 4.0]", '"s"').replace(VECTOR, _STRINGS)),
        "tf.DTensorRecv",
        "unsupported output type",
    ),
    (
        Case(copy(CPU, TPU).replace("%id: tensor<i32>", "")),
        "tf.DTensorSend",
        "enclosing function must contain device id as argument",
    ),
    (
        Case(copy(CPU, TPU).replace("%id: tensor<i32>", "%id: tensor<f32>"), LOWER),
        "tf.DTensorSend",
        "should be integer device id",
    ),
    (
        Case(cluster(CPU, VALUE + SEND) + cluster(TPU, RECV), LOWER),
        "tf.DTensorSend",
        "DTensorSend is not inside a FuncOp",
    ),
    (
        Case(
            main(
                cluster(TPU, constant("%v", layout(TPU)) + send("%v", CPU))
                + recv("%r", layout(TPU), CPU)
            ),
            LOWER,
        ),
        "tf.DTensorSend",
        "DTensorRecv is not inside a ClusterOp",
    ),
    (Case(on_tpus(constant("%v", CUT, "1.0", "tensor<3xf32>"))), "tf.Const", "cannot cut 3 into 2"),
    (Case(on_tpus(_SHARD + annotate("%w", "%v_", layout(TPUS)))), "tf.Const", "two layouts"),
    (Case(main("", SHARDED_ARGUMENT.replace("<4x", "<2x"))), "func.func", "global shape already"),
    (Case(main(cluster(CPU, _SHARD))), "tf.Const", "but has a value with layout"),
    (
        Case(on_tpus(annotate("%v", "%a", CUT), arguments=f"%id: tensor<i32>, %a: {VECTOR}")),
        "func.func",
        "has no `tf._layout`",
    ),
    (
        Case(on_tpus(_SHARD + laid_out("%s", "tf.Softmax", {"%v": VECTOR}, CUT))),
        "tf.Softmax",
        "needs general SPMD expansion",
    ),
    (Case(on_tpus(_LAUNCH)), "tf_device.launch", "needs general SPMD expansion"),
    (
        Case(main(cluster(TPUS, constant("%v", layout(TPUS)), "%v") + annotate("%w", "%out", CUT))),
        "tf_device.cluster",
        "needs general SPMD expansion",
    ),
    (
        Case(_CALLEE + main(f"%c = func.call @f(%id) : (tensor<i32>) -> {VECTOR}\n")),
        "func.call",
        "function with sharded arguments or results",
    ),
    (
        Case(main("cf.br ^next\n^next:\n", SHARDED_ARGUMENT)),
        "func.func",
        "more than one block",
    ),
    (Case(add(ROWS, COLUMNS, ROWS)), "tf.AddV2", "needs a relayout to get from %b"),
    (Case(add(COLUMNS, layout(TPUS), COLUMNS, VECTOR)), "tf.AddV2", "needs a relayout"),
    (Case(add(ROWS, ROWS.replace("tpus", "twins"), ROWS)), "tf.AddV2", "needs a relayout"),
    (
        Case(on_tpus(_SHARD + laid_out("%n", "tf.Neg", {"%v": VECTOR}, layout(TPUS)))),
        "tf.Neg",
        "needs a relayout",
    ),
    (
        Case(
            on_tpus(
                _SHARD + laid_out("%n", "tf.Mul", {"%v": VECTOR, "%a": _UNRANKED}, CUT),
                arguments=f"%id: tensor<i32>, %a: {_UNRANKED}",
            )
        ),
        "tf.Mul",
        "needs a relayout to get from %a",
    ),
    (
        Case(on_tpus(constant("%v", layout(TPUS)) + relayout("%r", "%v", CUT))),
        "tf.Relayout",
        "needs a relayout",
    ),
]
