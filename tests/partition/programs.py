"""Small clusters, written one op to a line."""

import re
from pathlib import Path

import eqsat

EXAMPLES = Path(__file__).parents[2] / "examples"
HOST = '_xla_outside_compilation = "host"'
_DEVICES = ", ".join(
    f'"/job:worker/replica:0/task:0/device:{name}:0"' for name in ("CPU", "TPU_SYSTEM", "TPU")
)


def cluster(arguments, body, result="tensor<f32>", before="", after="", functions=""):
    """A module whose cluster runs `body` and returns `%out`, which is `%r` outside."""
    return eqsat.parse(f"""module attributes {{tf.devices = [{_DEVICES}]}} {{
  func.func @main({arguments}) -> {result} {{
    {before}
    %r = "tf_device.cluster"() ({{
      {body}
      tf_device.return %out : {result}
    }}) {{allow_soft_placement = true, num_cores_per_replica = 1, topology = "", device_assignment = []}} : () -> {result}
    {after}
    return %r : {result}
  }}
  {functions}
}}""")


def workload(name):
    return eqsat.parse_file(EXAMPLES / "workloads" / f"{name}.mlir")


def partition(module, **options):
    """The optimiser's result, which must mean the same as `module`."""
    result = eqsat.partition_module(module, **options)
    verdict = eqsat.check(
        module,
        eqsat.parse(eqsat.print_module(result.module)),
        strict_order=options.get("strict_order", False),
        same_side=options.get("placement", "keep") == "keep" and "rules" not in options,
    )
    assert verdict.verdict == "no difference found", str(verdict)
    return result


def sides(result, pattern):
    """The side of each op whose name matches, in textual order."""
    ops = list(result.module.op.walk())
    inside = {inner for op in ops if op.name == "tf_device.cluster" for inner in op.walk()}
    found = [op for op in ops if re.fullmatch(pattern, op.name)]
    return ["device" if op in inside else "host" for op in found]
