"""The options that extend the op table."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from eqsat.ops.table import BUILT_IN_OPS, OpTable


def add_op_options(add: Callable[..., object]) -> None:
    add("--ops", metavar="FILE", help="declare the effects and devices of ops, in TOML")
    add(
        "--kernels", metavar="FILE", help="run this Python file, whose KERNELS say what ops compute"
    )


def ops_from(options: argparse.Namespace) -> OpTable:
    ops = BUILT_IN_OPS
    if options.ops is not None:
        from eqsat.ops.declarations import load_ops

        ops = load_ops(options.ops)
    if options.kernels is not None:
        from eqsat.semantics.custom import with_kernels

        ops = with_kernels(options.kernels, ops)
    return ops
