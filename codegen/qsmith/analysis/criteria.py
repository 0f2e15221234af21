"""What each output has to meet. The search for formats and `check` share it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qsmith.spec.declarations import Spec
from qsmith.spec.signal import Floats


@dataclass(frozen=True)
class Criterion:
    """Limits for each element, laid flat. One that does not apply is infinite."""

    max: Floats
    rms: Floats
    after: int = 0
    is_default: bool = False

    @property
    def tightest(self) -> Floats:
        return np.minimum(self.max, self.rms)

    def errors(self, difference: Floats) -> tuple[Floats, Floats]:
        """The largest and the root-mean-square error of one recording, for each element."""
        counted = difference.reshape(len(difference), -1)[self.after :]
        if not len(counted):
            return np.zeros(self.max.shape), np.zeros(self.max.shape)
        largest = np.maximum(counted.max(0), -counted.min(0)) + 0.0
        return largest, np.sqrt(np.einsum("ij,ij->j", counted, counted) / len(counted))

    def share(self, largest: Floats, rms: Floats) -> Floats:
        """The share of its tolerance that each element uses. Above 1 it fails."""
        return np.nan_to_num(np.maximum(largest / self.max, rms / self.rms), nan=np.inf)


@dataclass(frozen=True)
class Accuracy:
    """What is known of one output's error, for each element. NaN where nothing is."""

    criterion: Criterion
    proved: Floats
    measured: Floats  # on the scenarios that the formats were verified with


def declared_criteria(spec: Spec, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Criterion]:
    criteria = {}
    for name, tolerance in spec.tolerance.items():
        try:
            limits = [
                np.broadcast_to(np.inf if limit is None else limit, shapes[name]).ravel()
                for limit in (tolerance.max, tolerance.rms)
            ]
        except ValueError:
            raise spec.source.error(
                f"The tolerance of `{name}` does not fit its shape, {shapes[name]}.",
                "Give one number, or one for each element.",
            ) from None
        criteria[name] = Criterion(limits[0], limits[1], tolerance.after)
    return criteria
