"""Umoh and Ogunfunmi's affine projection filter for a polynomial followed by a linear system."""

from __future__ import annotations

from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from qsmith.api import Estimator, estimator
from qsmith.errors import SpecError
from qsmith.estimators import excitation
from qsmith.estimators.common import (
    RateOptions,
    bounds_of,
    require_count,
    require_signal,
    rounded,
    settings,
)
from qsmith.estimators.covariance import Covariance
from qsmith.estimators.hammerstein.hammerstein_model import REACH, Model, Scale, stabilised
from qsmith.estimators.hammerstein.scenarios import scenarios
from qsmith.language.declarations import DEFAULT_GIVE, State, Tolerance
from qsmith.language.extensions import array, flag, limit, loop, present, when
from qsmith.language.signal import Signal

MAX_POLES, MAX_ZEROS, MAX_DEGREE, MAX_ORDER = 8, 12, 5, 4

# The paper's λ and α. Its μ_opt / δ is 1 − λ, so P = (1 − λ) R⁻¹ needs no other factor.
FORGETTING, SMOOTHING = 0.997, 0.99
# The paper has 1 − λ here too, which all but stalls the filter on an x that fills its range.
DAMPING = (1 - FORGETTING) / 64
NOISE_SHARE = 0.02  # the paper's C, as a share of the power of what B averages
SILENCE = 1e-10  # the least C
DOMINANCE = 0.25  # the least by which a diagonal element of SᵀΦ exceeds the rest of its row
FIRST_VARIANCE, MOST_VARIANCE = 1.0, 16.0
MOST_LINEAR_VARIANCE = (
    1024.0  # the regressors of a and b are small where d fills little of its range
)
# Early gradients come from a wrong model, so a young filter forgets quickly, at its full step.
YOUTH_STEPS, YOUTH_FORGETTING = 400, 0.04
TRUST_STEP, TRUST_DRIFT = 0.01, 0.02
AVERAGING = 1 / 128  # for the powers that the flag compares
MOST_GRADIENT = 1024.0
# Of a count of d. While the inputs stand still P is large, and would turn smaller misses to drift.
DEAD_ZONE = 1 / 4

SETTLED = 500  # steps, before which no default tolerance applies
PARAMETER_RMS, PREDICTION_RMS = 2.0**-7, 2.0**-9  # for normalised signals
B_SLACK = 4  # slow inputs determine b poorly, and so rounding moves it further


def Hammerstein(
    x: Signal,
    d: Signal,
    *,
    poles: int,
    zeros: int,
    degree: int,
    order: int = 1,
    error: Literal["output", "equation"] = "output",
    theta0: ArrayLike | None = None,
    **options: Unpack[RateOptions],
) -> Estimator:
    """Identify a polynomial followed by a linear system, from its input `x` and output `d`.

    The model is (1 + Σ aₖq⁻ᵏ) d = (1 + Σ bⱼq⁻ʲ) Σ pₗxˡ + offset, where q⁻¹ delays by one step. The
    outputs are `a`, `b`, `p`, `offset`, and the `prediction` of d before the step's update.

    - `poles`, `zeros` and `degree` are the numbers of a, b and p. `theta0` has their first values.
    - `order` is how many samples are fitted at once.
    - `error="equation"` feeds back readings, which is robust but biased by noise. "output" moves
      over to feeding back predictions, as far as that helps.
    - `options` are those of `qs.estimator`, such as `name`, `rate`, `tolerance` and `scenarios`.
    """
    inputs = {
        "x": require_signal(x, "A Hammerstein's x"),
        "d": require_signal(d, "A Hammerstein's d"),
    }
    model = Model(
        require_count(poles, "A Hammerstein's poles", 0, MAX_POLES),
        require_count(zeros, "A Hammerstein's zeros", 0, MAX_ZEROS),
        require_count(degree, "A Hammerstein's degree", 1, MAX_DEGREE),
        Scale.of(x, "A Hammerstein's x"),
        Scale.of(d, "A Hammerstein's d"),
    )
    require_count(order, "A Hammerstein's order", 1, MAX_ORDER)
    if error not in ("output", "equation"):
        raise SpecError(f'A Hammerstein\'s error must be "output" or "equation", not {error!r}.')
    feeds_back = error == "output" and poles > 0
    quantum = (float(d.resolution) / model.d.unit) ** 2 + SILENCE
    dead_zone = DEAD_ZONE * quantum**0.5
    usual, extreme = scenarios(model, x, d)
    states = _states(model, order, theta0)
    lo, hi = bounds_of(states["theta"])

    @estimator(
        inputs=inputs,
        state=states,
        units={"offset": str(d.units), "prediction": str(d.units)},
        flags={"poor_fit": "the model has lately predicted d worse than its mean does"},
        **settings(
            options,
            name="hammerstein",
            tolerance=_tolerances(model),
            scenarios=usual,
            stress=[*excitation.stress(inputs), *extreme],
        ),
    )
    def step(s: Any, x: Any, d: Any) -> dict[str, Any]:
        a, b, p, _ = model.split(s.theta)
        drive = (x - model.x.rest) / model.x.unit
        powers = np.vstack([_powers(drive, degree), s.powers])
        shaped = powers @ p
        # Full trust feeds back predictions, which is output error; none, the readings.
        shares = _powers(s.trust, poles) if feeds_back else np.zeros(poles)
        regressors = np.array(
            [
                [
                    *(shares * s.misses[lag : lag + poles] - s.readings[lag : lag + poles]),
                    *shaped[lag + 1 : lag + 1 + zeros],
                    *powers[lag],
                    1.0,
                ]
                for lag in range(order)
            ]
        )
        fitted = regressors[:, : poles + zeros] @ s.theta[: poles + zeros] + shaped[:order]
        fitted = fitted + s.theta[-1]
        prediction = np.clip(fitted[0], -REACH, REACH)

        def learn() -> None:
            readings = np.append((d - model.d.rest) / model.d.unit, s.readings)
            miss = readings[0] - prediction
            _watch_fit(s, readings[0], miss, quantum)
            gradient = regressors[0].copy()
            if zeros:
                gradient[poles + zeros : -1] += b @ powers[1 : zeros + 1]
            if feeds_back:
                gradient = gradient - (shares * a) @ s.gradients[:poles]
                gradient = np.clip(gradient, -MOST_GRADIENT, MOST_GRADIENT)
                _adapt_trust(s, a, miss, quantum)
            gradients = np.vstack([gradient, s.gradients])
            errors = readings[:order] - fitted
            errors = errors - np.clip(errors, -dead_zone, dead_zone)
            theta = s.theta + _projection(s, regressors, gradients[:order], errors)
            # The outputs are made from θ, so its bounds cannot wait for the end of the step.
            weights = limit(theta[poles:], lo[poles:], hi[poles:])
            s.theta = np.append(stabilised(theta[:poles]), weights) if poles else weights
            s.powers, s.readings, s.gradients = powers[:-1], readings[:-1], gradients[:-1]
            s.misses = np.append(miss, s.misses[:-1])

        when(present(x) & present(d), learn)
        return {**model.physical(s.theta), "prediction": model.d.rest + model.d.unit * prediction}

    return step


def _states(model: Model, order: int, theta0: ArrayLike | None) -> dict[str, Any]:
    """Histories are newest first. None may be empty."""
    lags = max(model.poles + order - 1, 1)
    is_linear = np.arange(model.size) < model.poles + model.zeros
    most_variance = np.where(is_linear, MOST_LINEAR_VARIANCE, MOST_VARIANCE)
    return {
        "theta": model.state(theta0),
        "P": Covariance(np.full(model.size, FIRST_VARIANCE), most_variance),
        "powers": np.zeros((max(model.zeros + order - 1, 1), model.degree)),
        "readings": np.zeros(lags),
        "misses": np.zeros(lags),
        "gradients": np.zeros((max(model.poles, order - 1, 1), model.size)),
        "trend": np.zeros(model.size),
        "pull_power": 0.0,
        "youth": State(1.0, 0, 1),
        "trust": State(0.0, 0, 1),
        "mean": 0.0,
        "spread": 0.0,
        "miss_power": 0.0,
    }


def _tolerances(model: Model) -> dict[str, Tolerance]:
    """Each is what the same error in every normalised parameter could come to."""
    shift = abs(model.x.rest) / model.x.unit
    mirrored = Model(0, 0, model.degree, Scale(-shift * model.x.unit, model.x.unit), model.d)
    sizes = mirrored.physical(np.ones(mirrored.size))
    sizes["offset"] += abs(model.d.rest) - model.d.rest
    sizes |= ({"a": 1} if model.poles else {}) | ({"b": B_SLACK} if model.zeros else {})
    limits = {name: PARAMETER_RMS * size for name, size in sizes.items()}
    limits["prediction"] = PREDICTION_RMS * model.d.unit
    return {
        name: Tolerance(rms=rounded(most, 2), after=SETTLED, firm=False, give=DEFAULT_GIVE)
        for name, most in limits.items()
    }


def _powers(value: Any, count: int) -> Any:
    found = [value]
    while len(found) < count:
        found.append(found[-1] * value)
    return np.array(found)


def _watch_fit(s: Any, reading: Any, miss: Any, quantum: float) -> None:
    surprise = reading - s.mean
    s.mean += AVERAGING * surprise
    s.spread += AVERAGING * (surprise * surprise - s.spread)
    s.miss_power += AVERAGING * (miss * miss - s.miss_power)
    flag("poor_fit", s.miss_power > s.spread + quantum)
    # A filter that is lost, as after a long standstill, finds its way by being young again.
    excess = (s.miss_power - s.spread) / (s.miss_power + s.spread + quantum)
    s.youth = np.maximum(s.youth, excess)


def _adapt_trust(s: Any, a: Any, miss: Any, quantum: float) -> None:
    """Descend the squared miss, drifting towards full trust where the data do not object."""
    slope = (a * np.arange(1, len(a) + 1)) @ s.misses[: len(a)]
    evidence = miss * slope / (s.miss_power + miss * miss + slope * slope + quantum)
    s.trust = np.clip(s.trust + TRUST_STEP * (evidence + TRUST_DRIFT), 0, 1 - s.youth)


def _projection(s: Any, regressors: Any, gradients: Any, errors: Any) -> Any:
    """The paper's change of θ, μ R⁻¹Φ (δI + μSᵀΦ)⁻¹ e."""
    gram = _dominant(regressors @ gradients.T)
    step = _step_size(s, _solve(gram, errors) @ gradients)
    targets = _solve(np.eye(len(errors)) + DAMPING * step * gram, step * errors)
    s.P.scale(1 / FORGETTING + YOUTH_FORGETTING * s.youth)
    if len(errors) == 1:
        return s.P.update(gradients[0], 1.0) * targets[0]
    gradients, targets = array(gradients), array(targets)

    def fit(i: Any, change: Any) -> Any:
        """Fitting the targets in turn gives the new P times Φ times them, from the gains alone."""
        gradient = gradients[i]
        return change + s.P.update(gradient, 1.0) * (targets[i] - gradient @ change)

    return loop(len(errors), fit, np.zeros(gradients.shape[1]))


def _step_size(s: Any, pull: Any) -> Any:
    """μ / μ_opt: near 1 while the pulls on θ agree, and small once they are noise."""
    # These are sums, where the paper has means, which saves a product for each element.
    s.trend = SMOOTHING * s.trend + pull
    s.pull_power = SMOOTHING * s.pull_power + pull @ pull
    s.youth *= 1 - 1 / YOUTH_STEPS
    noise = (NOISE_SHARE * s.pull_power + SILENCE / (1 - SMOOTHING)) / (1 - SMOOTHING)
    return 1 - (1 - s.youth) * (noise / (s.trend @ s.trend + noise))


def _dominant(matrix: Any) -> Any:
    """SᵀΦ can be singular. Raise its diagonal until no solve with it can be."""
    is_diagonal = np.eye(len(matrix), dtype=bool)
    others = np.sum(abs(np.where(is_diagonal, 0.0, matrix)), axis=1)
    return np.where(is_diagonal, np.maximum(np.diag(matrix), others + DOMINANCE), matrix)


def _solve(matrix: Any, right: Any) -> Any:
    """A dominant diagonal needs no pivots, and so no branches."""
    if len(right) == 1:
        return right / matrix[0, 0]
    row, first = matrix[0, 1:] / matrix[0, 0], right[0] / matrix[0, 0]
    rest = _solve(matrix[1:, 1:] - np.outer(matrix[1:, 0], row), right[1:] - matrix[1:, 0] * first)
    return np.append(first - row @ rest, rest)
