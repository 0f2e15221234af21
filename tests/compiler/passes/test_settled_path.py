"""States that the data do not move get a short step once they settle, and only then."""

import dataclasses

import numpy as np
import pytest
from filterpy.kalman import KalmanFilter
from numpy.testing import assert_allclose

import qsmith as qs
from adaptive_tools import assert_same_bits, assert_sound, exact_kalman
from qsmith.compiler.analysis.simulation import Twin
from qsmith.compiler.backend.files import integer_module
from qsmith.compiler.formats import settling
from qsmith.compiler.ir.text import program_text
from qsmith.run.host.trials import HOST

pytestmark = pytest.mark.xdist_group("settled")


def textbook(q=1e-3, is_adaptive=False):
    @qs.estimator(
        inputs={"z": qs.Signal(-10, 10, resolution=0.01, optional=True)},
        state={"x": qs.State(0.0, -10, 10), "p": qs.State(4.0, 0, 100)},
        tolerance={"x": 1e-3},
    )
    def scalar(s, z):
        s.p = np.minimum(s.p + q + (q * np.abs(s.x) if is_adaptive else 0), 100)

        def update():
            gain = s.p / (s.p + 0.25)
            s.x, s.p = s.x + gain * (z - s.x), 0.25 * gain

        qs.when(qs.present(z), update)
        return {"x": s.x}

    return scalar


@pytest.fixture(scope="module")
def readings():
    z = np.random.default_rng(0).integers(-1000, 1001, 1500) / 100
    z[[500, 900]], z[1000:1100] = np.nan, np.nan
    return {"z": z}


def test_a_users_filter_agrees_with_filterpy_through_settling_and_gaps(readings):
    peer, expected = KalmanFilter(1, 1), []
    peer.H, peer.P, peer.Q, peer.R = (np.array([[x]]) for x in (1.0, 4.0, 1e-3, 0.25))
    for z in readings["z"]:
        peer.predict()
        peer.update(None if np.isnan(z) else z)
        expected.append(peer.x.item())
    estimator = textbook()
    assert [state.name for state in estimator.build().lowered.settled] == ["p"]
    assert abs(estimator.run(readings)["x"] - expected).max() <= 1e-3
    assert_same_bits(estimator, readings)


def test_the_short_step_neither_divides_nor_stores_what_has_settled():
    *_, short, whole = program_text(textbook().build().lowered.shipped).split("\n  else\n")
    assert "reciprocal" in whole
    assert "store state.p" in whole
    assert "reciprocal" not in short
    assert "store state.p" not in short


def test_its_c_is_sound(tmp_path):
    assert_sound(textbook(), tmp_path)


@pytest.mark.parametrize("options", [{"q": 0.0}, {"is_adaptive": True}], ids=str)
def test_a_state_that_keeps_shrinking_or_follows_the_data_gets_none(options):
    assert not textbook(**options).build().lowered.settled


def test_a_short_step_that_is_taken_too_early_fails_a_check(readings):
    build = textbook().build()
    early = {v: point._replace(reaches=(2**29,)) for v, point in build.lowered.settled.items()}
    lowered = dataclasses.replace(build.lowered, settled=early)
    module, _ = integer_module(build.spec, lowered, build.target, build.accuracy)
    faulty = qs.Estimator(build.spec)
    faulty.build = lambda target="": dataclasses.replace(build, lowered=lowered, module=module)
    assert not qs.check(faulty, readings).passed


def test_a_covariance_that_is_updated_in_loops_gets_a_short_step_too():
    random, size = np.random.default_rng(0), 7
    model = {"F": random.normal(size=(size, size)), "H": random.normal(size=(1, size))}
    model["F"] *= 0.7 / abs(np.linalg.eigvals(model["F"])).max()
    model |= {"Q": 0.1 * np.eye(size), "R": 0.04, "x0": np.zeros(size), "P0": np.eye(size)}
    z = random.integers(-100, 101, 200) / 10
    z[100] = np.nan
    signal = qs.Signal(-10, 10, resolution=0.1, optional=True)
    dense = qs.Kalman(
        signal, **model, state_range=(-50, 50), scenarios=[{"z": z}], promise="scenarios"
    )
    lowered = dense.build().lowered
    assert {state.size for state in lowered.settled} == {size, size**2}
    assert lowered.cost < lowered.costs.total(lowered.program) / 10
    found, (estimates, variances) = dense.run({"z": z}), exact_kalman(z, **model)
    assert_allclose(found["x"], estimates, atol=0.01)
    assert_allclose(found["variance"], variances, rtol=0.01)
    assert len({tuple(row) for row in found["variance"][60:100]}) == 1
    assert_same_bits(dense, {"z": z}, ["cortex-m0"])


def test_the_twin_waits_for_as_long_as_a_covariance_is_converging(monkeypatch):
    build = textbook().build()
    twin = Twin(build.spec, build.plan.program, HOST.load)
    monkeypatch.setattr(settling, "_WORK", 1)  # as for a covariance that is too large to interpret
    monkeypatch.setattr(settling, "_LONGEST_WAIT", 64)
    whole = dataclasses.replace(build.lowered, settled={})
    assert settling.settling(whole, build.plan, twin)
    monkeypatch.setattr(settling, "_MOST_WAITS", 1)
    assert not settling.settling(whole, build.plan, twin)
