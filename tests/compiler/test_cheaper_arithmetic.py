"""Rewrites and analyses that save instructions, each held to plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import qsmith as qs
from qsmith.compiler.analysis.promise import Examiner, Exceptions, Promise
from qsmith.compiler.analysis.ranges import derive_ranges
from qsmith.compiler.analysis.simulation import Twin
from qsmith.compiler.formats.survey import rare_arms, seen_ranges
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import Care
from qsmith.compiler.ir.program import Op, Role, repeats
from qsmith.compiler.ir.text import program_text
from qsmith.compiler.real_program import real_program
from qsmith.run.host.trials import HOST

UNIT = qs.Signal(-1, 1, resolution=2**-10)


def vector(size):
    return qs.Signal(-1, 1, resolution=2**-10, shape=size)


def twin_of(estimator):
    return Twin(estimator.spec, real_program(estimator.spec), HOST.load)


def counts(steps, width, seed=0):
    return np.random.default_rng(seed).integers(-1024, 1025, (steps, width)).astype(float)


def runs(program, op):
    return sum(times for node, times in repeats(program.body) if node.op is op)


def test_a_vector_over_one_divisor_and_times_one_factor_takes_one_product_each():
    @qs.estimator(inputs={"v": vector(5), "s": UNIT, "e": UNIT})
    def scaled(_, v, s, e):
        return {"y": v / (s + 2) * e}

    twin, x = twin_of(scaled), counts(20, 7) / 1024
    assert runs(twin.program, Op.MUL) == 5 + 1
    assert_allclose(twin.run(twin.afresh(x * 1024)), x[:, :5] / (x[:, 5:6] + 2) * x[:, 6:])


def test_two_parameters_in_a_product_are_multiplied_when_they_are_set():
    inputs = {"x": UNIT, "a": qs.Parameter(1, 0.5, 2), "b": qs.Parameter(1, 0.5, 2)}

    @qs.estimator(inputs=inputs, tolerance={"y": 0.01})
    def twice(_, x, a, b):
        return {"y": x * a * b}

    step = twice.build().lowered.shipped
    assert sum(node.op.power == 1 for node in step.nodes()) == 1
    result = twice.run({"x": np.array([0.5, -1.0]), "a": 1.5, "b": 0.75})
    assert_allclose(result["y"], [0.5625, -1.125], atol=0.01)


@pytest.mark.parametrize(
    ("share", "expected"),
    [
        (lambda v: v[0] / np.linalg.norm(v), (-1, 1)),
        (lambda v: 3 * v[1] / np.maximum(np.hypot(v[0], 2 * v[1]), 1e-9), (-1.5, 1.5)),
        (lambda v: v[0] / (abs(v[0]) + abs(v[1])), (-1, 1)),
        (lambda v: v[0] ** 2 / (v[0] ** 2 + v[1] ** 2), (0, 1)),
        (lambda v: v[0] / (v[0] + abs(v[1])), (-np.inf, np.inf)),
        (lambda v: v[2] / np.hypot(v[0], v[1]), (-np.inf, np.inf)),
    ],
)
def test_a_part_over_the_whole_is_bounded_and_no_other_quotient(share, expected):
    estimator = qs.estimator(inputs={"v": vector(3)}, name="part")(lambda _, v: {"y": share(v)})
    program = real_program(estimator.spec)
    (output,) = program.variables(Role.OUTPUT)
    assert derive_ranges(program)[output] == pytest.approx(expected)


def test_setting_one_element_of_a_matrix_copies_no_row():
    index = qs.Signal(0, 5, resolution=1)

    @qs.estimator(inputs={"i": index, "j": index, "x": UNIT}, state={"m": np.zeros((6, 6))})
    def marks(s, i, j, x):
        s.m[i, j] = x
        return {"y": s.m[j, i]}

    twin, rows = twin_of(marks), np.random.default_rng(0).integers(0, 6, (200, 3))
    assert runs(twin.program, Op.STORE) == 2
    matrix, expected = np.zeros((6, 6)), []
    for i, j, x in rows:
        matrix[i, j] = x / 1024
        expected.append([matrix[j, i]])
    assert_allclose(twin.run(twin.afresh(rows.astype(float))), expected)


@pytest.mark.parametrize(("first", "is_kept"), [(0, False), (1, True)])
def test_a_carry_that_counts_the_passes_from_zero_is_the_loops_counter(first, is_kept):
    @qs.estimator(inputs={"v": vector(8), "n": qs.Signal(0, 8, resolution=1)})
    def head(_, v, n):
        def add(i, carry):
            return i + 1, carry[1] + v[i]

        return {"y": qs.loop(8, add, (first, 0.0), until=lambda carry: carry[0] >= n)[1]}

    twin, rows = twin_of(head), np.hstack([counts(9, 8), np.arange(9.0)[:, None]])
    assert len([v for v in twin.program.variables(Role.LOCAL) if not v.length]) == 1 + is_kept
    expected = [row[: n * (n > first)].sum() / 1024 for n, row in enumerate(rows)]
    assert_allclose(twin.run(twin.afresh(rows))[:, 0], expected)


@pytest.fixture(scope="module")
def vast():
    F = 0.9 * np.linalg.qr(np.random.default_rng(0).normal(size=(10, 10)))[0]

    @qs.estimator(inputs={"h": vector(10)}, state={"P": qs.Covariance(np.ones(10), 50)})
    def large(s, h):
        s.P.predict(F, np.full(10, 0.01))
        return {"gain": np.clip(s.P.update(h, 0.1), -3, 3)}

    twin = twin_of(large)
    assert twin.program.is_vast
    return twin, derive_ranges(twin.program)


@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_ranges_from_all_of_a_loops_passes_at_once_hold(vast, seed):
    twin, derived = vast
    seen = seen_ranges(twin, [twin.afresh(counts(20, 10, seed))])
    assert [
        key for key in seen.keys() & derived if not intervals.within(seen[key], derived[key])
    ] == []
    assert all(derived[output] == (-3, 3) for output in twin.variables[Role.OUTPUT])


def test_a_kalman_filters_independent_axes_are_unrolled_apart_in_any_order():
    def axes(count):
        F, H = np.kron([[1, 0.1], [0, 1]], np.eye(count)), np.eye(count, 2 * count)
        options = {"Q": 0.01, "R": 1, "x0": 0, "P0": 10, "state_range": (-2, 2)}
        return real_program(qs.Kalman(vector(count), F=F, H=H, **options).spec)

    assert runs(axes(8), Op.MUL) == 4 * runs(axes(2), Op.MUL)
    assert "for " not in program_text(axes(8))


@pytest.mark.parametrize(("threshold", "expected"), [(0.9, [0]), (0.0, []), (-0.9, [1])])
def test_an_arm_is_rare_if_the_data_seldom_take_it(threshold, expected):
    @qs.estimator(inputs={"x": UNIT})
    def branching(_, x):
        return {"y": qs.when(x > threshold, lambda: x * x, lambda: x)}

    twin = twin_of(branching)
    assert list(rare_arms(twin, [twin.afresh(counts(500, 1))]).values()) == expected


@pytest.mark.parametrize(("last", "diverges"), [(1024, True), (0, False)])
def test_a_recording_that_ends_on_its_way_to_diverging_is_seen_to(last, diverges):
    @qs.estimator(inputs={"x": UNIT}, state={"y": 1.0})
    def squaring(s, x):
        s.y = 1 + x * s.y * s.y
        return {"y": s.y}

    twin = twin_of(squaring)
    promise = Promise({}, usual={n: 1.0 for n in twin.nodes if n.op is Op.STORE})
    rules, recording = Exceptions(twin, promise), twin.afresh(np.array([[1024.0]] * 3 + [[last]]))
    rules.periods = np.array([np.inf])
    seen = Examiner(rules, twin.first_states(recording)).observe(recording)
    assert seen.excess.max() < 1000
    assert seen.goes_on_to_diverge == diverges


@pytest.mark.parametrize("share", [2.0**-28, 2.0**-45])
def test_quotients_and_roots_are_refined_to_the_tolerance(share):
    tolerance = qs.Tolerance(1e-30, relative=share)

    @qs.estimator(inputs={"x": qs.Signal(1, 4096, resolution=1)}, tolerance={"y": tolerance})
    def refined(_, x):
        return {"y": np.sqrt(x + 9000) / (x + 5000)}

    x = np.arange(1.0, 4097)
    assert_allclose(refined.run({"x": x})["y"], np.sqrt(x + 9000) / (x + 5000), rtol=share)


def test_a_parameter_takes_up_the_constants_of_its_product():
    @qs.estimator(
        inputs={
            "current": qs.Signal(-20, 20, resolution=0.01),
            "volts": qs.Signal(-32, 32, resolution=1 / 512),
            "ohms": qs.Parameter(0.2, 0.05, 2.0),
        },
        tolerance={"emf": 1e-3},
    )
    def drop(s, current, volts, ohms):
        return {"emf": volts - ohms * (current / np.sqrt(3))}

    step = list(drop.build().lowered.shipped.nodes())
    assert sum(node.op.power == 1 for node in step) == 1
    assert all(abs(int(weight)).bit_count() == 1 for node in step for weight in node.weights)
    data = {"current": np.linspace(-20, 20, 41), "volts": np.linspace(32, -32, 41), "ohms": 1.5}
    wanted = np.round(data["volts"] * 512) / 512 - 1.5 * data["current"] / np.sqrt(3)
    assert abs(drop.run(data)["emf"] - wanted).max() <= 1e-3


def test_a_starting_variance_keeps_a_whole_mantissa():
    speed = qs.Kalman(
        qs.Signal(-100, 100, resolution=0.01),
        **{"F": [[1, 0.1], [0, 1]], "H": [[1, 0]], "Q": [1e-4, 1e-2], "R": 1, "x0": 0, "P0": 10},
        state_range=([-100, -7], [100, 7]),
    )
    start, data = {"x": [0, 0], "variance": [1.234, 5.678]}, {"z": np.full(3, 100.0)}
    ours, wanted = (speed.run(data, on, start=start) for on in ("host", "reference"))
    entries = speed.build().lowered.program.entries.values()
    products = [x for entry in entries for x in entry.nodes() if x.op is Op.SCALED_MUL]
    assert products
    assert all(x.value != Care.SHORT for x in products)
    np.testing.assert_allclose(ours["variance"], wanted["variance"], rtol=1e-2)
