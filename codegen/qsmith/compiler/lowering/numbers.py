"""The two kinds of number: a static binary point, and a run-time exponent."""

from __future__ import annotations

import math
from dataclasses import dataclass

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import WORD
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.program import Node

SHORT = 2**15 - 1
_TESTED_BITS = 7


@dataclass(frozen=True)
class Fixed:
    """Worth node × unit."""

    node: Node
    unit: float

    @property
    def span(self) -> Interval:
        return self.node.lo * self.unit, self.node.hi * self.unit

    @property
    def magnitude(self) -> float:
        return intervals.magnitude(self.span)


@dataclass(frozen=True)
class Scaled:
    """Worth node × unit, and × `times` too if that integer is given.

    Such a product is left undone until its user says which kind of number it needs.
    """

    node: Node
    unit: float
    times: Node | None = None


Number = Fixed | Scaled


def fit(magnitude: float, base: float, limit: int = WORD) -> float:
    """The finest unit, `base` times a power of two, in which `magnitude` is at most `limit`."""
    if not magnitude:
        return base
    mantissa, exponent = math.frexp(magnitude / base / limit)
    return math.ldexp(base, exponent - (mantissa == 0.5))


def shift_between(ratio: float) -> int | None:
    """The power of two that a positive `ratio` is, if it is one to within rounding."""
    mantissa, exponent = math.frexp(ratio)
    if mantissa < 0.5 + 1e-12:
        return exponent - 1
    return exponent if mantissa > 1 - 1e-12 else None


def excess_bits(magnitude: float, limit: int = WORD) -> int:
    """How far a value has to be shifted down to fit."""
    return max(0, math.frexp(fit(magnitude, 1.0, limit))[1] - 1)


def inward(span: Interval, unit: float) -> tuple[int, int]:
    """The counts within a span. An end that is a count to within rounding stays in."""
    lo, hi = (max(-(2.0**63), min(2.0**63, end / unit)) for end in span)
    below, above = (min(1e-13 * abs(end) + 1e-9, 1 / 4) for end in (lo, hi))
    return math.ceil(lo - below), math.floor(hi + above)


def testable(lo: int, hi: int) -> tuple[int, int]:
    """Slightly narrower ends, with so few bits that a test of them loads no constant."""
    grain = 1 << max((hi - lo).bit_length() - _TESTED_BITS, 0)
    most = (hi + 1) // grain * grain - 1
    return min(lo if 0 < lo < grain else -(-lo // grain) * grain, most), most


def toward_zero(value: float, unit: float) -> int:
    """Constants that are compared or selected all round one way, so that equal ones stay equal."""
    lo, hi = inward((value, value), unit)
    return hi if value > 0 else lo
