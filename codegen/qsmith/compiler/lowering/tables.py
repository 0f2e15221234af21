"""A curve as an integer table of polynomials: the smallest and quickest within an error."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from qsmith.compiler.analysis.guide import coarse
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import INT32_MAX, mul_high, round_shift
from qsmith.compiler.lowering.costs import BYTES_PER_INSTRUCTION
from qsmith.compiler.lowering.numbers import fit
from qsmith.language.curves import Curve
from qsmith.language.pieces import Pieces, fit_pieces, on_grid, probes, segments
from qsmith.targets.traits import InstructionCosts

SHORT_BITS, LONG_BITS = 16, 30  # of the place within a segment, in each kind of product
FINEST = 2.0**-28  # of a curve's largest magnitude
_MAX_DEGREE = 6
_MOST_SEGMENTS = 512
_SHORT_MOST, _LONG_MOST = 2**15 - 2**9, 2**30
_SLICES = 32  # of a segment, for interval arithmetic


class Stage(NamedTuple):
    """One step of Horner's rule: y = coefficient + (y × t >> shift)."""

    coefficients: tuple[int, ...]
    is_long: bool  # the product is the upper half of 64 bits
    shift: int

    @property
    def width(self) -> int:
        """Bytes for each coefficient."""
        return 2 if max(map(abs, self.coefficients)) < 2**15 else 4


@dataclass(frozen=True, eq=False)
class Table:
    """From counts in [lo, hi] to counts of `unit`. Segment i starts at (first + i) << bits."""

    name: str
    lo: int
    hi: int
    bits: int
    first: int
    stages: tuple[Stage, ...]  # the first has only its coefficients
    unit: float
    error: float  # the most that the design allows for
    rounds_exactly: bool = False  # a long product is a MUL_ROUND, and not a MUL_HIGH
    argument_unit: float = 0.0  # only where it stands for a whole formula

    def __len__(self) -> int:
        return len(self.stages[0].coefficients)

    def _product(self, y: Any, low: Any, stage: Stage) -> Any:
        up = (LONG_BITS if stage.is_long else SHORT_BITS) - self.bits
        t = low << up if up >= 0 else low >> -up
        if not stage.is_long:
            return y * t
        return round_shift(y * t, 32) if self.rounds_exactly else mul_high(y, t)

    def __call__(self, x: Any) -> Any:
        """The definition of the C's bits. It also takes an array of int64."""
        row, low = (x >> self.bits) - self.first, x & (1 << self.bits) - 1
        y = np.array(self.stages[0].coefficients)[row]
        for stage in self.stages[1:]:
            y = np.array(stage.coefficients)[row] + (self._product(y, low, stage) >> stage.shift)
        return y if isinstance(x, np.ndarray) else int(y)

    @functools.cached_property
    def span(self) -> tuple[int, int] | None:
        """Bounds on the result for every argument. None if a product might overflow."""
        starts = (self.first + np.arange(len(self)))[:, None] << self.bits
        edges = starts + (np.arange(_SLICES + 1) << self.bits) // _SLICES
        last = np.minimum(starts + (1 << self.bits) - 1, self.hi)
        lows = np.clip(edges, np.maximum(starts, self.lo), last) - starts
        lo = hi = np.array(self.stages[0].coefficients)[:, None]
        for stage in self.stages[1:]:
            if max(-lo.min(), hi.max()) > (_LONG_MOST + 2**28 if stage.is_long else 2**15 - 1):
                return None
            corners = [
                self._product(y, t, stage) for y in (lo, hi) for t in (lows[:, :-1], lows[:, 1:])
            ]
            column, blur = np.array(stage.coefficients)[:, None], 2 * stage.is_long
            lo = column + (np.min(corners, 0) - blur >> stage.shift)
            hi = column + (np.max(corners, 0) + blur >> stage.shift)
        fits = max(-lo.min(), hi.max()) < INT32_MAX - 2**20
        return (int(lo.min()), int(hi.max())) if fits else None

    def bounds(self, lo: float, hi: float) -> tuple[int, int]:
        assert self.span is not None
        return (self(int(lo)),) * 2 if lo == hi else self.span

    def instructions(self, costs: InstructionCosts) -> float:
        long_product = costs.wide_rounded if self.rounds_exactly else costs.high
        return 8 + sum(3 + (long_product if s.is_long else 2) for s in self.stages[1:])

    @property
    def size(self) -> int:
        """Bytes of coefficients."""
        return len(self) * sum(stage.width for stage in self.stages)


def without_flat_ends(curve: Curve, lo: float, hi: float, error: float) -> tuple[float, float]:
    """The part of [lo, hi] beyond which the curve stays at its end values."""
    x, y = curve.samples
    left, right = (np.flatnonzero(abs(y - y[end]) > error) for end in (0, -1))
    if not len(left) or not len(right) or left[0] > right[-1] + 1:
        return lo, hi
    lo_new, hi_new = max(lo, float(x[left[0] - 1])), min(hi, float(x[right[-1] + 1]))
    return (lo_new, hi_new) if lo_new < hi_new else (lo, hi)


@functools.lru_cache(maxsize=4096)
def _fitted(
    curve: Curve, lo: float, hi: float, width: float, degree: int, grid: float
) -> tuple[Pieces, float]:
    pieces = fit_pieces(lambda x: on_grid(curve.precise(x), grid), lo, hi, width, degree)
    x = probes(lo, hi, 200 + 8 * degree * len(pieces))
    return pieces, float(abs(pieces(x) - curve.precise(x)).max())


def _sample_grid(curve: Curve, lo: float, hi: float, error: float) -> float:
    """Far below the error, and far above a function's last bits, which its slope magnifies."""
    finest = FINEST * intervals.magnitude(curve.bounds(lo, hi))
    return fit(coarse(error / 64 if curve.is_slope else finest / 128), 1.0, 1)


def approximations(
    curve: Curve, lo: float, hi: float, base: float, error: float
) -> Iterator[Pieces]:
    """For each degree, the fewest segments that keep within `error`.

    Their width is `base` times a power of two.
    """
    grid = _sample_grid(curve, lo, hi, error)
    for degree in range(1, _MAX_DEGREE + 1):
        width = fit(hi - lo, base, 1)
        while len(segments(lo, hi, width)) <= _MOST_SEGMENTS:
            pieces, miss = _fitted(curve, lo, hi, width, degree, grid)
            if miss <= error:
                yield pieces
                break
            # Each halving gains at most the degree and one in bits.
            width /= 2 ** max(1, int(math.log2(miss / error) / (degree + 1)))


@functools.lru_cache(maxsize=1024)
def design_table(
    curve: Curve,
    lo: int,
    hi: int,
    step: float,
    base: float,
    error: float,
    costs: InstructionCosts,
    runs: float = 1,
) -> Table:
    """For arguments in counts of `step`, results in `base` times a power of two, and so many
    `runs` in a step.

    If no table is within `error`, it is the best that can be had.
    """
    ends = max(lo * step, curve.lo), min((hi + 1) * step, curve.hi)
    while True:
        tables = [
            replace(table, rounds_exactly=costs.wide_rounded < costs.high)
            for pieces in approximations(curve, *ends, step, error / 2)
            if 2 * step <= pieces.width <= step * 2**30
            and (table := _rounded(curve.name, pieces, lo, hi, step, base, error)).span
        ]
        if tables:
            worth = runs * BYTES_PER_INSTRUCTION
            return min(tables, key=lambda t: t.instructions(costs) + t.size / worth)
        error *= 2


def _rounded(
    name: str, pieces: Pieces, lo: int, hi: int, step: float, base: float, error: float
) -> Table:
    bits = round(math.log2(pieces.width / step))
    rows = np.arange(lo >> bits, (hi >> bits) + 1) - pieces.first
    kept = np.clip(rows, 0, len(pieces) - 1)
    coefficients = pieces.coefficients[kept]
    # An argument on the very last knot starts a segment of its own.
    coefficients[rows > kept] = [pieces.coefficients[-1].sum(), *[0] * pieces.degree]
    t, partial = np.linspace(0, 1, 17), np.zeros((len(rows), 1))
    stages, unit, was_long = list[Stage](), 0.0, False
    for power in range(pieces.degree, -1, -1):
        partial = coefficients[:, power : power + 1] + partial * t
        size = max(float(abs(partial).max()), error)
        product_unit = unit * 2.0 ** (32 - LONG_BITS if was_long else -SHORT_BITS)
        is_long = size * 2.0**-13 * pieces.degree > error
        # Each long product gives up two bits, so they start with those to spare.
        enough = fit(error / 16 / 4 ** (power * is_long), base, 1)
        most = _LONG_MOST if is_long or not power else _SHORT_MOST
        unit = max(enough, product_unit, fit(size, base, most))
        column = tuple(np.rint(coefficients[:, power] / unit).astype(int).tolist())
        shift = min(round(math.log2(unit / product_unit)), 31) if stages else 0
        stages.append(Stage(column, was_long, shift))
        was_long = is_long
    return Table(name, lo, hi, bits, lo >> bits, tuple(stages), unit, error)
