"""All that decides a real program's formats. Lowering reads nothing else of the search."""

from __future__ import annotations

from dataclasses import dataclass

from qsmith.compiler.analysis.guide import Guide
from qsmith.compiler.ir.program import Program
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.scales import Key, Scales

HEADROOM, MOST_HEADROOM = 16, 256  # times a measured range, which a static format holds


@dataclass(frozen=True)
class Policy:
    """The arithmetic that is allowed. The defaults are what a proof can follow."""

    is_measured: bool = False  # trials vouch for the result, so it may use what no proof follows
    headroom: float = HEADROOM
    prefers_exponents: bool = False  # for all that has no derived range, whatever was measured
    avoids_exponents: bool = False  # for all that has a range, whatever its price
    allows_long: bool = False  # a value may have 53 bits and an exponent
    long_premium: float = 1.0  # times the price, when it comes to which values do
    most_spare: int = 31  # the bits of a mantissa that may go unused
    allows_24_bits: bool = True  # in a state, on a core that multiplies bytes
    buys_bias: bool = False  # a shift may truncate where that is worth its error to a proof
    has_spare_bits: bool = False  # the price has been raised beyond what the tuning data ask for


@dataclass(frozen=True)
class FormatPlan:
    program: Program
    guide: Guide
    scales: Scales
    costs: Costs
    policy: Policy = Policy()
    price: float = 1.0  # the instructions that an output's whole tolerance is worth
    distrusted: frozenset[Key] = frozenset()  # derived ranges that are to be enforced at run time
