"""Proved bounds of specs with state, against the C and the step function in plain NumPy."""

import dataclasses

import numpy as np

import qsmith as qs
from benchmarks.random_specs import BLOCKS, examine
from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.passes.settled_path import Settled
from qsmith.compiler.proofs import states
from qsmith.compiler.proofs.bounds import prove
from qsmith.compiler.proofs.boxes import Limit
from qsmith.compiler.proofs.spans import Span

LEVEL = qs.Signal(-1, 1, resolution=1e-4)


def bound(estimator, lowered=None):
    build = estimator.build()
    view = LinearView(build.written)
    proof = prove(view, lowered or build.lowered, dict.fromkeys(view.cells, Limit(1.0)))
    return proof.outcomes[view.cells[0]]


def test_no_bound_is_exceeded_on_a_random_spec_of_each_kind():
    found = [x for x in map(examine, range(len(BLOCKS))) if x.bound]
    assert len(found) >= len(BLOCKS) * 2 / 3
    assert all(x.error <= x.bound for x in found)


@qs.estimator(
    inputs={"x": LEVEL, "gain": qs.Tunable(0.1, 0.01, 0.5)}, state={"y": 0.0}, tolerance={"y": 2e-3}
)
def tuned(s, x, gain):
    s.y += gain * (x - s.y)
    return {"y": s.y}


def test_a_tunable_gain_keeps_the_proof_and_leaving_out_the_feedback_is_caught(monkeypatch):
    x = np.repeat(np.random.default_rng(0).integers(-10000, 10000, 40) * 1e-4, 600)
    data = {"x": x, "gain": np.full(len(x), 0.01)}
    error = abs(tuned.run(data)["y"] - tuned.run(data, on="reference")["y"]).max()
    assert error <= tuned.build().accuracy["y"].proved[0] <= 2e-3
    monkeypatch.setattr(states, "_by_contraction", lambda _, drive, first: (drive.max(), False))
    assert bound(tuned) < error


@qs.estimator(
    inputs={"z": qs.Signal(0, 500, resolution=0.01)},
    state={"x": 0.0, "p": qs.State(100.0, 0, 200)},
    tolerance={"x": 0.005},
)
def weigh(s, z):
    p = s.p + 1e-3
    gain = p / (p + 0.5)
    s.x += gain * (z - s.x)
    s.p = (1 - gain) * p
    return {"x": s.x}


def test_a_kalman_filter_is_proved_and_its_short_step_counts():
    build = weigh.build()
    assert build.accuracy["x"].proved[0] <= 0.005 and qs.check(weigh).passed
    ((state, point),) = build.lowered.settled.items()
    (value,) = point.values
    size = value[0] if isinstance(value, tuple) else value
    hasty = dataclasses.replace(build.lowered, settled={state: Settled((value,), (size >> 10,))})
    assert bound(weigh, hasty) > 10 * bound(weigh)


def test_the_peak_gain_of_a_rotation_is_the_sum_of_its_response():
    slopes = np.array([[0.9, -0.3], [0.3, 0.9]])
    total = sum(abs(np.linalg.matrix_power(slopes, k)) for k in range(1000)) @ [1.0, 2.0]
    exact, loose = (Span(*(slopes[..., None] + x for x in (-r, r))) for r in (0.0, 0.1))
    found = states._by_peak_gain(exact, np.array([1.0, 2.0]), np.zeros(2))
    assert (total <= found).all() and (found <= 1.001 * total).all()
    assert np.isinf(states._by_peak_gain(loose, np.ones(2), np.zeros(2))).all()


@qs.estimator(
    inputs={"x": LEVEL},
    state={"total": qs.State(0.0, 0, 1e5), "smooth": 0.0, "on": False},
    tolerance={"total": 0.01, "smooth": 1e-3},
)
def mixed(s, x):
    s.total += x * x / 1000
    s.smooth += np.where(s.on, 0.5, 0.1) * (x - s.smooth)
    s.on = s.smooth > 0.3
    return {"total": s.total, "smooth": s.smooth}


def test_an_integrator_is_proved_for_a_time_and_a_jump_in_feedback_is_not_proved():
    total, smooth = mixed.build().accuracy.values()
    assert total.proved[0] <= 0.01 and total.proved_steps == 1e7
    assert np.isnan(total.proved_at(np.zeros((2, 1)), 10**7 - 1)).ravel().tolist() == [False, True]
    assert "its bound is proved only for the first 1e+07 steps" in " ".join(mixed.build().notes)
    assert np.isnan(smooth.proved[0]) and "the proof stops at test_states.py:" in smooth.unproved
