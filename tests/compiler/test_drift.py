"""Errors that only a run far longer than the scenarios would show."""

import dataclasses

import numpy as np
import pytest

import qsmith as qs
from board_tools import example
from qsmith.compiler.formats.drift import with_later_drift
from qsmith.compiler.formats.trial import Case, Outcome
from qsmith.language.dataset import Dataset


def test_an_integrator_of_two_scales_does_not_drift_in_a_million_steps():
    @qs.estimator(
        inputs={
            "r": qs.Signal(-10, 10, resolution=0.01),
            "y": qs.Signal(-10, 10, resolution=0.003),
        },
        state={"integral": qs.State(0, -5, 5)},
        tolerance={"u": 1e-3},
    )
    def controller(s, r, y):
        error = r - y
        s.integral += 0.0037 * error
        return {"u": np.clip(2 * error + s.integral, -12, 12)}

    counts = 1670 + np.random.default_rng(0).integers(-10, 11, 1_000_000)
    error = 5.01 - 0.003 * counts
    expected = 2 * error + 0.0037 * np.cumsum(error)
    result = controller.run({"r": np.full(len(counts), 5.01), "y": 0.003 * counts})
    assert not result.flags.any()
    assert abs(result["u"] - expected).max() <= 1e-3


def test_whole_numbers_stay_exact():
    line = qs.estimator(inputs={"x": qs.Signal(-9, 9, resolution=1)}, name="line")(
        lambda s, x: {"y": 3 * x + 1}
    )
    assert line.run({"x": [8, -2]})["y"].tolist() == [25, -5]


def test_a_total_that_only_a_comparison_reads_says_nothing_of_an_output_s_drift():
    @qs.estimator(
        inputs={"x": qs.Signal(0, 10, resolution=0.01)},
        state={"timer": qs.State(0.0, 0, 8), "y": 0.0},
        tolerance={"y": 1e-3},
    )
    def lag(s, x):
        s.timer = np.clip(s.timer + 0.01 * np.sin(x), 0, 8)
        s.y += np.where(s.timer > 4, 0.5, 0.1) * (x - s.y)
        return {"y": s.y}

    assert lag.build().accuracy["y"].drift is None


@pytest.mark.xdist_group("tank")
def test_all_that_follow_a_wandering_state_hold_for_one_time():
    """Its variances have relative tolerances, against which an absolute rate means nothing."""
    accuracy = example("tank").build().accuracy
    times = np.concatenate([output.holds_for for output in accuracy.values()])
    theta = accuracy["theta"]
    own = (theta.criterion.max - theta.measured) / theta.drift
    assert len(set(times)) == 1 and 10**6 < times[0] <= own.min() / 4


@pytest.mark.parametrize(
    ("later", "share", "expected"),
    [(1e-8, 0.1, 1e-8), (1e-6, 0.1, 1e-6), (5e-7, 0.1, 1e-6), (0, 0.1, 1e-6), (1e-8, 3, 1e-6)],
)
def test_only_an_error_that_is_seen_to_level_off_is_no_drift(later, share, expected):
    """A rate of zero is that of a recording which is no longer judged."""
    case, zero = Case(Dataset("held", {"x": np.ones(5000)}), is_steady=True), np.zeros(1)
    first = Outcome(case, zero, zero, np.array([1e-6]), zero, False, zero, zero)

    def judge(longer):
        assert longer.data.steps > 4 * case.data.steps
        return dataclasses.replace(first, drift=np.array([later]), shares=np.array([share]))

    assert with_later_drift(judge, first, np.array([True])).drift == [expected]
