"""The types of values. Each has a width, which the costs and the C follow.

A node's type follows from its kind and its bounds, so no pass can leave it out of date.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.intervals import Interval


@dataclass(frozen=True, repr=False)
class Type:
    bits: int

    @property
    def bytes(self) -> int:
        return -(-self.bits // 8)

    def words(self, word_bits: int) -> int:
        """The registers that a value takes."""
        return max(-(-self.bits // word_bits), 1)


@dataclass(frozen=True, repr=False)
class PlainType(Type):
    name: str

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class FloatingType(PlainType):
    """A mantissa with an exponent of its own."""

    mantissa_bits: int


@dataclass(frozen=True, repr=False)
class _Whole(Type):
    is_signed: bool  # if so, the sign is one of the bits

    @property
    def span(self) -> tuple[int, int]:
        lo = -(1 << self.bits - 1) * self.is_signed
        return lo, lo + (1 << self.bits) - 1

    def fits(self, other: _Whole) -> bool:
        return other.is_signed >= self.is_signed and self.bits <= other.bits - (
            other.is_signed > self.is_signed
        )


@dataclass(frozen=True, repr=False)
class IntegerType(_Whole):
    """A machine integer, on which operations wrap."""

    def __repr__(self) -> str:
        return f"{'' if self.is_signed else 'u'}int{self.bits}"

    @property
    def ctype(self) -> str:
        return f"{self}_t"

    def wrapped(self, x: int) -> int:
        lo = self.span[0]
        return (x - lo) % (1 << self.bits) + lo

    def holding(self, exact: Interval) -> Interval:
        """Where values within `exact` lie once they have wrapped."""
        return exact if intervals.within(exact, self.span) else self.span

    def narrowed(self, span: Interval) -> tuple[int, int]:
        """The integers of this type within a span that may have been rounded."""
        least, most = self.span
        lo, hi = (min(max(end, least), most) for end in span)
        return math.floor(lo), math.ceil(hi)


@dataclass(frozen=True, repr=False)
class FixedType(_Whole):
    """Counts of a static unit, in the fewest bits that hold their bounds. They never wrap."""

    def __repr__(self) -> str:
        return f"{'' if self.is_signed else 'u'}fixed{self.bits}"

    @functools.cached_property
    def is_wide(self) -> bool:
        """Whether arithmetic on it needs 64 bits."""
        return not self.fits(INT32)

    @functools.cached_property
    def storage(self) -> IntegerType:
        """The narrowest C type for a variable: signed if possible, for safety."""
        return next((held for held in _STORED if self.fits(held)), INT64)


INT16, INT32, INT64 = (IntegerType(bits, True) for bits in (16, 32, 64))
_STORED = INT16, IntegerType(16, False), INT32, IntegerType(32, False)
NOTHING, BOOL, REAL = PlainType(0, "none"), PlainType(1, "bool"), PlainType(64, "real")
SCALED, LONG = FloatingType(64, "scaled", 30), FloatingType(64, "long", 53)

_fixed = functools.cache(FixedType)
_BEYOND_ANY = 2**128  # stands for a bound that is infinite


def fixed_type(lo: float, hi: float) -> FixedType:
    above = int(min(max(hi, 0), _BEYOND_ANY)).bit_length()
    if lo >= 0:
        return _fixed(max(above, 1), False)
    return _fixed(max(above, (~math.floor(max(lo, -_BEYOND_ANY))).bit_length()) + 1, True)


def integer_type_of(dtype: Any) -> IntegerType | None:
    if dtype is None:
        return None
    return IntegerType(8 * np.dtype(dtype).itemsize, np.dtype(dtype).kind == "i")
