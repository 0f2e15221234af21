"""A user's own filter on qs.Covariance, unrolled and in loops, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import qsmith as qs
from adaptive_tools import assert_same_bits, assert_sound, checked, quantised

NOISE, DRIFT, FADE = 1e-2, 1e-4, 1.001
Y = qs.Signal(-8, 8, resolution=2**-12)


class Drifting:
    """A regression whose parameters wander."""

    def __init__(self, size):
        self.size, self.h = size, qs.Signal(-1, 1, resolution=2**-12, shape=size)
        self.F = 0.99 * np.eye(size) + 0.005 * np.eye(size, k=1)
        self.P0 = 0.8 * np.eye(size) + 0.2

    def scenario(self, random, steps=150):
        h = quantised(self.h, random.uniform(-1, 1, (steps, self.size)))
        y = h @ random.uniform(-0.4, 0.4, self.size) + random.normal(0, 0.1, steps)
        return {"h": h, "y": quantised(Y, y)}

    def estimator(self):
        @qs.estimator(
            inputs={"h": self.h, "y": Y},
            state={"x": qs.State(np.zeros(self.size), -4, 4), "P": qs.Covariance(self.P0, 10)},
            tolerance={"x": 0.002, "variances": qs.Tolerance(1e-6, relative=0.01)},
            scenarios=self.scenario,
        )
        def drifting(s, h, y):
            s.x = self.F @ s.x
            s.P.predict(self.F, DRIFT * np.eye(self.size))
            s.x = s.x + s.P.update(h, NOISE) * (y - h @ s.x)
            return {"x": s.x, "variances": s.P.variances()}

        return drifting

    def plainly(self, data, fade=1.0):
        x, P, found = np.zeros(self.size), self.P0, []
        for h, y in zip(data["h"], data["y"], strict=True):
            x, P = self.F @ x, fade * self.F @ P @ self.F.T + DRIFT * np.eye(self.size)
            gain = P @ h / (h @ P @ h + NOISE)
            x, P = x + gain * (y - h @ x), P - np.outer(gain, h @ P)
            found.append((x, P))
        return map(np.array, zip(*found, strict=True))


@pytest.mark.parametrize("size", [3, 13])
def test_the_c_follows_plain_numpy(size, tmp_path):
    model = Drifting(size)
    drifting, data = model.estimator(), model.scenario(np.random.default_rng(0), 60)
    x, P = model.plainly(data)
    result = checked(drifting, data)
    assert_allclose(result["x"], x, atol=0.002)
    assert_allclose(result["variances"], np.einsum("kii->ki", P), rtol=0.01, atol=1e-6)
    assert ("for (" in drifting.files()["drifting.c"].partition("drifting_step")[2]) == (size > 12)
    assert_same_bits(drifting, {name: v[:4] for name, v in data.items()}, ["cortex-m0"])
    assert_sound(drifting, tmp_path, steps=12)


@pytest.mark.parametrize("size", [1, 3, 13])
def test_each_method_is_what_it_says(size):
    model = Drifting(size)

    @qs.estimator(inputs={"h": model.h, "y": Y}, state={"P": qs.Covariance(model.P0)})
    def methods(s, h, y):
        s.P.scale(FADE)
        s.P.predict(model.F, np.full(size, DRIFT))
        gain = s.P.update(h, NOISE)
        return {"gain": gain, "P": s.P.matrix(), "times": s.P.times(h), "along": s.P.along(h)}

    data = model.scenario(np.random.default_rng(0), 20)
    (_, P), result = model.plainly(data, FADE), methods.run(data, on="reference")
    times = np.einsum("kij,kj->ki", P, data["h"])
    assert_allclose(result["P"], P, atol=1e-12)
    assert_allclose(result["times"], times, atol=1e-12)
    assert_allclose(result["along"], np.sum(times * data["h"], axis=1), atol=1e-12)
    assert_allclose(result["gain"], times / NOISE, atol=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_a_prediction_is_the_same_by_either_method(seed):
    random = np.random.default_rng(seed)
    size = int(random.integers(1, 6))
    F = np.eye(size) * random.uniform(0.5, 1.5, size) + random.normal(size=(size, size)) / 4
    F = np.triu(F) if seed % 3 else F
    start, noise = (random.normal(size=(size, random.integers(size + 1))) for _ in range(2))
    start[random.random(size) < 0.3] = 0  # some states are known exactly
    P, Q = start @ start.T, noise @ noise.T

    @qs.estimator(inputs={"y": Y}, state={"P": qs.Covariance(P)})
    def predicted(s, y):
        s.P.predict(F, Q)
        return {"P": s.P.matrix()}

    for found in predicted.run({"y": np.zeros(3)}, on="reference")["P"]:
        assert_allclose(found, P := F @ P @ F.T + Q, atol=1e-9)


def test_the_limit_stops_wind_up_and_restart_forgets():
    @qs.estimator(inputs={"y": Y}, state={"P": qs.Covariance([1, 2], limit=[8, 100])})
    def doubling(s, y):
        s.P.scale(2)
        qs.when(y > 0, lambda: s.P.restart(np.array([0.5, 0.25])))
        return {"variances": s.P.variances()}

    result = doubling.run({"y": [0, 0, 0, 0, 0, 1]})
    # The limit acts at the end of a step, so an output can show one step's growth beyond it.
    assert_allclose(result["variances"][:, 0], [2, 4, 8, 16, 16, 0.5], rtol=1e-3)
    assert_allclose(result["variances"][:, 1], [4, 8, 16, 32, 64, 0.25], rtol=1e-3)
    assert result.raised("state_bound").tolist() == [False, False, False, True, True, False]
