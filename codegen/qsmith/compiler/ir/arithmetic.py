"""The bits of arithmetic on fixed and scaled numbers. Every C kernel is tested against it."""

from __future__ import annotations

import enum
import math
from typing import Any

INT32_MAX = 2**31 - 1
# The largest magnitude in a 32-bit value. The room left over lets kernels round without overflow.
WORD = 2**31 - 2**16
MOST_FACTOR = 2**31 - 2**15 - 1  # of a rounded product, whose kernels round a factor's upper half
WIDE = 2**62
SATURATED = 2**30  # where a scaled number stops when it becomes an integer

# A scaled number is mantissa / 2^POINT × 2^exponent, with 2^29 <= |mantissa| < 2^30, or else ZERO.
# A product or a sum may be left a few bits short of that, until an operation needs the normal form.
Pair = tuple[int, int]
POINT = 30  # so that the exponent of a product is the plain sum
ZERO: Pair = (0, -(2**20))
MOST_SLACK = 7
LOOSE_SUM = 2  # the slack of a sum that need not keep every bit
# The leading five bits of such a sum that stays as it is. -8 could be -2^30, which is too long.
LOOSE_TOPS = (*range(-7, -1), *range(1, 8))
MAX_EXPONENT = 500  # of a stored one
USUAL_EXPONENTS = 200  # below a bound's; few enough to test with 8-bit constants


def round_shift(x: Any, shift: int) -> Any:
    """x / 2^shift to the nearest integer, and upward on a tie."""
    return (x + (1 << shift >> 1)) >> shift


def mul_high(a: Any, b: Any) -> Any:
    """a·b / 2^32 to within 3/4, from three products of 16 bits. The low halves' is skipped."""
    a_high, b_high = round_shift(a, 16), round_shift(b, 16)
    cross = a_high * (b - (b_high << 16)) + (a - (a_high << 16)) * b_high
    return a_high * b_high + round_shift(cross, 16)


def normalised(x: int, exponent: int = POINT) -> Pair:
    if x == 0:
        return ZERO
    shift = 30 - abs(x).bit_length()
    magnitude = abs(x) << shift if shift >= 0 else abs(x) >> -shift
    return (magnitude if x > 0 else -magnitude), exponent - shift


def scaled_constant(value: float) -> Pair:
    mantissa, exponent = math.frexp(value)
    return normalised(round(mantissa * 2**POINT), exponent)


def shift_saturated(x: int, shift: int, most: int = SATURATED) -> int:
    if shift < 0:
        return int(round_shift(x, min(-shift, 32)))
    return max(-most, min(most, x << min(shift, 63)))


class Care(enum.IntEnum):
    """How a scaled sum, product or reciprocal is done. It is the node's own number."""

    FULL = 0
    LOOSE = 1  # a sum that lacks up to LOOSE_SUM leading bits is left so
    ROUGH = 2  # and nothing is rounded
    SHORT = 3  # only the leading half of each mantissa counts
    WIDE = 4  # by the core's own long multiplication or division
    WIDE_SHORT = 5
    FINE = 6  # good to its last bit. A root, or a product of two normal numbers, is normal too
    # For a core that multiplies bytes: without the lowest columns of a product of this many.
    FOUR_BYTES = 7
    THREE_BYTES = 8
    TABLE = 9  # a reciprocal or a root that starts from one
    TABLE_SHORT = 10


# 2^15 / x, for x from 1/2 to 1 in 128 steps. Each is a little low, since a chord lies above the
# curve, and since x is cut to 16 bits.
INVERSES = tuple(
    max(round(2**23 / n - 2**20 / n**3 - 2**14 / n**2), 2**15) for n in range(128, 257)
)
# 2^15 / sqrt(x) likewise, for x from 1/4 to 1 in 192 steps.
INVERSE_ROOTS = tuple(
    round(2**19 / math.sqrt(n) * (1 - 3 / 64 / n**2 - 1 / 1024 / n)) for n in range(64, 257)
)


def _between(table: tuple[int, ...], place: int) -> int:
    """`place` counts 256 to each entry."""
    row, part = divmod(place, 256)
    return table[row] - ((table[row] - table[row + 1]) * part + 128 >> 8)


def top_columns(a: Any, b: Any, size: int) -> Any:
    """The top four bytes of a product of `size` bytes each, from only its top `size` columns."""
    low_parts = (b & (1 << 8 * (size - 1 - i)) - 1 for i in range(size - 1))
    left_out = sum((a & 255 << 8 * i) * part for i, part in enumerate(low_parts))
    return a * b - left_out >> 16 * size - 32


def scaled_mul(a: Pair, b: Pair, care: int = Care.FULL) -> Pair:
    a_high, a_low, b_high, b_low = *divmod(a[0], 1 << 15), *divmod(b[0], 1 << 15)
    if care == Care.FINE:
        product = round_shift(a[0] * b[0], 29)
        if abs(product) < 1 << POINT:
            return (product, a[1] + b[1] - 1) if product else ZERO
        return product + (product >> 1 & 1) >> 1, a[1] + b[1]
    if care == Care.SHORT:  # two halves of -2^15 would give 2^30, which is too long
        return a_high * (b_high + (b_high < 0)), a[1] + b[1]
    if care == Care.FOUR_BYTES:
        return top_columns(2 * a[0], 2 * b[0], 4), a[1] + b[1]
    if care == Care.THREE_BYTES:
        return min(top_columns(a[0] >> 7, b[0] >> 7, 3), 2**POINT - 1), a[1] + b[1]
    if care == Care.WIDE:
        return a[0] * b[0] >> 30, a[1] + b[1]
    cross = a_high * b_low + a_low * b_high
    carry = cross >> 15 if care == Care.ROUGH else round_shift(cross, 15)
    return a_high * b_high + carry, a[1] + b[1]


def scaled_add(a: Pair, b: Pair, care: int = Care.FULL) -> Pair:
    large, small = (a, b) if a[1] >= b[1] else (b, a)
    total, gap = large[0], large[1] - small[1]
    if gap < 31:
        total += small[0] >> gap if care == Care.ROUGH else round_shift(small[0], gap)
    if care and total >> 29 - LOOSE_SUM in LOOSE_TOPS:
        return total, large[1]
    return normalised(total, large[1])


def scaled_less(a: Pair, b: Pair) -> bool:
    if a[1] == b[1] or not a[0] or not b[0]:
        return a[0] < b[0]
    return a[0] < 0 if a[1] > b[1] else b[0] > 0


def scaled_reciprocal(a: Pair, care: int = Care.FULL) -> Pair:
    """16 bits by a division or by two Newton steps; then, unless short, a step on all 30."""
    if a[0] == 0:
        return ZERO
    sign, size = (1 if a[0] > 0 else -1), abs(a[0])
    high, low = divmod(size, 1 << 14)
    if care in (Care.TABLE, Care.TABLE_SHORT):
        return sign * _inverse_by_table(size, care), 1 - a[1]
    guess = 92521 - (high * 61681 >> 16)  # 2^31 / high, by 48/17 - 32/17·x
    guess = guess * (2**32 - high * guess >> 16) >> 15
    guess += guess * (2**31 - high * guess >> 12) >> 19
    guess = INT32_MAX // high if care in (Care.WIDE, Care.WIDE_SHORT) else guess
    if care in (Care.SHORT, Care.WIDE_SHORT):
        return sign * guess << 14, 1 - a[1]
    if care != Care.FULL:  # one product is enough for 27 bits
        cut = 0 if care == Care.WIDE else 15
        return sign * ((guess << 14) + ((2**45 - size * guess >> cut) * guess >> 31 - cut)), 1 - a[
            1
        ]
    residual = (2**31 - high * guess << 10) - (low * guess >> 4)
    residual_high, residual_low = divmod(residual, 1 << 14)
    residual_low += residual_high * residual_high >> 13
    correction = residual_high * guess + (residual_low * guess >> 14)
    inverse = min(max((guess << 14) + round_shift(correction, 13), 2**29), 2**30 - 1)
    return sign * inverse, 1 - a[1]


def inverse(a: int, down: int, care: int) -> int:
    """2^(29 - down) / a, rounded down, for a positive a that has from -down to 31 - down bits."""
    mantissa, exponent = normalised(a)
    return scaled_reciprocal((mantissa, exponent), care)[0] >> exponent + down


def _inverse_by_table(size: int, care: int) -> int:
    guess = _between(INVERSES, (size >> 14) - 2**15)
    if care == Care.TABLE_SHORT:
        return guess << 14
    correction: int = round_shift((size * guess - 2**45 >> 8) * guess >> 16, 7)
    return min(max((guess << 14) - correction, 2**29), 2**30 - 1)


def scaled_sqrt(a: Pair, care: int = Care.FULL) -> Pair:
    """The inverse root in 16 bits, and then a Newton step on the root, or if fine, two."""
    if a[0] <= 0:
        return ZERO
    square, exponent = _halved(a)
    high = square >> 16
    if care == Care.TABLE:
        inverse = _between(INVERSE_ROOTS, high - 2**14)
        root = high * inverse >> 15
        root = (root << 14) + ((square - root * root) * inverse >> 18)
        return min(max(root, 2**29), 2**30 - 1), exponent
    inverse = _short_inverse_root(high)
    guess = (high * inverse >> 14) + 3  # which all the truncation has left about so short
    residual = square - guess * guess
    step = (residual >> 4) * inverse >> 13
    root = (guess << 14) + step
    if care == Care.FINE:
        rest = (residual << 14) - 2 * guess * step - (step >> 7) ** 2
        root += round_shift((rest >> 8) * inverse, 23)
    return min(max(root, 2**29), 2**30 - 1), exponent


def scaled_inverse_root(a: Pair) -> Pair:
    """In 16 bits, and then a Newton step on the whole mantissa."""
    if a[0] <= 0:
        return ZERO
    square, exponent = _halved(a)
    inverse = _short_inverse_root(square >> 16)
    residual = 2**42 - (square * inverse >> 18) * inverse
    return min(
        max((inverse << 15) + ((residual >> 14) * inverse >> 14), 2**29), 2**30 - 1
    ), 1 - exponent


def _halved(a: Pair) -> tuple[int, int]:
    """A mantissa of 31 or 32 bits whose exponent is even, and the exponent of the root."""
    return a[0] << 2 - (a[1] & 1), a[1] + 1 >> 1


def _short_inverse_root(high: int) -> int:
    """2^22 / sqrt(high), from the parabola with the least relative error."""
    inverse = 43759 - (high * (53827 - (high * 26846 >> 16)) >> 16)
    for _ in range(2):
        inverse = inverse * ((3 << 29) - high * (inverse * inverse >> 15) >> 15) >> 15
    return inverse


def scaled_limit(a: Pair, lo: Pair, hi: Pair) -> tuple[Pair, bool]:
    """The result, which is fit to store, and whether it was clamped."""
    top = min(lo[1], hi[1]) if lo[0] < 0 else hi[1]
    is_usual = max(-MAX_EXPONENT, top - USUAL_EXPONENTS) <= a[1] < top
    if lo[0] <= 0 < hi[0] and is_usual and (lo[0] < 0 or a[0] >= 0):
        return a, False
    a = normalised(*a)
    a = ZERO if a[1] < -MAX_EXPONENT else a
    return (lo, True) if scaled_less(a, lo) else (hi, True) if scaled_less(hi, a) else (a, False)


def scaled_hold(a: Pair) -> Pair:
    return ZERO if a[1] < -MAX_EXPONENT else (a[0], min(a[1], MAX_EXPONENT))
