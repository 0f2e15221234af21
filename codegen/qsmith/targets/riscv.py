"""32-bit RISC-V cores. Timings differ from chip to chip, so each set says whose it is."""

from functools import partial

from qsmith.targets.traits import WIDE_MULTIPLY_COSTS, InstructionCosts, Target, Timings

_LOADS = dict.fromkeys(["lw", "lwsp", "lh", "lhu", "lb", "lbu"], 2)  # if the result is used at once
_DIVISIONS, _HIGH_PRODUCTS = ("div", "divu", "rem", "remu"), ("mulh", "mulhu", "mulhsu")

_HAZARD3 = Timings(
    _LOADS | dict.fromkeys(_DIVISIONS, 19),
    refill=1,
    most_refill=2,  # to an instruction that straddles two words
    source="the timings of the RP2350's Hazard3 core (other RISC-V chips differ)",
)
SMALL_PIPELINE = Timings(
    _LOADS
    | {"sw": 2, "swsp": 2, "sh": 2, "sb": 2, "mul": 2}
    | dict.fromkeys(_HIGH_PRODUCTS, 5)
    | dict.fromkeys(_DIVISIONS, 35),
    most_refill=3,
    source="a cautious model of a short pipeline, and not from the chip's maker",
)

# A product of two signals is a loop of about six instructions for each bit of one of them.
_SHIFT_AND_ADD_COSTS = InstructionCosts(
    multiply=90, digit=2, split=190, high=290, wide_product=400, wide_rounded=410, saturated=430,
    scaled_times=300, scaled_times_short=100, scaled_mul=290, scaled_reciprocal=600,
    scaled_sqrt=800,
)  # fmt: skip

_riscv = partial(
    Target,
    most_added=1024,
    instruction_set="riscv32",
    gcc="riscv64-unknown-elf-gcc",
    gcc_package="gcc-riscv64-unknown-elf",
    emulated_cpu="UC_CPU_RISCV32_SIFIVE_E31",  # RV32IMAC, the nearest that Unicorn has
)

CORES = (
    _riscv(
        "rv32imc",
        gcc_flags=("-march=rv32imc", "-mabi=ilp32"),
        zig_flags=("-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m+c"),
        timings=_HAZARD3,
        wide_multiply=True,
        divide=True,
        costs=WIDE_MULTIPLY_COSTS,
    ),
    _riscv(
        "rv32ec",
        gcc_flags=("-march=rv32ec", "-mabi=ilp32e"),
        timings=SMALL_PIPELINE,
        has_multiplier=False,
        costs=_SHIFT_AND_ADD_COSTS,
    ),
)
