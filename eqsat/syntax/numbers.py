"""Integer and floating-point literals: their values, their bits, and how MLIR prints them."""

from __future__ import annotations

import math
import re
import struct
from functools import lru_cache

LITERAL = re.compile(r"-?(?:0x[0-9A-Fa-f]++|[0-9]++(?:\.[0-9]*+(?:[eE][-+]?[0-9]++)?)?)")

_INTEGER_TYPE = re.compile(r"([su]?)i([0-9]{1,4})")
_MAX_DIGITS = 3100
"""Enough for the widest integer type that `_INTEGER_TYPE` admits, and within Python's limit."""


class LiteralError(Exception):
    """A literal does not fit its type. The parser adds the location."""


class IntegerFormat:
    """An integer type. Values are handled as their unsigned bit patterns."""

    def __init__(self, width: int, signedness: str) -> None:
        self.width = width
        self.unsigned = signedness == "u"
        self._half = (1 << width) >> 1
        self._range = range(
            0 if self.unsigned else -self._half, self._half if signedness == "s" else 1 << width
        )

    def bits(self, literal: str) -> int:
        if self.width == 1 and literal in ("true", "false"):
            return int(literal == "true")
        if "." in literal or literal in ("true", "false"):
            raise LiteralError("expected an integer for this type")
        value = _integer(literal)
        if value not in self._range:
            raise LiteralError("integer constant out of range for attribute")
        return value % (1 << self.width)

    def spell(self, bits: int) -> str:
        if self.width == 1:
            return "true" if bits else "false"
        return str(bits if self.unsigned or bits < self._half else bits - (1 << self.width))


class FloatFormat:
    """A floating-point type. Values are handled as their bit patterns."""

    def __init__(self, width: int, code: str, digits: int) -> None:
        self.width = width
        self._packer = struct.Struct("<" + code)
        self._dropped = self._packer.size * 8 - width
        """bf16 is held as an f32 without its low bits."""
        self._digits = digits
        """How many decimal digits always identify a value."""

    def bits(self, literal: str) -> int:
        if "." in literal:
            return self.round(float(literal))
        if not literal.startswith("0x"):
            raise LiteralError("expected a floating-point literal, with a decimal point")
        bits = _integer(literal)
        if bits >> self.width:
            raise LiteralError("hexadecimal float constant out of range for type")
        return bits

    def spell(self, bits: int) -> str:
        """Six digits if they identify the value, else all digits, else the bits."""
        packed = (bits << self._dropped).to_bytes(self._packer.size, "little")
        value: float = self._packer.unpack(packed)[0]
        if math.isfinite(value):
            sign = "-" if bits >> (self.width - 1) else ""
            digits, power = _decimal(abs(value), 6)
            short = f"{sign}{digits[0]}.{digits[1:]:0<6}e{power:+03}"
            if self.round(float(short)) == bits:
                return short
            full = sign + _full_spelling(abs(value), self._digits)
            if "." in full:
                return full
        return f"0x{bits:X}"

    def round(self, value: float) -> int:
        try:
            packed = self._packer.pack(value)
        except OverflowError:
            packed = self._packer.pack(math.copysign(math.inf, value))
        bits = int.from_bytes(packed, "little")
        if not self._dropped:
            return bits
        kept, rest = divmod(bits, 1 << self._dropped)
        # The first rounding can make a tie that was not there; its error then breaks the tie.
        error: float = abs(value) - abs(self._packer.unpack(packed)[0])
        tie = 1 << (self._dropped - 1)
        return kept + (rest > tie or (rest == tie and (error > 0 if error else kept % 2 == 1)))


NumberFormat = IntegerFormat | FloatFormat

_FLOATS = {
    "f16": FloatFormat(16, "e", 5),
    "bf16": FloatFormat(16, "f", 4),
    "f32": FloatFormat(32, "f", 9),
    "f64": FloatFormat(64, "d", 17),
}


@lru_cache(maxsize=256)
def number_format(type: str) -> NumberFormat | None:
    """`None` for a type whose literals are kept as they were written."""
    match = _INTEGER_TYPE.fullmatch("i64" if type == "index" else type)
    return IntegerFormat(int(match[2]), match[1]) if match else _FLOATS.get(type)


def _integer(literal: str) -> int:
    if len(literal) > _MAX_DIGITS:
        raise LiteralError("integer constant out of range for attribute")
    return int(literal, 16 if "x" in literal else 10)


def _decimal(value: float, precision: int) -> tuple[str, int]:
    """At most `precision` leading digits, and the power of ten of the first.

    LLVM cuts off surplus digits by an estimate from the bit length before it rounds, so its last
    digit can be one below the nearest. The same is done here, to print the same text.
    """
    if not value:
        return "0", 0
    numerator, denominator = value.as_integer_ratio()
    places = denominator.bit_length() - 1
    exact = numerator * 5**places
    surplus_bits = max(0, exact.bit_length() - (precision * 196 + 58) // 59)
    cut = surplus_bits * 59 // 196
    digits = str(exact // 10**cut)
    scale = cut - places
    if len(digits) > precision:
        scale += len(digits) - precision
        digits = str(int(digits[:precision]) + (digits[precision] >= "5"))
    return digits.rstrip("0"), scale + len(digits) - 1


def _full_spelling(value: float, precision: int) -> str:
    digits, power = _decimal(value, precision)
    padding = power + 1 - len(digits)
    if padding > 3 or power >= precision or power < -3:
        return f"{digits[0]}.{digits[1:] or '0'}E{power:+}"
    if padding >= 0:
        return digits + "0" * padding
    if power >= 0:
        return f"{digits[: power + 1]}.{digits[power + 1 :]}"
    return "0." + "0" * (-power - 1) + digits
