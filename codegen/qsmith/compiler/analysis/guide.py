"""What the analyses tell the choice of formats."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.program import Node, Variable

Ranges = Mapping[Node | Variable, Interval]


class Weight(NamedTuple):
    """How much of the outputs' tolerance one unit of error in a value uses up."""

    absolute: float = 0.0
    coherent: float = 0.0  # if the error keeps its sign, as a coefficient's or a dead band's does
    relative: float = 0.0  # for an error that is a share of the value
    operands: tuple[float, float] = (0.0, 0.0)  # for an error in one factor of a product
    # For an error that is a share of one term of a sum: any but the last, and the last.
    terms: tuple[float, float] = (math.inf, math.inf)

    @property
    def of_rounding(self) -> float:
        """Roundings are mostly random, but keep their sign while the inputs are still."""
        return math.sqrt(self.absolute * self.coherent)

    def or_heavier(self, other: Weight | None) -> Weight:
        if other is None:
            return self
        absolute, coherent, relative = map(max, self[:3], other[:3])
        left, right = map(max, self.operands, other.operands)
        first, last = map(max, *(x.terms if x.coherent else (0.0, 0.0) for x in (self, other)))
        return Weight(absolute, coherent, relative, (left, right), (first, last))


@dataclass(frozen=True)
class Guide:
    derived: Ranges  # hold for every input
    weights: Mapping[Node | Variable, Weight]
    seen: Ranges = field(default_factory=dict)  # measured on scenarios
    # States such as a variance, which may shrink for ever, and would stall in a static format.
    shrinking: frozenset[Variable] = frozenset()
    rare_arms: Mapping[Node, int] = field(default_factory=dict)  # that the scenarios seldom take
    tolerances: Mapping[Variable, float] = field(default_factory=dict)  # the least of each output
    # Times what was seen, for values that a few recordings took far beyond the rest.
    headrooms: Mapping[Node | Variable, float] = field(default_factory=dict)


@functools.lru_cache(maxsize=1 << 16)
def coarse(x: float, digits: int = 3) -> float:
    """Round a magnitude up to a few digits, so that a machine's last bits decide nothing.

    The nudge moves the steps off round numbers, on which exact results tend to fall.
    """
    if not x or not math.isfinite(x):
        return x + 0.0  # never -0.0, which the cache cannot tell from 0.0
    mantissa, exponent = f"{abs(x) * (1 + 1e-7):.15e}".split("e")
    kept = math.ceil(float(mantissa) * 10 ** (digits - 1))
    return math.copysign(float(f"{kept}e{int(exponent) - digits + 1}"), x)
