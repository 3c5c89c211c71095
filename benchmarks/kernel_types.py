"""Rebuild the column `host_only` of eqsat/ops/ops.tsv from TensorFlow's kernel registry.

    python benchmarks/kernel_types.py

An entry names an operand or a result of an op, and the element types there for which the CPU has a
kernel and XLA has none. XLA's kernels are the same for every back end; a wheel registers them for
the CPU.
"""

from collections import defaultdict
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

ELEMENTS = {
    tf.bool: "i1",
    tf.bfloat16: "bf16",
    tf.complex64: "complex<f32>",
    tf.complex128: "complex<f64>",
    **{tf.as_dtype(f"float{bits}"): f"f{bits}" for bits in (16, 32, 64)},
    **{tf.as_dtype(f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{tf.as_dtype(f"uint{bits}"): f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{
        tf.as_dtype(name): f"!tf_type.{name}"
        for name in ("qint8", "qint16", "qint32", "quint8", "quint16", "variant")
    },
}


def accepted(registered, attribute):
    """The types that some kernel takes for this attribute of its op."""
    found = set()
    for kernel in registered:
        limits = [c.allowed_values.list.type for c in kernel.constraint if c.name == attribute.name]
        found.update(limits[0] if limits else [dtype.as_datatype_enum for dtype in ELEMENTS])
    return found.intersection(attribute.allowed_values.list.type or found)


def place(op, attribute):
    """Where a value of the attribute's type stands. An index behind a list counts from the end."""
    for side, arguments in (("in", op.input_arg), ("out", op.output_arg)):
        is_list = [bool(each.number_attr or each.type_list_attr) for each in arguments]
        for index, argument in enumerate(arguments):
            if argument.type_attr == attribute.name and not any(is_list[:index]):
                return side, index
            if argument.type_attr == attribute.name and not any(is_list[index + 1 :]):
                return side, index - len(arguments)
    return None


def rows():
    tf.function(tf.negative, jit_compile=True)(1.0)  # XLA registers its kernels on first use.
    registered = defaultdict(list)
    for kernel in kernels.get_all_registered_kernels().kernel:
        if not kernel.label:
            registered[kernel.op, kernel.device_type].append(kernel)
    for name in sorted(name for name, device in registered if device == "XLA_CPU_JIT"):
        # The CPU kernel of an Xla op only calls XLA, and an op like _Arg stands in no module.
        op = None if name.startswith(("Xla", "_")) else op_def_registry.get(name)
        for attribute in op.attr if op else ():
            lacking = accepted(registered[name, "CPU"], attribute)
            lacking -= accepted(registered[name, "XLA_CPU_JIT"], attribute)
            listed = [text for dtype, text in ELEMENTS.items() if dtype.as_datatype_enum in lacking]
            if listed and (found := place(op, attribute)):
                yield f"tf.{name}", f"{found[0]}{found[1]}:{','.join(listed)}"


if __name__ == "__main__":
    entries = defaultdict(list)
    for name, entry in rows():
        entries[name].append(entry)
    path = Path(__file__).parents[1] / "eqsat" / "ops" / "ops.tsv"
    table = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()]
    for row in table[1:]:
        row[table[0].index("host_only")] = " ".join(entries[row[0]]) or "-"
    path.write_text("".join("\t".join(row) + "\n" for row in table), encoding="utf-8")
