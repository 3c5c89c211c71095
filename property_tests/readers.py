"""What must hold of each reader on any input. Hypothesis and atheris both check these."""

from contextlib import suppress
from pathlib import Path

from eqsat.ir.diagnostics import EqsatError
from eqsat.ir.verifier import verify
from eqsat.ops.meshes import parse_layout, parse_mesh
from eqsat.syntax import decode_text, parse, print_module, print_with_locations
from eqsat.targets.tpu.analysis.topology import TopologyError, tasks_of_cores

_PRINTED = Path(__file__).parent.parent / "tests" / "syntax" / "printed"

MLIR_SAMPLES = [
    *(path.read_text(encoding="utf-8") for path in sorted(_PRINTED.glob("*.mlir"))),
    '#a = loc("f":1:2)\n!t = tensor<2xi8>\n#v = dense<"0x01FF"> : !t\n'
    'func.func @f(%x: !t loc(#a)) {\n"tf.X"(%x) {v = #v, w = [1.5, @s::@t]} : (!t) -> () loc(#b)\n'
    'return\n}\n#b = loc(fused<1>[#a, callsite("n"("g":1:2 to :3) at unknown)])\n',
    '"builtin.module"() ({\n"func.func"() <{function_type = () -> (), sym_name = "f"}> ({\n'
    '%0 = "tf.Const"() <{value = dense_resource<r> : tensor<1xi8>}> : () -> tensor<1xi8>\n'
    '"func.return"() {a = array<i32: 1, 2>} : () -> ()\n}) : () -> ()\n}) : () -> ()\n'
    '{-# dialect_resources: {builtin: {r: "0x0100000007"}} #-}\n',
]
MESH_SAMPLES = [
    "m|x=2,y=1|0,1|0|/job:w/task:0/device:TPU:0|use_xla_spmd",
    "#dtensor.mesh<m|x=2|*CPU>",
    "sharding_specs:x,unsharded, mesh:|x=2|*TPU",
    "maximal:true, mesh:/job:w/task:0/device:CPU:0",
]
TOPOLOGY_SAMPLES = [b"\x0a\x04\x01\x01\x01\x02\x10\x01\x18\x02\x22\x08\0\0\0\0\0\0\0\x01"]


def check_mlir(data: bytes) -> bool:
    """Whether `data` is accepted. It must get a located error, or print stably in every era."""
    try:
        module = parse(decode_text(data, "in.mlir"), "in.mlir")
        verify(module)
    except EqsatError as error:
        place = error.diagnostics[0].location
        assert place.line >= 1 and place.column >= 1
        assert str(error).startswith(f"in.mlir:{place.line}:{place.column}: error: ")
        return False
    for syntax in (2020, 2022, 2024):
        text = print_module(module.replace(syntax=syntax))
        again = parse(text)
        verify(again)
        assert print_module(again.replace(syntax=syntax)) == text
    verify(parse(print_with_locations(module)))
    return True


def check_mesh(data: bytes) -> None:
    """As a mesh and as a layout, `data` is refused, or is read back from what is printed."""
    for read in (parse_mesh, parse_layout):
        try:
            value = read(data.decode("utf-8", "surrogateescape"))
        except ValueError as error:
            assert type(error) is ValueError
        else:
            assert read(str(value)) == value


def check_topology(data: bytes) -> None:
    """`data` is refused, or puts both cores on the only task."""
    with suppress(TopologyError):
        assert tasks_of_cores(data, [0, 0, 0, 0, 0, 0, 0, 1], 2, 1, 2) == [0, 0]
