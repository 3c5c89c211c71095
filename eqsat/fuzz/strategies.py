"""Hypothesis strategies for valid modules.

Each draws a list of steps and builds a module from it, so nothing is filtered out, and shrinking
deletes ops. A module that is drawn has its text in `source.text`, and as its `repr`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from hypothesis import strategies as st

from eqsat.fuzz.cluster_programs import Host, cluster_program
from eqsat.fuzz.dtensor_programs import dtensor_program
from eqsat.fuzz.token_programs import token_graph, token_program
from eqsat.ir.core import Module, Syntax
from eqsat.syntax import parse, print_module

__all__ = ["clusters", "dtensor_programs", "modules", "token_graphs", "token_programs"]

PROGRAM = "<program>"
"""The name of a drawn module's source, in messages."""

_CHOICES = st.binary(min_size=23, max_size=23)
_STEPS = st.lists(_CHOICES)


class Drawn(Module):
    """A module that is just what its source text says. Hypothesis reports it by its `repr`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"eqsat.parse(r'''\n{self.source.text}''')"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def clusters(
    *,
    host: Host = "markers",
    nested: bool = False,
    algebra: bool = False,
    syntax: Syntax = 2024,
    size: int = 3,
) -> st.SearchStrategy[Module]:
    """Programs with one or two TPU clusters, some of whose ops run on the host.

    `host` is how a program says so: with `"markers"`, with `"launches"`, or as `"automatic"`, which
    leaves unmarked what soft placement would find. `nested` adds host ops inside host ops and in
    callees. `algebra` favours slices, gathers, tiles and casts. There are about `5 * size` steps.
    """
    build = partial(cluster_program, host=host, nested=nested, algebra=algebra, syntax=syntax)
    return _programs(build, size)


def token_programs(*, syntax: Syntax = 2024, size: int = 2) -> st.SearchStrategy[Module]:
    """Input for `-xla-legalize-tf-communication`. In 2020, control flow carries tuples."""
    return _programs(partial(token_program, syntax=syntax), size)


def token_graphs(*, size: int = 2) -> st.SearchStrategy[Module]:
    """Sends and receives with tokens, whose `mhlo.after_all` ops often say more than they need."""
    return _programs(token_graph, size)


def dtensor_programs(*, expanded: bool = False, size: int = 2) -> st.SearchStrategy[Module]:
    """Two meshes that exchange tensors, as `-dtensor-spmd-expansion` takes them.

    If `expanded`, the meshes are one-to-one and the input suits `-dtensor-lower-send-recv`.
    """
    return _programs(partial(dtensor_program, expanded=expanded), size)


def modules() -> st.SearchStrategy[Module]:
    """Programs of every kind and era."""
    return st.one_of(
        clusters(nested=True),
        clusters(host="launches", nested=True, syntax=2022),
        clusters(host="automatic", algebra=True),
        clusters(syntax=2020),
        token_programs(),
        token_programs(syntax=2020),
        token_graphs(),
        dtensor_programs(),
        dtensor_programs(expanded=True),
    )


def _programs(
    build: Callable[[bytes, Sequence[bytes]], Module], size: int
) -> st.SearchStrategy[Module]:
    def module(drawn: tuple[bytes, tuple[list[bytes], ...]]) -> Module:
        header, lists = drawn
        built = build(header, [step for steps in lists for step in steps])
        read = parse(print_module(built), PROGRAM)
        return Drawn(read.op, read.source, built.syntax)

    # Hypothesis gives a list five items on average, so a longer program is several lists.
    return st.tuples(_CHOICES, st.tuples(*[_STEPS] * size)).map(module)
