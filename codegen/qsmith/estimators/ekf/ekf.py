"""The extended Kalman filter, from the model's two functions."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from qsmith.api import Estimator, estimator
from qsmith.estimators import excitation
from qsmith.estimators.common import RateOptions, aim, settings, start_from_estimate
from qsmith.estimators.covariance import Covariance
from qsmith.estimators.ekf.ekf_model import Nonlinear, checked_nonlinear
from qsmith.estimators.ekf.scenarios import ekf_scenarios
from qsmith.estimators.kalman.innovations import innovation_rule
from qsmith.estimators.kalman.kalman import VARIANCE_SHARE, default_tolerances, whitened_row
from qsmith.language.declarations import State, positive_number
from qsmith.language.derivatives import value_and_jacobian
from qsmith.language.extensions import array, flag, limit, present, when
from qsmith.language.flags import Failure
from qsmith.language.signal import Signal

_NIS_SHARE = 0.02
# Bad readings come singly or in short bursts. After this many in a row the filter doubts itself,
# and each further one doubles its deviations, until the gate opens.
_PATIENCE, _WIDENING = 10, 4.0
# A gate that stays shut even so faces a reading that the model or another sensor contradicts.
_OUTLIER = Failure("a measurement was beyond the gate, and was left out", steps=50)


def EKF(
    z: Signal,
    u: Signal | None = None,
    *,
    f: Callable[..., Any],
    h: Callable[..., Any],
    Q: ArrayLike | Signal,
    R: ArrayLike | Signal,
    x0: ArrayLike,
    P0: ArrayLike,
    state_range: tuple[ArrayLike, ArrayLike],
    dt: float | Signal | None = None,
    angles: Sequence[int] | Mapping[int, float] = (),
    state_angles: Sequence[int] = (),
    gate: float | None = None,
    nis: bool = False,
    **options: Unpack[RateOptions],
) -> Estimator:
    """Estimate x in x ← f(x, u) + noise, z = h(x) + noise. A step predicts, then updates.

    `f` and `h` are NumPy functions of (x) or (x, u), which qsmith differentiates. The outputs, and
    `Q`, `R`, `x0`, `P0`, `state_range` and `options`, are as for a Kalman.

    - `dt` is the seconds in a step: a number, a Signal or a Timer. `f` and `h` may then take an
      argument of that name, and Q is per second.
    - `angles` and `state_angles` list the elements of z and of x that wrap.
    - `gate` leaves out a measurement that is more than so many deviations off, until so many are
      that the filter must be lost.
    - `nis` adds the normalised innovation squared as an output.
    """
    model = checked_nonlinear(z, u, f, h, Q, R, x0, P0, state_range, dt, angles, state_angles)
    linear = model.linear
    tolerance = default_tolerances(linear, 2 * VARIANCE_SHARE, periods=model.state_periods)
    most = None if gate is None else positive_number(gate, "An EKF's gate") ** 2
    state: dict[str, Any] = {
        "x": State(linear.x0, linear.lo, linear.hi),
        "P": Covariance(linear.P0, linear.most_variance),
    }
    if most:
        state["shut_out"] = State(np.zeros(z.size), 0, _PATIENCE)
    return estimator(
        inputs=model.inputs,
        state=state | (model.pace.state if model.pace else {}),
        units={"innovation": z.units.tolist()},
        flags={"outlier": _OUTLIER},
        residuals=innovation_rule(linear),
        start=start_from_estimate("x", linear.lo, linear.hi, linear.most_variance),
        **settings(
            options,
            name="ekf",
            tolerance=tolerance | ({"nis": aim(10 * _NIS_SHARE, _NIS_SHARE)} if nis else {}),
            scenarios=ekf_scenarios(model),
            stress=excitation.stress(model.inputs, 500),
        ),
    )(_step(model, most, nis))


def _step(model: Nonlinear, most: float | None, gives_nis: bool) -> Callable[..., Any]:
    linear = model.linear
    whitening = dataclasses.replace(linear, all_optional=bool(most)).whitening()  # if gated out

    def step(s: Any, z: Any, **given: Any) -> dict[str, Any]:
        known = {"u": given.get("u", 0.0), "dt": model.pace(s, given) if model.pace else 1.0}
        moved, F = value_and_jacobian(functools.partial(model.f, **known), s.x)
        s.P.predict(F, np.atleast_1d(given["Q"]) if "Q" in given else model.Q, scale=known["dt"])
        s.x = limit(model.wrapped_state(moved), linear.lo, linear.hi)
        expected, H = value_and_jacobian(functools.partial(model.h, **known), s.x)
        there = np.atleast_1d(present(z))
        innovation = np.where(there, model.wrapped_residual(np.atleast_1d(z) - expected), 0.0)
        change, total = array(np.zeros(len(F))), array(np.zeros(1))
        used = array(there)

        def measure(i: int) -> None:
            row = whitened_row(whitening[i], used)
            h, noise = row[:-1] @ H, np.atleast_1d(given["R"])[i] if "R" in given else row[-1]
            news = row[:-1] @ innovation - h @ change
            spread = s.P.along(h, noise) if gives_nis or most else 1.0

            def update() -> None:
                change[:] = change + s.P.update(h, noise) * news
                total[0] = total[0] + news * news / spread

            if most:
                used[i] = news * news < most * spread
                flag("outlier", ~used[i])
                s.shut_out[i] = np.where(used[i], 0.0, np.minimum(s.shut_out[i] + 1, _PATIENCE))
            when(used[i] if most else True, update)

        for i in range(len(H)):
            when(there[i], functools.partial(measure, i))
        s.x = model.wrapped_state(s.x + change)
        if most:
            is_lost = (there & (s.shut_out > _PATIENCE - 0.5)).any()
            when(is_lost, lambda: s.P.scale(_WIDENING, most=linear.most_variance))
        variance = np.minimum(s.P.variances(), linear.most_variance)
        outputs = {"x": s.x, "variance": variance, "innovation": innovation.reshape(np.shape(z))}
        return outputs | ({"nis": np.minimum(total[0], 2.0**15)} if gives_nis else {})

    return step
