"""Products on an AVR, as assembly that adds up the products of bytes a column at a time.

This is Comba's order: only three bytes of the total are in use at once, so the columns that a
shift drops borrow the registers of the result, and no others are needed.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

WORD_BYTES = 4
_INSTRUCTION_BYTES = 2
_MOST_OF_A_PRODUCT = 255 * 255


class Factor(NamedTuple):
    bytes: int
    is_signed: bool

    def __str__(self) -> str:
        return f"{'s' if self.is_signed else 'u'}{8 * self.bytes}"

    @property
    def ctype(self) -> str:
        """One of three bytes is passed in four, and no factor is as large as 2^31."""
        return "int32_t" if self.bytes > 2 else f"{'u' * (not self.is_signed)}int{8 * self.bytes}_t"


class ByteProduct(NamedTuple):
    """a × b / 256^dropped, to the nearest, and modulo 2^32."""

    a: Factor
    b: Factor
    dropped: int

    @property
    def name(self) -> str:
        return f"mul_{self.a}_{self.b}" + f"_by{8 * self.dropped}" * bool(self.dropped)

    def lines(self, result: Sequence[str]) -> list[str]:
        """The factors are the operands 1 and 2 of the `asm` statement."""
        a, b = (bytes_of(n, factor.bytes) for n, factor in ((1, self.a), (2, self.b)))
        signs = self.a.is_signed, self.b.is_signed
        return product_lines(a, b, result, signs, self.dropped, rounds=True)

    @property
    def flash(self) -> int:
        return _INSTRUCTION_BYTES * _counts(self)[0]

    @property
    def cycles(self) -> int:
        """With negative factors, which take a few more."""
        return sum(_counts(self))


@functools.cache
def _counts(product: ByteProduct) -> tuple[int, int]:
    """Of its instructions, and of the MULs among them, which take a second cycle."""
    lines = "\n".join(product.lines(bytes_of(0))).split("\n")
    return sum(not x.endswith(":") for x in lines), sum(x.startswith("mul") for x in lines)


def byte_product(a: Factor, b: Factor, dropped: int) -> tuple[ByteProduct, bool]:
    """The routine for two factors, and whether it takes them the other way round."""

    def widened(factor: Factor, is_longer: bool) -> Factor:
        if factor.bytes == WORD_BYTES and not dropped:  # the sign only changes bytes past the end
            return Factor(WORD_BYTES, True)
        # A sign is put right after the columns are summed, so it cannot lie among the dropped.
        # Nor may two unsigned factors be so short that rounding carries out of their product.
        is_wanted = factor.is_signed or (is_longer and not a.is_signed and not b.is_signed)
        return Factor(max(factor.bytes, dropped * is_wanted), factor.is_signed)

    a, b = widened(a, a >= b), widened(b, a < b)
    return ByteProduct(max(a, b), min(a, b), dropped), a < b


_FACTORS = [Factor(n + 1, is_signed) for n in range(WORD_BYTES) for is_signed in (False, True)]
PRODUCTS = {
    product.name: product
    for a, b, dropped in itertools.product(_FACTORS, _FACTORS, range(WORD_BYTES + 1))
    for product in byte_product(a, b, dropped)[:1]
}


def bytes_of(operand: int, count: int = WORD_BYTES) -> list[str]:
    return [f"%{letter}{operand}" for letter in "ABCD"[:count]]


def product_lines(
    a: Sequence[str],
    b: Sequence[str],
    result: Sequence[str],
    signs: tuple[bool, bool] = (True, True),
    dropped: int = 0,
    skipped: int = 0,
    rounds: bool = False,
) -> list[str]:
    """Put a × b / 256^dropped in `result`, whose registers come in aligned pairs.

    The lowest `skipped` columns are left out. Registers are given from the lowest byte up, and the
    factors keep their values. It changes r0, and leaves r1 zero, as avr-gcc requires.
    """
    total = _Total(result, dropped, len(a) + len(b))
    lines = []
    for column in range(skipped, total.end):
        for i in range(max(0, column + 1 - len(b)), min(column + 1, len(a))):
            lines.append([f"mul {a[i]},{b[column - i]}", *total.add_product(column)])
        if rounds and column == dropped - 1:
            lines.append(total.round(column))
        total.most >>= 8
    lines.append(["clr r1"])
    for factor, other, is_signed in zip((a, b), (b, a), signs, strict=True):
        # Read as unsigned, a negative factor is too large by a one just past its top byte.
        pairs = zip(range(len(factor), total.end), other, strict=False)
        less = [f"{'sbc' if n else 'sub'} {total[at]},{x}" for n, (at, x) in enumerate(pairs)]
        if is_signed and len(less) > 1:
            lines += [[f"sbrs {factor[-1]},7", "rjmp 1f"], [*less, "1:"]]
        elif is_signed and less:
            lines.append([f"sbrc {factor[-1]},7", *less])
    if spare := result[total.end - dropped :]:
        first, top = spare[0], total[total.end - 1]
        sign = [f"mov {first},{top}", f"lsl {first}", f"sbc {first},{first}"]
        lines.append(sign if any(signs) else [f"clr {first}"])
        lines[-1] += [f"mov {register},{first}" for register in spare[1:]]
    return ["\n".join(line) for line in lines]


class _Total:
    """The sum of the columns so far. CLR leaves the carry alone, so it may come at any point."""

    def __init__(self, registers: Sequence[str], dropped: int, size: int) -> None:
        self._registers, self._dropped = registers, dropped
        self.end = min(size, dropped + len(registers))
        self.most = 0  # that the bytes from the present column up can hold
        self._cleared, self._used = set[int](), set[int]()

    def __getitem__(self, byte: int) -> str:
        return self._registers[(byte - self._dropped) % len(self._registers)]

    def _clear(self, byte: int) -> list[str]:
        is_new = byte not in self._cleared
        self._cleared.add(byte)
        return [f"clr {self[byte]}"] * is_new

    def _add(self, byte: int, register: str) -> list[str]:
        self._used.add(byte)
        return [*self._clear(byte), f"adc {self[byte]},{register}"]

    def add_product(self, column: int) -> list[str]:
        """Add r1:r0."""
        is_first, low, middle, high = not self._used, column, column + 1, column + 2
        self.most += _MOST_OF_A_PRODUCT
        if is_first:
            self._cleared, self._used = {low, middle}, {low, middle}
            if (column - self._dropped) % 2 == 0:
                return [f"movw {self[low]},r0"]
            return [f"mov {self[low]},r0", f"mov {self[middle]},r1"]
        lines = [f"add {self[low]},r0", *(self._add(middle, "r1") if middle < self.end else ())]
        if high >= self.end or self.most < 1 << 16:
            return lines
        if high not in self._used:
            return lines + self._add(high, self[high])
        if high + 1 < self._dropped + len(self._registers):  # the next byte is still zero
            return lines + self._clear(high + 1) + self._add(high, self[high + 1])
        return [*lines, "clr r1", *self._add(high, "r1")]

    def round(self, column: int) -> list[str]:
        """Carry the top bit of the last byte that is dropped."""
        self.most += 1 << 8
        zero = column + len(self._registers)  # the byte that takes over its register
        lines = [f"lsl {self[column]}", *self._clear(zero), *self._add(column + 1, self[zero])]
        may_carry = self.most >= 1 << 16 and column + 2 < self.end
        return lines + (self._add(column + 2, self[zero]) if may_carry else [])
