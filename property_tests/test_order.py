"""Effects that conflict across the sides stay in order, in any nest of loops and branches."""

from itertools import combinations, count

from hypothesis import given, note
from hypothesis import strategies as st

import eqsat
from property_tests.profile import examples
from tests.partition import test_order as order
from tests.partition.programs import HOST
from tests.partition.test_order import FLAG, STRING, VARIABLE, F

OPS = {
    "read": f'%NEW = "tf.ReadVariableOp"(%v) {{TAG}} : ({VARIABLE}) -> {F}',
    "write": f'"tf.AssignVariableOp"(%v, %OLD) {{TAG}} : ({VARIABLE}, {F}) -> ()',
    "outfeed": f'"tf.OutfeedEnqueueTuple"(%OLD) {{TAG}} : ({F}) -> ()',
    "callback": f'%NEW = "tf.PyFunc"(%OLD) {{TAG}} : ({F}) -> {F}',
    "assert": f'"tf.Assert"(%p, %OLD) {{TAG}} : ({FLAG}, {F}) -> ()',
    "print": f'"tf.PrintV2"(%s) {{TAG}} : ({STRING}) -> ()',
    "pure": f'%NEW = "tf.Tanh"(%OLD) {{TAG}} : ({F}) -> {F}',
}
LEAVES = [(kind, True) for kind in OPS if kind != "outfeed"]
LEAVES += [(kind, False) for kind in ("read", "outfeed", "pure")]

leaves = st.tuples(st.sampled_from(LEAVES), st.integers(0, 3))
statements = st.recursive(
    leaves,
    lambda inner: st.tuples(st.sampled_from(["if", "while", "for"]), st.lists(inner, max_size=4)),
    max_leaves=6,
)


def spell(body, values, numbers, kinds):
    values = list(values)
    for what, detail in body:
        number = next(numbers)
        if isinstance(what, str):
            lines = "\n".join(spell(detail, values, numbers, kinds))
            trips = 2 if what == "for" else None
            yield (
                order.branch(lines)
                if what == "if"
                else order.loop(lines, trips=trips, name=f"l{number}")
            )
            continue
        kind, on_host = kinds[str(number)] = what
        tag = f'tag = "{number}"' + f", {HOST}" * on_host
        line = OPS[kind].replace("TAG", tag).replace("OLD", values[-1 - detail % len(values)])
        values += [f"v{number}"] * ("NEW" in line)
        yield line.replace("NEW", f"v{number}")


def must_keep(host, device, strict):
    if "pure" in (host, device) or host == device == "read":
        return False
    return strict or (host != "print" and (host, device) != ("assert", "read"))


def tagged(module):
    """A run, and its nodes by tag and turn."""
    run = order.Run(module)
    nodes, turns = {}, {}
    for node, op in run.ops.items():
        if tag := op.attributes.get("tag", "").strip('"'):
            nodes[tag, next(turns.setdefault(tag, count()))] = node
    return run, nodes


@examples(40)
@given(st.lists(statements, min_size=2, max_size=7), st.sampled_from(sorted(order.WAYS)))
def test_conflicting_effects_keep_their_order(body, way):
    kinds = {}
    module = order.program(*spell(body, ["x", "out"], count(), kinds))
    result = order.WAYS[way](module)
    note(eqsat.print_module(module) + eqsat.print_module(result))
    (_, source), (run, nodes) = tagged(module), tagged(result)
    for first, second in combinations(source, 2):
        (device, both), (host, either) = sorted(
            [kinds[first[0]], kinds[second[0]]], key=lambda kind: kind[1]
        )
        if either and not both and must_keep(host, device, way == "strict"):
            assert nodes[first] in run.behind(nodes[second]), (first, second)
