"""The TPU as a `Target`: its baseline, its problems, and the lowering of their schedules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cache, partial

from eqsat.egraph.saturation import Stop
from eqsat.ir import types
from eqsat.ir.core import Module, Operation, Syntax, Value
from eqsat.ir.diagnostics import EqsatError
from eqsat.ir.verifier import verify
from eqsat.ops.forms import Form
from eqsat.ops.table import CONSTANT
from eqsat.partition.problem import CannotOptimise, Options
from eqsat.partition.schedule import Schedule
from eqsat.partition.target import Emitted, Variant
from eqsat.targets.tpu.build import Draft
from eqsat.targets.tpu.checks import is_acknowledgement, read_past_checks
from eqsat.targets.tpu.pacing import paced
from eqsat.targets.tpu.passes.context import PassContext, Settings
from eqsat.targets.tpu.passes.grouping import baseline_plan, is_transferable
from eqsat.targets.tpu.passes.lowering import lower
from eqsat.targets.tpu.passes.pipeline import run_pipeline, with_inlining
from eqsat.targets.tpu.passes.plan import Plan
from eqsat.targets.tpu.passes.registry import EXTRACT, HEAD_TAIL, MARK
from eqsat.targets.tpu.passes.sink_logs import sink_logs
from eqsat.targets.tpu.problems import Problems
from eqsat.targets.tpu.traffic import count_traffic, host_work, traffic_outside


class Tpu:
    has_host_program = True
    constant = CONSTANT

    def __init__(
        self, module: Module, options: Options, settings: Settings, syntax: Syntax | None
    ) -> None:
        self._options, self._settings = options, settings
        self._passes = copy(settings)
        """A user's rule files are in the optimiser's views, and not in that of the passes."""
        self._passes.rules = settings.rules._replace(files=(), edit=None)
        marking = with_inlining([MARK, EXTRACT], module, settings)[:-1]
        self.marked = run_pipeline(module, marking, self._passes, syntax or module.syntax)
        self.stops: list[Stop] = []
        """The limits that ended the saturation of a value view."""

    def can_cross(self, type: str) -> bool:
        return is_transferable(type)

    def host_work(self, op: Operation) -> int:
        return host_work(op)

    def has_kernels(self, op: Operation) -> bool:
        form = Form.of(op, {}, self._settings.ops)
        return form.has_kernel("host") and form.has_kernel("device")

    def can_pack(self, type: str) -> bool:
        return _can_pack(type)

    def pack(self, scalars: Sequence[Value], origin: Operation) -> tuple[Operation, Operation]:
        element, axis = types.element_type(scalars[0].type), {"axis": "0 : i64"}
        vector = [Value(str(types.TensorType((len(scalars),), element)))]
        unpacked = [Value(each.type) for each in scalars]
        pack = Operation("tf.Pack", scalars, vector, axis, offset=origin.offset)
        return pack, Operation("tf.Unpack", vector, unpacked, axis, offset=origin.offset)

    def baseline(self) -> Emitted[Module]:
        """What mark, head-tail and extract make."""
        trimmed = run_pipeline(self.marked, [HEAD_TAIL], self._passes, self.marked.syntax)
        plan = baseline_plan(trimmed, self._passes, self._options.strict_order)
        return self._counted(lower(trimmed, plan, self._passes))

    def variants(self, options: Options) -> Iterator[Variant[Module]]:
        modules = [self.marked]
        if options.placement == "free":
            modules = [read_past_checks(self.marked, self._passes)]
            # An acknowledgement takes a round trip of its own, which may not pay.
            if any(map(is_acknowledgement, modules[0].op.walk())):
                modules.insert(0, self.marked)
            if options.sink_logs and options.move_floats and not options.strict_order:
                modules += [sink_logs(each, self._passes) for each in modules]
        for module in dict.fromkeys(modules):
            problems = Problems(PassContext(module, self._passes), options, self._settings)
            self.stops += filter(None, [each.graph.stop for each in problems.found])
            rest = traffic_outside(problems.survey, [each.shape for each in problems.found])
            yield Variant(problems.found, partial(self._emit, problems), problems.obstacles, rest)

    def _emit(self, problems: Problems, schedules: Sequence[Schedule]) -> Emitted[Module]:
        draft = Draft(problems.survey, schedules)
        module = draft.module
        try:
            verify(module)
            groups = paced(module, draft.groups, draft.trip_counts)
            if problems.obstacles or len(schedules) < len(problems.found):
                groups += baseline_plan(module, self._passes, self._options.strict_order).groups
            parts = draft.head, draft.tail, draft.trip_counts, draft.predicates
            plan = Plan(groups, *parts, problems.promise, draft.gated)
            return self._counted(lower(module, plan, self._passes))
        except EqsatError as error:
            reason = f"the optimised plan was refused: {error.diagnostics[0].message}"
            raise CannotOptimise(self.marked.op, reason) from None

    def _counted(self, module: Module) -> Emitted[Module]:
        return Emitted(module, count_traffic(module, self._options.model))


@cache
def _can_pack(type: str) -> bool:
    """Whether it is a scalar that either side can pack and unpack."""
    element = types.element_type(type)
    vector = f"tensor<2x{element}>"
    forms = Form("tf.Pack", {}, [type, type], vector), Form("tf.Unpack", {}, [vector], type)
    is_scalar = type == f"tensor<{element}>"
    return is_scalar and all(form.runs_on("host") and form.runs_on("device") for form in forms)
