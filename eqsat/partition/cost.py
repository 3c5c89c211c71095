"""The cost model: what transfers and host work cost, and how often control flow runs."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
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
    """The share by which the bytes that cross may exceed the baseline's."""
    max_moved_bytes: float | None = None
    """An op moves to the host only if it reads and writes at most this much."""
    max_held_bytes: float | None = None
    """The most that the device may keep alive only to send it later."""
    packed: float = 0.0
    """Each scalar that is put into a vector to cross, and taken out again."""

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


class Traffic(NamedTuple):
    """Expected counts for one call and one replica."""

    round_trips: float = 0
    one_way: float = 0
    tensors: float = 0
    bytes: float = 0
    host_work: float = 0
    """Bytes that host ops read and write."""
    cost: float = 0
    held_bytes: float = 0
    """The most that the device keeps alive at once, after its own last use, to send it later."""
    dynamic_tensors: int = 0
    """Crossing tensors of unknown size, each counted once."""
    write_backs: float = 0
    """Results of the host's work after a cluster that go to the device. No cluster waits."""
    write_back_transfers: float = 0
    """The transfers that carry them."""


def total(parts: Iterable[Traffic]) -> Traffic:
    columns = zip(Traffic(), *parts, strict=True)
    sums = Traffic._make([round(math.fsum(column), 6) for column in columns])
    return sums._replace(dynamic_tensors=int(sums.dynamic_tensors))


def priced(counts: Traffic, crossing: Sequence[tuple[str, float]], model: CostModel) -> Traffic:
    """`counts` with its cost, given the type of each tensor that crosses and how often it does."""
    tensors = math.fsum([times for _, times in crossing])
    size = math.fsum([times * model.priced_bytes(type) for type, times in crossing])
    together, each = model.write_back_prices()
    cost = model.round_trip * counts.round_trips + model.one_way * counts.one_way
    cost += model.tensor * tensors + model.link_byte * size + model.host_byte * counts.host_work
    cost += together * counts.write_back_transfers + each * counts.write_backs
    dynamic = sum([static_bytes(type) is None for type, _ in crossing])
    return total([counts._replace(tensors=tensors, bytes=size, cost=cost, dynamic_tensors=dynamic)])
