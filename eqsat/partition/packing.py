"""Which scalars of a split module cross together. rules/packing.egg makes one vector of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from eqsat.engine.rulefiles import is_whole
from eqsat.ir import types
from eqsat.ir.core import Module, Operation, Value
from eqsat.partition.traffic import HOST_COMPUTE, RECEIVES_AT_HOST, SENDS_FROM_HOST
from eqsat.passes.job import Job, Pass, Settings
from eqsat.passes.runner import Runner
from eqsat.tf.forms import Form

_PARALLEL = "tf_device.parallel_execute"

_Stop = tuple[Operation, int]
"""An op on a bundle's way, and how far the scalars' indices are shifted in it."""


def pack_scalars(module: Module, settings: Settings) -> Module:
    if not is_whole("packing", settings.rules):
        return module
    packing = Pass(("packing",), lambda job: _Bundler(job).focus)
    return Runner([packing], module, settings).run(packing, module)


class _Bundler:
    def __init__(self, job: Job) -> None:
        self.focus: list[Operation] = []
        self._job = job
        self._next = {a: b for block in job.sites.blocks for a, b in pairwise(block.operations)}
        for parallel in job.sites.named(_PARALLEL):
            self._exchanges(parallel)
        for cluster in job.clusters:
            self._tail(cluster)

    def _exchanges(self, parallel: Operation) -> None:
        ends: defaultdict[str, list[Operation]] = defaultdict(list)
        for op in parallel.walk():
            for name in ("key", "send_key", "recv_key"):
                if name in op.attributes:
                    ends[op.attributes[name]].append(op)
        for pair in ends.values():
            host, device = pair[0], pair[-1]
            is_simple = (
                len(pair) == 2
                and device.name == HOST_COMPUTE
                and device.attributes.get("host_mlir_module", '""') == '""'
                and device.attributes.get("manual_sharding", "false") == "false"
            )
            if is_simple and host.name in RECEIVES_AT_HOST:
                for indices in _alike(host.results, range(len(host.results))):
                    self._bundle(indices, [(device, 0)], [(host, 0)], self._next[host])
            elif is_simple and host.name in SENDS_FROM_HOST:
                for indices in _alike(device.results, range(len(device.results))):
                    self._bundle(indices, [(host, 0)], [(device, 0)], self._next[device])

    def _tail(self, cluster: Operation) -> None:
        """The results that only the launch after the cluster uses."""
        sites = self._job.sites
        takers, givers = [(cluster.body.operations[-1], 0)], [(cluster, 0)]
        parent = sites.parent(cluster)
        if parent is not None and parent.name == _PARALLEL:
            end = self._next[cluster]
            if (
                list(end.operands) != list(cluster.results)
                or parent.blocks[-1].operations[-1] is not end
            ):
                return
            takers.append((end, 0))
            givers.append((parent, len(parent.results) - len(cluster.results)))
        outermost, shift = givers[-1]
        launch = self._next.get(outermost)
        if launch is None or launch.name != "tf_device.launch":
            return
        inside = set(launch.walk())
        results = outermost.results[shift:]
        private = [
            i for i, v in enumerate(results) if inside.issuperset(sites.users.get(v, [cluster]))
        ]
        for indices in _alike(results, private):
            self._bundle(indices, takers, givers, launch.body.operations[0])

    def _bundle(
        self, indices: list[int], takers: list[_Stop], givers: list[_Stop], user: Operation
    ) -> None:
        facts, site = self._job.facts, self._job.sites.site
        number = len(facts["bundle"])
        sender, receiver = takers[0][0], givers[-1][0]
        element = types.element_type(givers[0][0].results[indices[0]].type)
        facts["bundle"].append((number, str(types.TensorType((len(indices),), element))))
        facts["packed-by"].append((number, site[sender]))
        facts["unpacked-from"].append((number, site[receiver], site[user]))
        for table, stops in (("bundled-operand", takers), ("bundled-result", givers)):
            for op, shift in stops:
                rows = [(site[op], index + shift, number, i) for i, index in enumerate(indices)]
                facts[table].extend(rows)
                self.focus.append(op)
        self.focus.append(user)


def _alike(values: Sequence[Value], indices: Iterable[int]) -> list[list[int]]:
    """The indices of scalars that share a type, where there are several."""
    by_type = defaultdict(list)
    for index in indices:
        by_type[values[index].type].append(index)
    return [each for type, each in by_type.items() if len(each) > 1 and _can_pack(type)]


def _can_pack(type: str) -> bool:
    """Whether it is a scalar that either side can pack and unpack."""
    element = types.element_type(type)
    vector = f"tensor<2x{element}>"
    forms = Form("tf.Pack", {}, [type, type], vector), Form("tf.Unpack", {}, [vector], type)
    runs = all(form.runs_on("host") and form.runs_on("device") for form in forms)
    return runs and type == f"tensor<{element}>"
