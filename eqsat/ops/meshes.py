"""DTensor's meshes and layouts, and the strings that spell them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

from eqsat.ir.attributes import as_string
from eqsat.ir.types import Shape

UNSHARDED = "unsharded"

_Parsed = TypeVar("_Parsed")
_NOT_DIMENSIONS = (UNSHARDED, "any", "match")
_DEVICE = re.compile(
    r"(?P<job>/job:[^/|,]+)(?:/replica:[0-9]+)?(?P<task>/task:[0-9]+)(?:/replica:[0-9]+)?"
    r"/(?:device:)?(?P<type>[A-Za-z_]\w*):(?P<id>[0-9]+)"
)
_DIMENSION = re.compile(r"([^=]+)=([0-9]{1,9})")
_ID = re.compile(r"[0-9]{1,9}")
_MOST_SHORTHAND_DEVICES = 1 << 16


class Mesh(NamedTuple):
    """A grid of devices. `Mesh()` is the empty mesh."""

    name: str = ""
    dimensions: tuple[tuple[str, int], ...] = ()
    global_ids: tuple[int, ...] = ()
    local_ids: tuple[int, ...] = ()
    local_devices: tuple[str, ...] = ()
    global_devices: tuple[str, ...] = ()
    use_xla_spmd: bool = False
    is_single_device: bool = False
    """The mesh is spelt as one device's name."""

    def __str__(self) -> str:
        if self.is_single_device:
            return self.local_devices[0]
        if not self.global_ids:
            return "empty_mesh"
        parts = [
            self.name,
            ",".join(f"{name}={size}" for name, size in self.dimensions),
            ",".join(map(str, self.global_ids)),
            ",".join(map(str, self.local_ids)),
            ",".join(self.local_devices),
        ]
        if self.global_devices:
            parts.append(",".join(self.global_devices))
        if self.use_xla_spmd:
            parts.append("use_xla_spmd")
        return "|".join(parts)

    @property
    def attribute(self) -> str:
        return f"#dtensor.mesh<{self}>"

    @property
    def size(self) -> int:
        """How many devices the mesh has, on all hosts."""
        return len(self.global_ids)

    @property
    def device_type(self) -> str:
        """`CPU`, `TPU` or `GPU`, from the first device. Empty for the empty mesh."""
        return _device_type(self.local_devices[0]) if self.local_devices else ""

    @property
    def canonical_devices(self) -> tuple[str, ...]:
        """The local devices in one spelling, without the replica that a name may leave out."""
        found = map(_read_device, self.local_devices)
        return tuple(f"{m['job']}{m['task']}/device:{m['type'].upper()}:{m['id']}" for m in found)

    @property
    def host(self) -> str:
        """The job and task of the first local device. Empty for the empty mesh."""
        return "".join(self.canonical_devices[:1]).partition("/device:")[0]

    @property
    def ordinals(self) -> tuple[int, ...]:
        """For each global id, its position among the local ids, or 0 if it is not local."""
        positions = {id: position for position, id in enumerate(self.local_ids)}
        return tuple(positions.get(id, 0) for id in range(self.size))

    def coordinates(self, position: int) -> dict[str, int]:
        """Where the device at `position` of the global ids stands along each dimension."""
        found = {}
        for name, size in reversed(self.dimensions):
            position, found[name] = divmod(position, size)
        return found

    def replicated(self, rank: int) -> Layout:
        """The layout in which every device holds the whole tensor."""
        return Layout(self, (UNSHARDED,) * rank)


class Layout(NamedTuple):
    """How a tensor is spread over a mesh. `Layout()` is the empty layout."""

    mesh: Mesh = Mesh()
    specs: tuple[str, ...] = ()
    """For each dimension of the tensor: a mesh dimension, `unsharded`, `any` or `match`."""
    is_parted: bool = False

    def __str__(self) -> str:
        if self.mesh.is_single_device:
            return f"maximal:true, mesh:{self.mesh}"
        if self == Layout():
            return "empty_layout"
        specs = "".join(f"{spec}," for spec in self.specs)
        return f"{'parted' if self.is_parted else 'sharding_specs'}:{specs} mesh:{self.mesh}"

    @property
    def attribute(self) -> str:
        return f"#dtensor.layout<{self}>"

    @property
    def is_replicated(self) -> bool:
        return all(spec == UNSHARDED for spec in self.specs)

    @property
    def shard_counts(self) -> tuple[int, ...]:
        """Into how many pieces each dimension of the tensor is cut."""
        sizes = dict(self.mesh.dimensions)
        return tuple(sizes.get(spec, 1) for spec in self.specs)

    @property
    def pieces(self) -> int:
        """How many different shards the tensor has."""
        return math.prod(self.shard_counts)

    @property
    def placement(self) -> tuple[tuple[tuple[int, int], ...], ...]:
        """For each global device and tensor dimension: which piece it holds, and of how many.

        Empty if every device holds the whole tensor.
        """
        if self.pieces == 1:
            return ()
        places = map(self.mesh.coordinates, range(self.mesh.size))
        cuts = list(zip(self.specs, self.shard_counts, strict=True))
        return tuple(tuple((at.get(spec, 0), count) for spec, count in cuts) for at in places)

    def local_shape(self, shape: Shape) -> Shape:
        """The shape of one device's shard. Raises `ValueError` if the shards would be uneven."""
        if self.pieces == 1:
            return shape
        if len(shape) != len(self.specs):
            raise ValueError(f"layout '{self}' has rank {len(self.specs)}, not {len(shape)}")
        pairs = list(zip(shape, self.shard_counts, strict=True))
        for size, count in pairs:
            if size is not None and size % count:
                raise ValueError(f"layout '{self}' cannot cut {size} into {count} equal shards")
        return tuple(None if size is None else size // count for size, count in pairs)


@lru_cache(maxsize=256)
def parse_mesh(text: str) -> Mesh:
    """Read a mesh: bare, quoted or `#dtensor.mesh<...>`. Raises `ValueError` if it is invalid."""
    return _parse("mesh", _read_mesh, text)


def parse_host_mesh(text: str) -> Mesh:
    """Read a mesh that can be the host of a TPU mesh. Raises `ValueError` if it cannot."""
    mesh = parse_mesh(text)
    if mesh.device_type != "CPU":
        raise ValueError(f"a host mesh must be of CPUs, and '{text}' is not")
    return mesh


@lru_cache(maxsize=256)
def parse_layout(text: str) -> Layout:
    """Read a layout: bare, quoted or `#dtensor.layout<...>`. Raises `ValueError` if invalid."""
    return _parse("layout", _read_layout, text)


def _parse(kind: str, read: Callable[[str], _Parsed], text: str) -> _Parsed:
    if text.startswith(f"#dtensor.{kind}<") and text.endswith(">"):
        text = text.partition("<")[2][:-1]
    elif (contents := as_string(text)) is not None:
        text = contents
    try:
        return read(text)
    except ValueError as error:
        raise ValueError(f"invalid {kind} '{text}': {error}") from None


def _read_mesh(text: str) -> Mesh:
    if text == "empty_mesh":
        return Mesh()
    parts = text.split("|")
    if len(parts) == 1:
        _device_type(text)
        return Mesh("", (), (0,), (0,), (text,), is_single_device=True)
    use_xla_spmd = parts[-1] == "use_xla_spmd"
    name, grid, *rest = [*parts[:-1], ""] if use_xla_spmd else [*parts, ""]
    dimensions = tuple(map(_read_dimension, _items(grid)))
    if len(rest) == 2 and rest[0].startswith("*"):
        rest = _expand_shorthand(rest[0][1:], math.prod(size for _, size in dimensions))
    if len(rest) not in (4, 5):
        raise ValueError("expected name|dimensions|global ids|local ids|local devices")
    ids, local_ids, devices, global_devices = map(_items, rest[:4])
    mesh = Mesh(
        name,
        dimensions,
        tuple(map(_read_id, ids)),
        tuple(map(_read_id, local_ids)),
        devices,
        global_devices,
        use_xla_spmd,
    )
    _validate(mesh)
    return mesh


def _expand_shorthand(device_type: str, size: int) -> list[str]:
    if size > _MOST_SHORTHAND_DEVICES:
        raise ValueError(f"'*' stands for at most {_MOST_SHORTHAND_DEVICES} devices, not {size}")
    ids = ",".join(map(str, range(size)))
    devices = ",".join(f"/job:localhost/task:0/device:{device_type}:{i}" for i in range(size))
    return [ids, ids, devices, ""]


def _validate(mesh: Mesh) -> None:
    names = [name for name, _ in mesh.dimensions]
    for name in names:
        if name in _NOT_DIMENSIONS:
            raise ValueError(f"a dimension cannot be called '{name}'")
        if names.count(name) > 1:
            raise ValueError(f"dimension '{name}' appears twice")
    expected = math.prod(size for _, size in mesh.dimensions)
    if mesh.size != expected:
        raise ValueError(f"the dimensions need {expected} global ids, not {mesh.size}")
    local = len(mesh.local_ids)
    if local != len(mesh.local_devices):
        raise ValueError(f"{local} local ids do not match {len(mesh.local_devices)} local devices")
    if local == 0 or mesh.size % local:
        raise ValueError(f"{local} local devices do not divide {mesh.size} global devices")
    types = sorted({_device_type(name) for name in mesh.local_devices + mesh.global_devices})
    if len(types) > 1:
        raise ValueError(f"the devices must be of one type, not {' and '.join(types)}")


def _read_layout(text: str) -> Layout:
    if text == "empty_layout":
        return Layout()
    sharding, separator, mesh_text = text.partition(" mesh:")
    kind, colon, listed = sharding.partition(":")
    if not (separator and colon) or text.count(" ") != 1:
        raise ValueError("expected 'sharding_specs:SPEC,... mesh:MESH', with exactly one space")
    mesh = _read_mesh(mesh_text)
    if (sharding == "maximal:true,") != mesh.is_single_device:
        raise ValueError("'maximal:true,' and a single-device mesh go together")
    if mesh.is_single_device:
        return Layout(mesh)
    if kind not in ("sharding_specs", "parted"):
        raise ValueError(f"expected 'sharding_specs', 'parted' or 'maximal', not '{kind}'")
    # A spec ends with its comma, so TensorFlow drops whatever follows the last one.
    specs = () if listed == "scalar," else tuple(listed.split(",")[:-1])
    for spec in specs:
        if spec in _NOT_DIMENSIONS:
            continue
        if spec not in dict(mesh.dimensions):
            raise ValueError(f"the mesh has no dimension '{spec}'")
        if specs.count(spec) > 1:
            raise ValueError(f"mesh dimension '{spec}' is used twice")
    return Layout(mesh, specs, kind == "parted")


def _items(text: str) -> tuple[str, ...]:
    return tuple(text.split(",")) if text else ()


def _read_dimension(text: str) -> tuple[str, int]:
    match = _DIMENSION.fullmatch(text)
    if match is None or int(match[2]) == 0:
        raise ValueError(f"expected a dimension and its size, such as 'x=2', not '{text}'")
    return match[1], int(match[2])


def _read_id(text: str) -> int:
    if _ID.fullmatch(text) is None:
        raise ValueError(f"'{text}' is not a device id")
    return int(text)


def _device_type(name: str) -> str:
    return _read_device(name)["type"].upper()


def _read_device(name: str) -> re.Match[str]:
    match = _DEVICE.fullmatch(name)
    if match is None:
        raise ValueError(f"'{name}' is not a device name with a job, a task, a type and an id")
    return match
