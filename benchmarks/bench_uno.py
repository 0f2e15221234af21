"""The examples on an Arduino Uno.

Each row is `qsmith cost --target atmega328p`: cycles a step as simavr counts them at `-Os`, on the
start of each scenario, and bytes of flash. The float32 twin is the same graph with the same range
checks, in avr-libc's floats. Hammerstein, `tank` and `bounds` are left out, being slow to generate
and too large for the Uno when they were last measured.
"""

from collections.abc import Iterator

from benchmarks.figures import Row, in_parallel
from benchmarks.subjects import SPECS, subject
from qsmith.firmware.boards import get_board

HEADINGS = ("Example", "Cycles", "Worst", "Flash", "float32 cycles", "Ratio", "Target", "Met")
LEFT_OUT = ("hammerstein", "tank", "bounds")
LEAST_RATIO = 1.5
MOST_CYCLES = {"tracker": 420, "kalman": 4000}


def measure() -> Iterator[Row]:
    yield from in_parallel(row, [(name,) for name in ("kalman", *SPECS) if name not in LEFT_OUT])


def row(name: str) -> Row:
    uno = get_board("uno")
    cost = subject(name).cost(uno.core.name)
    ours, twin = cost.fixed, cost.float32
    assert ours.mean_cycles
    met = cost.speedup >= LEAST_RATIO and ours.flash <= uno.flash_bytes
    met &= ours.mean_cycles <= MOST_CYCLES.get(name, ours.mean_cycles)
    target = f"{LEAST_RATIO}" + (
        f", and {MOST_CYCLES[name]:,} cycles" if name in MOST_CYCLES else ""
    )
    numbers = ours.mean_cycles, ours.worst_cycles, ours.flash, twin.mean_cycles
    cells = (f"{number:,.0f}" for number in numbers)
    return Row(HEADINGS, (name, *cells, f"{cost.speedup:.2f}", target, "yes" if met else "NO"), met)
