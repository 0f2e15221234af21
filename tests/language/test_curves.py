"""Tables, elementary functions and angles, against NumPy and the standard library."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spec_tools import assert_gives, samples

import qsmith as qs
from adaptive_tools import assert_same_bits, assert_sound
from qsmith.compiler.lowering.tables import design_table
from qsmith.language.curves import Curve
from qsmith.targets import TARGETS

X = qs.Signal(-1, 1, resolution=2**-15)
FUNCTIONS = {
    "sin": lambda x: np.sin(9 * x),
    "cos": lambda x: np.cos(40 * x + 1),
    "tan": np.tan,
    "arcsin": np.arcsin,
    "arccos": np.arccos,
    "arctan": lambda x: np.arctan(30 * x),
    "arctan2": lambda x: np.arctan2(np.sin(3 * x), 0.3 - abs(x)),
    "exp": lambda x: np.exp(8 * x - 7),
    "narrow_exp": np.exp,
    "log": lambda x: np.log(x + 1.001),
    "narrow_log": lambda x: np.log10(x + 3),
    "tanh": lambda x: np.tanh(25 * x),
    "cosh": np.cosh,
    "power": lambda x: (x + 1) ** 0.19,
    "powers": lambda x: (x + 1.5) ** x + 2**x,
    "cbrt": np.cbrt,
    "even_points": lambda x: np.interp(x, np.linspace(-0.9, 0.9, 7), [3, 1, 4, 1, 5, 9, 2]),
    "points": lambda x: np.interp(x, [-0.8, -0.1, 0, 0.5, 0.6, 0.9], [1, 2, 4, 3, 3, 0]),
}


@pytest.mark.parametrize("tolerance", [1e-2, 1e-5])
def test_every_input_of_16_bits_is_within_tolerance(tolerance, tmp_path):
    @qs.estimator(inputs={"x": X}, tolerance=dict.fromkeys(FUNCTIONS, tolerance))
    def functions(s, x):
        return {name: function(x) for name, function in FUNCTIONS.items()}

    x = np.arange(-(2**15), 2**15 + 1) / 2**15
    result, double = functions.run({"x": x}), functions.run({"x": x}, on="double")
    for name, function in FUNCTIONS.items():
        assert abs(result[name] - function(x)).max() <= tolerance, name
        assert abs(double[name] - function(x)).max() <= 1e-10, name
    assert not result.flags.any()
    assert_sound(functions, tmp_path)
    assert_same_bits(functions, {"x": x[::999]}, ["cortex-m0", "rv32imc"])


def test_a_table_grows_with_the_accuracy_asked_of_it():
    erf = qs.tabulate(math.erf, -3, 3)
    sizes = []
    for tolerance in (1e-2, 1e-4, 1e-7):
        table = qs.estimator(inputs={"x": X}, tolerance={"y": tolerance}, name="table")(
            lambda s, x: {"y": erf(3 * x)}
        )
        data = samples(table, 500)
        assert_gives(table, data, {"y": [math.erf(3 * x) for x in data["x"]]}, tolerance)
        sizes.append(table.cost().fixed.flash)
    assert sizes[0] < sizes[1] < sizes[2] < 2500
    assert erf(0.5) == math.erf(0.5)


def test_tables_give_the_same_bits_from_an_avr_s_flash():
    sine = qs.estimator(inputs={"x": X}, tolerance={"y": 1e-6}, name="sine")(
        lambda s, x: {"y": np.sin(3 * x)}
    )
    assert_same_bits(sine, samples(sine), ["sim:uno"], target="atmega328p")


def test_leaving_a_domain_is_flagged_only_where_the_value_is_used():
    root = qs.tabulate(math.cbrt, 0.25, 0.5)

    @qs.estimator(inputs={"x": X}, tolerance=dict.fromkeys("abc", 1e-4))
    def used(s, x):
        return {"a": np.log(x), "b": root(x), "c": np.arcsin(1.5 * x)}

    @qs.estimator(inputs={"x": X}, tolerance={"y": 1e-4})
    def unused(s, x):
        return {"y": np.where(x > 0.3, np.log(x), 0) + np.where(abs(x - 0.4) < 0.1, root(x), 0)}

    data = {"x": [0.375, 0, -0.75]}
    expected = {
        "a": [np.log(0.375), 0, 0],
        "b": np.cbrt([0.375, 0.25, 0.25]),
        "c": [np.arcsin(0.5625), 0, -np.pi / 2],
    }
    assert_gives(used, data, expected, flags=[0, qs.Flag.DOMAIN, qs.Flag.DOMAIN])
    assert_gives(unused, data, {"y": [np.log(0.375) + np.cbrt(0.375), 0, 0]})


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: float(x > 0.3), "not smooth near 0.3"),
        (math.log, "raised ValueError"),
        (lambda x: np.float64(1) / x, "not finite at 0"),
    ],
)
def test_a_function_that_no_table_fits_is_refused(function, cause):
    table = qs.tabulate(function, 0, 1)
    wrong = qs.estimator(inputs={"x": X}, name="wrong")(lambda s, x: {"y": table(abs(x))})
    with pytest.raises(qs.SpecError, match=rf"test_curves.py:\d+: .*{cause}"):
        wrong.build()


@settings(max_examples=25)
@given(st.floats(-5, 5), st.floats(0.1, 6), st.integers(4, 24), st.floats(1, 2))
def test_a_table_keeps_its_error_and_its_bounds(lo, width, bits, base):
    curve, step = Curve("wave", lambda x: np.sin(2 * x) + x, lo, lo + width), base * 2.0**-25
    first, last = math.ceil(lo / step), math.floor((lo + width) / step)
    table = design_table(curve, first, last, step, base, 2.0**-bits, TARGETS["cortex-m0"].costs)
    x = np.linspace(first, last, 5001).astype(np.int64)
    assert abs(table(x) * table.unit - curve(x * step)).max() <= 1.5 * table.error
    assert table.span[0] <= table(x).min() <= table(x).max() <= table.span[1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("part", "bits"), [("table", 28), ("table", 22), ("slope", 22)])
def test_the_last_bit_of_a_function_does_not_reach_its_table(part, bits, seed):
    random = np.random.default_rng(seed)

    def here(x):
        return np.tanh(x) * np.exp(x / 3)

    def elsewhere(x):
        return here(x) + np.spacing(here(x)) * random.integers(-1, 2, x.shape)

    curves = [getattr(Curve("bend", function, -3, 3), part) for function in (here, elsewhere)]
    first, second = (
        design_table(
            curve, -3 * 2**27, 3 * 2**27, 2.0**-27, 1.0, 2.0**-bits, TARGETS["cortex-m3"].costs
        )
        for curve in curves
    )
    assert first.stages == second.stages


def test_an_angle_wraps_and_is_compared_modulo_a_turn():
    @qs.estimator(
        inputs={"turn": qs.Signal(-90, 90, resolution=0.5)},
        state={"heading": 0.0},
        tolerance={"heading": 0.02},
    )
    def compass(s, turn):
        s.heading = qs.wrap(s.heading + turn, 360)
        return {"heading": s.heading}

    data = samples(compass, 3000)
    gap = compass.run(data)["heading"] - np.cumsum(data["turn"])
    assert abs((gap + 180) % 360 - 180).max() < 0.02
    assert qs.check(compass, data).passed
    criterion = compass.build().accuracy["heading"].criterion
    assert criterion.judge(np.array([179.995]), np.array([-180.0])).share < 1
    assert criterion.judge(np.array([179.9]), np.array([-180.0])).share > 1
    assert "%" not in compass.files()["compass.c"].split("compass_step")[1]


@pytest.mark.parametrize(
    ("bits", "tick", "longest"), [(32, 1e-6, 0.05), (16, 1e-6, 0.06), (8, 1e-3, 0.1)]
)
def test_a_clock_gives_exact_steps_across_the_wrap(bits, tick, longest):
    timer = qs.Timer(0.01, longest, tick=tick, bits=bits)

    @qs.estimator(inputs={"t": timer}, state={"clock": qs.Clock(timer)}, tolerance={"dt": tick / 4})
    def steps(s, t):
        return {"dt": s.clock(t)}

    ticks = np.random.default_rng(0).integers(0, longest / tick, 400)
    ticks[0], ticks[50] = round(0.01 / tick), longest / tick * 1.05
    times = (2**bits - ticks.sum() // 2 + np.cumsum(ticks)) * tick
    flags = np.where(np.arange(400) == 50, qs.Flag.STATE_BOUND, 0)
    for t in (times, times % timer.period):
        assert_gives(steps, {"t": t}, {"dt": np.minimum(ticks * tick, longest)}, 1e-12, flags)


def test_a_setting_has_a_default_and_is_accurate_over_its_range():
    @qs.estimator(
        inputs={"x": X, "share": qs.Tunable(0.125, 0.01, 0.5)},
        state={"y": qs.State(0.0, -2, 2)},
        tolerance={"y": 1e-4},
    )
    def smooth(s, x, share):
        s.y += share * (x - s.y)
        return {"y": s.y}

    ones, time = np.ones(200), np.arange(1, 201)
    assert_gives(smooth, {"x": ones}, {"y": 1 - 0.875**time}, 1e-4)
    assert_gives(smooth, {"x": ones, "share": ones / 64}, {"y": 1 - (63 / 64) ** time}, 1e-4)
    assert "#define SMOOTH_IN_SHARE_DEFAULT (134217728)" in smooth.files()["smooth.h"]
    with pytest.raises(qs.SpecError, match="default 2 is not within"):
        qs.Tunable(2, 0, 1)


def test_a_factor_that_rounds_to_nothing_gives_zero():
    @qs.estimator(inputs={"x": X}, tolerance={"y": 1e-3})
    def nothing(s, x):
        return {"y": x + x * qs.jacobian(lambda v: np.maximum(v, 2.0), x)}

    assert_gives(nothing, {"x": [0.5]}, {"y": [0.5]})


def test_a_float_twin_compares_a_scaled_input_as_it_is():
    compare = qs.estimator(inputs={"x": X}, name="compare")(lambda s, x: {"y": 30 * x > 1})
    assert compare.run({"x": [0.03, 0.04]}, on="double")["y"].tolist() == [0, 1]


def test_a_condition_s_state_can_be_started():
    @qs.estimator(
        inputs={"x": X},
        state={"on": True, "y": qs.State(0.0, -1, 1)},
        start=qs.Start(lambda s, y: setattr(s, "y", y), y=X),
        tolerance={"y": 1e-4},
    )
    def held(s, x):
        s.y, s.on = np.where(s.on, s.y, x), False
        return {"y": s.y}

    assert held.run({"x": [0.25, 0.25]}, start={"y": 0.5})["y"].round(3).tolist() == [0.5, 0.25]
