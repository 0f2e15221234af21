"""Enclose a smooth function on arrays, with polynomials that Arb has certified.

Arb, through python-flint, takes microseconds for each number, which is too slow for every box of
every round. So it gives a Taylor polynomial and a bound on the remainder for each short piece of
the domain. Those are evaluated with float64's sums and products alone, and never with the
platform's maths library, whose accuracy no standard fixes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from flint import arb, arb_series, ctx

from qsmith.compiler.proofs.spans import TINY, Span
from qsmith.language.signal import Floats

_BITS = 128  # of Arb's midpoints, so that each coefficient is the nearest float64
_TERMS = 10  # of a series: the polynomial's, and one that bounds the remainder
_PIECES_A_UNIT = 64  # a power of two, so that the distance from a piece's centre is exact
_HALF_PIECE = 1 / (2 * _PIECES_A_UNIT)
_ROUNDING = 2.0**-53 * (1 + 2.0**-20)  # of one operation, with room for their products
_GRID = 2.0**10  # ends of a derivative's range are moved out to it, so Arb's version is unseen

# For a ball, balls that hold the first _TERMS Taylor coefficients about any point of it.
Series = Callable[[arb], Sequence[arb]]


def series_of(function: Callable[[Any], Any]) -> Series:
    """For a function that is written in the methods of Arb's power series."""

    def series(x: arb) -> list[arb]:
        found = function(arb_series([x, 1], prec=_TERMS))
        if found.prec < _TERMS:
            raise RuntimeError(f"qsmith needs flint.ctx.cap to be at least {_TERMS}.")
        return [found[k] for k in range(_TERMS)]

    return series


def hypergeometric(a: float, b: float, c: float, scale: Callable[[], arb]) -> Series:
    """A multiple of Gauss's ₂F₁(a, b; c; (1 − x)/2), whose derivatives are of the same form."""

    def series(x: arb) -> list[arb]:
        found, factor = [], scale()
        for k in range(_TERMS):
            found.append(factor * ((1 - x) / 2).hypgeom_2f1(a + k, b + k, c + k))
            factor *= arb(a + k) * (b + k) / (-2 * (c + k) * (k + 1))
        return found

    return series


def enclosed(number: Callable[[], arb]) -> Span:
    """The ends in float64 of a number that Arb works out."""
    with ctx.workprec(_BITS):
        ball = number()
        return Span.around(float(ball.lower()), float(ball.upper()))


class Taylor:
    """A function on [lo, hi]. It is unknown over half a piece beyond that."""

    def __init__(self, series: Series, lo: float, hi: float) -> None:
        self._series = series
        self._first, self._last = round(lo * _PIECES_A_UNIT), round(hi * _PIECES_A_UNIT)

    def _on_pieces(self, radius: float) -> list[Sequence[arb]]:
        pieces = range(self._first, self._last + 1)
        return [self._series(arb(i / _PIECES_A_UNIT, radius)) for i in pieces]

    @functools.cached_property
    def _over_pieces(self) -> list[Sequence[arb]]:
        with ctx.workprec(_BITS):
            return self._on_pieces(_HALF_PIECE)

    @functools.cached_property
    def _polynomials(self) -> Floats:
        """[power of t, value or error, piece]. The second polynomial is in |t|."""
        found = np.zeros((_TERMS, 2, len(self._over_pieces)))
        with ctx.workprec(_BITS):
            for piece, terms in enumerate(self._on_pieces(0)):
                for k, term in enumerate(terms[:-1]):
                    near = float(term)
                    # Horner's rule rounds term k at most 2k + 1 times (Higham, 2002, section 5.1).
                    off = abs(term - near) + abs(arb(near)) * (2 * k + 1) * _ROUNDING
                    found[k, :, piece] = near, _power_above(off)
                found[-1, 1, piece] = _power_above(abs(self._over_pieces[piece][-1]))  # Lagrange's
        return found

    def __call__(self, x: Any) -> Span:
        """At each of an array of numbers."""
        piece = np.rint(x * _PIECES_A_UNIT)
        is_known = (self._first <= piece) & (piece <= self._last)
        terms = self._polynomials[..., np.where(is_known, piece - self._first, 0).astype(int)]
        t = np.where(is_known, x - piece / _PIECES_A_UNIT, np.nan)
        both, t = terms[-1], np.stack([t, abs(t)])
        for term in terms[-2::-1]:
            both = both * t + term
        error = both[1] * (1 + 2 * _TERMS * _ROUNDING) + TINY * (t[1] > 0)  # its own rounding too
        return Span.around(both[0] - error, both[0] + error)

    @functools.cache  # noqa: B019  (each lives as long as the module)
    def derivative(self, order: int) -> Span:
        """Its range over the whole domain."""
        balls = [terms[order] * math.factorial(order) for terms in self._over_pieces]
        lo, hi = min(float(x.lower()) for x in balls), max(float(x.upper()) for x in balls)
        ends = Span.around(lo, hi)
        return Span(np.floor(ends.lo * _GRID) / _GRID, np.ceil(ends.hi * _GRID) / _GRID)


def _power_above(size: arb) -> float:
    most = float(size.upper())
    return math.ldexp(1.0, math.frexp(most)[1]) if 0 < most < math.inf else most
