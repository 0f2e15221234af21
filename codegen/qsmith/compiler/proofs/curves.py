"""What is known of the language's curves, and the certified error of their tables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from qsmith.compiler.ir.operations import Op
from qsmith.compiler.lowering.tables import LONG_BITS, SHORT_BITS, Table
from qsmith.compiler.proofs.spans import FLOAT_ERROR, ONE, TINY, ZERO, Span
from qsmith.compiler.proofs.taylor import Taylor, enclosed, hypergeometric, series_of
from qsmith.language.curves import COS
from qsmith.language.elementary import ARCCOS

_CELLS = 1 << 14  # of a table. Between their edges, the second derivative bounds the error
_OVERHANG = 2.0**-9  # of a table on [0, 1], beyond its ends
_BINS = 64  # stretches of a table, each with an error of its own
_ENDLESS = 2048  # an exponent that no float64 has


class Smooth(NamedTuple):
    """Enclosures of a function, its slope and its second derivative."""

    value: Callable[[Span], Span]
    slope: Callable[[Span], Span]
    bend: Callable[[Span], Span]


def _series_of_tanh(x: Any) -> Any:
    """In the form that keeps a ball narrow on its side of zero."""
    sign = -1 if x[0].mid() < 0 else 1
    return sign * (2 / (1 + (-2 * sign * x).exp()) - 1)


_EXP2 = Taylor(series_of(lambda x: (x * arb.const_log2()).exp()), -0.5, 0.5)
_LOG2 = Taylor(series_of(lambda x: x.log() * (1 / arb.const_log2())), 0.75, 1.5)
_COS = Taylor(series_of(lambda turns: (2 * turns).cos_pi()), 0, 0.5)
_TANH = Taylor(series_of(_series_of_tanh), -4, 4)
_ARCTAN = Taylor(series_of(lambda x: x.atan()), 0, 1)
_ARCCOS_OVER_ROOT = Taylor(hypergeometric(0.5, 0.5, 1.5, lambda: arb(2).sqrt()), 0, 1)
_LN2, _TURN = enclosed(arb.const_log2), enclosed(lambda: 2 * arb.pi())
_TWO = Span.of(2)


def _rising(at: Callable[[Any], Span]) -> Callable[[Span], Span]:
    def over(x: Span) -> Span:
        ends = at(np.array(np.broadcast_arrays(x.lo, x.hi), float))
        return Span(ends.lo[0], ends.hi[1])

    return over


@_rising
def _exp2(x: Any) -> Span:
    x = np.clip(x, -_ENDLESS, _ENDLESS)
    whole = np.rint(x)
    part, shift = _EXP2(x - whole), np.nan_to_num(whole).astype(np.int32)
    lo, hi = np.ldexp(part.lo, shift), np.ldexp(part.hi, shift)
    return Span(np.where(lo < TINY, 0, np.minimum(lo, 1 / TINY)), np.maximum(hi, TINY))


@_rising
def _log2(x: Any) -> Span:
    whole = np.frexp(x / 1.5)[1]  # which leaves a part about 1, where the logarithm is small
    found = _LOG2(np.ldexp(x, -whole)) + Span(whole * 1.0, whole * 1.0)
    return found.unless(x == np.inf, Span(0.0, np.inf))


@_rising
def _tanh(x: Any) -> Span:
    """Away from zero, it loses no digits as 2 / (1 + exp(−2x)) − 1."""
    far = _TWO * (ONE + _exp2(-Span(x, x) * _TWO * _LN2.inverse())).inverse() - ONE
    return _TANH(x).meet(far).meet(Span(-1.0, 1.0).given(x == x))


def _cos(turns: Span) -> Span:
    a, b = (_COS(abs(x - np.rint(x))) for x in (turns.lo, turns.hi))
    has_peak = np.floor(turns.hi) >= turns.lo
    has_trough = np.floor(turns.hi - 0.5) >= turns.lo - 0.5
    ends = a.hull(b)
    ends = Span(np.where(has_trough, -1, ends.lo), np.where(has_peak, 1, ends.hi))
    return ends + Span.within(FLOAT_ERROR * (1 + turns.size))  # the reference rounds its angle


def _near_unit(x: Span, span: Span) -> Span:
    return span.given((x.lo > -_OVERHANG) & (x.hi < 1 + _OVERHANG))


def _arccos_over_root(x: Span) -> Span:
    """It falls. The reference does not compute it beyond 1."""
    ends = -_rising(lambda at: -_ARCCOS_OVER_ROOT(at))(x)
    return _near_unit(x, ends + (x - ONE).most(ZERO).hull(ZERO))


def _square(x: Span) -> Span:
    return abs(x) * abs(x)


def _tanh_slope(x: Span) -> Span:
    return ONE - _square(_tanh(x))


EXP2 = Smooth(_exp2, lambda x: _exp2(x) * _LN2, lambda x: _exp2(x) * _LN2 * _LN2)
LOG2 = Smooth(
    lambda x: _log2(x).given(x.lo > 0),
    lambda x: (x * _LN2).inverse().given(x.lo > 0),
    lambda x: -(_square(x) * _LN2).inverse(),
)
COSINE = Smooth(_cos, lambda x: _cos(x + Span.of(0.25)) * _TURN, lambda x: -_cos(x) * _TURN * _TURN)
SMOOTH: dict[Any, Smooth] = {
    np.exp2: EXP2,
    np.log2: LOG2,
    COS.function: COSINE,
    ARCCOS.function: Smooth(
        _arccos_over_root,
        lambda x: _near_unit(x, _ARCCOS_OVER_ROOT.derivative(1)),
        lambda x: _near_unit(x, _ARCCOS_OVER_ROOT.derivative(2)),
    ),
    np.tanh: Smooth(_tanh, _tanh_slope, lambda x: -_TWO * _tanh(x) * _tanh_slope(x)),
    np.arctan: Smooth(
        _rising(_ARCTAN),
        lambda x: (ONE + _square(x)).inverse(),
        lambda x: -_TWO * x * _square(ONE + _square(x)).inverse(),
    ),
}


class LocalError:
    """A table's error on any part of its domain, from that on cells which begin at `starts`."""

    def __init__(self, table: Table, starts: Any, error: Span) -> None:
        self.table = table
        cuts = np.arange(_BINS) * error.lo.size // _BINS
        self.starts = starts.ravel()[cuts]
        is_before = np.tri(_BINS, k=-1, dtype=bool)
        # Element [i, j] covers bins i to j.
        self.lo, self.hi = (
            op.accumulate(np.where(is_before, blank, op.reduceat(ends.ravel(), cuts)), axis=1)
            for op, ends, blank in ((np.minimum, error.lo, np.inf), (np.maximum, error.hi, -np.inf))
        )

    def on(self, counts: Span) -> Span:
        """The builder keeps a table's argument within the table."""
        counts = counts.meet(Span(self.table.lo, self.table.hi))
        i = np.maximum(np.searchsorted(self.starts, counts.lo, "left") - 1, 0)
        j = np.maximum(np.searchsorted(self.starts, counts.hi, "right") - 1, i)
        return Span(self.lo[i, j], self.hi[i, j])


class TableError(LocalError):
    """Bounds on table(n) × unit − f(n × step), for every count n that the table takes."""

    def __init__(self, table: Table, smooth: Smooth, step: float) -> None:
        width = 2.0**table.bits
        rows = np.arange(len(table))[:, None]
        starts = (table.first + rows) * width
        first, last = np.maximum(starts, table.lo), np.minimum(starts + width - 1, table.hi)
        edges = np.rint(first + (last - first) * np.linspace(0, 1, _CELLS // len(table) + 1))
        place = (edges - starts) / width
        polynomial, bend, rounding = _horner(table, place)
        x = Span(edges, edges).times(step)
        miss = polynomial.times(table.unit) - smooth.value(x)
        # A function strays from its chord by at most an eighth of its bend times the length².
        bend = bend * abs(table.unit) / width**2 + smooth.bend(_cells(x)).size * step**2
        bulge = Span.within(bend * np.diff(edges) ** 2 / 8 * (1 + FLOAT_ERROR))
        error = _cells(miss) + bulge + rounding.times(table.unit)
        super().__init__(table, edges[:, :-1], error)


def _cells(at_edges: Span) -> Span:
    lo, hi = at_edges.lo, at_edges.hi
    return Span(lo[:, :-1], hi[:, :-1]).hull(Span(lo[:, 1:], hi[:, 1:]))


def _horner(table: Table, place: Any) -> tuple[Span, Any, Span]:
    """The unrounded polynomials at the edges; on each cell, their most bend and their rounding."""
    columns = [np.array(stage.coefficients, float)[:, None] + 0 * place for stage in table.stages]
    t, y = Span(place, place), Span(columns[0], columns[0])
    over, within = _cells(t), _cells(y)
    slope = bend = rounding = within.times(0)
    rule = (Op.MUL_ROUND if table.rounds_exactly else Op.MUL_HIGH).rounding
    assert rule
    high_factor, high_error = rule(32)
    assert high_error
    for stage, column in zip(table.stages[1:], columns[1:], strict=True):
        bits, down = LONG_BITS if stage.is_long else SHORT_BITS, 2.0**-stage.shift
        gain = 2.0**bits * down * (high_factor if stage.is_long else 1)
        cut = Span(-(2.0**-bits) * (table.bits > bits), 0.0)  # the place's bits that are dropped
        rounding = (rounding * (over + cut) + within * cut).times(gain) + Span(down - 1, 0.0)
        rounding += Span(*high_error).times(down * stage.is_long)
        bend = (bend * over + slope.times(2)).times(gain)
        slope = (slope * over + within).times(gain)
        within = (within * over).times(gain) + _cells(Span(column, column))
        y = (y * t).times(gain) + Span(column, column)
    return y, bend.size, rounding
