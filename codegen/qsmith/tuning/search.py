"""Find the least price of error at which a realisation meets its goals."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from qsmith.lowering.context import Plan
from qsmith.lowering.lower import Lowered
from qsmith.spec.signal import Floats
from qsmith.tuning.trials import Measured

HIGHEST_PRICE = 2.0**40
_LOWEST_PRICE = 1 / 8


@dataclass(frozen=True)
class Candidate:
    realisation: str
    plan: Plan
    price: float
    lowered: Lowered
    proved: Floats  # NaN where there is no proof
    measured: Measured | None
    shares: Floats  # of each tolerance, by whichever of the two says more
    strain: float  # at most 1 if every goal is met with room to spare


def search(
    lower_at: Callable[[float], Lowered],
    judge: Callable[[float, Lowered], Candidate],
    first_price: float,
    refinements: int,
    cost_to_beat: float,
) -> list[Candidate]:
    """Raise the price until a candidate passes, and then look for a cheaper one below it.

    Prices are powers of two, or roots of them, so that small differences in the errors that
    were found do not change what is tried.
    """
    tried: list[Candidate] = []

    def strain_at(level: float) -> float | None:
        """None if the result would cost too much to be of use."""
        nonlocal cost_to_beat
        lowered = lower_at(2.0**level)
        if lowered.cost >= cost_to_beat:
            return None
        same = (
            c for c in tried if (c.lowered.cost, c.lowered.blame) == (lowered.cost, lowered.blame)
        )
        tried.append(next(same, None) or judge(2.0**level, lowered))
        if tried[-1].strain <= 1:
            cost_to_beat = lowered.cost
        return tried[-1].strain

    level: float = round(math.log2(first_price))
    failing, top = None, math.log2(HIGHEST_PRICE)
    for attempt in range(8):
        strain = strain_at(level)
        if strain is None or strain <= 1:
            break
        if level >= top:
            return tried
        failing, rise = level, math.ceil(math.log2(min(strain, 256.0))) + attempt
        level = top if attempt > 4 else min(top, level + rise)
    for _ in range(refinements):
        lower_level = level - 3 if failing is None else (level + failing) / 2
        if 2.0**lower_level < _LOWEST_PRICE or level - lower_level < 1 / 4:
            break
        strain = strain_at(lower_level)
        if strain is None or strain <= 1:
            level = lower_level
        else:
            failing = lower_level
    return tried
