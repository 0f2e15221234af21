"""What there is to know about a core. The defaults are those of the plainest 32-bit one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class InstructionCosts:
    """Roughly how many instructions each piece of integer arithmetic takes."""

    plain: int = 4  # a comparison, a choice, a mask or a jump
    count: int = 3  # one pass of a loop
    shift: int = 1
    round: int = 3
    wide_round: int = 10  # of a 64-bit number
    multiply: int = 2
    digit: int = 0  # each signed digit of a constant factor, if compilers multiply by it that way
    split: int = 8  # a rounded product, from two of 32 bits
    high: int = 12  # the high half of a product, from three of 32 bits
    wide_product: int = 24
    wide_rounded: int = 19
    saturated: int = 50
    division_bit: int = 12  # one bit of an exact quotient or root
    limit: int = 8
    # The rest are for numbers with a run-time exponent.
    to_scaled: int = 30
    to_fixed: int = 12
    scaled_times: int = 26
    scaled_times_short: int = 12
    scaled_mul: int = 22
    scaled_add: int = 32
    scaled_reciprocal: int = 60
    scaled_sqrt: int = 58
    scaled_normalise: int = 14
    scaled_less: int = 12
    scaled_limit: int = 7
    scaled_hold: int = 6


WIDE_MULTIPLY_COSTS = InstructionCosts(
    split=9, high=14, wide_product=3, wide_rounded=6, saturated=14, scaled_times=20, scaled_mul=9
)


class Timings(NamedTuple):
    """Cycles from the core's manual, with no wait states."""

    slow: Mapping[str, int]  # by mnemonic, beyond loads and stores; the rest take one cycle
    refill: int = 2  # more, whenever control does not pass to the next instruction
    most_refill: int | None = None  # if that varies, the most that it takes, for a bound
    pop_return: int = 0  # more, for a list of registers that ends in the program counter
    source: str = "Arm's timings"  # completes "Cycles are from"


class SimulatedChip(NamedTuple):
    """A chip that simavr runs, counting true cycles. Sizes are in bytes."""

    name: str
    flash: int
    ram: int
    flags: tuple[str, ...]  # that build the core's own instructions for this chip's memory


@dataclass(frozen=True)
class Target:
    """One processor core."""

    name: str
    instruction_set: Literal["thumb", "riscv32", "avr"]

    gcc: str  # the cross compiler's command
    gcc_package: str  # the Debian package that provides it
    gcc_flags: tuple[str, ...]
    zig_flags: tuple[str, ...] = ()
    optimisation: str = "-O2"
    own_compiler: str = ""  # the user's command, in place of `gcc`
    own_flags: tuple[str, ...] = ()  # the user's, which come last

    emulated_cpu: str = ""  # the name of Unicorn's constant for the CPU model, if it has one
    simulated_chip: SimulatedChip | None = None  # where costs are measured, if it has none
    timings: Timings | None = None
    memory: tuple[int, int] | None = None  # bytes of flash and of RAM, if the core is one chip
    flash_per_cost: float = 2  # bytes, roughly, for each unit in its table of costs
    part_numbers: tuple[int, ...] = ()  # in a Cortex-M's CPUID register

    word_bits: int = 32  # in a register
    # Of a scaled number on its way to a result. That of zero must stay far below any other.
    most_exponent: int = 1 << 16
    exponent_of_zero: int | None = None  # in the C, if an exponent is too narrow for the usual
    scarce_registers: int | None = None  # how many most instructions can name, if they are few
    tables_in_flash: bool = False  # constants are copied to RAM, unless marked and read specially
    has_multiplier: bool = True
    wide_multiply: bool = False  # 32 x 32 -> 64 bits in hardware, or in a quick library routine
    count_leading_zeros: bool = False
    multiplies_pairs: bool = False  # two 16-bit products and their sum, in one instruction
    divide: bool = False  # 32-bit division in hardware
    most_added: int = 128  # the largest power of two that one instruction adds to a register
    free_shift: bool = False  # a shifted operand costs no extra instruction
    costs: InstructionCosts = InstructionCosts()
