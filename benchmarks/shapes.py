"""Generated programs of a given size, in ordinary and in awkward shapes.

python benchmarks/shapes.py SHAPE OPS > program.mlir
"""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterable

T = "tensor<4xf32>"
DYNAMIC = "tensor<?xf32>"
MARK = '{_xla_outside_compilation = "c"}'
_DEVICES = ", ".join(
    f'"/job:worker/replica:0/task:0/device:{name}:0"' for name in ("CPU", "TPU_SYSTEM", "TPU")
)
_PLACEMENT = (
    'allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1, topology = ""'
)


def op(result: str, name: str, operands: list[str], attributes: str = "", type: str = T) -> str:
    target, made = (f"{result} = ", type) if result else ("", "()")
    taken = ", ".join([type] * len(operands))
    return f'{target}"{name}"({", ".join(operands)}) {attributes} : ({taken}) -> {made}'


def cluster(result: str, lines: Iterable[str], returned: str) -> list[str]:
    return [
        f'{result} = "tf_device.cluster"() ({{',
        *lines,
        f"tf_device.return {returned} : {T}",
        f"}}) {{{_PLACEMENT}}} : () -> {T}",
    ]


def function(name: str, lines: Iterable[str], returned: str, visibility: str = "") -> list[str]:
    arguments = f"%x: {T}, %p: tensor<i1>"
    head = f"func.func {visibility} @{name}({arguments}) -> {T} {{"
    return [head, *lines, f"func.return {returned} : {T}", "}"]


def module(*parts: Iterable[str]) -> str:
    lines = [line for part in parts for line in part]
    return "\n".join([f"module attributes {{tf.devices = [{_DEVICES}]}} {{", *lines, "}", ""])


def program(lines: Iterable[str], returned: str, *callees: list[str]) -> str:
    return module(function("main", cluster("%out", lines, returned), "%out"), *callees)


def call(result: str, callee: str, argument: str) -> str:
    return f"{result} = func.call @{callee}({argument}, %p) : ({T}, tensor<i1>) -> {T}"


def _dataflow(size: int, host_op: Callable[[int, str], str]) -> list[str]:
    """Each op uses recent values, and one in ten is made by `host_op`."""
    rng = random.Random(0)
    lines = [op("%v0", "tf.Neg", ["%x"])]
    for i in range(1, size):
        left, right = (f"%v{rng.randrange(max(0, i - 20), i)}" for _ in range(2))
        lines.append(host_op(i, left) if i % 10 == 0 else op(f"%v{i}", "tf.AddV2", [left, right]))
    return lines


def ordinary(size: int) -> str:
    """One op in ten is marked. Every other one of those has unknown effects."""

    def host_op(i: int, operand: str) -> str:
        return op(f"%v{i}", "tf.Tanh" if i % 20 else "tf.Observe", [operand], MARK)

    return program(_dataflow(size, host_op), f"%v{size - 1}")


def transfers(size: int) -> str:
    """A device function in which one op in ten is a host compute."""

    def host_op(i: int, operand: str) -> str:
        keys = f'{{host_mlir_module = "", recv_key = "r{i}", send_key = "s{i}"}}'
        return op(f"%v{i}", "tf._XlaHostComputeMlir", [operand], keys)

    return module(function("main", _dataflow(size, host_op), f"%v{size - 1}"))


def chain(size: int) -> str:
    """One long chain of marked ops, between two device ops."""
    lines = [op(f"%v{i}", "tf.Tanh", [f"%v{i - 1}"], MARK) for i in range(1, size)]
    last = op("%last", "tf.Neg", [f"%v{size - 1}"])
    return program([op("%v0", "tf.Neg", ["%x"]), *lines, last], "%last")


def fan_out(size: int) -> str:
    """One device value that every op uses. One in ten is marked."""
    lines = [
        op(f"%v{i}", "tf.Abs", ["%v0"]) if i % 10 else op("", "tf.Observe", ["%v0"], MARK)
        for i in range(1, size)
    ]
    return program([op("%v0", "tf.Neg", ["%x"]), *lines], "%v0")


def fan_in(size: int) -> str:
    """One marked op that uses every value."""
    values = [f"%v{i}" for i in range(size)]
    lines = [op(value, "tf.Neg", ["%x"]) for value in values]
    lines += [op("%sum", "tf.AddN", values, MARK), op("%last", "tf.Neg", ["%sum"])]
    return program(lines, "%last")


def edges(size: int) -> str:
    """Many independent marked ops, half of them for the head and half for the tail."""
    lines = []
    for i in range(size // 3):
        lines += [
            op(f"%h{i}", "tf.Tanh", ["%x"], MARK),
            op(f"%d{i}", "tf.Neg", [f"%h{i}"]),
            op("", "tf.Observe", [f"%d{i}"], MARK),
        ]
    return program(lines, "%d0")


def conditionals(size: int) -> str:
    """Conditionals in a row, each with a marked op in one branch."""
    lines = [op("%v0", "tf.Neg", ["%x"])]
    count = size // 5
    for i in range(1, count + 1):
        lines += [
            f'%v{i} = "tf.IfRegion"(%p) ({{',
            op("%a", "tf.Tanh", [f"%v{i - 1}"], MARK),
            op("", "tf.Yield", ["%a"]),
            "}, {",
            op("%a", "tf.Abs", [f"%v{i - 1}"]),
            op("", "tf.Yield", ["%a"]),
            f"}}) {{is_stateless = true}} : (tensor<i1>) -> {T}",
        ]
    return program(lines, f"%v{count}")


def dynamic(size: int) -> str:
    """Pairs of marked ops that share a value of unknown shape."""
    lines = [op("%v0", "tf.Neg", ["%x"])]
    count = size // 3
    for i in range(1, count + 1):
        lines += [
            f'%d{i} = "tf.Filter"(%v{i - 1}) {MARK} : ({T}) -> {DYNAMIC}',
            f'%s{i} = "tf.Summarise"(%d{i}) {MARK} : ({DYNAMIC}) -> {T}',
            op(f"%v{i}", "tf.Neg", [f"%s{i}"]),
        ]
    return program(lines, f"%v{count}")


def functions(size: int) -> str:
    """Many functions, each with a small cluster."""
    lines = [
        op("%a", "tf.Neg", ["%x"]),
        op("%b", "tf.Tanh", ["%a"], MARK),
        op("%c", "tf.Neg", ["%b"]),
    ]
    return module(*[function(f"f{i}", cluster("%r", lines, "%c"), "%r") for i in range(size // 7)])


def call_chain(size: int) -> str:
    """A cluster that calls a function that calls a function, and so on, down to a transfer."""
    depth = size // 3
    links = [
        function(f"f{i}", [call("%r", f"f{i + 1}", "%x")], "%r", "private") for i in range(depth)
    ]
    send = op("", "tf.XlaSendToHost", ["%x"], '{key = "k"}')
    return program(
        [call("%r", "f0", "%x")], "%r", *links, function(f"f{depth}", [send], "%x", "private")
    )


def nested(size: int) -> str:
    """Conditionals 100 deep, with the ops spread over the levels."""
    depth = 100
    lines = []
    for level in range(depth):
        lines += [op(f"%v{level}_{i}", "tf.Neg", ["%x"]) for i in range(max(1, size // depth - 4))]
        lines += [op("", "tf.Observe", [f"%v{level}_0"], MARK), '"tf.IfRegion"(%p) ({']
    end = op("", "tf.Yield", [])
    lines += [end, "}, {", end, "}) {is_stateless = false} : (tensor<i1>) -> ()"] * depth
    return program(lines, "%v0_0")


def reductions(size: int) -> str:
    """A loop of ten trips over one layer after another. The host prints three figures for each."""
    big, small, index = "tensor<128x128xf32>", "tensor<f32>", "tensor<i32>"
    text, count = "tensor<!tf_type.string>", max(size // 10, 1)
    numbers = {"%zero": (0, index), "%one": (1, index), "%n": (10, index)}
    numbers |= {"%axes": ([0, 1], "tensor<2xi32>"), "%w": (0.5, big)}
    lines = [
        op(v, "tf.Const", [], f"{{value = dense<{n}> : {t}}}", t) for v, (n, t) in numbers.items()
    ]
    lines += [
        '%loop:2 = "tf.WhileRegion"(%zero, %w) ({',
        f"^bb0(%i: {index}, %v0: {big}):",
        f'%more = "tf.Less"(%i, %n) : ({index}, {index}) -> tensor<i1>',
        op("", "tf.Yield", ["%more"], type="tensor<i1>"),
        "}, {",
        f"^bb0(%i: {index}, %v0: {big}):",
    ]
    for i in range(count):
        reduced = {"Mean": f"%q{i}", "Max": f"%b{i}", "Min": f"%v{i + 1}"}
        lines += [
            op(f"%m{i}", "tf.MatMul", [f"%v{i}", "%w"], type=big),
            op(f"%b{i}", "tf.AddV2", [f"%m{i}", f"%v{i}"], type=big),
            op(f"%v{i + 1}", "tf.Relu", [f"%b{i}"], type=big),
            op(f"%q{i}", "tf.Square", [f"%v{i + 1}"], MARK, big),
            *[
                f'%{name}{i} = "tf.{name}"({x}, %axes) {MARK} : ({big}, tensor<2xi32>) -> {small}'
                for name, x in reduced.items()
            ],
            op(f"%r{i}", "tf.Sqrt", [f"%Mean{i}"], MARK, small),
            f'%s{i} = "tf.StringFormat"(%r{i}, %Max{i}, %Min{i}) {MARK} '
            f": ({small}, {small}, {small}) -> {text}",
            op("", "tf.PrintV2", [f"%s{i}"], MARK, text),
        ]
    lines += [
        op("%j", "tf.AddV2", ["%i", "%one"], type=index),
        f'"tf.Yield"(%j, %v{count}) : ({index}, {big}) -> ()',
        f"}}) {{is_stateless = false}} : ({index}, {big}) -> ({index}, {big})",
        f'%last = "tf.Summarise"(%loop#1) : ({big}) -> {T}',
    ]
    return program(lines, "%last")


def constant(size: int) -> str:
    """A marked constant of 500 bytes for each op asked for: 50 MB at 100,000."""
    count = size * 500 // 8
    type = f"tensor<{count}xf32>"
    value = f'dense<"0x{random.Random(0).randbytes(4 * count).hex().upper()}"> : {type}'
    lines = [
        f'%c = "tf.Const"() {{_xla_outside_compilation = "c", value = {value}}} : () -> {type}',
        f'%r = "tf.Summarise"(%c) : ({type}) -> {T}',
    ]
    return program(lines, "%r")


SHAPES: dict[str, Callable[[int], str]] = {
    shape.__name__: shape
    for shape in (
        *(ordinary, transfers, chain, fan_out, fan_in, edges, conditionals, dynamic),
        *(functions, call_chain, nested, reductions, constant),
    )
}

if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in SHAPES or not sys.argv[2].isdigit():
        sys.exit(f"usage: shapes.py {'|'.join(SHAPES)} OPS")
    sys.stdout.write(SHAPES[sys.argv[1]](int(sys.argv[2])))
