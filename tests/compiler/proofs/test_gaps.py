"""Proved bounds through gaps of a stated length."""

import dataclasses
import itertools

import numpy as np
import pytest

import qsmith as qs
from benchmarks.random_specs import examine
from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.proofs.bounds import prove
from qsmith.compiler.proofs.boxes import Limit
from qsmith.compiler.proofs.spans import Span
from qsmith.compiler.proofs.step import absences
from qsmith.compiler.proofs.switching import through_gaps
from qsmith.errors import SpecError

COAST = np.array([[1.0, 0.5], [0.0, 1.0]])
CORRECT = COAST - np.outer([0.9, 0.4], [1, 0])


def worst_of_every_placing(gaps, steps=13):
    """The sum of the responses to each step's error, for every recording that keeps to `gaps`."""
    worst = np.zeros(2)
    for absent in map(np.array, itertools.product([False, True], repeat=steps)):
        if not gaps.exceeded(absent).any():
            matrices = (COAST if x else CORRECT for x in absent[:0:-1])
            responses = itertools.accumulate(matrices, np.dot, initial=np.eye(2))
            worst = np.maximum(worst, sum(map(abs, responses)) @ [1.0, 0.5])
    return worst


def switched(gaps):
    slopes = Span(CORRECT, CORRECT), Span(COAST, COAST)
    return through_gaps(*slopes, np.array([1.0, 0.5]), np.zeros(2), gaps)


@pytest.mark.parametrize("gaps", [qs.Gaps(1, 4), qs.Gaps(3, 8), qs.Gaps(6, 100)])
def test_the_bound_covers_every_placing_of_the_gaps(gaps):
    worst = worst_of_every_placing(gaps)
    assert (worst <= switched(gaps)).all() and (switched(gaps) <= 4 * worst).all()


def test_gaps_that_make_the_error_grow_have_no_bound():
    cycle = np.linalg.matrix_power(COAST, 14) @ CORRECT
    assert abs(np.linalg.eigvals(cycle)).max() > 1 and np.isinf(switched(qs.Gaps(14))).all()


def test_the_first_step_beyond_the_stated_gaps_is_found():
    absent = np.array([c == "x" for c in "xx...xxx...x..x"])
    assert np.flatnonzero(qs.Gaps(2, apart=3).exceeded(absent)).tolist() == [7, 14]


def test_no_bound_is_exceeded_on_a_random_spec():
    bound, error = examine(9, has_gaps=True)
    assert error <= bound


HEIGHT = qs.Signal(0, 500, resolution=0.1, optional=True)
tracker = qs.Tracker(HEIGHT, order=1, rate=20, noise=0.5, lipschitz=1, gaps=qs.Gaps(20, apart=100))


def recording(gap):
    steps = np.arange(2400)
    y = np.round(250 + 30 * np.sin(steps / 90) + np.random.default_rng(0).normal(0, 0.5, 2400), 1)
    return {"y": np.where(steps % 120 >= 120 - gap, np.nan, y)}


def errors(data):
    """Against the paper's recursion, written out here."""
    (g0, g1), (f0, f1), ideal = tracker.design.gains, (data["y"][0], 0.0), []
    for y in data["y"]:
        e = 0 if np.isnan(y) else y - f0
        f0, f1 = f0 + f1 / 20 + g0 * e, f1 + g1 * e
        ideal.append((f0 - f1 / 20, f1))
    return abs(tracker.run(data)["estimate"] - ideal).max(0)


def test_a_tracker_is_proved_through_its_gaps_and_the_header_says_which():
    known = tracker.build().accuracy["estimate"]
    assert (errors(recording(20)) <= known.proved).all()
    assert (known.proved <= known.criterion.tightest).all()
    notes = " ".join(tracker.build().notes)
    assert "no gap in the inputs lasts over 20 steps and gaps are at least 100 steps apart" in notes
    assert "every input is present" not in notes and "does not count gaps" in notes


def test_check_holds_the_c_to_its_bound_through_those_gaps_and_no_others(monkeypatch):
    known = tracker.build().accuracy["estimate"]
    within, beyond = recording(20), recording(21)
    for data in (within, beyond):
        data["y"][:120] = data["y"][:120] * 0 + 250  # which leaves no error until after a gap
    assert qs.check(tracker, within).passed
    early = errors({"y": beyond["y"][:120]})
    planted = dataclasses.replace(known, proved=early * 1.01 + 1e-12)
    monkeypatch.setitem(tracker.build().accuracy, "estimate", planted)
    assert "above its proved bound" in str(qs.check(tracker, within))
    assert qs.check(tracker, beyond).passed


def test_gaps_that_are_too_close_leave_the_error_measured_and_say_so():
    build = tracker.build()
    view = LinearView(build.written)
    limits = dict.fromkeys(view.cells, Limit(1.0))
    reasons = prove(view, build.lowered, limits, gaps=qs.Gaps(200, apart=2)).outcomes.values()
    assert all("Gaps that are shorter, or further apart" in reason for reason in reasons)


def test_a_resonant_filter_that_repeats_its_last_sample_is_proved_through_long_gaps():
    x = qs.Signal(-1, 1, resolution=1e-4, optional=True)
    ba = [0.02, 0.04, 0.02], [1, -1.56, 0.64]
    known = qs.Filter(x, ba=ba, gaps=qs.Gaps(100)).build().accuracy["y"]
    assert known.measured[0] <= known.proved[0] <= known.criterion.tightest[0]


def test_a_reading_at_a_rail_is_one_more_way_to_be_absent():
    both = qs.Signal(0, 1, resolution=0.1, optional=True, rails="missing")
    assert absences({"x": both}) == [{}, {("x", 0): False}, {("x", 0): True}]
    assert not absences({"x": qs.Signal(0, 1, resolution=0.1, optional=True, shape=4)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"gaps": 3}, "takes a qs.Gaps"),
        (lambda: {"gaps": qs.Gaps(0.5)}, "longest is a whole number"),
        (lambda: {"gaps": qs.Gaps(10**6)}, "up to 10,000 steps"),
        (lambda: {"gaps": qs.Gaps(3)}, "optional=True"),
    ],
)
def test_gaps_that_make_no_sense_are_refused(options, message):
    with pytest.raises(SpecError, match=message):
        qs.estimator(inputs={"x": qs.Signal(0, 1, resolution=0.1)}, name="f", **options())(
            lambda s, x: x
        )
