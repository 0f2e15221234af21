"""Branches, loops, indexing by a signal, and the operations that can raise a flag."""

import numpy as np
import pytest
from spec_tools import assert_gives, samples, within

import qsmith as qs
from c_tools import assert_clean
from qsmith import Flag

X = qs.Signal(-4, 4, resolution=1 / 4)
WHOLE = qs.Signal(-50, 50, resolution=1)


def test_when_returns_the_arm_that_is_taken_and_keeps_only_its_effects(tmp_path):
    @qs.estimator(inputs={"x": X}, state={"high": 0.0, "last": np.zeros(2)})
    def branch(s, x):
        def rise():
            s.high = x
            qs.when(x > 2, lambda: s.last.__setitem__(1, x))
            return 2 * x, {"sign": 1}

        def fall():
            s.last[0] = x
            return -x, {"sign": -1}

        y, more = qs.when(x > 0, rise, fall)
        return {"y": y, "high": s.high, "last": s.last, **more}

    expected = {
        "y": [2, 2, 6, 0, 1],
        "high": [1, 1, 3, 3, 0.5],
        "last": [[0, 0], [-2, 0], [-2, 3], [0, 3], [0, 3]],
        "sign": [1, -1, 1, -1, 1],
    }
    assert_gives(branch, {"x": [1, -2, 3, 0, 0.5]}, expected)
    assert "if (" in branch.files()["branch.c"].partition("branch_step(")[2]
    assert_clean(branch.files(), tmp_path)


def test_an_inner_estimator_can_run_at_a_lower_rate():
    @qs.estimator(inputs={"x": X}, state={"y": 0.0})
    def half(s, x):
        s.y = (s.y + x) / 2
        return {"y": s.y}

    @qs.estimator(
        inputs={"x": X}, state={"slow": half, "due": True, "y": 0.0}, tolerance={"y": 1e-3}
    )
    def decimate(s, x):
        s.y = qs.when(s.due, lambda: s.slow(x)["y"], lambda: s.y)
        s.due = ~s.due
        return {"y": s.y}

    assert_gives(decimate, {"x": [4, -4, 4, -4, 1]}, {"y": [2, 2, 3, 3, 2]})


def test_loops_carry_values_index_arrays_and_stop_early(tmp_path):
    @qs.estimator(
        inputs={"v": qs.Signal(1, 64, resolution=1, shape=6)},
        tolerance=within(1e-3, "weighted root halvings running never"),
    )
    def loops(s, v):
        running = qs.zeros(6)

        def accumulate(i, total):
            running[i] = total + v[i]
            return running[i]

        qs.loop(6, accumulate, 0.0)
        _, halvings = qs.loop(5, lambda i, c: (c[0] / 2, c[1] + 1), (v[1], 0), lambda c: c[0] <= 1)
        return {
            "weighted": qs.loop(6, lambda i, total: total + i * v[i], 0.0),
            "root": qs.loop(8, lambda i, r: (r + v[0] / r) / 2, 4.0),
            "halvings": halvings,
            "running": running,
            "never": qs.loop(0, lambda i, c: c + 1, v[2]),
        }

    v = samples(loops)["v"]
    v[0] = 1
    expected = {
        "weighted": v @ np.arange(6),
        "root": np.sqrt(v[:, 0]),
        "halvings": np.minimum(np.ceil(np.log2(v[:, 1])), 5),
        "running": v.cumsum(1),
        "never": v[:, 2],
    }
    assert_gives(loops, {"v": v}, expected)
    assert_clean(loops.files(), tmp_path)


def test_nested_loops_write_into_a_state():
    @qs.estimator(inputs={"x": X}, state={"m": np.zeros((3, 4))}, tolerance={"m": 1e-3})
    def grid(s, x):
        def row(i, _):
            def cell(j, _):
                s.m[i, j] = x * i + j

            qs.loop(4, cell)

        qs.loop(3, row)
        return {"m": s.m}

    x = samples(grid, 10)["x"]
    expected = x[:, None, None] * np.arange(3)[:, None] + np.arange(4)
    assert_gives(grid, {"x": x}, {"m": expected})


def test_a_table_is_interpolated():
    table = np.sin(np.linspace(0, 3, 34))

    @qs.estimator(inputs={"x": qs.Signal(0, 4, resolution=1 / 256)}, tolerance={"y": 1e-3})
    def lookup(s, x):
        i = np.floor(8 * x).astype(int)
        points = qs.array(table)
        return {"y": points[i] + (8 * x - i) * (points[i + 1] - points[i])}

    x = samples(lookup, 200)["x"]
    assert_gives(lookup, {"x": x}, {"y": np.interp(8 * x, np.arange(34), table)})


@pytest.mark.parametrize("length", [3, 10, 30])
def test_an_index_counts_from_the_end_or_is_clamped_and_flagged(length):
    @qs.estimator(inputs={"i": WHOLE}, tolerance=within(1e-3, "read written"))
    def index(s, i):
        written = qs.zeros(length)
        written[i] = 1
        return {"read": qs.array(0.1 * np.arange(length))[i], "written": written}

    data = {"i": [0, length - 1, -1, -length, length, 50, -length - 1]}
    at = np.array([0, 1, 1, 0, 1, 1, 0]) * (length - 1)
    flags = np.array([0, 0, 0, 0, 1, 1, 1]) * Flag.INDEX_RANGE
    assert_gives(index, data, {"read": 0.1 * at, "written": np.eye(length)[at]}, flags=flags)


def test_division_by_zero_and_the_root_of_a_negative_number_give_zero_and_a_flag():
    @qs.estimator(inputs={"a": X, "b": X}, tolerance=within(1e-3, "ratio root"))
    def partial(s, a, b):
        return {"ratio": a / b + 1, "root": np.sqrt(a)}

    data = {"a": [1, 1, 0, -1, -4, 0], "b": [2, 0, 0, 4, 0, -1]}
    expected = {"ratio": [1.5, 1, 1, 0.75, 1, 1], "root": [1, 1, 0, 0, 0, 0]}
    zero, domain = Flag.DIVIDE_BY_ZERO, Flag.DOMAIN
    assert_gives(partial, data, expected, flags=[0, zero, zero, domain, zero | domain, 0])


def test_a_singular_solve_gives_zero_and_a_flag():
    @qs.estimator(inputs={"k": qs.Signal(0, 4, resolution=1)}, tolerance={"x": 1e-3})
    def solve(s, k):
        return {"x": np.linalg.solve(np.array([[1, 2], [1, k]]), np.array([1.0, 3.0]))}

    expected, flags = {"x": [[-1, 1], [0, 0], [3, -1]]}, [0, Flag.DIVIDE_BY_ZERO, 0]
    assert_gives(solve, {"k": [4, 2, 0]}, expected, flags=flags)


def test_only_the_chosen_arm_of_where_raises_flags():
    @qs.estimator(inputs={"x": X, "i": WHOLE}, tolerance=within(1e-3, "inverse root item"))
    def guarded(s, x, i):
        return {
            "inverse": np.where(x != 0, 1 / x, 7),
            "root": np.where(x > -2, np.sqrt(x), -1),
            "item": np.where(abs(i) < 4, qs.array([5, 6, 7, 8])[i], 0),
        }

    data = {"x": [0, 4, -4, -1], "i": [9, 1, -1, -20]}
    expected = {"inverse": [7, 0.25, -0.25, -1], "root": [0, 2, -1, 0], "item": [0, 6, 8, 0]}
    assert_gives(guarded, data, expected, flags=[0, 0, 0, Flag.DOMAIN])


def test_a_division_with_zero_weight_raises_the_same_flags_on_both_sides():
    @qs.estimator(inputs={"a": X, "b": X}, tolerance={"y": 1e-3})
    def weighted(s, a, b):
        return {"y": np.array([1, 0]) @ (1 / np.array([a, b]))}

    data = {"a": [1, 2, 0], "b": [1, 0, 1]}
    assert_gives(weighted, data, {"y": [1, 0.5, 0]}, flags=weighted.run(data).flags)


def test_flags_of_a_spec_and_limits():
    @qs.estimator(inputs={"x": X}, flags={"high": "x is above 1", "low": "x is below -1"})
    def alarm(s, x):
        qs.flag("high", x > np.array([1, 2]))
        qs.when(x < -1, lambda: qs.flag("low"))
        return {"y": 2 * qs.limit(x, -3, 2)}

    high, low, held = 0x100, 0x200, Flag.STATE_BOUND
    data = {"x": [0, 2, 3, -3, -4]}
    assert_gives(
        alarm, data, {"y": [0, 4, 4, -6, -6]}, flags=[0, high, high | held, low, low | held]
    )
    assert alarm.run(data).flag_counts() == {"state_bound": 2, "high": 2, "low": 2}
    assert "ALARM_FLAG_HIGH" in alarm.files()["alarm.h"]


def test_a_helper_runs_outside_an_estimator():
    assert qs.loop(9, lambda i, total: total + i, 0, until=lambda total: total > 5) == 6
    assert qs.when(False, lambda: 1, lambda: 2) == 2
    assert qs.limit(5, 0, 3) == 3
