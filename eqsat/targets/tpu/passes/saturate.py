"""`-eqsat-saturate`: a user's rules alone, in either view. Without any, the built-in algebra."""

from __future__ import annotations

from eqsat.egraph import admission
from eqsat.egraph.invalid import verified
from eqsat.egraph.rulefiles import RuleFile, RuleOptions, built_in_files, library_names
from eqsat.egraph.sites import Sites
from eqsat.egraph.value_extract import extract_cheapest
from eqsat.egraph.value_graph import Node, ValueGraph
from eqsat.egraph.value_results import PICK, with_tuples, without_tuples
from eqsat.egraph.values import Reach, is_expression, reach_of, saturate_values
from eqsat.egraph.views import ALGEBRA, SCHEMAS, borrowed, declared, files_in
from eqsat.extract.graph import reachable
from eqsat.ir.core import Module, Operation, Value
from eqsat.ir.types import element_type
from eqsat.ops.forms import Form
from eqsat.ops.table import MARKER, OpTable
from eqsat.targets.tpu.passes.checked import checked_measures, checked_values
from eqsat.targets.tpu.passes.context import Pass, Settings


def _built_in_rules(options: RuleOptions) -> list[str]:
    """The built-in files that run: the algebra, unless the user's rules do without its tables."""
    own = files_in("value", options)
    algebra = declared(built_in_files([ALGEBRA], options))
    schema = declared(built_in_files(SCHEMAS["value"], options))
    names = [ALGEBRA] if not options.files or (algebra - schema) & borrowed(own) else []
    return names + library_names(options) * options.library


def value_files(options: RuleOptions) -> list[RuleFile]:
    """What the database of the value view holds."""
    names = [*SCHEMAS["value"], *_built_in_rules(options)]
    return built_in_files(names, options) + files_in("value", options)


def _expressions(
    module: Module, settings: Settings, reach: Reach
) -> tuple[list[Operation], set[Value]]:
    """The pure ops, but for those whose folding or dropping would lose a failure.

    Beside them stand the values that would lose one if a rule dropped them.
    """
    sites, ops = Sites(module), settings.ops
    pure = dict.fromkeys([op for op in sites.ops if is_expression(op, ops, reach.wide)])
    suspects = [op for op in pure if ops[op.name].fails != "never"]

    def can_fail(op: Operation) -> bool:
        return Form.of(op, sites.producer, ops).can_fail()

    kept = checked_measures(module, sites, filter(can_fail, suspects))
    known = [op for op in suspects if ops[op.name].fails != "maybe" or MARKER in op.attributes]
    if known:
        roots = [site for site, op in enumerate(sites.ops) if op not in pure]
        live = reachable(
            roots, lambda s: map(sites.site.__getitem__, sites.producers_of([sites.ops[s]]))
        )
        kept.update([op for op in known if sites.site[op] not in live and can_fail(op)])
    kept.update(filter(settings.is_unproved, pure) if settings.proved else ())
    picks = [
        op for op in sites.ops if op.name == PICK and sites.producer[op.operands[0]] not in kept
    ]
    has_own = settings.rules.has_own
    needed = checked_values(module, sites, filter(can_fail, known)) if has_own else set()
    return [op for op in (*pure, *picks) if op not in kept], needed


def saturated(module: Module, settings: Settings) -> ValueGraph | None:
    """The value view after the rules have run. None if all the user's files are in the other."""
    options = settings.rules
    if options.files and not options.library and not files_in("value", options):
        return None
    if options.need_proof:
        admission.admit(module, settings)
    ops, reach = settings.ops, reach_of(tuple(value_files(options)), options.disabled)
    if reach.has_tuples:
        several = [op for op in module.op.walk() if len(op.results) > 1]
        single = {op: op.replace(results=op.results[:1]) for op in several}
        whole = {op for op in several if is_expression(single[op], ops, reach.wide)}
        whole -= {*filter(settings.is_unproved, whole)}
        module = with_tuples(module, whole)
    expressions, needed = _expressions(module, settings, reach)
    rules, limits = _built_in_rules(options), settings.limits
    graph = saturate_values(
        module,
        expressions,
        rules,
        options,
        limits,
        settings.statistics,
        ops=ops,
        has_tuples=reach.has_tuples,
        needed=needed,
    )
    if rules:
        _drop_picks_without_kernels(graph, settings.ops)
    if graph.stop is not None:
        settings.diagnostics.append(graph.stop.warning(module.locate(module.op)))
    return graph


def _drop_picks_without_kernels(graph: ValueGraph, ops: OpTable) -> None:
    """The algebra slices other types than the source did. An unmarked op may be on either side."""

    def kernel(node: Node) -> tuple[str, str, bool]:
        return node.name, element_type(node.type), MARKER in node.attributes

    def has_kernel(node: Node) -> bool:
        form = Form(node.name, {}, [graph.types[x] for x in node.operands], node.type, ops=ops)
        on_device = MARKER in node.attributes or form.has_kernel("device")
        return ops[node.name].kind != "rearrangement" or (on_device and form.has_kernel("host"))

    written = set(map(kernel, graph.node_of.values()))
    for nodes in graph.nodes:
        nodes[:] = [node for node in nodes if kernel(node) in written or has_kernel(node)]


def _rewrite_values(module: Module, settings: Settings) -> Module:
    graph = saturated(module, settings)
    if graph is None:
        return module
    module = graph.module or module
    result = extract_cheapest(module, graph, None, settings.diagnostics, settings.statistics)
    return verified(without_tuples(result))


PASS = Pass((), lambda context: (), rewrite_values=_rewrite_values)
