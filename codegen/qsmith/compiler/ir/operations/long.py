"""Operations on numbers in the long format."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

from qsmith.compiler.ir.arithmetic import POINT, WIDE, ZERO, Care, Pair, normalised
from qsmith.compiler.ir.long_numbers import BIAS, MOST, decoded, encoded, long_product
from qsmith.compiler.ir.operations.definition import Operation, called

if TYPE_CHECKING:
    from qsmith.compiler.lowering.costs import Costs

_PARTS = "long_mantissa long_exponent"
_operation = functools.partial(Operation, takes_arrays=False)


def _nearest_integer(_: int, a: int) -> int:
    """Half away from zero."""
    return (int(2 * min(abs(decoded(a)), WIDE)) + 1 >> 1) * (1 if a > 0 else -1)


def _shortened(_: int, a: int) -> Pair:
    mantissa, exponent = math.frexp(decoded(a))
    return (int(mantissa * 2**POINT), exponent) if a else ZERO


def _worth(a: Pair) -> float:
    """Within the range of the long format."""
    mantissa, exponent = normalised(*a)
    return decoded(encoded(math.ldexp(mantissa, min(exponent, 2 * BIAS) - POINT)))


def _any_long(*_: Any) -> tuple[int, int]:
    return -MOST, MOST


def _conversion_cost(costs: Costs, _: Any) -> float:
    return 6 * costs.wide_round


class LongOperations:
    TO_LONG = _operation(
        integer="il",
        value=lambda _, x: encoded(float(x)),
        interval=_any_long,
        kernels=called("to_long", "long_round"),
        cost=_conversion_cost,
    )
    FROM_LONG = _operation(
        integer="li",
        value=_nearest_integer,
        interval=lambda *_: (-WIDE, WIDE),
        kernels=called("from_long", f"{_PARTS} long_down"),
        cost=_conversion_cost,
    )
    LENGTHEN = _operation(
        integer="sl",
        value=lambda _, a: encoded(_worth(a)),
        interval=_any_long,
        kernels=called("lengthen", "mantissa exponent"),
        cost=lambda costs, _: 3 * costs.wide_round,
        needs_normal=True,
    )
    SHORTEN = _operation(
        integer="ls",
        value=_shortened,
        interval=lambda *_: (1 - BIAS, BIAS + 2),
        kernels=called("shorten", f"{_PARTS} pack"),
        cost=lambda costs, _: 3 * costs.wide_round,
    )
    LONG_ADD = _operation(
        integer="lll",
        value=lambda _, a, b: encoded(decoded(a) + decoded(b)),
        interval=_any_long,
        kernels=called("long_add", "long_round long_signed"),
        cost=lambda costs, _: 12 * costs.wide_round,
    )
    LONG_ADD_SCALED = _operation(
        integer="lsl",
        value=lambda _, a, b: encoded(decoded(a) + _worth(b)),
        interval=_any_long,
        kernels=called("long_add_scaled", "long_add lengthen normalise up_wide mantissa exponent"),
        cost=lambda costs, _: 5 * costs.wide_round,
    )
    LONG_MUL = _operation(
        integer="lll",
        value=lambda care, a, b: long_product(a, b, care == Care.WIDE),
        interval=_any_long,
        kernels=called("long_mul long_mul_wide"),
        cost=lambda costs, _: costs.long_mul,
        has_care=True,
    )
