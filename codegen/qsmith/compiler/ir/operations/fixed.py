"""Operations on integers with a static binary point."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import INT32_MAX, Care, inverse, mul_high, round_shift
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.operations.definition import Operation, called, inlined, short

if TYPE_CHECKING:
    from qsmith.compiler.ir.program import Bounded, Node
    from qsmith.compiler.lowering.costs import Costs


def splits(a: Bounded, b: Bounded, shift: int) -> bool:
    """Whether a·b / 2^shift can be had exactly from two 32-bit products, by splitting `a`."""
    cut = min(shift, 16)
    upper = ((int(a.magnitude) >> cut) + 1) * b.magnitude
    return max(upper + b.magnitude, b.magnitude * (2**cut - 1)) <= INT32_MAX


def short_factor(costs: Costs, a: Bounded, b: Bounded) -> Bounded | None:
    """The factor of a 64-bit product by which each half of the other can be multiplied at once."""
    is_of_halves = costs.multiplies_halves and not a.is_wide and not b.is_wide
    return next((y for x, y in ((a, b), (b, a)) if is_of_halves and splits(x, y, 32)), None)


def wide_product_cost(costs: Costs, a: Bounded, b: Bounded) -> float:
    if min(a.lo, b.lo) >= 0 and a.hi * b.hi < 2**32:
        return min(costs.multiply + 1, costs.wide_product)
    return costs.split + 1 if short_factor(costs, a, b) else costs.wide_product


def is_best_split(costs: Costs, node: Node) -> bool:
    """Whether a MUL_ROUND is cheapest as products of half words."""
    return costs.split < costs.wide_rounded and splits(node.args[0], node.args[1], node.own)


def _rounded_product_cost(costs: Costs, node: Node) -> float:
    by_bytes = costs.by_bytes(node.args[0].counts, node.args[1].counts, node.own)
    return by_bytes or (costs.split if is_best_split(costs, node) else costs.wide_rounded)


def _rounded(shift: int, a: Interval) -> Interval:
    return round_shift(a[0], shift), round_shift(a[1], shift)


def _saturated(x: float) -> float:
    return max(-INT32_MAX, min(INT32_MAX, x))


def _high_ends(_: int, a: Interval, b: Interval) -> Interval:
    lo, hi = intervals.times(a, b)
    return (int(lo) >> 32) - 1, (int(hi) >> 32) + 1


def _quotients(_: int, a: Interval, b: Interval) -> Interval:
    corners = [int(x) // int(y) for x in a for y in b]
    return min(corners), max(corners)


def _inverse_ends(_: int, a: Interval, down: Interval) -> Interval:
    least, most = 2 ** (29 - int(down[1])) // int(a[1]), 2 ** (29 - int(down[0])) // int(a[0])
    return max(least - (least >> 26) - 1, 0), most + (most >> 26) + 1


def _division_cost(costs: Costs, node: Node) -> float:
    words = 1 + any(arg.is_wide for arg in node.args)
    if costs.divides_by_inverse and words == 1:
        return costs.by_inverse
    passes = 1 if costs.divide and words == 1 else int(node.magnitude).bit_length()
    return costs.division_bit * passes * words


def root_words(node: Node) -> int:
    """Those of a ROOT's radicand, which needs no sign."""
    return node.args[0].counts.words(32)


def _root_cost(costs: Costs, node: Node) -> float:
    """A pass for each two bits, and on each word."""
    return costs.division_bit * 16 * root_words(node) ** 2


class FixedOperations:
    ROUND = Operation(
        integer="ii",
        value=lambda shift, a: round_shift(a, shift),
        interval=_rounded,
        rounding=lambda shift: (2.0**-shift, (2.0**-shift - 0.5, 0.5)),
        kernels=short("round round64 round_small round_small64") + short("round_narrow", "round"),
        kernel_takes_own=True,
        cost=lambda costs, node: costs.shifting(node.args[0].counts, node.own, rounds=True),
        suffix="short",
    )
    SHIFT_DOWN = Operation(
        integer="ii",
        value=lambda shift, a: a >> shift,
        interval=lambda shift, a: (int(a[0]) >> shift, int(a[1]) >> shift),
        rounding=lambda shift: (2.0**-shift, (2.0**-shift - 1, 0.0)),
        infix=">>",
        cost=lambda costs, node: costs.shifting(node.args[0].counts, node.own),
        suffix="short",
    )
    LOW_BITS = Operation(
        integer="ii",
        value=lambda bits, a: a & (1 << bits) - 1,
        interval=lambda bits, a: (0, (1 << bits) - 1),
        kernels=short("low_bits") + short("low_bits64", "low_bits"),
        kernel_takes_own=True,
        cost="plain",
    )
    SIGNED_BITS = Operation(
        integer="ii",
        value=lambda bits, a: a - (round_shift(a, bits) << bits),
        interval=lambda bits, a: (-(1 << bits - 1), (1 << bits - 1) - 1),
        kernels=short("signed_bits") + short("signed_bits64", "signed_bits"),
        kernel_takes_own=True,
        cost="plain",
    )
    MUL_ROUND = Operation(
        integer="ffw",
        value=lambda shift, a, b: round_shift(a * b, shift),
        interval=lambda shift, a, b: _rounded(shift, intervals.times(a, b)),
        rounding=lambda shift: (2.0**-shift, (-0.5, 0.5)),
        kernels=inlined("mul", "round add_rounded low_half factor times")
        + inlined("mul_long", "mul_wide"),
        kernel_takes_own=True,
        cost=_rounded_product_cost,
        noun="product",
        power=1,
    )
    MUL_HIGH = Operation(
        integer="ffw",
        value=lambda _, a, b: mul_high(a, b),
        interval=_high_ends,
        rounding=lambda _: (2.0**-32, (-0.75, 0.75)),
        kernels=inlined("mul_high", "add_rounded times"),
        cost="high",
        noun="product",
        power=1,
    )
    MUL_SATURATED = Operation(
        integer="www",
        value=lambda shift, a, b: _saturated(round_shift(a * b, shift)),
        interval=lambda shift, a, b: intervals.each(
            _saturated, _rounded(shift, intervals.times(a, b))
        ),
        kernels=called("mul_saturated", "low_half"),
        kernel_takes_own=True,
        cost="saturated",
        power=1,
        takes_arrays=False,
    )
    DIVIDE = Operation(  # rounded down, by a positive divisor
        integer="iii",
        value=lambda _, a, b: a // b,
        interval=_quotients,
        kernels=called("divide divide64"),
        cost=_division_cost,
    )
    INVERSE = Operation(  # about 2^(29 - down) / a, for a positive a
        integer="www",
        value=lambda care, a, down: inverse(a, down, care),
        interval=_inverse_ends,
        kernels=called("inverse_rough", "zeros factor") + inlined("inverse_wide", "mul_top"),
        cost=lambda costs, node: costs.scaled_reciprocal * (1 if node.own == Care.WIDE else 2) / 3,
        noun="inverse",
        has_care=True,
        takes_arrays=False,
    )
    OUTSIDE = Operation(  # of two constants
        integer="iiib",
        value=lambda _, a, lo, hi: (a < lo) | (a > hi),
        interval=lambda *_: (0, 1),
        kernels=short("within"),
        cost=lambda *_: 2,
        noun="test",
    )
    QUOTIENT = Operation(
        integer="wi",
        value=lambda bits, a: (1 << bits) // a,
        interval=lambda bits, a: ((1 << bits) // int(a[1]), (1 << bits) // int(a[0])),
        kernels=called("quotient"),
        kernel_takes_own=True,
        cost=lambda costs, node: costs.division_bit * (node.number + 1),
        takes_arrays=False,
    )
    ROOT = Operation(
        integer="ii",
        value=lambda _, a: math.isqrt(a),
        interval=lambda _, a: (math.isqrt(int(a[0])), math.isqrt(int(a[1]))),
        kernels=called("root root64"),
        cost=_root_cost,
        takes_arrays=False,
    )
