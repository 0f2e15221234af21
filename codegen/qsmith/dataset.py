"""Input samples in physical units, wherever they came from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qsmith.spec.signal import Floats


@dataclass(frozen=True)
class Dataset:
    """One or more recordings, end to end. Each recording runs from a fresh state."""

    name: str
    values: Mapping[str, Floats]  # (steps, *signal.shape) for each input; NaN where absent
    starts: tuple[int, ...] = (0,)  # the first step of each recording
    lines: NDArray[np.int64] | None = None  # each step's line in its file
    start: Dataset | None = None  # one row of arguments for NAME_init_from, if that is used
    is_stress: bool = False  # formats must hold its values, but no tolerance applies to it

    @property
    def steps(self) -> int:
        return len(next(iter(self.values.values())))

    @property
    def recordings(self) -> list[slice]:
        ends = (*self.starts[1:], self.steps)
        return [slice(start, end) for start, end in zip(self.starts, ends, strict=True)]

    def place(self, step: int) -> str:
        """Where a step is, for a message."""
        if self.lines is None:
            return f"{self.name}, step {step}"
        return f"{self.name}, line {self.lines[step]}"
