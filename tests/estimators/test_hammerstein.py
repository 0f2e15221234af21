"""The Hammerstein filter's mathematics, which needs no fixed-point build."""

import numpy as np
import pytest
from scipy.signal import lfilter

import qsmith as qs
from qsmith.estimators.hammerstein.hammerstein_model import stabilised

A, B = [1, -0.2314, 0.4318, -0.3404, 0.5184], [1, -1.8, 1.62, -1.458, 0.6561]
TRUTH = np.array([*A[1:], *B[1:], 1, -0.3, 0.2])


def signal(most, bits=16, **options):
    return qs.Signal(-most, most, resolution=2 * most / 2**bits, **options)


def paper_filter(x=8, d=128, bits=16, **options):
    return qs.Hammerstein(signal(x, bits), signal(d, bits), poles=4, zeros=4, degree=3, **options)


def experiment(steps, coloured=False, snr=30):
    random = np.random.default_rng(1)
    x = random.standard_normal(steps)
    x = lfilter([0.5], [1, 0.9], x) if coloured else x
    clean = lfilter(B, A, x - 0.3 * x**2 + 0.2 * x**3)
    return {"x": x, "d": clean + clean.std() * 10 ** (-snr / 20) * random.standard_normal(steps)}


def squared_error(result):
    return ((np.hstack([result[name][-1] for name in "abp"]) - TRUTH) ** 2).sum()


def held_stable(a):
    polynomial, reflections = np.append(1, a), []
    while len(polynomial) > 1:
        reflections.append(k := np.clip(polynomial[-1], -0.999, 0.999))
        polynomial[-1] = k
        polynomial = ((polynomial - k * polynomial[::-1]) / (1 - k * k))[:-1]
        most = np.poly(-np.ones(len(polynomial) - 1))
        polynomial = np.clip(polynomial, -most, most)
    for k in reversed(reflections):
        polynomial = np.append(polynomial, 0) + k * np.append(0, polynomial[::-1])
    return polynomial[1:]


def plain_filter(x, d, N, M, L, Q, output_error, quantum):
    """The paper's equations with an explicit R, and the changes that the docs list."""
    pad, size, lags = 16, N + M + L + 1, np.arange(1, N + 1)
    X = np.vstack([np.zeros((pad, L)), x[:, None] ** np.arange(1, L + 1)])
    d = np.append(np.zeros(pad), d)
    misses, phi = np.zeros(len(d)), np.zeros((len(d), size))
    theta, R, trend = 0.25 * np.eye(size)[N + M], 0.003 * np.eye(size), np.zeros(size)
    delta, best, power, miss_power, trust, youth, rows = 5e-4, 1.5e-6, 0, 0, 0, 1, []
    mean = spread = 0
    for n in range(pad, len(d)):
        a, b, p = np.split(theta[:-1], [N, N + M])
        shares, window = trust**lags, n - np.arange(Q)
        past = [shares * misses[k - lags] - d[k - lags] for k in window]
        z = [X[k - 1 - np.arange(M)] @ p for k in window]
        S = np.column_stack([past, z, X[window], np.ones(Q)]).T
        e, prediction = d[window] - S.T @ theta, np.clip(S[:, 0] @ theta, -4, 4)
        e = np.sign(e) * np.maximum(abs(e) - np.sqrt(quantum) / 4, 0)
        misses[n] = miss = d[n] - prediction
        psi = np.r_[S[: N + M, 0], np.append(1, b) @ X[n - np.arange(M + 1)], 1]
        phi[n] = psi - (shares * a) @ phi[n - lags]
        spread += ((d[n] - mean) ** 2 - spread) / 128
        mean, miss_power = mean + (d[n] - mean) / 128, miss_power + (miss**2 - miss_power) / 128
        youth = max(youth, (miss_power - spread) / (miss_power + spread + quantum))
        if output_error:
            slope = (lags * a) @ misses[n - lags]
            evidence = miss * slope / (miss_power + miss**2 + slope**2 + quantum)
            trust = np.clip(trust + 0.01 * (evidence + 0.02), 0, 1 - youth)
        Phi = phi[window].T
        G = S.T @ Phi
        np.fill_diagonal(G, np.maximum(G.diagonal(), abs(G).sum(1) - abs(G.diagonal()) + 0.25))
        pull = Phi @ np.linalg.solve(G, e)
        trend, power = 0.99 * trend + 0.01 * pull, 0.99 * power + 0.01 * pull @ pull
        youth *= 1 - 1 / 400
        mu = best * (youth + (1 - youth) * (trend @ trend) / (trend @ trend + 0.02 * power + 1e-10))
        R = R / (1 / 0.997 + 0.04 * youth) + 0.003 * Phi @ Phi.T
        theta = theta + mu * np.linalg.solve(
            R, Phi @ np.linalg.solve(delta * np.eye(Q) + mu * G / 64, e)
        )
        theta[:N] = held_stable(theta[:N])
        rows.append([*theta, prediction])
    return np.array(rows)


@pytest.mark.parametrize(
    ("sizes", "error"),
    [
        ((3, 2, 3, 1), "output"),
        ((2, 1, 2, 4), "output"),
        ((1, 1, 3, 2), "equation"),
        ((0, 2, 1, 3), "output"),
        ((1, 0, 1, 1), "output"),
        ((0, 0, 2, 1), "output"),
    ],
)
def test_the_reference_and_its_twin_equal_plain_numpy(sizes, error):
    poles, zeros, degree, order = sizes
    unit = signal(4)  # which normalisation leaves alone
    raw = experiment(120, snr=10)
    data = {"x": unit.values(unit.counts(raw["x"])), "d": unit.values(unit.counts(raw["d"] / 8))}
    estimator = qs.Hammerstein(
        unit, unit, poles=poles, zeros=zeros, degree=degree, order=order, error=error
    )
    wanted = plain_filter(*data.values(), *sizes, error == "output", 2.0**-26 + 1e-10)
    names = ["a"] * bool(poles) + ["b"] * bool(zeros) + ["p", "offset", "prediction"]
    for on in ("reference", "double"):
        result = estimator.run(data, on=on)
        assert list(result) == names
        np.testing.assert_allclose(np.column_stack([result[n] for n in names]), wanted, atol=1e-7)


@pytest.mark.parametrize(("x", "d", "bits", "order"), [(5, 70, 12, 1), (8, 250, 16, 2)])
def test_it_finds_the_papers_plant(x, d, bits, order):
    estimator = paper_filter(x, d, bits, order=order)
    for coloured, most in ((False, 3e-4), (True, 3e-3)):
        result = estimator.run(experiment(10_000, coloured), on="double")
        assert squared_error(result) < most
        assert not result.raised("poor_fit")[500:].any()


def small_filter(scale=1.0, optional=False, **options):
    x = qs.Signal(0, 5 * scale, resolution=scale / 2**12, optional=optional)
    d = qs.Signal(10 * scale, 30 * scale, resolution=scale / 2**10, optional=optional)
    return qs.Hammerstein(x, d, **{"poles": 1, "zeros": 1, "degree": 2} | options)


def offset_plant(steps):
    """(1 − 0.5q⁻¹) d = (1 + 0.4q⁻¹)(1.5x − 0.2x²) + 7."""
    x = np.random.default_rng(0).integers(0, 5 * 2**12, steps + 50) / 2**12
    d = lfilter([1, 0.4], [1, -0.5], 1.5 * x - 0.2 * x**2) + 14
    return {"x": x[50:], "d": d[50:]}


def test_noise_biases_equation_error_and_not_output_error():
    data = offset_plant(8000)
    data["d"] += 0.5 * np.random.default_rng(1).standard_normal(8000)
    output, equation = (
        abs(small_filter(error=error).run(data, on="double")["a"][3000:].mean() + 0.5)
        for error in ("output", "equation")
    )
    assert output < 0.03 < 0.1 < equation


def test_the_outputs_are_physical_and_the_unit_changes_nothing():
    data = offset_plant(1500)
    volts = small_filter().run(data, on="double")
    found = np.hstack([volts[name][-1] for name in ("a", "b", "p", "offset")])
    np.testing.assert_allclose(found, [-0.5, 0.4, 1.5, -0.2, 7], atol=2e-3)
    milli = small_filter(1000).run({name: 1000 * v for name, v in data.items()}, on="double")
    for name, factor in {"a": 1, "b": 1, "p": [1, 1e-3], "offset": 1e3, "prediction": 1e3}.items():
        np.testing.assert_allclose(milli[name] / factor, volts[name], atol=1e-6)


@pytest.mark.parametrize("offset", [[], [7.0]])
def test_theta0_is_in_physical_units(offset):
    theta0 = [-0.5, 0.4, 1.5, -0.2, *offset]
    result = small_filter(optional=True, theta0=theta0).run({"x": [1], "d": [np.nan]}, "reference")
    found = np.hstack([result[name][0] for name in ("a", "b", "p", "offset")])
    np.testing.assert_allclose(found, [*theta0, 0][:5], atol=1e-12)


def test_a_step_with_an_absent_input_is_skipped():
    estimator, whole = small_filter(optional=True), offset_plant(60)
    gappy = {"x": np.insert(whole["x"], [20, 40], [np.nan, 1])}
    gappy["d"] = np.insert(whole["d"], [20, 40], [15, np.nan])
    found, wanted = (estimator.run(data, on="reference") for data in (gappy, whole))
    for name in found:
        np.testing.assert_array_equal(np.delete(found[name], [20, 41], 0), wanted[name])


def test_a_plant_that_changes_raises_poor_fit_until_it_is_learned():
    data = offset_plant(8000)
    data["d"][3000:] = 40 - data["d"][3000:]
    data["d"][3000:] += data["d"][:3000].mean() - data["d"][3000:].mean()
    poor = small_filter().run(data, on="double").raised("poor_fit")
    assert poor[3000:3500].any()
    assert not poor[500:3000].any()
    assert not poor[7000:].any()


def test_poles_are_held_inside_the_unit_circle():
    for a in np.random.default_rng(0).uniform(-3, 3, (200, 3)):
        assert abs(np.roots([1, *stabilised(a)])).max() < 1
    np.testing.assert_allclose(stabilised(np.array(A[1:])), A[1:])
    growing = {"x": np.full(300, 2.5), "d": 20 + 0.025 * 1.02 ** np.arange(300)}
    assert small_filter().run(growing, on="double")["a"].min() == pytest.approx(-0.999)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"poles": -1}, "poles"),
        ({"zeros": 1.5}, "zeros"),
        ({"degree": 0}, "degree"),
        ({"order": 5}, "order"),
        ({"error": "both"}, '"output" or "equation"'),
        ({"theta0": [0, 1]}, "4 numbers"),
        ({"theta0": [-1.1, 0, 1, 0]}, "stable poles"),
        ({"theta0": [0, 0, 1e6, 0]}, "too large"),
        ({"taps": 3}, "no option named taps"),
    ],
)
def test_a_bad_argument_is_named(options, cause):
    with pytest.raises(qs.SpecError, match=cause):
        small_filter(**options)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (3.0, "qs.Signal"),
        (signal(1, shape=2), "one number"),
        (qs.Signal(1, 1, resolution=1), "vary"),
    ],
)
def test_a_bad_signal_is_named(x, cause):
    with pytest.raises(qs.SpecError, match=f"x must .*{cause}"):
        qs.Hammerstein(x, signal(1), poles=1, zeros=1, degree=1)


def test_outputs_keep_to_the_bounds_on_a_step_that_would_pass_them():
    # A plant whose gain is far past the bound on p, which is 32 D / X.
    volts = signal(4)
    estimator = qs.Hammerstein(volts, volts, poles=0, zeros=0, degree=1, theta0=[31.9])
    x = np.random.default_rng(0).uniform(-0.06, 0.06, 200)
    result = estimator.run({"x": x, "d": 60 * x}, on="reference")
    assert result["p"].max() == pytest.approx(32, abs=1e-12)
