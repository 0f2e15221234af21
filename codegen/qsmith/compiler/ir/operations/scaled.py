"""Operations on numbers with a 30-bit mantissa and a run-time exponent."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from qsmith.compiler.ir import arithmetic, intervals
from qsmith.compiler.ir.arithmetic import (
    INT32_MAX,
    MAX_EXPONENT,
    MOST_SLACK,
    POINT,
    SATURATED,
    WIDE,
    Care,
    Pair,
    mul_high,
    normalised,
    round_shift,
    shift_saturated,
)
from qsmith.compiler.ir.operations.definition import Operation, called, inlined, short

if TYPE_CHECKING:
    from qsmith.compiler.ir.program import Node
    from qsmith.compiler.lowering.costs import Costs

_PARTS = "mantissa exponent"
_FULL_SUM = 10  # more instructions, for a sum that has to keep its leading bit
# The share of the full kernel's cost that a less careful one takes.
_SHORT_PRODUCT_SHARE, _THREE_BYTE_SHARE = 0.35, 0.85
_RECIPROCAL_SHARES = {Care.ROUGH: 0.7, Care.SHORT: 0.55, Care.WIDE: 0.35, Care.WIDE_SHORT: 0.25}
_RECIPROCAL_SHARES |= {Care.TABLE: 1.0, Care.TABLE_SHORT: 0.55}

_LAST_BIT = 2.0**-POINT
# In last bits of the mantissa. Any other product drops the low halves' and rounds the rest.
_PRODUCT_ERRORS = {Care.SHORT: 2**16 + 1, Care.WIDE: 1, Care.ROUGH: 2, Care.FINE: 0.75}
# Each product of bytes just below the lowest column is worth up to one unit of that column.
_PRODUCT_ERRORS |= {Care.FOUR_BYTES: 3 + 1, Care.THREE_BYTES: 2 * 256 + 2 * 128}
# Those of the first guesses, from trying them all. A Newton step squares that, and rounds.
_RECIPROCAL_ERRORS = {
    Care.SHORT: (-1.32 * 2**-15, 0.91 * 2**-15),
    Care.TABLE_SHORT: (-1.21 * 2**-15, 1.18 * 2**-15),
    Care.WIDE_SHORT: (-(2.0**-15), 2.0**-15),
}


def _sum_cost(costs: Costs, node: Node) -> float:
    if node.value == Care.ROUGH:
        return costs.scaled_add - costs.round
    return costs.scaled_add + _FULL_SUM * (not node.slack)


def _product_cost(costs: Costs, node: Node) -> float:
    if node.value == Care.SHORT:
        return costs.scaled_mul * _SHORT_PRODUCT_SHARE
    if node.value == Care.THREE_BYTES:
        return costs.scaled_mul * _THREE_BYTE_SHARE
    if node.value == Care.FINE:
        return costs.scaled_mul + costs.scaled_normalise
    return costs.scaled_mul - costs.round * (node.value == Care.ROUGH)


def _add_times_cost(costs: Costs, node: Node) -> float:
    whole = costs.scaled_times_short if node.own == Care.SHORT else costs.scaled_times
    return whole - costs.plain - costs.round


def _times(care: int, a: Pair, x: int) -> int:
    if care == Care.SHORT:
        product = round_shift(a[0], 15) * x
    elif care == Care.FULL:
        product = mul_high(2 * a[0], x)
    else:
        product = a[0] * x >> 31 if care == Care.WIDE else round_shift(a[0] * x, 31)
    return shift_saturated(product, a[1] + shift_of_times(care))


def shift_of_times(care: int) -> int:
    """The shift up, beyond the exponent, of a mantissa's product with an integer."""
    return -15 if care == Care.SHORT else 1


def _saturating(*_: Any) -> intervals.Interval:
    return -SATURATED, SATURATED


class ScaledOperations:
    PACK = Operation(
        integer="wws",
        value=lambda _, mantissa, exponent: (mantissa, exponent),
        interval=lambda _, mantissa, exponent: exponent,
        kernels=short("pack"),
        cost="plain",
    )
    MANTISSA = Operation(
        integer="si",
        value=lambda _, a: a[0],
        interval=_saturating,
        kernels=short("mantissa"),
        cost="plain",
    )
    EXPONENT = Operation(  # that of zero is far below all others
        integer="si",
        value=lambda _, a: a[1],
        interval=lambda *_: (-(2**24), 2**24),
        kernels=short("exponent"),
        cost="plain",
    )
    TO_SCALED = Operation(
        integer="is",
        value=lambda _, a: normalised(a),
        interval=lambda _, a: (1, 32 if intervals.magnitude(a) <= INT32_MAX else 64),
        relative_error=lambda _: (-2 * _LAST_BIT, 0.0),
        kernels=short("to_scaled", "normalise") + called("to_scaled64", "pack zeros"),
        cost=lambda costs, node: costs.to_scaled + costs.wide_round * node.args[0].is_wide,
        suffix="scaled",
    )
    TO_FIXED = Operation(
        integer="si",
        value=lambda _, a: shift_saturated(a[0], a[1] - POINT),
        interval=_saturating,
        error=lambda *_: 0.5,
        kernels=called("to_fixed", f"shift {_PARTS}"),
        cost="to_fixed",
    )
    TO_WIDE = Operation(
        integer="si",
        value=lambda _, a: shift_saturated(a[0], a[1] - POINT, WIDE),
        interval=lambda *_: (-WIDE, WIDE),
        error=lambda *_: 0.5,
        kernels=called("to_wide", f"shift {_PARTS}"),
        cost=lambda costs, _: costs.to_fixed + costs.wide_round,
        needs_normal=True,
    )
    SCALED_TIMES = Operation(
        integer="sfw",
        value=_times,
        interval=_saturating,
        error=lambda care, a, x: 2 * a * (1 if care == Care.WIDE else 0.75) + 0.5,
        kernels=inlined("scaled_times", f"shift mul_high {_PARTS}")
        + inlined("scaled_times_wide", f"shift mul_top {_PARTS}")
        + inlined("scaled_times_fine", f"shift mul_long {_PARTS}"),
        cost="scaled_times",
        noun="product",
        has_care=True,
    )
    SCALED_TIMES_SHORT = Operation(
        integer="sww",
        value=lambda _, a, x: _times(Care.SHORT, a, x),
        interval=_saturating,
        error=lambda _, a, x: a * x * 2.0**-16 + 0.5,
        kernels=inlined("scaled_times_short", f"shift round {_PARTS}"),
        cost="scaled_times_short",
    )
    ADD_TIMES = Operation(  # either of those, where it shifts down by 1 to 31 bits, plus a total
        integer="wsfw",
        value=lambda care, total, a, x: total + _times(care, a, x),
        interval=lambda _, total, a, x: (total[0] - SATURATED, total[1] + SATURATED),
        kernels=inlined("add_times", f"mul_high {_PARTS}")
        + inlined("add_times_wide", f"mul_top {_PARTS}")
        + inlined("add_times_fine", f"mul_long {_PARTS}")
        + inlined("add_times_short", f"round {_PARTS}"),
        cost=_add_times_cost,
        noun="sum",
        has_care=True,
    )
    SCALED_NORMALISE = Operation(
        integer="ss",
        value=lambda _, a: normalised(*a),
        interval=lambda _, a: (a[0] - MOST_SLACK - 1, a[1]),
        kernels=inlined("scaled_normalise", f"normalise {_PARTS}"),
        cost="scaled_normalise",
        suffix="normal",
        finishes=True,
    )
    SCALED_SHIFT = Operation(
        integer="ss",
        value=lambda shift, a: (a[0], a[1] + shift),
        interval=lambda shift, a: (a[0] + shift, a[1] + shift),
        kernels=short("scaled_shift", f"pack {_PARTS}"),
        kernel_takes_own=True,
        cost=lambda *_: 1,
        keeps_slack=True,
    )
    SCALED_NEGATE = Operation(
        integer="ss",
        value=lambda _, a: (-a[0], a[1]),
        interval=lambda _, a: a,
        kernels=short("scaled_negate", f"pack {_PARTS}"),
        cost=lambda *_: 1,
        keeps_slack=True,
    )
    SCALED_ADD = Operation(
        integer="sss",
        value=lambda care, a, b: arithmetic.scaled_add(a, b, care),
        interval=lambda _, a, b: (min(a[0], b[0]) - 30, max(a[1], b[1]) + 1),
        error=lambda _, a, b: 2 * _LAST_BIT * np.maximum(a, b),
        kernels=called("scaled_add scaled_add_loose scaled_add_rough", f"normalise {_PARTS}"),
        cost=_sum_cost,
        noun="sum",
        has_care=True,
    )
    SCALED_MUL = Operation(
        integer="sss",
        value=lambda care, a, b: arithmetic.scaled_mul(a, b, care),
        interval=lambda care, a, b: (a[0] + b[0] - (care == Care.FINE), a[1] + b[1]),
        error=lambda care, a, b: _PRODUCT_ERRORS.get(care, 1.5) * _LAST_BIT * a * b,
        kernels=short("scaled_mul", f"pack mul_mantissas {_PARTS}")
        + short("scaled_mul_rough", f"pack mul_mantissas_rough {_PARTS}")
        + called("scaled_mul_fine", f"pack add_rounded low_half {_PARTS}")
        + inlined("scaled_mul_short", f"pack factor {_PARTS}")
        + inlined("scaled_mul_wide", f"pack mul_top {_PARTS}")
        + called("scaled_mul_four_bytes scaled_mul_three_bytes", f"pack {_PARTS}"),
        cost=_product_cost,
        noun="product",
        has_care=True,
    )
    SCALED_RECIPROCAL = Operation(
        integer="ss",
        value=lambda care, a: arithmetic.scaled_reciprocal(a, care),
        interval=lambda _, a: (-a[1], 2 - a[0]),
        fault=lambda a: bool(a[0] == 0),
        relative_error=lambda care: _RECIPROCAL_ERRORS.get(care, (-(2.0**-27), 2.0**-27)),
        kernels=called("scaled_reciprocal", f"pack round factor {_PARTS}")
        + called("scaled_reciprocal_rough scaled_reciprocal_short", f"pack factor {_PARTS}")
        + inlined("scaled_reciprocal_wide", f"pack mul_top {_PARTS}")
        + inlined("scaled_reciprocal_wide_short", f"pack {_PARTS}")
        + called("scaled_reciprocal_table scaled_reciprocal_table_short", f"pack {_PARTS}"),
        cost=lambda costs, node: costs.scaled_reciprocal * _RECIPROCAL_SHARES.get(node.own, 1),
        noun="inverse",
        has_care=True,
        needs_normal=True,
    )
    SCALED_SQRT = Operation(
        integer="ss",
        value=lambda care, a: arithmetic.scaled_sqrt(a, care),
        interval=lambda _, a: (a[0] // 2 - 2, a[1] // 2 + 3),
        fault=lambda a: bool(a[0] < 0),
        relative_error=lambda _: (-(2.0**-25), 2.0**-25),
        kernels=called("scaled_sqrt", f"pack factor {_PARTS}")
        + called("scaled_sqrt_fine", f"pack factor add_rounded {_PARTS}")
        + called("scaled_sqrt_table", f"pack {_PARTS}"),
        cost=lambda costs, node: costs.scaled_sqrt + costs.fine_root * (node.own == Care.FINE),
        noun="root",
        has_care=True,
        needs_normal=True,
    )
    SCALED_INVERSE_ROOT = Operation(
        integer="ss",
        value=lambda _, a: arithmetic.scaled_inverse_root(a),
        interval=lambda _, a: (-a[1] // 2 - 2, 3 - a[0] // 2),
        fault=lambda a: bool(a[0] <= 0),
        relative_error=lambda _: (-(2.0**-25), 2.0**-25),
        kernels=called("scaled_inverse_root", f"pack factor {_PARTS}"),
        cost="scaled_sqrt",
        noun="inverse",
        needs_normal=True,
    )
    SCALED_LESS = Operation(
        integer="ssb",
        value=lambda _, a, b: arithmetic.scaled_less(a, b),
        interval=lambda *_: (0, 1),
        kernels=inlined("scaled_less", _PARTS),
        cost="scaled_less",
        noun="test",
        needs_normal=True,
    )
    SCALED_NEAR = Operation(  # alike in exponent, unless b is zero, and within a reach in mantissa
        integer="sswb",
        value=lambda _, a, b, reach: abs(a[0] - b[0]) <= reach and (a[1] == b[1] or not b[0]),
        interval=lambda *_: (0, 1),
        kernels=inlined("scaled_near", _PARTS),
        cost=lambda costs, _: 2 * costs.limit,
        noun="test",
    )
    SCALED_LIMIT = Operation(
        integer="ssss",
        value=lambda _, a, lo, hi: arithmetic.scaled_limit(a, lo, hi)[0],
        interval=lambda _, a, lo, hi: (min(-MAX_EXPONENT, lo[0], hi[0]), max(lo[1], hi[1])),
        fault=lambda a, lo, hi: arithmetic.scaled_limit(a, lo, hi)[1],
        kernels=inlined("scaled_limit", "scaled_less scaled_less normalise"),
        cost="scaled_limit",
        keeps_slack=True,
        finishes=True,
    )
    SCALED_HOLD = Operation(  # keeps the exponent within what may be stored
        integer="ss",
        value=lambda _, a: arithmetic.scaled_hold(a),
        interval=lambda *_: (-MAX_EXPONENT, MAX_EXPONENT),
        fault=lambda a: bool(a[1] > MAX_EXPONENT),
        kernels=inlined("scaled_hold", f"pack {_PARTS}"),
        cost="scaled_hold",
        keeps_slack=True,
        finishes=True,
    )
