"""A spec's declared inputs as columns of counts, in which the adversary searches."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from qsmith.language.dataset import Dataset
from qsmith.language.declarations import Spec
from qsmith.language.signal import Floats, Parameter, Setting, Signal
from qsmith.language.special_signals import Timer

_STEPS_BEFORE_WRAP = 20  # so that a Timer wraps in even a short recording


class InputSpace:
    """A column for each element of each input. NaN is an absent sample.

    A Timer's column holds the ticks since the step before, so that any edit leaves it a timer.
    """

    def __init__(self, spec: Spec, has_memory: bool = True) -> None:
        """With no memory each row stands alone, so it may have Parameters of its own."""
        self.signals = spec.inputs
        ends = np.cumsum([signal.size for signal in self.signals.values()]).tolist()
        self.columns = dict(zip(self.signals, map(slice, [0, *ends], ends), strict=False))
        self.width = ends[-1]
        self.lo = self._each(lambda s: s.count_lo)
        self.hi = self._each(lambda s: _ticks(s, s.longest) if isinstance(s, Timer) else s.count_hi)
        self.rest = np.clip(self._each(_resting_count), self.lo, self.hi)
        self.may_be_absent = self._each(lambda s: s.may_be_absent) > 0
        self.is_setting = self._each(lambda s: isinstance(s, Setting | Timer)) > 0
        self.is_parameter = self._each(lambda s: isinstance(s, Parameter)) > 0
        self.is_fixed = self.is_setting | self.is_parameter  # seldom changed within a recording
        self._is_held = self.is_parameter & has_memory
        self.owner = np.repeat(np.arange(len(ends)), np.diff([0, *ends]))  # each column's input

    def _each(self, of: Callable[[Signal], ArrayLike]) -> Floats:
        parts = (np.broadcast_to(of(s), s.shape).ravel() for s in self.signals.values())
        return np.concatenate(list(parts), dtype=float)

    def dataset(self, name: str, counts: Floats) -> Dataset:
        """Counts are rounded, and held within their ranges. A Parameter is held at its mean."""
        counts = np.asfortranarray(
            counts
        )  # NumPy is far quicker down a column than along short rows
        if self._is_held.any():
            counts = np.where(self._is_held, counts.mean(0), counts)
        counts, values = np.clip(np.rint(counts), self.lo, self.hi), {}
        for key, signal in self.signals.items():
            part = counts[:, self.columns[key]].reshape(len(counts), *signal.shape)
            if isinstance(signal, Timer):
                part = np.cumsum(part) - _STEPS_BEFORE_WRAP * _ticks(signal, signal.usual)
                part %= signal.count_hi + 1
            values[key] = signal.values(part)
        return Dataset(name, values)

    def counts(self, dataset: Dataset) -> Floats:
        parts = []
        for key, signal in self.signals.items():
            part = signal.counts(dataset.values[key])
            if isinstance(signal, Timer):
                first = part[0] - _ticks(signal, signal.usual)
                part = np.diff(part, prepend=first) % (signal.count_hi + 1)
            parts.append(part.reshape(dataset.steps, -1))
        return np.clip(np.hstack(parts), self.lo, self.hi)

    @property
    def combinations(self) -> int:
        """The different rows that there are."""
        return math.prod(self._choices)

    @property
    def _choices(self) -> list[int]:
        return [int(n) for n in self.hi - self.lo + 1 + self.may_be_absent]

    def numbered(self, first: int, end: int) -> Floats:
        """The rows with these numbers, out of all the combinations."""
        left, columns = np.arange(first, end), []
        for choices in self._choices:
            left, digit = np.divmod(left, choices)
            columns.append(digit)
        counts = self.lo + np.column_stack(columns)
        return np.where(counts > self.hi, np.nan, counts)


def _ticks(timer: Timer, seconds: float) -> int:
    return round(seconds / float(timer.resolution))


def _resting_count(signal: Signal) -> ArrayLike:
    if isinstance(signal, Timer):
        return _ticks(signal, signal.usual)
    return signal.counts(signal.default if isinstance(signal, Setting) else 0.0)
