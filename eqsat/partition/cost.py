"""The cost model: what transfers and host work cost, and how often control flow runs."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from eqsat.files import read_text
from eqsat.ir import types
from eqsat.ir.diagnostics import Location, error_at

_NUMBER_TYPE = re.compile(r"(complex<)?(?:bf|f|ui|si|i)([0-9]{1,4})\w*>?")
_LARGEST = 1e12
"""Larger prices and counts would leave the solver's range."""
_MOST_BYTES = 2**62


class CostModel(NamedTuple):
    """Prices are in nominal microseconds. They are assumptions, not TPU timings."""

    round_trip: float = 100.0
    """A transfer whose answer the device waits for."""
    one_way: float = 10.0
    """A transfer without an answer."""
    tensor: float = 2.0
    """Each tensor that crosses, by a transfer or at the cluster's edge."""
    link_byte: float = 1e-4
    host_byte: float = 5e-5
    """Each byte that a host op reads or writes."""
    write_back: float | None = None
    """Each result of the host that goes to the device after its cluster, as into a variable.

    The next step waits for them, so by default those of one launch cost a round trip together.
    """
    unknown_bytes: float = 65536
    """The size of a tensor whose type does not give it."""
    unknown_trips: float = 10
    """The trips of a loop whose count is not a constant."""
    then_odds: float = 0.5
    """How likely an If's first branch is. The branches of a Case are equally likely."""
    trips: Mapping[int, float] = {}
    """`unknown_trips` for single loops, by their line in the source."""
    odds: Mapping[int, float] = {}
    """`then_odds` for single Ifs, by their line in the source."""
    extra_bytes: float = 0.001
    """The share by which the bytes that cross may exceed the plain pipeline's."""
    max_moved_bytes: float | None = None
    """An op moves to the host only if it reads and writes at most this much."""
    max_held_bytes: float | None = None
    """The most that the device may keep alive only to send it later."""

    @classmethod
    def from_toml(cls, path: str | os.PathLike[str]) -> CostModel:
        """The model in a TOML file, whose keys are the fields' names."""
        import tomllib

        name = os.fspath(path)
        text = read_text(name)
        try:
            table = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            place = re.search(r"line (\d+), column (\d+)", str(error))
            location = Location(name, int(place[1]), int(place[2])) if place else Location(name)
            raise error_at(location, f"the cost model is not valid TOML: {error}") from None
        for key, value in table.items():
            if key in ("trips", "odds") and isinstance(value, dict):
                table[key] = {int(k) if _is_line(k) else k: each for k, each in value.items()}
            if problem := _problem(key, table[key]):
                found = re.search(rf"^[ \t\[]*{re.escape(key)}\b", text, re.MULTILINE)
                line = text.count("\n", 0, found.start()) + 1 if found else 1
                raise error_at(Location(name, line), problem)
        return cls(**table)

    def validate(self) -> None:
        """Raise `ValueError` if a field is out of range."""
        for key, value in self._asdict().items():
            if problem := _problem(key, value):
                raise ValueError(problem)

    def write_back_prices(self) -> tuple[float, float]:
        """For the transfer of a launch's write-backs, and for each of them."""
        return (self.round_trip, 0.0) if self.write_back is None else (0.0, self.write_back)

    def priced_bytes(self, type: str) -> float:
        size = static_bytes(type)
        return self.unknown_bytes if size is None else size

    def crossing(self, type: str) -> float:
        """The price of one tensor's passage, apart from the message that carries it."""
        return self.tensor + self.link_byte * self.priced_bytes(type)


def _is_line(key: str) -> bool:
    return re.fullmatch(r"[0-9]{1,9}", key) is not None


def _problem(key: str, value: object) -> str | None:
    if key not in CostModel._fields:
        return f"the cost model has no '{key}'; it has {', '.join(CostModel._fields)}"
    numbers = [] if value is None and CostModel._field_defaults[key] is None else [value]
    if key in ("trips", "odds"):
        if not isinstance(value, Mapping) or not all(isinstance(line, int) for line in value):
            return f"'{key}' must be a table whose keys are line numbers"
        numbers = list(value.values())
    highest = 1 if key.endswith("odds") else _LARGEST
    for number in numbers:
        is_number = isinstance(number, int | float) and not isinstance(number, bool)
        if not (is_number and 0 <= number <= highest):  # type: ignore[operator]
            return f"'{key}' must be a number from 0 to {highest:g}, not {number!r}"
    return None


@lru_cache(maxsize=8192)
def static_bytes(type: str) -> int | None:
    """The size of a tensor of numbers, if its type gives it."""
    tensor = types.as_tensor(type)
    element = tensor and _NUMBER_TYPE.fullmatch(tensor.element)
    if not tensor or not element or tensor.static_shape is None:
        return None
    width = max(1, int(element[2]) // 8) * (2 if element[1] else 1)
    return min(width * math.prod(tensor.static_shape), _MOST_BYTES)


def is_data(type: str) -> bool:
    """Whether the model charges for such a value at a cluster's edge: not strings or handles."""
    return "!tf_type." not in type


_NO_WORK = frozenset({"tf.Const", "tf.EnsureShape", "tf.Identity", "tf.IdentityN", "tf.Reshape"})


def work_bytes(name: str, *types: str) -> int:
    """What an op with operands and results of these types reads and writes."""
    return 0 if name in _NO_WORK else sum([static_bytes(type) or 0 for type in types])
