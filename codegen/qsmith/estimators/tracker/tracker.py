"""Goldentayer and Liptser's tracker of a signal and its derivatives."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from qsmith.api import Estimator, estimator
from qsmith.errors import QsmithError
from qsmith.estimators.common import (
    Options,
    aim,
    parameters_among,
    positive_setting,
    require_signal,
    rounded,
    settings,
)
from qsmith.estimators.tracker.tracker_design import TrackerDesign, design_tracker
from qsmith.language.dataset import Dataset
from qsmith.language.declarations import Arrays, State
from qsmith.language.extensions import present
from qsmith.language.residuals import Ages, Residuals
from qsmith.language.result import Result
from qsmith.language.signal import Floats, Parameter, Signal
from qsmith.logs import load_dataset

if TYPE_CHECKING:
    from qsmith.logs import ColumnMapping, Source

BOUND_ROOM = 1.25  # times the most that a complete recording can drive each estimate to
NOISE_SHARE = 1 / 20
_LONGEST_RESPONSE = 1 << 21
_GAMMAS = 5  # that stand for a Parameter's range; bounds and noise change smoothly over it


def Tracker(
    y: Signal,
    *,
    order: int,
    rate: float,
    noise: float,
    lipschitz: float,
    gamma: float | Parameter | None = None,
    predict: bool = False,
    **options: Unpack[Options],
) -> Estimator:
    """Follow a noisy signal `y` and its first `order` derivatives, with no model of the plant.

    The output `estimate` holds the value, and then each derivative per second.

    - `rate` is the samples in a second, and `noise` the standard deviation of a sample.
    - `lipschitz` is the most that the highest derivative changes in a second. Raise it to follow
      faster, with more noise.
    - `gamma` overrides the gain that these give. The gains are left in the estimator's `design`.
    - With `predict`, the estimate is for the next sample, and not for the current one.
    - `options` are those of `qs.estimator`, such as `name`, `tolerance` and `gaps`.
    """
    require_signal(y, "A Tracker's y")
    parameters = parameters_among(gamma=gamma)
    design, *others = (design_tracker(order, rate, noise, lipschitz, x) for x in _gammas(gamma))
    responses = [_impulse_response(each, rate) for each in (design, *others)]
    swing = rounded(np.max([abs(h).sum(1) for h in responses], 0) * float(y.hi - y.lo) / 2, 2)
    level = np.eye(order + 1)[0]
    middle, initial = level * (y.lo + y.hi) / 2, level * np.clip(0, y.lo, y.hi)
    # Without gaps the estimates are bounded by proof. A gap lets them ramp without limit.
    # So may a gamma that keeps changing.
    is_proved = not y.may_be_absent and not parameters
    bounds = () if is_proved else (middle - BOUND_ROOM * swing, middle + BOUND_ROOM * swing)
    noise_power = 1 + float((responses[0][0] ** 2).sum())  # in the prediction's error
    back = np.eye(order + 1) if predict else _step_back(order + 1, rate)
    responses = [np.einsum("ij,jt->it", back, h) for h in responses]
    deviation = noise * np.sqrt(np.min([(h**2).sum(1) for h in responses], 0))
    tolerance = aim(np.maximum(NOISE_SHARE * deviation, 2.0**-20 * (abs(middle) + swing)))
    unit = str(y.units) or "1"

    def residuals(inputs: Arrays, outputs: Arrays, ages: Ages) -> Residuals | None:
        """A correction leaves a fixed share of the prediction's error."""
        undo = _step_back(order + 1, rate)[0]
        gains = _gains_at(design, inputs["gamma"]).T if parameters else np.array(design.gains)
        left = 1 - gains @ undo
        now = outputs["estimate"] @ undo if predict else outputs["estimate"][:, 0]
        errors = (inputs["y"] - now) / np.where(left == 0, np.nan, left)
        if parameters:
            return Residuals("y - prediction", errors)
        # A signal that calls for this gain, as it would of a Kalman filter, adds to the noise.
        power = max(noise_power, 1 / left if left > 0 else 0)
        return Residuals("y - prediction", errors, np.full(len(ages), noise * math.sqrt(power)))

    @estimator(
        residuals=residuals,
        inputs={"y": y} | parameters,
        state={"f": State(initial, *bounds), "started": False},
        units={
            "estimate": [
                str(y.units),
                *(f"{unit}/s{f'^{j}' * (j > 1)}" for j in range(1, order + 1)),
            ]
        },
        **settings(
            options,
            name="tracker",
            rate=rate,
            tolerance={"estimate": tolerance},
        ),
    )
    def step(s: Any, y: Any, gamma: Any = None) -> dict[str, Any]:
        gains = np.array(design.gains) if gamma is None else _gains_at(design, gamma)
        s.f[0] = np.where(present(y) & ~s.started, y, s.f[0])
        s.started = s.started | present(y)
        error = np.where(present(y), y - s.f[0], 0.0)
        if predict:
            s.f = s.f + np.append(s.f[1:], 0.0) / rate + gains * error
            return {"estimate": s.f}
        # The same recursion in two halves: correct this sample's prediction, then move it on.
        now = s.f + np.sum(back * gains, axis=1) * error
        s.f = now + np.append(now[1:], 0.0) / rate
        return {"estimate": now}

    step.design = design
    return step


def _step_back(size: int, rate: float) -> Floats:
    """The matrix that undoes one step of the chain of integrators."""
    factors = np.cumprod([1.0] + [-1 / rate] * (size - 1))
    return np.asarray(sum(factor * np.eye(size, k=j) for j, factor in enumerate(factors)))


def _gammas(gamma: float | Parameter | None) -> list[float | None]:
    """The usual one, and for a Parameter some more from end to end."""
    if not isinstance(gamma, Parameter):
        return [gamma]
    ends = positive_setting(gamma, "A Tracker's gamma")
    return [float(gamma.default), *ends, *rounded(np.geomspace(*ends, _GAMMAS)[1:-1], 6).tolist()]


def _gains_at(design: TrackerDesign, gamma: Any) -> Any:
    """Each is a power of the bandwidth, which is a root of gamma."""
    size = len(design.gains)
    ratio = gamma / design.gamma
    bandwidth = ratio ** (1 / size) if size > 1 else ratio
    return np.array([gain * bandwidth ** (j + 1) for j, gain in enumerate(design.gains)])


def _transition(design: TrackerDesign, rate: float) -> Floats:
    size = len(design.gains)
    return np.asarray(
        np.eye(size) + np.eye(size, k=1) / rate - np.outer(design.gains, np.eye(size)[0])
    )


def _impulse_response(design: TrackerDesign, rate: float) -> Floats:
    """A row for each estimate, until it has died away."""
    response, power = np.array(design.gains)[:, None], _transition(design, rate)
    while response.shape[1] < _LONGEST_RESPONSE:
        later = power @ response
        response, power = np.hstack([response, later]), power @ power
        if (abs(later).sum(1) <= 1e-4 * abs(response).sum(1)).all():
            break
    return response


def smooth(
    tracker: Estimator,
    data: Source,
    on: str = "host",
    target: str | None = None,
    map: ColumnMapping | None = None,
) -> Result:
    """Track a recorded log forward and backward, and join the two passes.

    Each pass counts for nothing at its own start, which removes the start-up transient. Between
    the ends they count equally, which cancels their lag.
    """
    if not isinstance(tracker.design, TrackerDesign) or tracker.spec.rate is None:
        raise QsmithError(f"Only a Tracker can smooth a log, and `{tracker.name}` is not one.")
    dataset = load_dataset(data, tracker.inputs, map)
    flipped = np.concatenate([np.arange(dataset.steps)[part][::-1] for part in dataset.recordings])
    backward_data = Dataset(
        dataset.name, {n: x[flipped] for n, x in dataset.values.items()}, dataset.starts
    )
    forward, backward = (tracker.run(given, on, target) for given in (dataset, backward_data))
    design = tracker.design
    if gamma := tracker.spec.parameters.get("gamma"):  # the slowest of the recordings
        least = np.clip(dataset.values["gamma"].min(), gamma.lo, gamma.hi)
        design = dataclasses.replace(design, gains=tuple(_gains_at(design, least)))
    radius = abs(np.linalg.eigvals(_transition(design, tracker.spec.rate))).max()
    settled = len(tracker.design.gains) + math.log(1e-5) / math.log(max(radius, 1e-3))

    def trust(given: Dataset) -> Floats:
        seen = [np.cumsum(~np.isnan(given.values["y"][part])) for part in given.recordings]
        return np.asarray(np.minimum(np.concatenate(seen) / settled, 1.0)[:, None] ** 6 + 1e-300)

    ahead, behind = trust(dataset), trust(backward_data)[flipped]
    signs = (-1.0) ** np.arange(len(tracker.design.gains))  # odd derivatives turn with time
    share = ahead / (ahead + behind)
    estimate = share * forward["estimate"] + (1 - share) * signs * backward["estimate"][flipped]
    return Result(
        {"estimate": estimate}, forward.flags | backward.flags[flipped], forward.flag_bits
    )
