"""Short ways to write the programs that the checker's tests compare."""

import re

from eqsat.ir.verifier import verify
from eqsat.semantics import Verdict, check
from eqsat.syntax import parse

_TYPES = {
    "F": "tensor<f32>",
    "I": "tensor<i32>",
    "B": "tensor<i1>",
    "S": "tensor<!tf_type.string>",
    "R": "tensor<!tf_type.resource<tensor<f32>>>",
    "K": "tensor<3x!tf_type.string>",
    "T": "!mhlo.token",
}
HOST = '_xla_outside_compilation = "0"'
KEY = '%key = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> K\n'
ARGUMENTS = "%x: F, %y: F, %n: I, %p: B, %s: S, %v: R, %w: R"


def module(text, name="in.mlir"):
    """Parses `text`, in which a lone capital letter stands for a type."""
    parsed = parse(re.sub(r'(?<![\w."@])[FIBSRKT](?![\w"])', lambda m: _TYPES[m[0]], text), name)
    verify(parsed)
    return parsed


def compare(before, after, **options):
    return check(module(before, "before.mlir"), module(after, "after.mlir"), **options)


def kinds(before, after, **options):
    """The kinds of difference. The check must not be undecided."""
    result = compare(before, after, **options)
    assert result.verdict is not Verdict.UNDECIDED, result
    return {str(finding.kind) for finding in result.findings}


def main(body, result=None, arguments=ARGUMENTS):
    """A function that returns `%r` if it has a result type."""
    ending = f"func.return %r : {result}" if result else "func.return"
    return f"func.func @main({arguments}) -> ({result or ''}) {{\n{body}\n{ending}\n}}\n"


def _returning(op, body, result, attributes):
    ending = f"tf_device.return %o : {result}" if result else "tf_device.return"
    return f'"{op}"() ({{\n{body}\n{ending}\n}}) {{{attributes}}} : () -> ({result or ""})\n'


def cluster(body, result=None, attributes=""):
    """Gives the `%o` of its body as `%r`, if it has a result type."""
    return ("%r = " if result else "") + _returning("tf_device.cluster", body, result, attributes)


def launch(body):
    return _returning("tf_device.launch", body, None, 'device = "/device:CPU:0"')


def split(hosts, device, result=None, attributes=""):
    """A `parallel_execute` of one host program, or a list of them, and a cluster."""
    regions = [
        launch(KEY + host) + "tf_device.return"
        for host in ([hosts] if isinstance(hosts, str) else hosts)
    ]
    inner = _returning("tf_device.cluster", device, result, attributes)
    regions.append(
        f"%c = {inner}tf_device.return %c : {result}" if result else f"{inner}tf_device.return"
    )
    text = ", ".join(f"{{\n{region}\n}}" for region in regions)
    return f'{"%r = " if result else ""}"tf_device.parallel_execute"() ({text}) : () -> ({result or ""})\n'


def op(name, signature, *operands, to="", attributes=""):
    """`op("Neg", "F -> F", "%x", to="%a")`."""
    inputs, outputs = signature.split("->")
    name = name if "." in name else f"tf.{name}"
    call = f'"{name}"({", ".join(operands)}) {{{attributes}}} : ({inputs}) -> ({outputs})\n'
    return f"{to} = {call}" if to else call


def const(name, value, type):
    return op("Const", f"-> {type}", to=name, attributes=f"value = dense<{value}> : {type}")


def exchange(key, signature, *operands, to="", manual="false"):
    keys = (
        f'send_key = "{key}", recv_key = "{key}", host_mlir_module = "", manual_sharding = {manual}'
    )
    return op("_XlaHostComputeMlir", signature, *operands, to=to, attributes=keys)


def host_receive(key, type, to, core=0):
    attributes = f'key = "{key}", device_ordinal = {core} : i64'
    return op("_XlaRecvAtHost", f"K -> {type}", "%key", to=to, attributes=attributes)


def host_send(key, type, value, core=0):
    attributes = f'key = "{key}", device_ordinal = {core} : i64'
    return op("_XlaSendFromHost", f"{type}, K ->", value, "%key", attributes=attributes)


def branches(name, selector, type, *bodies):
    regions = ", ".join(f'{{\n{body}"tf.Yield"() : () -> ()\n}}' for body in bodies)
    return f'"tf.{name}Region"({selector}) ({regions}) {{is_stateless = false}} : ({type}) -> ()\n'


def loop(condition, body):
    """Counts `%i` up from 0 while `condition` gives a true `%go`."""
    return f"""{const("%zero", 0, "I")}{const("%one", 1, "I")}
    %end = "tf.WhileRegion"(%zero) ({{
    ^bb0(%i: I):
      {condition}"tf.Yield"(%go) : (B) -> ()
    }}, {{
    ^bb0(%i: I):
      {body}{op("AddV2", "I, I -> I", "%i", "%one", to="%next")}"tf.Yield"(%next) : (I) -> ()
    }}) {{is_stateless = false, parallel_iterations = 1 : i64}} : (I) -> I
    """
