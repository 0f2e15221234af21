"""Instructions a step on Cortex-M0.

`qsmith cost` counts instructions, not cycles, in an emulator, over seeded scenarios at -O2. The
counts include the range checks. The float32 twin is the same graph with software floats, and the
ratio is of the two means. The targets are for Debian's gcc-arm-none-eabi.
"""

from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.subjects import subject


def measure() -> Iterator[Figure]:
    for name, most, speedup in (("tracker", 125, 10), ("lowpass", 300, None)):
        cost = subject(name).cost("cortex-m0")
        yield Figure(name, "mean", cost.fixed.mean_instructions)
        yield Figure(name, "worst seen", cost.fixed.worst_instructions, at_most=most)
        yield Figure(name, "float32 twin, mean", cost.float32.mean_instructions)
        yield Figure(name, "times fewer than the twin", cost.speedup, 1, at_least=speedup)
