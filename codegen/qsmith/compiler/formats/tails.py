"""How much larger an error or a value may be on untried inputs, judged by those that were tried.

Where roundings just add up, the worst recordings are nearly alike. Where feedback magnifies them
now and then, each is a multiple of the next, and a longer search would find a worse one still.
Hill's estimator measures that ratio, and Weissman's rule extrapolates it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qsmith.language.signal import Floats

SEARCHES = 32  # times the recordings that were tried, which a forecast is for
_RANKED = 9  # of the worst recordings
_FEWEST = 4 * _RANKED  # recordings, of which so many are a tail


@dataclass(frozen=True)
class Tail:
    """The largest errors or magnitudes, on recordings that were drawn independently."""

    worst: Floats  # a column for each value, rising
    recordings: int

    def __or__(self, other: Tail) -> Tail:
        worst = np.sort(np.vstack([self.worst, other.worst]), axis=0)[-_RANKED:]
        return Tail(worst, self.recordings + other.recordings)

    @property
    def heaviness(self) -> Floats:
        """The power of the number of recordings by which each column's worst is likely to grow."""
        if self.recordings < _FEWEST:
            return np.zeros(self.worst.shape[1])
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(np.log(self.worst[1:] / self.worst[0]))
        # A heavier tail than this is a few kinds of input that stand apart, and not a power law.
        return np.asarray(np.minimum(np.minimum(logs, _RANKED).mean(0), 1))
