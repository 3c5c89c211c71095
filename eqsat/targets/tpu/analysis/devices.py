"""A module's devices, and which of them is the host of a cluster. docs/ops.md has the rules."""

from __future__ import annotations

import re
from collections import Counter
from itertools import product
from typing import NamedTuple

from eqsat.ir.attributes import as_array, as_bytes, as_dictionary, as_int, as_string
from eqsat.ir.core import Module, Operation
from eqsat.targets.tpu.analysis.releases import imported_before
from eqsat.targets.tpu.analysis.topology import TopologyError, tasks_of_cores

_MAX_CORES = 4096
"""Each core gets a host program of its own, so a mistyped count could exhaust memory."""

_REPLICATED_HOST = "TPU_REPLICATED_HOST"
_NAME_PART = re.compile(
    r"/job:(?P<job>[A-Za-z]\w*)"
    r"|/replica:(?P<replica>\d{1,10})"
    r"|/task:(?P<task>\d{1,10})"
    r"|/device:(?P<type>[A-Za-z]\w*):(?P<id>\d{1,10})",
    re.ASCII,
)
_SHORT_TYPE = re.compile(r"/(cpu|gpu|CPU|GPU):")


class _Device(NamedTuple):
    job: str
    replica: int
    task: int
    type: str
    id: int

    @property
    def host(self) -> str:
        return f"/job:{self.job}/replica:{self.replica}/task:{self.task}/device:CPU:0"


class Devices:
    """The devices in a module's `tf.devices`. A malformed list raises `EqsatError`."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._devices = _read_devices(module)
        self.has_tpu = any(device.type == "TPU" for device in self._devices)

    def hosts(self, cluster: Operation, replicated: bool) -> list[str]:
        """The host of each core. `replicated` says that a `tf_device.replicate` holds `cluster`.

        A module without TPUs has a single host, whatever the number of cores.
        """
        if replicated:
            cores = core_count(self._module, cluster)
            others = [f"{_REPLICATED_HOST}_{core}" for core in range(1, cores)]
            return [self.first_host(cluster, replicated), *others]
        return self._hosts(cluster, first_only=False)

    def first_host(self, cluster: Operation, replicated: bool, numbered_alias: bool = True) -> str:
        """The host of core 0. Unlike `hosts`, it accepts several cores without a topology.

        A replicated host is spelled as up to TensorFlow 2.12 without `numbered_alias`, and in a
        module from such a release.
        """
        if replicated:
            is_old = self._module.syntax != 2024 and imported_before(self._module, 13)
            return f"{_REPLICATED_HOST}_0" if numbered_alias and not is_old else _REPLICATED_HOST
        return self._hosts(cluster, first_only=True)[0]

    def _only_host(self, cluster: Operation) -> str:
        cpus = [device for device in self._devices if (device.type, device.id) == ("CPU", 0)]
        if not cpus:
            raise self._module.error(
                cluster,
                "cannot choose a host for this cluster: 'tf.devices' lists no TPU and no CPU:0",
                help="give the module the attribute "
                'tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0"]',
            )
        chiefs = [device for device in cpus if device.job == "chief"]
        return (chiefs[-1] if chiefs else cpus[0]).host

    def _hosts(self, cluster: Operation, first_only: bool) -> list[str]:
        if not self.has_tpu:
            return [self._only_host(cluster)]
        topology, assignment = _read_placement(self._module, cluster)
        cores = 1 if first_only and not topology else core_count(self._module, cluster)
        try:
            systems = self._systems()
            tpus_per_task = self._tpus_per_task(systems)
            if topology:
                tasks = tasks_of_cores(topology, assignment, cores, len(systems), tpus_per_task)
                return [systems[task].host for task in tasks]
            _check_default_placement(assignment, cores, tpus_per_task)
            return [systems[0].host]
        except TopologyError as error:
            message = f"error in fetching TPU compilation/execution devices: {error}"
            raise self._module.error(cluster, message) from None

    def _systems(self) -> list[_Device]:
        """The `TPU_SYSTEM:0` device of each task, in task order."""
        systems = [d for d in self._devices if (d.type, d.id) == ("TPU_SYSTEM", 0)]
        if not systems:
            raise TopologyError("no TPU_SYSTEM devices found")
        for other, part in product(systems, ("job", "replica")):
            if (a := getattr(systems[0], part)) != (b := getattr(other, part)):
                message = f"found TPU_SYSTEM devices with conflicting {part}s '{a}' and '{b}'"
                raise TopologyError(message)
        return sorted(systems, key=lambda system: system.task)

    def _tpus_per_task(self, systems: list[_Device]) -> int:
        tpus = Counter(device.host for device in self._devices if device.type == "TPU")
        expected, *others = (tpus[system.host] for system in systems)
        for count in others:
            if count != expected:
                raise TopologyError(
                    f"expected the number of TPU devices per host to be {expected}, got {count}"
                )
        return expected


def core_count(module: Module, cluster: Operation) -> int:
    """The cluster's `num_cores_per_replica`, or 1 if it has none."""
    text = cluster.attributes.get("num_cores_per_replica", "1")
    count = as_int(text)
    if count is None or not 1 <= count <= _MAX_CORES:
        raise module.error(
            cluster,
            f"'num_cores_per_replica' must be an integer from 1 to {_MAX_CORES}, got {text}",
        )
    return count


def _check_default_placement(assignment: list[int], cores: int, tpus_per_task: int) -> None:
    """Without a topology, a cluster runs on the first TPU of the first task."""
    if assignment:
        raise TopologyError("'device_assignment' must not be set when 'topology' is not set")
    if tpus_per_task == 0:
        raise TopologyError("no TPU device belongs to a task that has a TPU_SYSTEM device")
    if cores != 1:
        raise TopologyError(f"'num_cores_per_replica' must be equal to 1, got {cores}")


def _read_placement(module: Module, cluster: Operation) -> tuple[bytes, list[int]]:
    """The cluster's `topology` and `device_assignment`."""
    topology = as_bytes(cluster.attributes.get("topology"))
    entries = as_array(cluster.attributes.get("device_assignment"))
    if topology is None or entries is None:
        missing = "topology" if topology is None else "device_assignment"
        raise module.error(
            cluster,
            f"'{cluster.name}' op requires attribute '{missing}'",
            help='to run on the first TPU, write topology = "", device_assignment = []',
        )
    assignment = []
    for index, entry in enumerate(entries):
        number = as_int(entry)
        if number is None:
            raise module.error(
                cluster,
                "error in fetching tpu device coordinates: "
                f"bad 'device_assignment' attribute at index {index}, not an int",
            )
        assignment.append(number)
    return topology, assignment


_BAD_LIST = "'builtin.module' op bad 'tf.devices' attribute"


def _read_devices(module: Module) -> list[_Device]:
    devices = []
    for index, name in enumerate(_device_names(module)):
        if name is None:
            raise module.error(module.op, f"{_BAD_LIST} at index {index}, not a string")
        device = _parse_name(name)
        if device is None:
            raise module.error(
                module.op,
                f"{_BAD_LIST}, '{name}', not a valid device",
                help="a device's full name reads /job:NAME/replica:N/task:N/device:TYPE:N",
            )
        devices.append(device)
    return devices


def _device_names(module: Module) -> list[str | None]:
    text = module.op.attributes.get("tf.devices", "[]")
    if (entries := as_array(text)) is not None:
        return [as_string(entry) for entry in entries]
    if (dictionary := as_dictionary(text)) is not None:
        # MLIR keeps a dictionary sorted by key, and the order decides which CPU is the first.
        return [*sorted(dictionary)]
    raise module.error(
        module.op,
        "'builtin.module' op unsupported 'tf.devices' attribute",
        help="write an array of device names, or a dictionary with the names as keys",
    )


def _parse_name(name: str) -> _Device | None:
    """A full name's parts, which may come in any order. `/cpu:0` is short for `/device:CPU:0`."""
    name = _SHORT_TYPE.sub(lambda match: f"/device:{match[1].upper()}:", name)
    if _NAME_PART.sub("", name):
        return None
    parts = {
        key: value
        for match in _NAME_PART.finditer(name)
        for key, value in match.groupdict().items()
        if value is not None
    }
    if len(parts) < len(_Device._fields):
        return None
    return _Device(
        parts["job"], int(parts["replica"]), int(parts["task"]), parts["type"], int(parts["id"])
    )
