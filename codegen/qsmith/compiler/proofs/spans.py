"""Intervals that round outward, on arrays with an element for each box of inputs.

NaN stands for an end that is unknown or undefined. It spreads, and no test on it is certain.

IEEE 754 keeps a sum, product, quotient or root within u = 2⁻⁵³ of its size, unless it underflows.
An end is rounded at most three times: as a factor becomes a float64, in its operation, and as it is
moved outward. So moving it by 8u covers them, also near TINY, where the move loses u more. A sum
that underflows is exact, a root cannot, and a product or a quotient that does is widened by TINY.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

_OUTWARD = 2.0**-50
TINY = 2.0**-1022  # the least float64 that has all its digits
# Allowed for each operation of the float64 reference, and for each call of NumPy's functions.
FLOAT_ERROR = 2.0**-46


@dataclass(frozen=True, slots=True)
class Span:
    lo: Any
    hi: Any

    @staticmethod
    def around(lo: Any, hi: Any, share: float = _OUTWARD) -> Span:
        return Span(lo - abs(lo) * share, hi + abs(hi) * share)

    @staticmethod
    def of(number: Any) -> Span:
        x = np.float64(number)
        if float(x) == number:
            return Span(x, x)
        return Span.within(TINY) if abs(x) < TINY else Span.around(x, x)

    @staticmethod
    def within(radius: Any) -> Span:
        return Span.around(-radius, radius)

    @property
    def size(self) -> Any:
        return np.maximum(-self.lo, self.hi)

    def __neg__(self) -> Span:
        return Span(-self.hi, -self.lo)

    def __add__(self, other: Span) -> Span:
        return Span.around(self.lo + other.lo, self.hi + other.hi)

    def __sub__(self, other: Span) -> Span:
        return self + -other

    def __mul__(self, other: Span) -> Span:
        def ends() -> tuple[Any, Any]:
            a, b, c, d = (
                np.multiply(x, y) for x in (self.lo, self.hi) for y in (other.lo, other.hi)
            )
            least = np.minimum(np.minimum(a, b), np.minimum(c, d))
            return least, np.maximum(np.maximum(a, b), np.maximum(c, d))

        return _despite_underflow(ends)

    def __abs__(self) -> Span:
        return Span(np.maximum(np.maximum(self.lo, -self.hi), 0), self.size)

    def times(self, factor: Any) -> Span:
        x = np.float64(factor)
        if abs(x) < TINY and factor:
            return self * Span.of(factor)
        first, last = (self.lo, self.hi) if x >= 0 else (self.hi, self.lo)
        return _despite_underflow(lambda: (x * first, x * last))

    def inverse(self) -> Span:
        found = _despite_underflow(lambda: (np.divide(1, self.hi), np.divide(1, self.lo)))
        return found.given((self.lo > 0) | (self.hi < 0))

    def root(self) -> Span:
        """That of a negative number is zero, as in the C."""
        return Span.around(np.sqrt(np.maximum(self.lo, 0)), np.sqrt(np.maximum(self.hi, 0)))

    def most(self, other: Span) -> Span:
        return Span(np.maximum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def least(self, other: Span) -> Span:
        return -(-self).most(-other)

    def hull(self, other: Span) -> Span:
        return Span(np.minimum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def meet(self, other: Span) -> Span:
        return Span(np.fmax(self.lo, other.lo), np.fmin(self.hi, other.hi))

    def whole(self) -> Span:
        return Span(np.ceil(self.lo), np.floor(self.hi))

    def unless(self, condition: Any, other: Span) -> Span:
        return Span(np.where(condition, other.lo, self.lo), np.where(condition, other.hi, self.hi))

    def given(self, condition: Any) -> Span:
        return UNKNOWN.unless(condition, self)


def _despite_underflow(ends: Callable[[], tuple[Any, Any]]) -> Span:
    """The processor says if one occurred, so a product that is truly zero stays so."""
    try:
        with np.errstate(all="ignore", under="raise"):
            lo, hi = ends()
    except FloatingPointError:
        with np.errstate(all="ignore"):
            lo, hi = ends()
        lo, hi = lo - TINY, hi + TINY
    return Span.around(lo, hi)


ZERO, ONE, UNKNOWN = Span.of(0), Span.of(1), Span(np.float64("nan"), np.float64("nan"))


def decoding_error(size: Any) -> Span:
    """Of turning an output's counts into float64, with their unit and their offset."""
    return Span.within(_OUTWARD * size)


def truth(is_true: Any, is_false: Any) -> Span:
    """A condition, from where it is certain."""
    return Span(np.where(is_true, 1.0, 0.0), np.where(is_false, 0.0, 1.0))


def chosen(condition: Span, a: Span, b: Span) -> Span:
    return a.hull(b).unless(condition.lo == 1, a).unless(condition.hi == 0, b)
