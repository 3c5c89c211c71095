"""Kernels from Python, running a function on given tensors, and products too large to be quick."""

import pickle

import numpy as np
import pytest

import eqsat
from eqsat.cli import main as command
from eqsat.semantics import NoKernel, Verdict
from tests.semantics.programs import compare, main, module, op

V = "tensor<3xf32>"


def chain(*names, attributes=""):
    steps = [
        op(name, f"{V} -> {V}", f"%v{i}", to=f"%v{i + 1}", attributes=attributes * ("." in name))
        for i, name in enumerate(names)
    ]
    return main("".join(steps).replace(f"%v{len(names)}", "%r"), V, f"%v0: {V}")


@pytest.mark.parametrize(
    ("kernels", "verdict"),
    [
        ({}, Verdict.UNDECIDED),
        ({"tf.BesselI0e": np.abs}, Verdict.NO_DIFFERENCE),
        ({"tf.BesselI0e": np.cbrt}, Verdict.DIFFERENT),
    ],
)
def test_a_kernel_decides_a_law(kernels, verdict):
    ops = eqsat.with_kernels(kernels)
    assert compare(chain("Neg", "BesselI0e"), chain("BesselI0e"), ops=ops).verdict is verdict


def test_a_kernel_gets_the_attributes_that_it_names():
    seen = []

    def kernel(x, *, by, axes, mode, exact=True):
        seen.append((by, axes, mode, exact))
        x *= by
        return x

    attributes = 'by = 2.5 : f32, axes = [1, -2], mode = "up", exact = false, other = 1 : i64'
    program, x = module(chain("my.Scale", attributes=attributes)), np.float32([1, 2, 4])
    (result,) = eqsat.evaluate(program, [x], ops=eqsat.with_kernels({"my.Scale": kernel}))
    assert (result.tolist(), x.tolist()) == ([2.5, 5, 10], [1, 2, 4])
    assert seen == [(2.5, [1, -2], "up", False)]


def test_a_kernel_may_give_several_results():
    body = op("my.Parts", f"{V} -> {V}, {V}", "%x", to="%low, %r")
    ops = eqsat.with_kernels({"my.Parts": np.modf})
    (whole,) = eqsat.evaluate(module(main(body, V, f"%x: {V}")), [[1.5, 2.5, -3.5]], ops=ops)
    assert whole.tolist() == [1, 2, -3]


def test_evaluating_names_the_op_that_fails_or_is_unknown():
    with pytest.raises(NoKernel, match=r"tf\.Digamma"):
        eqsat.evaluate(module(chain("Digamma")), [[1, 2, 3]])
    gather = op("Gather", f"{V}, I -> F", "%x", "%n", to="%r")
    program = module(main(gather, "F", f"%x: {V}, %n: I"))
    assert eqsat.evaluate(program, [[5, 6, 7], 2]) == [7]
    with pytest.raises(ValueError, match=r"tf\.Gather fails"):
        eqsat.evaluate(program, [[5, 6, 7], 3])


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ('\ufeffimport numpy\r\nKERNELS = {"tf.BesselI0e": numpy.abs}\r\n', 0, ""),
        ("KERNELS = {", 1, "k.py:1:11: error: '{' was never closed"),
        ("\nimport absent_module", 1, "k.py:2:1: error: ModuleNotFoundError"),
        ("kernels = {}", 1, "defines no dictionary KERNELS"),
        ('KERNELS = {"Digamma": abs}', 1, "must map an op's full name to a function"),
        ('KERNELS = {"tf.Neg": abs}', 1, "has a kernel already"),
        ('KERNELS = {"tf.PrintV2": abs}', 1, "has effects"),
        ('\nKERNELS = {"tf.BesselI0e": lambda x: x[9]}', 1, "k.py:2:1: error: the kernel of tf."),
        ('KERNELS = {"tf.BesselI0e": lambda x: None}', 1, "returned None, and not numbers"),
    ],
)
def test_the_command_takes_a_file(tmp_path, monkeypatch, capsys, text, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.py").write_bytes(text.encode())
    for name, ops in (("a", ["Neg", "BesselI0e"]), ("b", ["BesselI0e"])):
        (tmp_path / name).write_text(chain(*ops))
    assert command(["check", "a", "b", "--kernels", "k.py"]) == status
    assert message in capsys.readouterr().err


def test_kernels_from_a_file_can_go_to_another_process(tmp_path):
    path = tmp_path / "k.py"
    path.write_text('KERNELS = {"my.Twice": lambda x: 2 * x}')
    ops = pickle.loads(pickle.dumps(eqsat.with_kernels(path)))
    assert eqsat.evaluate(module(chain("my.Twice")), [[1, 2, 3]], ops=ops)[0].tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("size", "verdict"), [(4, "different"), (80, "different"), (4096, "undecided")]
)
def test_a_product_runs_if_the_budget_allows(size, verdict):
    type = f"tensor<{size}x{size}xf32>"
    before, after = (
        main(
            op("MatMul", f"{type}, {type} -> {type}", *each, to="%r"),
            type,
            f"%x: {type}, %y: {type}",
        )
        for each in (["%x", "%y"], ["%y", "%x"])
    )
    assert compare(before, after).verdict == verdict


def test_an_op_that_takes_no_sample_shows_no_difference():
    image, unknown = "tensor<1x4x6x7xi32>", "tensor<?x?x?x?xi32>"

    def program(negated, type, *operands):
        window = 'padding = "VALID", strides = [1, 1, 1, 1]'
        body = op("Neg", f"{type} -> {type}", negated, to="%n")
        body += op(
            "Conv2D", f"{image}, {unknown} -> {unknown}", *operands, to="%r", attributes=window
        )
        return main(body, unknown, f"%x: {image}, %w: {unknown}")

    result = compare(program("%x", image, "%n", "%w"), program("%w", unknown, "%x", "%n"))
    assert not result.findings
