"""What each output has to meet. The search for formats and `check` share it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qsmith.language.curves import wrapped
from qsmith.language.declarations import Deviation, Enclosure, Spec
from qsmith.language.signal import Floats


@dataclass(frozen=True)
class Criterion:
    """Limits for each element, laid flat. One that does not apply is infinite."""

    max: Floats
    rms: Floats
    after: int = 0
    relative: float = 0.0  # the share of the reference's magnitude that is added to `max`
    is_default: bool = False
    give: float = 1.0  # the most that it may be multiplied by, if no formats meet it
    period: Floats | None = None  # of each element that is an angle; infinite for the others
    width: float = 0.0  # of an Enclosure, if it is one end of that. Then `max` only guides formats
    lasts: float = math.inf  # the steps after which the output may drift in proportion
    deviation: Deviation | None = None

    @property
    def tightest(self) -> Floats:
        return np.minimum(self.max, self.rms)

    @property
    def is_pointwise(self) -> bool:
        """Whether one number limits the error on every step, as a proved bound does."""
        return not self.after and not self.relative and not self.width

    def difference(self, ours: Floats, ideal: Floats) -> Floats:
        """ours − ideal, the short way round for an angle. The last axis is the elements."""
        gap = ours - ideal
        if self.period is None:
            return gap
        is_angle = np.isfinite(self.period)
        return np.where(is_angle, wrapped(gap, np.where(is_angle, self.period, 1.0)), gap)

    def allowed(self, ideal: Floats, age: int = 0) -> Floats:
        """The largest error on each step, the first of which is `age` steps into its recording.

        It is the tightest limit, which may be the one on the root mean square.
        """
        return self._allowed(self.tightest, ideal, age)

    def _allowed(self, limit: Floats, ideal: Floats, age: int) -> Floats:
        if age + len(ideal) > self.lasts:
            limit = limit * np.maximum((age + np.arange(len(ideal)))[:, None] / self.lasts, 1)
        return limit + self.relative * abs(ideal) if self.relative else limit

    def used(
        self, ours: Floats, ideal: Floats, leeway: Floats | None = None, age: int = 0
    ) -> tuple[Floats, Floats]:
        """The size of each step's error, and its share of `max`. Both are zero where excused.

        `leeway` is what is allowed on top of the tolerance. Where it is infinite, anything is.
        """
        with np.errstate(all="ignore"):
            sizes, allowed = abs(self.difference(ours, ideal)), self._allowed(self.max, ideal, age)
            if leeway is None:
                shares = sizes / allowed
            else:
                shares = np.where(np.isinf(leeway), 0, sizes / (allowed + leeway))
                # Against a limit on the root mean square, a step with leeway weighs less.
                sizes = np.where(np.isinf(leeway), 0, sizes / (1 + leeway / self.rms))
        early = slice(max(self.after - age, 0))
        sizes[early] = shares[early] = 0
        return sizes, shares * 0 if self.width else shares

    def judge(
        self, ours: Floats, ideal: Floats, leeway: Floats | None = None, age: int = 0
    ) -> Errors:
        """Compare one recording, or a later part of it, with a row for each step."""
        ours, ideal = (values.reshape(len(values), -1) for values in (ours, ideal))
        return self.summary(*self.used(ours, ideal, leeway, age), age)

    def summary(self, sizes: Floats, shares: Floats, age: int = 0) -> Errors:
        judged = len(sizes) - max(self.after - age, 0)
        if judged <= 0:
            zeros = np.zeros(len(self.max))
            return Errors(zeros, zeros, zeros, zeros.astype(int))
        with np.errstate(all="ignore"):
            rms = np.sqrt(np.einsum("ij,ij->j", sizes, sizes) / judged)
            is_ranked_by_size = self.width or np.isinf(self.max).any()
            # NumPy searches a row far faster than a column.
            worst = np.ascontiguousarray((sizes if is_ranked_by_size else shares).T).argmax(1)
            share = np.maximum(shares[worst, np.arange(len(worst))], rms / self.rms)
        largest = np.ascontiguousarray(sizes.T).max(1)
        return Errors(largest, rms, np.where(np.isnan(share), np.inf, share), worst)


class Errors(NamedTuple):
    largest: Floats
    rms: Floats
    share: Floats  # of the tolerance; above 1 it fails
    worst_step: NDArray[Any]


@dataclass(frozen=True)
class Accuracy:
    """What is known of one output's error, for each element. NaN where nothing is."""

    criterion: Criterion
    proved: Floats
    measured: Floats  # where the tolerance varies, as it would be where that is `max`
    drift: Floats | None = None  # measured growth of the error in a step, where nothing corrects it
    holds_for: Floats | None = None  # the steps in which that leaves it within its tolerance
    adds_exactly: bool = False  # it follows integrators, none of which rounds
    unproved: str = ""  # why a proof that was tried gave no bound
    proved_relative: Floats | float = 0.0  # the share of the reference that is added to `proved`
    proved_steps: float = math.inf  # from NAME_init, for which `proved` holds

    def proved_at(self, ideal: Floats, age: int) -> Floats:
        """The bound on each step, the first of which is `age` steps into its recording."""
        with np.errstate(invalid="ignore"):  # a reference that has diverged gives NaN, for no bound
            bound = self.proved + self.proved_relative * abs(ideal)
        return np.where(age + np.arange(len(ideal))[:, None] < self.proved_steps, bound, np.nan)

    def proved_share(self, i: int) -> float:
        return float(np.broadcast_to(self.proved_relative, self.proved.shape)[i])


def declared_criteria(spec: Spec, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Criterion]:
    criteria = {}
    for name, tolerance in spec.tolerance.items():
        try:
            limits = [
                np.broadcast_to(np.inf if limit is None else limit, shapes[name]).ravel()
                for limit in (tolerance.max, tolerance.rms, tolerance.period)
            ]
        except ValueError:
            raise spec.source.error(
                f"The tolerance of `{name}` does not fit its shape, {shapes[name]}.",
                "Give one number, or one for each element.",
            ) from None
        period = None if tolerance.period is None else limits[2]
        criteria[name] = Criterion(
            limits[0],
            limits[1],
            tolerance.after,
            tolerance.relative,
            is_default=not tolerance.firm,
            give=1.0 if tolerance.firm else tolerance.give or math.inf,
            period=period,
            lasts=tolerance.steps or (tolerance.over or math.inf) * (spec.rate or 1),
            deviation=tolerance.deviation,
        )
    for pair in spec.enclosures:
        try:
            floor = np.broadcast_to(np.asarray(pair.floor, float), shapes[pair.lower])
            floor = floor.reshape(shapes[pair.upper]).ravel()
        except ValueError:
            raise spec.source.error(
                f"`{pair.lower}`, `{pair.upper}` and their Enclosure's floor differ in shape."
            ) from None
        criterion = Criterion(floor, floor * np.inf, width=pair.width)
        criteria = {pair.lower: criterion, pair.upper: criterion} | criteria
    return criteria


class Widths:
    """An Enclosure against the reference's, over pieces that have a row for each step."""

    def __init__(self, pair: Enclosure) -> None:
        self.pair, self._logs, self._count = pair, 0.0, 0

    def add(self, ours: Mapping[str, Floats], ideal: Mapping[str, Floats]) -> NDArray[np.bool_]:
        """Tally the widths. Gives the steps on which the two enclosures have no common point."""
        pair, shape = self.pair, ours[self.pair.lower].shape
        lo, hi, their_lo, their_hi = (
            side[name].reshape(shape) for side in (ours, ideal) for name in (pair.lower, pair.upper)
        )
        floor = np.asarray(pair.floor, float)
        ratios = (np.maximum(hi - lo, 0) + floor) / (np.maximum(their_hi - their_lo, 0) + floor)
        self._logs, self._count = self._logs + np.log(ratios).sum(), self._count + ratios.size
        apart = (np.maximum(lo, their_lo) > np.minimum(hi, their_hi) + floor).reshape(len(lo), -1)
        return np.asarray(apart.any(1))

    @property
    def ratio(self) -> float:
        """The geometric mean."""
        return float(np.exp(self._logs / max(self._count, 1)))

    @property
    def share(self) -> float:
        return max(self.ratio - 1, 0.0) / (self.pair.width - 1)
