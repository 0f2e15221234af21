"""Roughly how many instructions each integer operation takes on a core."""

from __future__ import annotations

from qsmith.compiler.ir.program import Node, Program, usual_repeats
from qsmith.compiler.ir.types import FixedType, fixed_type
from qsmith.targets import Target, avr_products
from qsmith.targets.avr import CYCLES_PER_UNIT, shift_cycles
from qsmith.targets.traits import InstructionCosts

BYTES_PER_INSTRUCTION = 16  # the flash that one instruction a step is worth
INSTRUCTION_BYTES = 2  # the usual size of one, for estimates of flash


class Costs(InstructionCosts):
    """A core's table of costs, applied to the nodes of an integer program."""

    def __init__(self, target: Target) -> None:
        super().__init__(**vars(target.costs))
        self.wide_multiply, self.divide = target.wide_multiply, target.divide
        self.counts_zeros, self.word_bits = target.count_leading_zeros, target.word_bits
        self.has_multiplier = target.has_multiplier
        self.multiplies_bytes = target.word_bits == 8 and target.has_multiplier
        self.multiplies_halves = target.has_multiplier and not target.wide_multiply
        self.divides_by_inverse = self.multiplies_halves and not target.divide
        self.multiplies_words = target.wide_multiply and target.word_bits == 32
        self.most_exponent, self.exponent_of_zero = target.most_exponent, target.exponent_of_zero
        self.multiplies_pairs, self.most_added = target.multiplies_pairs, target.most_added
        self.fine_root: int = 3 * self.multiply + 2 * self.round  # more than a plain one
        self.by_inverse: int = self.to_scaled + self.scaled_reciprocal  # an exact division
        self.long_mul: float = (
            6 * self.wide_round
            if self.multiplies_words
            else 10 * self.multiply + 11 * self.wide_round
        )
        self.long_total: float = 8 * self.wide_round  # to add to a long number, and to read it

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Costs) and vars(self) == vars(other)

    __hash__ = InstructionCosts.__hash__

    def times(self, factor: int) -> int:
        """A 32-bit product with a constant that is not a power of two."""
        digits = (abs(factor) ^ 3 * abs(factor)).bit_count()  # in its non-adjacent form
        return min(self.digit * digits - 1, self.multiply) if self.digit else self.multiply

    def shifting(self, x: FixedType, down: int, rounds: bool = False) -> float:
        """A shift down, or up if that is negative."""
        if down >= 0 and x.is_wide:
            return self.wide_round
        if self.multiplies_bytes:
            return max(shift_cycles(x.bytes, down, rounds), 1) / CYCLES_PER_UNIT
        return self.round if rounds and down >= 0 else self.shift

    def weighting(self, x: FixedType, factor: int) -> float:
        """A term of a sum, with a whole factor of two or more."""
        if factor.bit_count() == 1:
            return self.shifting(x, 1 - factor.bit_length())
        return self.by_bytes(x, fixed_type(factor, factor)) or self.times(factor)

    def byte_product(
        self, a: FixedType, b: FixedType, shift: int = 0
    ) -> tuple[avr_products.ByteProduct, bool] | None:
        """The routine for a rounded product, if there is one, and whether it takes `b` first."""
        dropped, bits = divmod(shift, 8)
        has_one = self.multiplies_bytes and not bits and dropped <= avr_products.WORD_BYTES
        if not has_one or a.is_wide or b.is_wide:
            return None
        first, second = (avr_products.Factor(x.bytes, x.is_signed) for x in (a, b))
        return avr_products.byte_product(first, second, dropped)

    def by_bytes(self, a: FixedType, b: FixedType, shift: int = 0) -> float | None:
        """The cost of that routine. Each factor's bytes have to be moved or loaded first."""
        found = self.byte_product(a, b, shift)
        return found and (found[0].cycles + min(a.bytes, b.bytes) + 2) / CYCLES_PER_UNIT

    def in_flash(self, instructions: float) -> float:
        """The instructions a step that the flash for so many is worth."""
        return INSTRUCTION_BYTES * instructions / BYTES_PER_INSTRUCTION

    def of(self, node: Node) -> float:
        cost = node.op.cost
        if cost is NotImplemented:
            raise NotImplementedError(f"{node.op.name} has no cost")
        return getattr(self, cost) if isinstance(cost, str) else cost(self, node)

    def total(self, program: Program) -> float:
        return sum(self.of(node) * times for node, times in usual_repeats(program.body))
