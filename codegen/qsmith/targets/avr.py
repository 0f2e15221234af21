"""8-bit AVR cores."""

from functools import partial

from qsmith.targets.traits import InstructionCosts, SimulatedChip, Target

CYCLES_PER_UNIT = 4  # of cost with a multiplier: a sum of 32 bits is one, as on other cores

# From simavr's cycles at -Os, with the moves of the arguments.
_MEGA_COSTS = InstructionCosts(
    plain=2, shift=3, round=4, wide_round=16, multiply=9, split=40, high=28, limit=4,
    wide_product=34, wide_rounded=40, saturated=70, division_bit=8, to_scaled=18, to_fixed=16,
    scaled_times=44, scaled_times_short=32, scaled_mul=27, scaled_add=24,
    scaled_reciprocal=42, scaled_sqrt=45, scaled_normalise=12, scaled_less=6, scaled_limit=4,
    scaled_hold=3,
)  # fmt: skip
# With no multiplier, a product is a loop of about fourteen cycles for each of its 32 bits. These
# are in units of 20 cycles, which keep products near the prices that suit other cores.
_TINY_COSTS = InstructionCosts(
    shift=3, round=4, wide_round=8, multiply=22, split=40, high=62, limit=2,
    wide_product=72, wide_rounded=80, saturated=105, to_scaled=12, to_fixed=8,
    scaled_times=100, scaled_times_short=46, scaled_mul=105, scaled_add=20,
    scaled_reciprocal=260, scaled_sqrt=380, scaled_normalise=8, scaled_less=8,
)  # fmt: skip

_BYTE_MOVE = 5  # cycles, to move a word by whole bytes and to fill the rest


def shift_cycles(size: int, down: int, rounds: bool) -> int:
    """Of the kernels `down` and `up`, on a value of `size` bytes."""
    whole, bits = divmod(abs(down), 8)
    width = 2 if size <= 2 and down > 0 else 4
    across = bits * max(width - whole, 1)
    back = (8 - bits) * (width + 1) + _BYTE_MOVE + 1  # a byte too far, and then the other way
    return _BYTE_MOVE * bool(whole) * width // 4 + min(across, back) + width * (rounds and down > 0)


_avr = partial(
    Target,
    instruction_set="avr",
    gcc="avr-gcc",
    gcc_package="gcc-avr avr-libc",
    optimisation="-Os",  # as Arduino builds it
    word_bits=8,
    most_exponent=1 << 13,  # so that a sum or a difference of two has 16 bits
    exponent_of_zero=-(1 << 14),
    tables_in_flash=True,
)
# It has the same timings, and room to measure what would not fit.
_roomy = partial(SimulatedChip, "atmega1284p", 128 * 1024, 16 * 1024)
# The ATtiny167 has the ATtiny85's instructions, and long calls, which relaxing shortens again.
_TINY_IN_ROOMY = (
    "-mmcu=attiny167",
    "-mrelax",
    "-Wl,--defsym=__TEXT_REGION_LENGTH__=64K,--defsym=__DATA_REGION_LENGTH__=16K",
    "-Wl,--defsym=__stack=0x40ff",
)

CORES = (
    _avr(
        "atmega328p",
        gcc_flags=("-mmcu=atmega328p",),
        simulated_chip=_roomy(("-mmcu=atmega1284p",)),
        memory=(32 * 1024, 2048),
        flash_per_cost=4,
        wide_multiply=True,
        costs=_MEGA_COSTS,
    ),
    _avr(
        "attiny85",
        gcc_flags=("-mmcu=attiny85",),
        simulated_chip=_roomy(_TINY_IN_ROOMY)._replace(flash=64 * 1024),
        memory=(8 * 1024, 512),
        flash_per_cost=4,
        has_multiplier=False,
        costs=_TINY_COSTS,
    ),
)
