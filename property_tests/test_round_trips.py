"""There and back: print then parse, encode then decode, wrap then hoist."""

from hypothesis import given

import eqsat
from eqsat.fuzz import strategies
from eqsat.ir.verifier import verify
from eqsat.ops.table import MARKER
from eqsat.targets.tpu.passes.registry import HOIST, WRAP
from property_tests.profile import examples


def structure(module, attributes=lambda op: op.attributes):
    """All that a module holds, with numbers for its values. It owes nothing to the printer."""
    numbers = {}

    def values(listed):
        return [(numbers.setdefault(value, len(numbers)), value.type) for value in listed]

    return [
        (
            op.name,
            values(op.operands),
            values(op.results),
            dict(attributes(op)),
            [[(values(b.arguments), len(b.operations)) for b in r.blocks] for r in op.regions],
        )
        for op in module.op.walk()
    ]


@examples(150)
@given(strategies.modules())
def test_print_then_parse(module):
    verify(module)
    text = eqsat.print_module(module)
    assert structure(eqsat.parse(text)) == structure(module)
    assert eqsat.print_module(eqsat.parse(text), syntax=module.syntax) == text


@examples(60)
@given(strategies.clusters(nested=True))
def test_another_era_and_back(module):
    older = eqsat.parse(eqsat.print_module(module, syntax=2022))
    assert eqsat.print_module(older, syntax=2024) == eqsat.print_module(module)


@examples(60)
@given(strategies.modules())
def test_encode_then_decode(module):
    decoded = eqsat.decode(eqsat.encode(module))
    assert structure(decoded) == structure(module)
    assert eqsat.print_module(decoded) == eqsat.print_module(module)


@examples(60)
@given(strategies.clusters(nested=True))
def test_wrap_then_hoist_keeps_the_host_ops(module):
    """Only the markers' values change, with the `device` of marked ops and the marks below them."""
    result = eqsat.run_passes(module, [WRAP, HOIST])

    def on_host(program):
        marked = [op for op in program.op.walk() if MARKER in op.attributes]
        host = {inner for op in marked for inner in op.walk()}
        return lambda op: (
            {**op.attributes, MARKER: "", "device": ""} if op in host else op.attributes
        )

    assert structure(result, on_host(result)) == structure(module, on_host(module))
