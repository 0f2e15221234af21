"""At the highest price no bit that matters is lost, since a spec is refused if that fails."""

import dataclasses

import numpy as np

import qsmith as qs
from qsmith.compiler.formats.search import HIGHEST_LEVEL
from qsmith.compiler.lowering.lower import lower
from qsmith.language.dataset import Dataset
from qsmith.run.host.trials import HOST

X = qs.Signal(-1000, 1000, resolution=0.1)
STEPS = 120
# A point comes from far away to within micrometres of the origin.
APPROACH = {"x": np.r_[1000.0, np.zeros(STEPS - 1)], "y": np.r_[-970.0, np.zeros(STEPS - 1)]}
PLANE = {
    "inputs": {"x": X, "y": X},
    "state": {"east": qs.State(0.0, -1000, 1000), "north": qs.State(0.0, -1000, 1000)},
    "scenarios": [APPROACH],
    "promise": "scenarios",
}


def widest_errors(estimator, data, level=HIGHEST_LEVEL, **policy):
    build = estimator.build()
    plan = dataclasses.replace(
        build.plan,
        price=2.0**level,
        policy=dataclasses.replace(build.plan.policy, **policy),
    )
    run = HOST.runner(build.spec, build.written, lower(build.spec, plan), build.target)
    ideal = estimator.run(data, on="reference")
    return abs(run(Dataset("", data))[0] - np.column_stack([ideal[name] for name in ideal]))


def test_a_norm_keeps_its_digits_as_it_nears_zero():
    @qs.estimator(tolerance={"sine": 1e-4}, **PLANE)
    def bearing(s, x, y):
        s.east, s.north = 0.85 * s.east + x, 0.85 * s.north + y
        return {"sine": s.east / np.hypot(s.east, s.north)}

    assert widest_errors(bearing, APPROACH, avoids_exponents=False).max() < 1e-6


def test_a_wide_factor_keeps_its_digits_beside_one_with_an_exponent():
    @qs.estimator(tolerance={"ratio": 1e-4}, **PLANE)
    def slope(s, x, y):
        s.east, s.north = 0.85 * s.east + x, 0.85 * s.north + y
        return {"ratio": np.clip(s.east / s.north, -4, 4)}

    static = {"avoids_exponents": True, "prefers_exponents": False}
    assert widest_errors(slope, APPROACH, **static).max() < 1e-6


def test_a_sum_of_a_wide_term_and_one_with_an_exponent_keeps_its_digits_as_it_nears_zero():
    @qs.estimator(tolerance={"share": 1e-4}, **PLANE)
    def share(s, x, y):
        s.east, s.north = np.clip([0.9 * s.east + x, 0.9 * s.north + y], -1000, 1000)
        own = s.east * s.east
        return {"share": own / (own + s.north * s.north / (1 + x * x / 1e6))}

    assert widest_errors(share, APPROACH, avoids_exponents=False).max() < 1e-5


def test_a_long_product_reaches_a_static_state_with_all_its_bits():
    data = {"x": np.full(2000, 300.0)}

    @qs.estimator(
        inputs={"x": X},
        state={"level": qs.State(0.7, -1, 1)},
        tolerance={"change": 1e-3},
        scenarios=[data],
        promise="scenarios",
    )
    def creep(s, x):
        s.level = s.level / (1 + x * 1e-12)
        return {"change": 1e6 * (s.level - 0.7)}

    assert widest_errors(creep, data, allows_long=True).max() < 1e-5


def test_a_long_value_whose_derived_range_is_loose_still_reaches_its_output():
    data = {"x": np.linspace(200, 900, 50).round(1)}

    @qs.estimator(
        inputs={"x": qs.Signal(0.1, 1000, resolution=0.1)},
        tolerance={"y": 1e-6},
        scenarios=[data],
        promise="scenarios",
    )
    def steep(s, x):
        return {"y": (300 / x) ** 8}

    assert widest_errors(steep, data, allows_long=True, prefers_exponents=True).max() < 1e-6


STATIC = {"avoids_exponents": True, "prefers_exponents": False}
SPIKE = {"x": np.r_[1000.0, np.zeros(STEPS - 1)], "y": np.r_[1000.0, np.full(STEPS - 1, 1.0)]}
AFTER_A_SPIKE = {"inputs": {"x": X, "y": X}, "scenarios": [SPIKE], "promise": "scenarios"}


def test_a_sum_that_may_take_no_exponent_takes_64_bits_though_a_term_has_one():
    @qs.estimator(state={"total": 0.0}, tolerance={"z": 1e-4}, **AFTER_A_SPIKE)
    def steep(s, x, y):
        s.total = 0.5 * s.total + np.clip(x**4 / (y + 1001) + y / 7 + s.total / 1e3, -1e10, 1e10)
        return {"z": np.tanh(s.total)}

    assert widest_errors(steep, SPIKE, **STATIC).max() < 1e-6


def test_a_wide_factor_with_loose_bounds_is_held_to_its_range_first():
    @qs.estimator(state={"a": 0.0}, tolerance={"z": 1e-4}, **AFTER_A_SPIKE)
    def loose(s, x, y):
        s.a = 0.5 * s.a + (x - y) * (x * y) * 1e-9 * (x * x) + y / 700
        return {"z": s.a * np.cos(y)}

    assert widest_errors(loose, SPIKE, level=20, **STATIC).max() < 1e-6


def test_a_wide_factor_that_may_take_no_exponent_keeps_its_low_bits_at_a_modest_price():
    fade = {"x": SPIKE["x"], "y": np.full(STEPS, 1000.0)}
    options = AFTER_A_SPIKE | {"scenarios": [fade]}

    @qs.estimator(state={"a": 0.0, "b": 0.0}, tolerance={"z": 1e-3}, **options)
    def powers(s, x, y):
        s.a += 0.2 * (x * x - s.a)
        s.b += 0.2 * (y * y - s.b)
        return {"z": 1 / np.sqrt(s.a * s.b + 1)}

    assert widest_errors(powers, fade, level=10, **STATIC).max() < 1e-4
