"""Arm's Cortex-M cores. Cycles are from each core's Technical Reference Manual.

Where a manual gives a range, this takes its slow end. A mean takes the middle of a pipeline refill.
"""

from dataclasses import replace
from functools import partial

from qsmith.targets.traits import WIDE_MULTIPLY_COSTS, Target, Timings

_cortex_m = partial(
    Target, instruction_set="thumb", gcc="arm-none-eabi-gcc", gcc_package="gcc-arm-none-eabi"
)
_baseline = partial(_cortex_m, scarce_registers=8)
_mainline = partial(
    _cortex_m,
    wide_multiply=True,
    count_leading_zeros=True,
    divide=True,
    free_shift=True,
    most_added=2**30,
    costs=replace(
        WIDE_MULTIPLY_COSTS,
        shift=0,
        round=2,
        split=7,
        high=11,
        to_scaled=16,
        wide_rounded=5,
        count=2,
    ),
)

_with_dsp = partial(_mainline, multiplies_pairs=True)

_MAINLINE_CYCLES = {"sdiv": 12, "udiv": 12, "tbb": 2, "tbh": 2}
_SLOW_PRODUCT_CYCLES = {"mla": 2, "mls": 2, "smull": 5, "umull": 5, "smlal": 7, "umlal": 7}
_FPU_CYCLES = {"vdiv": 14, "vsqrt": 14} | dict.fromkeys(
    ["vmla", "vmls", "vnmla", "vnmls", "vfma", "vfms", "vfnma", "vfnms"], 3
)
_M4_TIMINGS = Timings(_MAINLINE_CYCLES | _FPU_CYCLES, most_refill=3)
_BORROWED = "the Cortex-M4's timings, since Arm's manual has none for this core"

CORES = (
    _baseline(
        "cortex-m0",
        gcc_flags=("-mcpu=cortex-m0", "-mthumb", "-mfloat-abi=soft"),
        zig_flags=("-target", "thumb-freestanding-eabi", "-mcpu=cortex_m0"),
        emulated_cpu="UC_CPU_ARM_CORTEX_M0",
        timings=Timings({"bl": 2}, pop_return=1),
        part_numbers=(0xC20, 0xC21),
    ),
    _baseline(
        "cortex-m0plus",
        gcc_flags=("-mcpu=cortex-m0plus", "-mthumb", "-mfloat-abi=soft"),
        zig_flags=("-target", "thumb-freestanding-eabi", "-mcpu=cortex_m0plus"),
        emulated_cpu="UC_CPU_ARM_CORTEX_M0",  # which has the same instructions
        timings=Timings({"bl": 2}, refill=1, pop_return=1),
        part_numbers=(0xC60,),
    ),
    _baseline(
        "cortex-m23",
        gcc_flags=("-mcpu=cortex-m23", "-mthumb", "-mfloat-abi=soft"),
        zig_flags=("-target", "thumb-freestanding-eabi", "-mcpu=cortex_m23"),
        emulated_cpu="UC_CPU_ARM_CORTEX_M33",  # which has these instructions, and more
        timings=Timings({"bl": 2, "sdiv": 34, "udiv": 34}, refill=1, pop_return=1),
        part_numbers=(0xD20,),
        divide=True,
    ),
    _mainline(
        "cortex-m3",
        gcc_flags=("-mcpu=cortex-m3", "-mthumb", "-mfloat-abi=soft"),
        zig_flags=("-target", "thumb-freestanding-eabi", "-mcpu=cortex_m3"),
        emulated_cpu="UC_CPU_ARM_CORTEX_M3",
        timings=Timings(_MAINLINE_CYCLES | _SLOW_PRODUCT_CYCLES, most_refill=3),
        part_numbers=(0xC23,),
    ),
    _with_dsp(
        "cortex-m4",
        gcc_flags=("-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"),
        zig_flags=("-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp"),
        emulated_cpu="UC_CPU_ARM_CORTEX_M4",
        timings=_M4_TIMINGS,
        part_numbers=(0xC24,),
    ),
    _with_dsp(
        "cortex-m33",
        gcc_flags=("-mcpu=cortex-m33", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv5-sp-d16"),
        zig_flags=("-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m33+fp_armv8d16sp"),
        emulated_cpu="UC_CPU_ARM_CORTEX_M33",
        timings=_M4_TIMINGS._replace(source=_BORROWED),
        part_numbers=(0xD21, 0xD22, 0xD23, 0xD24, 0xD31),  # the M55, M85, M52 and M35P run its code
    ),
    _with_dsp(
        "cortex-m7",
        gcc_flags=("-mcpu=cortex-m7", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv5-sp-d16"),
        zig_flags=("-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m7+fp_armv8d16sp"),
        emulated_cpu="UC_CPU_ARM_CORTEX_M7",
        # Its pipeline has six stages, so a branch that is mispredicted loses more.
        timings=_M4_TIMINGS._replace(most_refill=7, source=f"{_BORROWED}, with no dual issue"),
        part_numbers=(0xC27,),
    ),
)
