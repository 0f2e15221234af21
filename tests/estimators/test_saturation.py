"""A saturated reading's moments against quadrature, and the projection against SciPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import qsmith as qs
from qsmith.estimators.covariance import factors
from qsmith.estimators.projection import nearest_in_box
from qsmith.estimators.tsqn.noise import checked_noise, gaussian

SENSORS = {
    "clip": qs.Saturation(-0.5, 0.8),
    "narrow": qs.Saturation(0.1, 0.15),
    "floor": qs.Saturation(0, None),
    "ceiling": qs.Saturation(-np.inf, 1, U=3),
    "jumps": qs.Saturation(-0.5, 0.8, L=-1, U=2),
    "comparator": qs.Saturation(0.2, 0.2, L=0, U=1),
    "none": qs.Saturation(None, None),
}


def by_quadrature(sensor, x, noise):
    """G − S(x), G′ and μ, each from the stretches between the thresholds, so that tails count."""
    levels = sensor.at({})
    lo, hi = noise.support()
    lo, hi = max(lo, -60 * noise.std()), min(hi, 60 * noise.std())
    cuts = np.clip(sorted([lo, levels.l - x, levels.u - x, 0, hi]), lo, hi)
    clean = levels.reading(x)

    def mean(function):
        parts = itertools.pairwise(cuts)
        return sum(
            integrate.quad(lambda e: function(e) * noise.pdf(e), a, b, epsabs=0, epsrel=1e-9)[0]
            for a, b in parts
            if a < b
        )

    shift = mean(lambda e: levels.reading(x + e) - clean) if levels.sides else noise.mean()
    slope = mean(lambda e: float(levels.l < x + e < levels.u))
    slope += sum((jump or 0) * noise.pdf(edge - x) for _, edge, jump in levels.sides)
    return shift, slope, mean(lambda e: (levels.reading(x + e) - clean - shift) ** 2)


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize("name", SENSORS)
def test_gaussian_moments_hold_far_into_the_tails(name):
    sensor, noise = SENSORS[name], gaussian(0.1, reach=37)
    for x in (-2.5, -0.9, -0.5, 0.12, 0.75, 1.6, 3.0):  # up to 30 deviations out
        found = sensor.at({}).moments(np.float64(x), noise)
        shift, slope, variance = by_quadrature(sensor, x, stats.norm(0, 0.1))
        assert found.mean == pytest.approx(sensor.at({}).reading(x) + shift, abs=1e-10)
        assert (found.slope, found.variance) == pytest.approx((slope, variance), rel=1e-6, abs=0)


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize(
    "noise", [stats.laplace(0, 0.2), stats.skewnorm(4, -0.1, 0.3), stats.uniform(-0.3, 0.5)]
)
def test_other_noises_match_quadrature(noise):
    sensor, checked = SENSORS["jumps"], checked_noise(noise, "The noise", 0)
    for x in (-1.0, -0.45, 0.1, 0.75, 1.4):
        found = sensor.at({}).moments(np.float64(x), checked)
        shift, slope, variance = by_quadrature(sensor, x, noise)
        assert found == pytest.approx((sensor.at({}).reading(x) + shift, slope, variance), abs=2e-4)


def by_scipy(x, P, lo, hi):
    root = np.linalg.inv(np.linalg.cholesky(P))
    return optimize.lsq_linear(root, root @ x, (lo, hi), method="bvls", tol=1e-14).x


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 8))
def test_the_projection_matches_scipy(seed, size):
    random = np.random.default_rng(seed)
    root = random.standard_normal((size, size)) * 10 ** random.uniform(-1.5, 0, size)
    P, x = root @ root.T + 1e-5 * np.eye(size), random.normal(0, 2, size)
    lo, hi = random.uniform(-2, -0.5, size), random.uniform(0.5, 2, size)
    nearest, is_exact = nearest_in_box(x, *factors(P), lo, hi)
    assert is_exact
    np.testing.assert_allclose(nearest, by_scipy(x, P, lo, hi), atol=1e-4)


def test_the_projection_in_c_is_not_a_clip():
    P = np.array([[4, 1.9, -1], [1.9, 1, -0.4], [-1, -0.4, 0.5]])

    @qs.estimator(
        inputs={"x": qs.Signal(-4, 4, resolution=2**-10, shape=3)},
        state={"P": qs.Covariance(P)},
        tolerance={"nearest": 1e-3},
    )
    def project(s, x):
        return {"nearest": s.P.project(x, -1, 1)[0]}

    points = np.random.default_rng(0).integers(-4096, 4096, (200, 3)) / 1024
    expected = np.array([by_scipy(x, P, -1, 1) for x in points])
    np.testing.assert_allclose(project.run({"x": points})["nearest"], expected, atol=1e-3)
    assert abs(expected - points.clip(-1, 1)).max() > 1


def test_the_projection_in_c_keeps_its_digits_beside_a_direction_that_is_well_known():
    """Pivots on P itself would lose 24 of a mantissa's 30 bits."""
    known = np.array([1, -3.9, -4, -3.95])
    P = np.linalg.inv(np.eye(4) / 400 + 1000 * np.outer(known, known))

    @qs.estimator(
        inputs={"x": qs.Signal(-100, 100, resolution=2**-8, shape=4)},
        state={"P": qs.Covariance((P + P.T) / 2)},
        tolerance={"nearest": 1e-3},
    )
    def project(s, x):
        return {"nearest": s.P.project(x, -20, 20)[0]}

    points = np.random.default_rng(0).integers(-25600, 25600, (200, 4)) / 256
    expected = np.array([by_scipy(x, P, -20, 20) for x in points])
    np.testing.assert_allclose(project.run({"x": points})["nearest"], expected, atol=1e-3)
    assert not project.build().lowered.has_long
