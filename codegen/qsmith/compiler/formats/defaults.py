"""The tolerance of an output that was given none: well under what rounding its inputs does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qsmith.compiler.analysis.simulation import Margin, Recording, Twin, side_by_side
from qsmith.compiler.ir.program import Role
from qsmith.language.signal import Floats

NOISE_SHARE = 1 / 4  # of the deviation that rounding the inputs to counts gives
FINEST_SHARE = 2.0**-22  # of an output's size, which 32 bits can hold with room for roundings
NOISELESS_SHARE = 2.0**-16  # for an output that the inputs do not move
MOST_RELATIVE = 1e-3
_LEAST_RELATIVE = 2.0**-20  # what a few operations on 30-bit mantissas, or an exponential, reach
_WIDEST_SPAN = 2.0**50  # of an output's largest value over its tolerance, which 64 bits hold
_COPIES, _LARGEST_OF_COPIES = 4, 1.5  # deviations: the mean of the largest of four magnitudes
_SAMPLED, _LONGEST = 128, 4096  # steps of each recording
_MOST_WORK = 4_000_000_000  # operations of the twin, which take a few seconds
_DECADES, _GROWTH = 100, 4  # from an output's lowest fifth to its highest: its size, and its noise


class Default(NamedTuple):
    max: float
    relative: float = 0.0


class LocalNoise(NamedTuple):
    """Steps from many recordings, with a column for each element of the outputs."""

    sizes: Floats
    deviations: Floats  # that rounding the inputs to counts gives, on that step


def local_noise(twin: Twin, runs: Sequence[Recording], periods: Floats) -> LocalNoise:
    """Decisions are held as they were, and each recording counts the same."""
    affordable = _MOST_WORK // (twin.work * (1 + _COPIES) * len(runs))
    longest = min(max(affordable, _SAMPLED), _LONGEST)

    def sampled(whole: Recording) -> tuple[Floats, Floats]:
        recording = Recording(whole.inputs[:longest], whole.memory)
        spread = np.zeros((len(recording), twin.sizes[Role.OUTPUT]))
        outputs = twin.run(
            recording,
            margins=twin.by_site(dict.fromkeys(twin.sites, Margin(math.inf))),
            copies=_COPIES,
            dither=twin.is_count / 2,
            periods=periods,
            spread=spread,
        )
        count = _SAMPLED if twin.sizes[Role.STATE] else len(recording)
        rows = (2 * np.arange(count) + 1) * len(recording) // (2 * count)
        return abs(outputs[rows]), spread[rows] / _LARGEST_OF_COPIES

    sizes, deviations = zip(*side_by_side(sampled, runs), strict=True)
    return LocalNoise(np.vstack(sizes), np.vstack(deviations))


def linear_default(deviation: float, size: float) -> Default:
    """A linear output has one deviation, whatever its inputs are. `size` is its range."""
    if not deviation:
        return Default(NOISELESS_SHARE * size)
    return Default(max(NOISE_SHARE * deviation, FINEST_SHARE * size))


def local_default(sizes: Floats, deviations: Floats, largest: float) -> Default:
    """From one element's steps. Quartiles, since a mean would follow the steps near a pole."""
    is_finite = np.isfinite(sizes + deviations)
    # Anything less is float64's own rounding, or all that is left of a clipped value.
    is_moved = is_finite & (deviations > 2.0**-48 * sizes) & (deviations > 0)
    typical = _quantile(sizes[is_finite & (sizes > 0)], 1 / 2) or largest
    if not is_moved.any():
        return Default(NOISELESS_SHARE * typical, NOISELESS_SHARE * (largest > _DECADES * typical))
    order = np.argsort(sizes[is_moved], kind="stable")
    sizes, aims = sizes[is_moved][order], NOISE_SHARE * deviations[is_moved][order]
    fifth = max(len(sizes) // 5, 1)
    small, large = _quantile(sizes[:fifth], 1 / 2), _quantile(sizes[-fifth:], 1 / 2)
    fine = min(_quantile(aims[:fifth], 1 / 2), _quantile(aims, 1 / 4))
    rough = _quantile(aims[-fifth:], 1 / 2)
    if large > _DECADES * small and rough > _GROWTH * fine:
        absolute = max(fine, FINEST_SHARE * small, largest / _WIDEST_SPAN)
        upper = slice(len(sizes) // 2, None)
        relative = _quantile(aims[upper] / np.maximum(sizes[upper], absolute), 1 / 4)
        return Default(absolute, min(max(relative, _LEAST_RELATIVE), MOST_RELATIVE))
    absolute = max(_quantile(aims, 1 / 4), FINEST_SHARE * typical, largest / _WIDEST_SPAN)
    return Default(absolute, _LEAST_RELATIVE * (absolute < FINEST_SHARE * largest))


def _quantile(values: Floats, share: float) -> float:
    return float(np.quantile(values, share, method="lower")) if len(values) else 0.0
