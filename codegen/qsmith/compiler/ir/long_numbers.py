"""The long format: 53 bits and an exponent, as float64 has, for what 30 bits cannot hold.

A long number is a 64-bit integer: ±((exponent + 511) × 2^52 + fraction). Such integers are in the
order of their values, so comparing, clamping, choosing and negating need no kernel of their own.
"""

from __future__ import annotations

import math

FRACTION_BITS, BIAS = 52, 511
MOST = 2**62 - 1
_ONE = 1 << FRACTION_BITS


def encoded(value: float) -> int:
    """What is too small becomes zero, and what is too large the largest."""
    if not value or math.isinf(value):
        return 0 if not value else MOST if value > 0 else -MOST
    mantissa, exponent = math.frexp(abs(value))
    size = ((exponent - 2 + BIAS) << FRACTION_BITS) + int(mantissa * 2 * _ONE)
    return min(size, MOST) * (size >= _ONE) * (1 if value > 0 else -1)


def decoded(bits: int) -> float:
    exponent, fraction = divmod(abs(int(bits)), _ONE)
    size = math.ldexp(_ONE + fraction, exponent - BIAS - FRACTION_BITS) if bits else 0.0
    return math.copysign(size, bits)


def _by_digits(a_bits: int, b_bits: int) -> int:
    x, y = (
        [(_ONE + bits << 7) >> 15 * place & 0x7FFF for place in (3, 2, 1, 0)]
        for bits in (a_bits, b_bits)
    )
    columns = [sum(x[i] * y[k - i] for i in range(k + 1)) for k in range(4)]
    return (columns[0] << 30) + (columns[1] << 15) + columns[2] + (columns[3] >> 15)


def long_product(a: int, b: int, is_whole: bool = False) -> int:
    """To within 0.6 of its last bit. Unless `is_whole`, the least digits' products are left out."""
    (a_power, a_bits), (b_power, b_bits) = divmod(abs(a), _ONE), divmod(abs(b), _ONE)
    product = (_ONE + a_bits) * (_ONE + b_bits) >> 46 if is_whole else _by_digits(a_bits, b_bits)
    is_short = product < 2**59
    exponent = a_power + b_power - BIAS - is_short
    if not a or not b or exponent < 0:
        return 0
    size = (exponent << FRACTION_BITS) + ((product << is_short) + 64 >> 7)
    return (size if exponent < 2 * BIAS else MOST) * (1 if (a < 0) == (b < 0) else -1)
