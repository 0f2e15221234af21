"""How long and how often a spec's optional inputs are absent, for a proof to cover."""

from __future__ import annotations

import numbers
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qsmith.errors import SpecError

LONGEST_GAP = 10_000  # steps; a proof follows the error through each of them


@dataclass(frozen=True)
class Gaps:
    """In `gaps=`, the gaps in optional inputs through which the error is to be proved.

    A gap is a run of steps on which any input is absent. It lasts at most `longest` steps, and at
    least `apart` steps with every input come between two gaps. The C does not count them: it steps
    through any other gap in the same way, and the error is then only measured.
    """

    longest: int
    apart: int = 1

    def __post_init__(self) -> None:
        for name, steps in vars(self).items():
            if isinstance(steps, bool) or not isinstance(steps, numbers.Integral) or steps < 1:
                raise SpecError(
                    f"In qs.Gaps, {name} is a whole number of steps from 1 up, not {steps!r}."
                )
        if self.longest > LONGEST_GAP:
            raise SpecError(f"A proof covers gaps of up to {LONGEST_GAP:,} steps, not longer.")

    @property
    def conditions(self) -> tuple[str, ...]:
        """As a header states them."""
        length = f"no gap in the inputs lasts over {self.longest} step{'s' * (self.longest > 1)}"
        return length, *[f"gaps are at least {self.apart} steps apart"] * (self.apart > 1)

    def exceeded(self, absent: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The steps of a recording at which a gap grows too long, or begins too soon."""
        edges = np.flatnonzero(np.diff(absent, prepend=False, append=False))
        starts, ends, found = edges[::2], edges[1::2], np.zeros(len(absent), bool)
        found[starts[ends - starts > self.longest] + self.longest] = True
        found[starts[1:][starts[1:] - ends[:-1] < self.apart]] = True
        return found
