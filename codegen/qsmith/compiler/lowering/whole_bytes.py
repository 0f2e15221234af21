"""The cuts, shifts and units that suit a core which multiplies and moves a byte at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import WORD, round_shift
from qsmith.compiler.ir.program import Bounded, Node
from qsmith.compiler.ir.types import FixedType, fixed_type
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.numbers import Fixed, excess_bits, shift_between

MOST_DROPPED = 32  # bits, by the shift within a product
# The largest whole number in one, two, three and four bytes.
FACTOR_LIMITS = 2**8 - 1, 2**16 - 1, 2**24 - 1, WORD


def bytes_below(bits: int) -> int:
    return bits // 8 * 8


def bytes_above(bits: int) -> int:
    return -bytes_below(-bits)


def ends_after(x: Bounded, cut: int) -> tuple[int, int]:
    """Its bounds once it is rounded by `cut` bits, or shifted up if that is negative."""
    lo, hi = (round_shift(n, cut) if cut > 0 else n << -cut for n in (int(x.lo), int(x.hi)))
    return lo, hi


def type_after(x: Bounded, cut: int) -> FixedType:
    return fixed_type(*ends_after(x, cut))


def cuts_of(x: Bounded) -> list[int]:
    """The shifts down that save a byte: the least that does, and the next whole number of bytes."""
    least, bits = excess_bits(x.magnitude), x.counts.bits
    found = {least, bytes_above(least)}
    for size in range(1, type_after(x, least).bytes):
        cut = next(n for n in itertools.count(bits - 8 * size) if type_after(x, n).bytes <= size)
        found |= {cut, bytes_above(cut)}
    return sorted(cut for cut in found if cut < bits - 1 or cut == least)


def byte_products(costs: Costs, a: Node, b: Node) -> Iterator[tuple[float, tuple[int, int], int]]:
    """Ways to multiply two signals: the product's cost, each factor's cut, and the shift after."""

    def excess(cuts: tuple[int, int]) -> int:
        ends = intervals.times(ends_after(a, cuts[0]), ends_after(b, cuts[1]))
        return excess_bits(intervals.magnitude(ends))

    pairs = [(cut, cut) for cut in cuts_of(a)]
    pairs = pairs if a is b else list(itertools.product(cuts_of(a), cuts_of(b)))
    # A factor that is shifted up first wins back the bits that a shift by whole bytes would drop.
    spare = bytes_above(excess((0, 0))) - excess((0, 0))
    room = [31 - int(x.magnitude).bit_length() for x in (a, b)]
    for up in range(spare + 1) if spare else ():
        pairs += [(-up, up - spare)] * (up <= room[0] and spare - up <= room[1])
    for cuts in pairs:
        shift = bytes_above(excess(cuts))
        if cost := costs.by_bytes(type_after(a, cuts[0]), type_after(b, cuts[1]), shift):
            yield cost, cuts, shift


def aligned_unit(
    costs: Costs, finest: float, terms: Sequence[tuple[float, Fixed]], home: float, price: float
) -> float:
    """The unit for a sum in which its shifts, and the price of its rounding, come to the least.

    `home` is the unit that the sum is then stored in, or zero. `price` is of an error of one.
    """

    def score(unit: float) -> float:
        total = price * unit / 2
        for weight, x in terms:
            up = shift_between(abs(weight) * x.unit / unit)
            total += costs.shifting(x.node.counts, -up) if up else 0.0
            total += price * unit / 2 * (up is None or up < 0)
        down = shift_between(home / unit) if home else None
        return total + (costs.shifting(fixed_type(-WORD, WORD), down, True) if down else 0.0)

    # Half a word coarser, the sum has 16 bits, and takes half the time.
    return min((math.ldexp(finest, up) for up in range(17)), key=score)
