"""Seeded Hammerstein plants, for the estimator's own scenarios."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from qsmith.estimators import excitation
from qsmith.estimators.hammerstein_model import REACH, Model
from qsmith.spec.signal import Floats, Signal

_STEPS = 2000
_NOISE = 0.03  # of the response's deviation

Drive = Callable[[excitation.Random], Floats]


def scenarios(model: Model, x: Signal, d: Signal) -> list[excitation.Scenario]:
    def scenario(name: str, drive: Drive, loudness: float) -> excitation.Scenario:
        """The response has a deviation of `loudness`, in normalised units."""

        def record(random: excitation.Random) -> dict[str, Floats]:
            samples = excitation.measured(x, model.x.rest + model.x.unit * drive(random))
            clean = _response(random, model, (samples - model.x.rest) / model.x.unit)
            clean = (clean - clean.mean()) / (clean.std() or 1.0) + random.uniform(-0.5, 0.5)
            noisy = clean + _NOISE * random.standard_normal(_STEPS)
            scale = min(loudness, 0.95 * REACH / abs(noisy).max())
            readings = excitation.measured(d, model.d.rest + model.d.unit * scale * noisy)
            return {
                "x": excitation.with_gaps(random, x, samples, 0.001),
                "d": excitation.with_gaps(random, d, readings, 0.001),
            }

        return excitation.named(name, record)

    def gaussian(size: float, pole: float) -> Drive:
        return lambda random: size * excitation.coloured(random, _STEPS, (), pole)

    return [
        scenario("white", gaussian(1.0, 0.0), 0.5),
        scenario("coloured", gaussian(1.0, 0.8), 1.0),
        scenario("quiet", gaussian(0.5, -0.8), 0.08),
    ]


def _response(random: excitation.Random, model: Model, drive: Floats) -> Floats:
    """Opposite signs keep poles from zeros: a pair that cancels cannot be identified."""
    a = _polynomial(random, model.poles, -1.0)
    b = _polynomial(random, model.zeros, 1.0)
    shaped, power = drive.copy(), drive
    for exponent in range(1, model.degree):
        power = power * drive
        shaped += random.uniform(-1, 1) * 0.4**exponent * power
    response = sum(
        weight * np.append(np.zeros(lag), shaped)[:_STEPS] for lag, weight in enumerate(b)
    )
    values = [0.0] * model.poles + np.asarray(response).tolist()
    for step in range(model.poles, len(values)):
        for lag in range(1, len(a)):
            values[step] -= a[lag] * values[step - lag]
    return np.array(values[model.poles :])


def _polynomial(random: excitation.Random, order: int, sign: float) -> list[float]:
    """A stable one, whose last reflection coefficient is large, so that its order shows."""
    found = np.ones(1)
    for k in range(order):
        size = random.uniform(0.4, 0.7) if k == order - 1 else random.uniform(0, 0.5)
        found = np.append(found, 0.0)
        found = found + sign * size * found[::-1]
    return [float(value) for value in found]
