"""TensorFlow's `TopologyProto`, which says where in the mesh each TPU sits.

Its four integer fields are decoded here, which spares every run the import of a protobuf library.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import NamedTuple

_RANK = 4
_MESH_SHAPE, _TASKS, _TPUS_PER_TASK, _COORDINATES = 1, 2, 3, 4
_VARINT, _FIXED64, _BYTES, _GROUP_START, _GROUP_END, _FIXED32 = range(6)
_UNPARSABLE = "failed to parse 'topology' attribute to TopologyProto"

_Coordinate = tuple[int, ...]


class TopologyError(Exception):
    """The topology, the assignment and the devices do not fit together."""


class _Topology(NamedTuple):
    mesh_shape: _Coordinate
    tasks: int
    tpus_per_task: int
    coordinates: list[int]


def tasks_of_cores(
    proto: bytes, assignment: Sequence[int], cores: int, tasks: int, tpus_per_task: int
) -> list[int]:
    """For each core of `assignment`, the position of the task that owns its TPU."""
    topology = _parse(proto)
    _check_sizes(topology, tasks, tpus_per_task)
    listed = _distinct(topology.coordinates, topology.mesh_shape, "topology")
    tpus = {coordinate: index for index, coordinate in enumerate(listed)}
    if len(assignment) != cores * _RANK:
        raise TopologyError(
            "length of 'device_assignment' must be 'num_replicas' * 'num_cores_per_replica' * 4 "
            f"(1 * {cores} * 4), got {len(assignment)}"
        )
    found = []
    for coordinate in _distinct(assignment, topology.mesh_shape, "device_assignment"):
        if coordinate not in tpus:
            raise TopologyError(
                f"no TPU device found for 'device_assignment' device coordinate {coordinate}"
            )
        found.append(tpus[coordinate] // tpus_per_task)
    return found


def _check_sizes(topology: _Topology, tasks: int, tpus_per_task: int) -> None:
    if len(topology.mesh_shape) != _RANK:
        raise TopologyError(
            f"'topology' 'mesh_shape' must be rank 4, got rank {len(topology.mesh_shape)}"
        )
    for index, size in enumerate(topology.mesh_shape):
        if size <= 0:
            raise TopologyError(
                f"'topology' 'mesh_shape' dimension {index} must be positive, got {size}"
            )
    if topology.tasks != tasks:
        raise TopologyError(
            "number of tasks from available TPU devices must be 'num_tasks' in 'topology' "
            f"({topology.tasks}), got {tasks}"
        )
    if topology.tpus_per_task != tpus_per_task:
        raise TopologyError(
            "number of TPU devices available per task must be 'num_tpu_devices_per_task' in "
            f"'topology' ({topology.tpus_per_task}), got {tpus_per_task}"
        )
    if len(topology.coordinates) != tasks * tpus_per_task * _RANK:
        raise TopologyError(
            "length of 'device_coordinates' in 'topology' must be 'num_tasks' * "
            f"'num_tpus_per_task' * 4 ({tasks} * {tpus_per_task} * 4), "
            f"got {len(topology.coordinates)}"
        )


def _distinct(numbers: Sequence[int], shape: _Coordinate, name: str) -> Iterator[_Coordinate]:
    """The coordinates of the attribute `name`, which must differ and lie inside the mesh."""
    seen = set()
    for start in range(0, len(numbers), _RANK):
        coordinate = tuple(numbers[start : start + _RANK])
        if not all(0 <= index < size for index, size in zip(coordinate, shape, strict=True)):
            raise TopologyError(
                f"device coordinate {coordinate} in '{name}' is outside of mesh shape {shape}"
            )
        if coordinate in seen:
            raise TopologyError(f"'{name}' has duplicate device coordinate {coordinate}")
        seen.add(coordinate)
        yield coordinate


def _parse(proto: bytes) -> _Topology:
    numbers: dict[int, list[int]] = {
        _MESH_SHAPE: [],
        _TASKS: [0],
        _TPUS_PER_TASK: [0],
        _COORDINATES: [],
    }
    for field, payload in _fields(proto):
        if isinstance(payload, int) and field in numbers:
            numbers[field].append(_int32(payload))
        elif isinstance(payload, bytes) and field in (_MESH_SHAPE, _COORDINATES):
            packed = BytesIO(payload)
            while packed.tell() < len(payload):
                numbers[field].append(_int32(_varint(packed)))
    return _Topology(
        tuple(numbers[_MESH_SHAPE]),
        numbers[_TASKS][-1],
        numbers[_TPUS_PER_TASK][-1],
        numbers[_COORDINATES],
    )


def _fields(proto: bytes) -> Iterator[tuple[int, int | bytes]]:
    """The top-level varint and length-delimited fields. Fields of other forms are skipped."""
    reader = BytesIO(proto)
    open_groups: list[int] = []
    while reader.tell() < len(proto):
        field, form = divmod(_varint(reader), 8)
        if field == 0:
            raise TopologyError(_UNPARSABLE)
        if form in (_VARINT, _BYTES):
            payload = _varint(reader) if form == _VARINT else _take(reader, _varint(reader))
            if not open_groups:
                yield field, payload
        elif form in (_FIXED64, _FIXED32):
            _take(reader, 8 if form == _FIXED64 else 4)
        elif form == _GROUP_START:
            open_groups.append(field)
        elif form != _GROUP_END or not open_groups or open_groups.pop() != field:
            raise TopologyError(_UNPARSABLE)
    if open_groups:
        raise TopologyError(_UNPARSABLE)


def _int32(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


def _take(reader: BytesIO, count: int) -> bytes:
    if count > len(reader.getbuffer()) - reader.tell():
        raise TopologyError(_UNPARSABLE)
    return reader.read(count)


def _varint(reader: BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        [byte] = _take(reader, 1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise TopologyError(_UNPARSABLE)
