"""Small DTensor programs, as text."""

import eqsat
from eqsat.semantics.results import Verdict

SPMD = "dtensor-spmd-expansion"
LOWER = "dtensor-lower-send-recv"
WHOLE = "unsharded,"
VECTOR = "tensor<4xf32>"


def mesh(name, kind, devices, task=0):
    ids = ",".join(map(str, range(len(devices))))
    names = ",".join(f"/job:w/task:{task}/device:{kind}:{each}" for each in devices)
    return f"{name}|x={len(devices)}|{ids}|{ids}|{names}"


CPU = mesh("cpu", "CPU", [0])
OTHER_CPU = mesh("other", "CPU", [5])
CPUS = mesh("cpus", "CPU", [1, 2])
OTHER_CPUS = mesh("others", "CPU", [3, 4])
TPU = mesh("tpu", "TPU", [0])
TPUS = mesh("tpus", "TPU", [0, 1])
GPU = mesh("gpu", "GPU", [0])
GPUS = mesh("gpus", "GPU", [0, 1])


def layout(mesh, specs=WHOLE):
    return f"sharding_specs:{specs} mesh:{mesh}"


def annotate(result, value, layout, type=VECTOR):
    attributes = f"global_shape = #tf_type.shape<*>, layout = #dtensor.layout<{layout}>"
    return f'{result} = "tf.DTensorLayout"({value}) {{{attributes}}} : ({type}) -> {type}\n'


def laid_out(result, name, operands, layout, type=VECTOR, attributes=""):
    """An op and its annotation. `operands` maps names to types."""
    signature = f"({', '.join(operands.values())}) -> {type}"
    op = f'{result}_ = "{name}"({", ".join(operands)}) {{{attributes}}} : {signature}\n'
    return op + annotate(result, f"{result}_", layout, type)


def constant(result, layout, elements="[1.0, 2.0, 3.0, 4.0]", type=VECTOR):
    return laid_out(result, "tf.Const", {}, layout, type, f"value = dense<{elements}> : {type}")


def send(value, target, specs=WHOLE, key="k", type=VECTOR):
    return (
        f'"tf.DTensorSend"({value}) {{key = "{key}", target_mesh = #dtensor.mesh<{target}>, '
        f"target_layout = #dtensor.layout<{layout(target, specs)}>}} : ({type}) -> ()\n"
    )


def recv(result, source, target, specs=WHOLE, key="k", type=VECTOR):
    attributes = (
        f'key = "{key}", mesh = #dtensor.mesh<{target}>, shape = #tf_type.shape<4>, '
        f"source_layout = #dtensor.layout<{source}>"
    )
    return laid_out(result, "tf.DTensorRecv", {}, layout(target, specs), type, attributes)


def cluster(mesh, body, returned=None, type=VECTOR):
    attributes = f'{{_mesh = "{mesh}"}}' if mesh else ""
    if returned is None:
        return f'"tf_device.cluster"() ({{\n{body}tf_device.return\n}}) {attributes} : () -> ()\n'
    end = f"tf_device.return {returned} : {type}"
    return f'%out = "tf_device.cluster"() ({{\n{body}{end}\n}}) {attributes} : () -> {type}\n'


def main(body, arguments="%id: tensor<i32>", type=VECTOR):
    if "%out = " not in body:
        return f"func.func @main({arguments}) {{\n{body}func.return\n}}\n"
    return f"func.func @main({arguments}) -> {type} {{\n{body}func.return %out : {type}\n}}\n"


def copy(source, target, source_specs=WHOLE, target_specs=WHOLE, *, recv_first=False, before=""):
    """Copies a constant from one mesh to another, and returns it."""
    origin = layout(source, source_specs)
    clusters = [
        cluster(source, before + constant("%v", origin) + send("%v", target, target_specs)),
        cluster(target, recv("%r", origin, target, target_specs), "%r"),
    ]
    return main("".join(reversed(clusters) if recv_first else clusters))


def run(text, passes, **options):
    return eqsat.run_passes(eqsat.parse(text), passes, **options)


def named(module, name):
    return [op for op in module.op.walk() if op.name == name]


def assert_same_meaning(text, module):
    result = eqsat.check(eqsat.parse(text), module)
    assert result.verdict == Verdict.NO_DIFFERENCE, str(result)
