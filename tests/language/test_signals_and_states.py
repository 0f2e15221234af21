"""Inputs of every kind, bounded and bool states, and one estimator inside another."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from spec_tools import assert_gives, low_pass, samples, within

import qsmith as qs
from qsmith import Flag

NAN = np.nan
X = qs.Signal(-2, 2, resolution=1 / 64)


def test_per_element_signals_offsets_and_constant_elements():
    z = qs.Signal([900, -1, 1], [1100, 1, 1], resolution=[0.25, 1e-3, 1], offset=[1000, 0.0005, 0])

    @qs.estimator(inputs={"z": z}, tolerance=within(1e-3, "z y"))
    def mixed(s, z):
        return {"z": z, "y": z @ [0.01, 2, -7]}

    z = samples(mixed)["z"]
    assert_gives(mixed, {"z": z}, {"z": z, "y": 0.01 * z[:, 0] + 2 * z[:, 1] - 7})


def test_inputs_are_rounded_to_counts_and_clamped():
    @qs.estimator(inputs={"x": qs.Signal(10, 20, resolution=0.5, offset=10)})
    def echo(s, x):
        return {"y": x}

    flags = np.array([0, 0, 0, 1, 1, 0]) * Flag.INPUT_RANGE
    data = {"x": [10.2, 10.3, 20.2, 20.3, -1e12, 15]}
    assert_gives(echo, data, {"y": [10, 10.5, 20, 20, 10, 15]}, flags=flags)


def test_an_absent_input_reads_as_zero():
    x = qs.Signal(10, 20, resolution=0.5, offset=10, optional=True)

    @qs.estimator(inputs={"x": x}, state={"last": 12.0})
    def hold(s, x):
        s.last = np.where(qs.present(x), x, s.last)
        return {"x": x, "held": s.last, "there": qs.present(x), "derived": qs.present(2 * x + 1)}

    there = [0, 1, 0, 0, 1]
    expected = {"x": [0, 15, 0, 0, 10], "held": [12, 15, 15, 15, 10]}
    assert_gives(
        hold, {"x": [NAN, 15, NAN, NAN, 10]}, expected | {"there": there, "derived": there}
    )


def test_elements_are_absent_one_by_one():
    @qs.estimator(inputs={"z": qs.Signal(-4, 4, resolution=1, optional=[True, False, True])})
    def count(s, z):
        return {"there": qs.present(z), "first": qs.present(z[0]), "total": z.sum()}

    data = {"z": [[1, 2, 3], [NAN, 2, 3], [1, 2, NAN]]}
    there = [[1, 1, 1], [0, 1, 1], [1, 1, 0]]
    assert_gives(count, data, {"there": there, "first": [1, 0, 1], "total": [6, 5, 3]})


def test_an_absent_element_that_is_overwritten_is_present():
    @qs.estimator(inputs={"z": qs.Signal(-4, 4, resolution=1, shape=2, optional=True)})
    def fill(s, z):
        z[0] = 1
        return {"there": qs.present(z)}

    assert_gives(fill, {"z": [[NAN, NAN], [2, 3]]}, {"there": [[1, 0], [1, 1]]})


def test_a_reading_on_a_rail_can_count_as_absent():
    @qs.estimator(inputs={"x": qs.Signal(0, 1023, resolution=1, rails="missing")})
    def adc(s, x):
        return {"y": np.where(qs.present(x), x, -1)}

    data, flags = {"x": [0, 1, 1022, 1023, NAN, 2000]}, [0, 0, 0, 0, 0, Flag.INPUT_RANGE]
    assert_gives(adc, data, {"y": [-1, 1, 1022, -1, -1, -1]}, flags=flags)


def test_a_gap_in_a_required_input_is_refused():
    estimator = qs.estimator(inputs={"x": X}, name="echo")(lambda s, x: {"y": x})
    with pytest.raises(qs.DataError, match="optional"):
        estimator.run({"x": [0, NAN]}, on="reference")


def test_a_bounded_state_is_held_and_flagged_on_that_step_alone():
    @qs.estimator(
        inputs={"x": X},
        state={"total": qs.State([0, 0], [-1, -9], [2.5, 9])},
        tolerance={"total": 1e-3},
    )
    def integrate(s, x):
        s.total += x
        return {"total": s.total}

    expected = np.column_stack([[1, 2, 2.5, 0.5, -1, -0.5], [1, 2, 3, 1, -1, -0.5]])
    flags = np.array([0, 0, 1, 0, 1, 0]) * Flag.STATE_BOUND
    assert_gives(integrate, {"x": [1, 1, 1, -2, -2, 0.5]}, {"total": expected}, flags=flags)


def test_bool_states_and_outputs():
    @qs.estimator(inputs={"x": X}, state={"on": False, "seen": [False, True]})
    def schmitt(s, x):
        was = s.on
        s.on = (x > 1) | (s.on & (x > -1))
        s.seen = np.array([s.on, s.seen[0]])
        return {"on": s.on, "rose": s.on & ~was, "seen": s.seen}

    data, on = {"x": [0, 1, 1.5, 0, -1, 0, 2]}, np.array([0, 0, 1, 1, 0, 0, 1])
    seen = np.column_stack([on, [0, *on[:-1]]])
    assert_gives(schmitt, data, {"on": on, "rose": [0, 0, 1, 0, 0, 0, 1], "seen": seen}, within=0)
    assert schmitt.run(data).raw["on"].dtype == bool


def test_a_counter_stays_exact():
    @qs.estimator(inputs={"x": X}, state={"n": qs.State(0, 0, 1_000_000)})
    def run_length(s, x):
        s.n = np.where(x > -1.9, s.n + 1, 0)
        return {"n": s.n}

    x = np.zeros(5000)
    x[3] = -2
    assert_gives(run_length, {"x": x}, {"n": [1, 2, 3, *range(4997)]}, within=0)


@qs.estimator(inputs={"x": qs.Signal(-5, 5, resolution=1, optional=True)}, state={"y": 0.0})
def smoother(s, x):
    s.y = np.where(qs.present(x), s.y + 0.25 * (x - s.y), s.y)
    return {"y": s.y}


def test_estimators_nest_two_deep_and_each_keeps_its_own_state():
    @qs.estimator(
        inputs={"u": qs.Signal(-5, 5, resolution=1)}, state={"one": smoother, "two": smoother}
    )
    def twice(s, u):
        return {"y": s.two(s.one(x=u)["y"])["y"]}

    @qs.estimator(inputs={"x": X}, state={"inner": twice}, tolerance={"y": 1e-3})
    def outer(s, x):
        return {"y": s.inner(u=2 * x)["y"] + 1}

    x = samples(outer)["x"]  # finer than the inner resolution, which must not round it
    assert_gives(outer, {"x": x}, {"y": low_pass(low_pass(2 * x, 0.25), 0.25) + 1})


def test_absence_survives_a_conversion_and_can_be_made():
    @qs.estimator(
        inputs={"raw": qs.Signal(0, 100, resolution=1, optional=True)},
        state={"every": smoother, "gated": smoother},
        tolerance=within(1e-3, "every gated"),
    )
    def convert(s, raw):
        x = (raw - 50) / 10
        gated = qs.optional(x, qs.present(raw) & (raw < 95))
        return {"every": s.every(x)["y"], "gated": s.gated(gated)["y"]}

    expected = {"every": [0, 1, 1, 2, 1.5], "gated": [0, 1, 1, 1, 0.75]}
    assert_gives(convert, {"raw": [NAN, 90, NAN, 100, 50]}, expected)


def test_an_inner_input_is_clamped_and_flagged():
    @qs.estimator(inputs={"x": X}, state={"inner": smoother}, tolerance={"y": 1e-3})
    def loud(s, x):
        return s.inner(4 * x)

    flags = [0, Flag.INNER_RANGE, 0]
    assert_gives(loud, {"x": [1, 2, 0]}, {"y": low_pass([4, 5, 0], 0.25)}, flags=flags)


@pytest.mark.parametrize(
    ("tolerance", "target"), [(0.05, "cortex-m0"), (0.006, "cortex-m4"), (None, "rv32imc")]
)
def test_a_pinned_output_keeps_its_scale(tolerance, target):
    @qs.estimator(
        inputs={"x": X},
        state={"y": 0.0},
        outputs={"y": qs.Signal(19, 21, resolution=0.01, offset=20, unit="degC")},
        tolerance=tolerance and {"y": tolerance},
    )
    def pinned(s, x):
        s.y += 0.3 * (x - s.y)
        return {"y": 20 + s.y}

    x = np.repeat([0.5, 2, -2], 30)
    result, free = pinned.run({"x": x}, target=target), low_pass(x, 0.3)
    assert abs(result.raw["y"] - 100 * free.clip(-1, 1)).max() <= 100 * (tolerance or 0.01)
    assert_array_equal(result["y"], 20 + 0.01 * result.raw["y"])
    clear = abs(abs(free) - 1) > 0.06
    assert_array_equal(result.raised("output_range")[clear], abs(free[clear]) > 1)
    header = pinned.files(target)["pinned.h"]
    for macro in ("SCALE 0.01", "OFFSET 20.0", "MIN (-100)", "MAX 100", 'UNIT "degC"'):
        assert f"#define PINNED_OUT_Y_{macro}\n" in header
